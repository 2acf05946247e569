#include "evaluation/truth/truth.hpp"

#include "io/file.hpp"
#include "io/text.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace convoy::net {
namespace {

constexpr const char* columns_help = "MOT text has frame, id, left, top, width, height, and up to four more";
constexpr std::array<const char*, 8> column_names = {"frame", "id", "left", "top", "width", "height", "flag", "class"};
constexpr std::size_t least_columns = 6, most_columns = 10;

std::string_view trimmed(std::string_view word) {
    constexpr std::string_view padding = " \t\"";
    word.remove_prefix(std::min(word.find_first_not_of(padding), word.size()));
    return word.substr(0, word.find_last_not_of(padding) + 1);
}

/// What follows the first field separates them all. Where that is no comma, a comma is a decimal point.
std::vector<std::string> fields_of(std::string_view line) {
    const std::size_t first_end = std::min(line.find_first_of(",; \t", line.find_first_not_of(" \t")), line.size());
    const std::size_t next = std::min(line.find_first_not_of(" \t", first_end), line.size());
    const bool by_blanks = next == line.size() || (line[next] != ',' && line[next] != ';');
    const std::string_view separators = by_blanks ? " \t" : line.substr(next, 1);
    std::vector<std::string> fields;
    for (std::size_t start = 0; start < line.size();) {
        const std::size_t end = std::min(line.find_first_of(separators, start), line.size());
        if (end > start || !by_blanks) {
            std::string& field = fields.emplace_back(trimmed(line.substr(start, end - start)));
            std::ranges::replace(field, ',', '.');
        }
        start = end + 1;
    }
    while (!fields.empty() && fields.back().empty()) {
        fields.pop_back();
    }
    return fields;
}

/// Whether a header's word names what MOT has in that column. Corners, centres or a class would be misread.
bool names_column(std::string word, std::size_t column) {
    std::ranges::transform(word, word.begin(), [](char letter) { return static_cast<char>(letter | 0x20); });
    const auto has_any = [&](std::initializer_list<std::string_view> parts) {
        return std::ranges::any_of(parts, [&](std::string_view part) { return word.find(part) != word.npos; });
    };
    const std::string_view name = column_names[column];
    const char axis = column == 2 ? 'x' : 'y';
    switch (column) {
    case 1: return true;
    case 2:
    case 3:
        return has_any({name}) ||
               ((word.starts_with(axis) || word.ends_with(axis)) && !has_any({"c", "mid", "max", "2"}));
    case 6: return has_any({name, "conf", "score", "consider", "mark", "valid", "active"});
    default: return has_any({name}) || word.ends_with(name[0]);
    }
}

class MotReader {
public:
    MotReader(const std::string& path, const ModelClasses& classes) : classes_(classes), truth_{.path = path} {}

    void read_line(const std::string& line) {
        ++line_;
        if (trimmed(line).starts_with('#')) {
            return;
        }
        const std::vector<std::string> fields = fields_of(line);
        if (fields.empty()) {
            return;
        }
        if (fields.size() >= least_columns && names_column(fields[0], 0)) {
            check_header(fields);
            return;
        }
        if (fields.size() < least_columns || fields.size() > most_columns || !parse_decimal(fields[0])) {
            refuse(quoted(std::string_view(line)), " is not a box; ", columns_help);
        }
        if (columns_ != 0 && fields.size() != columns_) {
            refuse("has ", fields.size(), " columns, and the lines before it have ", columns_);
        }
        columns_ = fields.size();
        add_box(fields);
    }

    Truth finish() {
        if (first_lines_.empty()) {
            fail(ErrorKind::bad_file, truth_.path,
                 truth_.frames.empty() ? ": has no boxes"
                                       : ": column 7 is 0 on every line, which says to ignore the box");
        }
        if (largest_side_ <= 1) {
            fail(ErrorKind::bad_file, truth_.path, ": no box is over 1 in size, and MOT text is in pixels");
        }
        if (ignored_ > 0) {
            truth_.notes.push_back(text("boxes that are ignored, since column 7 is 0: ", ignored_));
        }
        if (has_whole_column_8_ && columns_ == most_columns) {
            truth_.notes.emplace_back("column 8 looks like a class, and is not read as one: that takes 8 or 9 columns");
        }
        find_frame_step();
        const std::map<std::int64_t, std::int64_t> model_classes = match_classes();
        for (const auto& [mot_class, class_index] : model_classes) {
            truth_.classes.insert(class_index);
        }
        for (auto& [number, frame] : truth_.frames) {
            for (TrueBox box : std::exchange(frame.boxes, {})) {
                if (box.kind == TrueBox::Kind::counted) {
                    if (const auto found = model_classes.find(box.class_index); found != model_classes.end()) {
                        box.class_index = found->second;
                        frame.boxes.push_back(box);
                    }
                    continue;
                }
                for (const std::int64_t class_index : truth_.classes) {
                    box.class_index = class_index;
                    frame.boxes.push_back(box);
                }
            }
        }
        return std::move(truth_);
    }

private:
    template <class... Parts> [[noreturn]] void refuse(const Parts&... parts) const {
        fail(ErrorKind::bad_file, truth_.path, ": line ", line_, ": ", parts...);
    }

