#include "evaluation/truth/truth.hpp"

#include "io/file.hpp"
#include "io/text.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace convoy::net {
namespace {

constexpr std::int64_t most_bytes = std::int64_t{1} << 30;

std::string folded(std::string_view name) {
    std::string result;
    for (const char letter : name) {
        if (letter != ' ' && letter != '-' && letter != '_') {
            result += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
        }
    }
    return result;
}

/// How many parts two paths share at their ends.
std::ptrdiff_t shared_parts(const std::string& a, const std::string& b) {
    const std::string first = '/' + a, second = '/' + b;
    return std::count(first.rbegin(), std::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend()).first,
                      '/');
}

} // namespace

std::string ModelClasses::label(std::int64_t class_index) const {
    return names.empty() ? text(class_index) : names[class_index];
}

std::optional<std::int64_t> ModelClasses::find(std::string_view name) const {
    auto found = std::ranges::find(names, name);
    if (found == names.end()) {
        found = std::ranges::find(names, folded(name), folded);
    }
    return found == names.end() ? std::nullopt : std::optional(found - names.begin());
}

std::string_view last_part(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::optional<double> parse_decimal(std::string_view word) {
    word.remove_prefix(word.starts_with('+') ? 1 : 0);
    double value = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    const bool valid = error == std::errc{} && end == word.data() + word.size() && std::isfinite(value);
    return valid ? std::optional(value) : std::nullopt;
}

std::optional<TrueBox> true_box(std::span<const double, 4> numbers) {
    constexpr double most_pixels = 1e7;
    const double left = numbers[0], top = numbers[1], width = numbers[2], height = numbers[3];
    if (width < 0 || height < 0 || std::max({std::abs(left), std::abs(top), width, height}) > most_pixels) {
        return std::nullopt;
    }
    return TrueBox{.box = {float(left), float(top), float(left + width), float(top + height)}, .area = width * height};
}

std::optional<std::int64_t> Truth::key_of(std::int64_t frame, const std::string& file) const {
    if (pictures.empty()) {
        const bool is_inside = !frames.empty() && frame >= frames.begin()->first && frame <= frames.rbegin()->first;
        return is_inside && (frame - frames.begin()->first) % frame_step == 0 ? std::optional(frame) : std::nullopt;
    }
    require(!file.empty(), path, ": COCO JSON finds pictures by their file names, and this input has none; give it ",
            "pictures, or use MOT text for a clip");
    std::optional<std::int64_t> best;
    std::ptrdiff_t most_parts = 0;
    bool is_tie = false;
    for (auto [at, end] = pictures.equal_range(std::string(last_part(file))); at != end; ++at) {
        if (const std::ptrdiff_t parts = shared_parts(frames.at(at->second).file, file); parts >= most_parts) {
            is_tie = parts == most_parts;
            most_parts = parts;
            best = at->second;
        }
    }
    if (is_tie) {
        fail(ErrorKind::bad_file, path, ": several of its images are named ", quoted(last_part(file)),
             ", and their folders do not tell which one is ", file);
    }
    return best;
}

Truth read_truth(const std::string& path, const ModelClasses& classes) {
    std::string content = read_text(path, most_bytes, "a truth file");
    const std::size_t start = content.find_first_not_of(" \t\r\n");
    const bool is_json =
        start != std::string::npos && std::string_view("{[/").find(content[start]) != std::string_view::npos;
    return is_json ? read_coco(path, std::move(content), classes) : read_mot(path, content, classes);
}

} // namespace convoy::net
