#include "cli/output/console.hpp"

#include "video/addresses.hpp"
#include "video/io.hpp"

#include <convoy/core/error.hpp>

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <iomanip>

namespace convoy::cli {
namespace {

std::atomic<bool> bar_is_drawn = false;
std::vector<std::string> addresses;

void replace_terminal_line(std::string line) {
    bar_is_drawn = !line.empty();
    if (winsize size{}; ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
        line.resize(std::min<std::size_t>(line.size(), size.ws_col - 1));
    }
    std::fprintf(stderr, "\r%s\033[K", line.c_str());
}

std::string bar(double share) {
    constexpr std::size_t cells = 30;
    const auto filled = static_cast<std::size_t>(share * cells);
    return "[" + std::string(filled, '#') + std::string(cells - filled, '.') + "] ";
}

} // namespace

void print(std::string_view results) { video::RecordFile("-").write(results); }

void tell(std::string_view message) {
    std::fprintf(stderr, "%sconvoy: %s\n", bar_is_drawn.exchange(false) ? "\r\033[K" : "", printable(message).c_str());
}

void note_addresses(int argc, char** argv) { addresses = video::addresses_among({argv, argv + argc}); }

std::string printable(std::string_view words) {
    std::string result;
    for (const unsigned char byte : video::with_addresses_cut(words, addresses)) {
        if (byte < ' ' || byte == 0x7F) {
            result += text("\\x", std::setbase(16), std::setfill('0'), std::setw(2), int{byte});
        } else {
            result += static_cast<char>(byte);
        }
    }
    return result;
}

std::string decimal(double value, int digits) {
    return text(std::setiosflags(std::ios::fixed), std::setprecision(digits), value);
}

std::string percent(double share) { return decimal(100 * share, 1) + "%"; }

std::string counted(std::int64_t count, const char* noun) { return text(count, " ", noun, count == 1 ? "" : "s"); }

std::string table(std::string_view sides, const std::vector<Row>& rows) {
    std::vector<std::size_t> widths(sides.size());
    for (const Row& row : rows) {
        for (std::size_t column = 0; column < row.size(); ++column) {
            widths[column] = std::max(widths[column], printable(row[column]).size());
        }
    }
    std::string result;
    for (const Row& row : rows) {
        for (std::size_t column = 0; column < row.size(); ++column) {
            const std::string cell = printable(row[column]);
            const std::string gap(widths[column] - cell.size(), ' ');
            result += (sides[column] == 'l' ? cell + gap : gap + cell) + "  ";
        }
        result.erase(result.find_last_not_of(' ') + 1);
        result += '\n';
    }
    return result;
}

ProgressBar::ProgressBar(std::int64_t total, bool wanted)
    : total_(total), visible_(wanted && isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
    if (visible_ && done_ > 0) {
        replace_terminal_line("");
    }
}

bool ProgressBar::is_due() {
    constexpr double seconds_between_drawings = 0.1;
    ++done_;
    if (!visible_ || clock_.seconds() < next_drawing_) {
        return false;
    }
    next_drawing_ = clock_.seconds() + seconds_between_drawings;
    return true;
}

void ProgressBar::show(double share_done) {
    if (is_due()) {
        const double seconds_left = clock_.seconds() * (1 - share_done) / share_done;
        replace_terminal_line(text(bar(share_done), decimal(100 * share_done, 0), "%",
                                   share_done > 0.02 ? ", " + decimal(seconds_left, 0) + " s left" : ""));
    }
}

void ProgressBar::advance() {
    if (!is_due()) {
        return;
    }
    const double seconds = clock_.seconds();
    const double rate = static_cast<double>(done_) / seconds;
    if (done_ > total_) {
        replace_terminal_line(text(counted(done_, "frame"), ", ", decimal(rate, 1), " a second"));
        return;
    }
    replace_terminal_line(text(bar(double(done_) / double(total_)), done_, "/", total_, " frames, ", decimal(rate, 1),
                               " a second, ", decimal(static_cast<double>(total_ - done_) / rate, 0), " s left"));
}

} // namespace convoy::cli