    void check_header(const std::vector<std::string>& fields) const {
        for (std::size_t column = 1; column < std::min(fields.size(), least_columns + 1); ++column) {
            if (!names_column(fields[column], column)) {
                refuse("column ", column + 1, " is named ", quoted(std::string_view(fields[column])),
                       ", where MOT text has the ", column_names[column],
                       column == least_columns ? ", whose 0 ignores a box" : "");
            }
        }
    }

    /// Truth that is given for every Nth frame says nothing of the frames between.
    void find_frame_step() {
        constexpr std::size_t least_frames = 4;
        std::int64_t step = 0;
        for (const auto& [number, frame] : truth_.frames) {
            step = std::gcd(step, number - truth_.frames.begin()->first);
        }
        truth_.frame_step = truth_.frames.size() >= least_frames ? step : 1;
    }

    /// With ten columns, the last three are a place in the world.
    bool has_classes() const { return columns_ == 8 || columns_ == 9; }

    void add_box(const std::vector<std::string>& fields) {
        const auto number = [&](std::size_t column) {
            const std::optional<double> value = parse_decimal(fields[column]);
            if (!value) {
                refuse("the ", column_names[column], " in column ", column + 1, " is ",
                       quoted(std::string_view(fields[column])), ", not a number");
            }
            return *value;
        };
        const auto whole = [&](std::size_t column) {
            const double value = number(column);
            if (value != std::floor(value) || std::abs(value) > 1e12) {
                refuse("the ", column_names[column], " in column ", column + 1, " is ", fields[column],
                       ", not a whole number of up to 12 digits");
            }
            return static_cast<std::int64_t>(value);
        };
        const std::int64_t frame = whole(0);
        if (frame < 1) {
            refuse("the frame is ", frame, ", and MOT counts frames from 1", frame == 0 ? "; add 1 to each" : "");
        }
        std::optional<TrueBox> box = true_box(std::array{number(2), number(3), number(4), number(5)});
        if (!box) {
            refuse("the box is negative in size or out of range; ", columns_help);
        }
        largest_side_ = std::max({largest_side_, number(4), number(5)});
        has_whole_column_8_ &= columns_ > 7 && fields[7].find_first_not_of("0123456789") == std::string::npos;
        if (columns_ > least_columns && number(6) == 0) {
            ++ignored_;
            box->kind = TrueBox::Kind::ignored;
        } else {
            box->class_index = has_classes() ? whole(7) : 1;
            first_lines_.emplace(box->class_index, line_);
        }
        truth_.frames[frame - 1].boxes.push_back(*box);
    }

    std::int64_t only_class() {
        const std::vector<std::int64_t>& chosen = classes_.chosen;
        require(chosen.size() <= 1, truth_.path, ": its boxes are of one class, and ", chosen.size(), " are chosen");
        if (!chosen.empty() || classes_.count == 1) {
            return chosen.empty() ? 0 : chosen[0];
        }
        const std::optional<std::int64_t> person = classes_.names.empty() ? 0 : classes_.find("person");
        if (!person) {
            fail(ErrorKind::invalid_argument, truth_.path,
                 ": MOT text names no class, and the model has no 'person'; choose the class of its boxes");
        }
        truth_.notes.push_back(text("MOT text names no class, so its boxes are taken for class ",
                                    quoted(std::string_view(classes_.label(*person)))));
        return *person;
    }

    /// Class k of several is the k-th that the user chose.
    std::map<std::int64_t, std::int64_t> match_classes() {
        if (first_lines_.size() == 1 && (!has_classes() || classes_.chosen.size() <= 1)) {
            return {{first_lines_.begin()->first, only_class()}};
        }
        std::map<std::int64_t, std::int64_t> result;
        for (const auto& [mot_class, line] : first_lines_) {
            require(mot_class >= 1, truth_.path, ": line ", line, ": column 8 has class ", mot_class,
                    ", and MOT counts classes from 1", mot_class == 0 ? "; add 1 to each" : "");
            if (mot_class <= std::ssize(classes_.chosen)) {
                result[mot_class] = classes_.chosen[mot_class - 1];
            }
        }
        require(!result.empty(), truth_.path, ": column 8 has classes up to ", first_lines_.rbegin()->first,
                "; give `classes`, with one of the model's for each of the file's, in order from class 1");
        if (result.size() < first_lines_.size()) {
            truth_.notes.push_back(text("the boxes of classes past ", classes_.chosen.size(),
                                        " in column 8 are left out, since no more classes are chosen"));
        }
        return result;
    }

    const ModelClasses& classes_;
    Truth truth_;
    std::int64_t line_ = 0;
    std::size_t columns_ = 0;
    std::int64_t ignored_ = 0;
    double largest_side_ = 0;
    bool has_whole_column_8_ = true;
    std::map<std::int64_t, std::int64_t> first_lines_; ///< For each class of the boxes that count.
};

} // namespace

Truth read_mot(const std::string& path, std::string_view content, const ModelClasses& classes) {
    MotReader reader(path, classes);
    for_each_line(content, [&](const std::string& line) { reader.read_line(line); });
    return reader.finish();
}

} // namespace convoy::net
