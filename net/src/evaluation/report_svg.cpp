#include <convoy/net/evaluation.hpp>

#include "evaluation/truth/truth.hpp"
#include "tuning/json_fields.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>

namespace convoy {
namespace {

constexpr double width = 720, left = 64, right = 690, top = 24, bottom = 364, legend_top = 432, legend_step = 20;
constexpr std::array<const char*, 6> colours = {"#222222", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"};
constexpr const char* skipping_colour = "#888888";

/// XML has no way to write most control characters, nor U+FFFE and U+FFFF.
std::string escaped(const std::string& words) {
    const std::string valid = net::as_utf8(words);
    std::string result;
    for (const char letter : valid) {
        if (letter == '<' || letter == '>' || letter == '&') {
            result += text("&#", int{letter}, ';');
        } else {
            result += static_cast<unsigned char>(letter) < ' ' ? '?' : letter;
        }
        if (result.ends_with("\xef\xbf\xbe") || result.ends_with("\xef\xbf\xbf")) {
            result.back() = '\xbd';
        }
    }
    return result;
}

std::string label(double x, double y, const char* anchor, const std::string& words, const char* colour = colours[0]) {
    return text("<text x='", x, "' y='", y, "' text-anchor='", anchor, "' fill='", colour, "'>", escaped(words),
                "</text>\n");
}

std::string grid_line(double x1, double y1, double x2, double y2) {
    return text("<line x1='", x1, "' y1='", y1, "' x2='", x2, "' y2='", y2, "' stroke='#e0e0e0'/>\n");
}

std::string dot(double x, double y, const char* colour) {
    return text("<circle cx='", x, "' cy='", y, "' r='4' fill='", colour, "'/>\n");
}

/// Runs that a line joins.
struct Series {
    std::string name;
    const char* colour = nullptr;
    std::vector<const EvaluatedRun*> runs;
};

/// Frame skipping, and then each rule with its rates.
std::vector<Series> series_of(const EvaluationReport& report) {
    std::vector<Series> all;
    if (!report.skipping.empty()) {
        all.push_back(
            {"dense on 1 frame in N, with the boxes moved on linearly", skipping_colour, {&report.runs.front()}});
        for (const EvaluatedRun& run : report.skipping) {
            all.back().runs.push_back(&run);
        }
    }
    std::size_t rules = 0;
    for (const EvaluatedRun& run : report.runs) {
        auto found = std::ranges::find(all, run.name, &Series::name);
        if (found == all.end()) {
            found = all.insert(found, {run.name, colours[rules++ % colours.size()]});
        }
        found->runs.push_back(&run);
    }
    for (Series& series : all) {
        std::ranges::stable_sort(series.runs, {}, &EvaluatedRun::total_work_share);
    }
    return all;
}

/// Work is on a logarithmic axis, so that equal savings are equally far apart.
class Axes {
public:
    explicit Axes(const std::vector<Series>& all) {
        for (const Series& series : all) {
            for (const EvaluatedRun* run : series.runs) {
                least_work_ = std::min(least_work_, std::max(run->total_work_share, no_work) / margin);
                most_work_ = std::max(most_work_, run->total_work_share * margin);
                ap_steps_ = std::max(ap_steps_, static_cast<int>(std::ceil(10 * run->accuracy.ap.value_or(0) - 1e-9)));
            }
        }
    }

    double x(double work) const {
        return left +
               (right - left) * std::log(std::max(work, no_work) / least_work_) / std::log(most_work_ / least_work_);
    }
    double y(double ap) const { return bottom - (bottom - top) * 10 * ap / ap_steps_; }

    std::string grid() const {
        std::string svg;
        for (int step = 0; step <= ap_steps_; ++step) {
            const double ap = step / 10.0;
            svg += grid_line(left, y(ap), right, y(ap)) + label(left - 8, y(ap) + 4, "end", text(ap));
        }
        for (const double percent : {0.01, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0}) {
            if (const double at = x(percent / 100); at >= left) {
                svg += grid_line(at, top, at, bottom) + label(at, bottom + 18, "middle", text(percent, '%'));
            }
        }
        return svg;
    }

private:
    static constexpr double margin = 1.1, no_work = 1e-4;

    double least_work_ = 0.5 / margin, most_work_ = margin;
    int ap_steps_ = 1; ///< Tenths.
};

std::string draw(const Series& series, const Axes& axes) {
    std::string points, marks;
    for (const EvaluatedRun* run : series.runs) {
        const double x = axes.x(run->total_work_share), y = axes.y(run->accuracy.ap.value_or(0));
        points += text(x, ',', y, ' ');
        marks += dot(x, y, series.colour);
        if (run->fps) {
            marks += label(x, y - 9, "middle", text(*run->fps, " fps"), series.colour);
        }
    }
    return text("<polyline points='", points, "' fill='none' stroke='", series.colour, "' stroke-width='2'/>\n", marks);
}

} // namespace

std::string to_svg(const EvaluationReport& report) {
    require(!report.runs.empty(), "the report has no runs");
    const std::vector<Series> all = series_of(report);
    const Axes axes(all);
    const double height = legend_top + legend_step * double(all.size());
    std::string svg = text(
        "<svg xmlns='http://www.w3.org/2000/svg' width='", width, "' height='", height, "' viewBox='0 0 ", width, ' ',
        height, "' font-family='sans-serif' font-size='13'>\n<rect width='100%' height='100%' fill='white'/>\n",
        axes.grid());
    svg += label((left + right) / 2, bottom + 40, "middle", "Work, with audits, as a share of the dense run's");
    const std::string truth = report.truth.empty() ? "the dense run" : std::string(net::last_part(report.truth));
    svg +=
        text("<g transform='rotate(-90)'>", label(-(top + bottom) / 2, 20, "middle", "AP against " + truth), "</g>\n");
    double y = legend_top;
    for (const Series& series : all) {
        svg += draw(series, axes) + dot(left + 4, y - 4, series.colour) + label(left + 16, y, "start", series.name);
        y += legend_step;
    }
    return svg + "</svg>\n";
}

} // namespace convoy
