#pragma once

#include "evaluation/boxes.hpp"

#include <map>
#include <set>
#include <string_view>

namespace convoy::net {

/// The model's classes, to which a truth file's are matched.
struct ModelClasses {
    std::int64_t count = 0;
    std::vector<std::string> names;   ///< Empty if it has none.
    std::vector<std::int64_t> chosen; ///< Those to judge, in the user's order. Empty means all.

    /// Its name, or else its number.
    std::string label(std::int64_t class_index) const;
    /// Whatever the case, the spaces, the hyphens and the underscores.
    std::optional<std::int64_t> find(std::string_view name) const;
};

struct TrueFrame {
    std::vector<TrueBox> boxes;
    /// Of a COCO picture, with forward slashes. The size is zero where the file has none.
    std::string file;
    double width = 0, height = 0;
};

struct Truth {
    std::string path;
    /// A clip's frames by their numbers from 0, less the empty ones. COCO's pictures are in the order of their ids.
    std::map<std::int64_t, TrueFrame> frames;
    std::int64_t frame_step = 1; ///< It speaks of one of a clip's frames in so many.
    /// For COCO, the keys of `frames` by the last part of each picture's name. Otherwise empty.
    std::multimap<std::string, std::int64_t> pictures;
    /// The classes that it speaks of.
    std::set<std::int64_t> classes;
    std::vector<std::string> notes;

    /// The key in `frames` for a frame of the source, or unset if it says nothing of that one. It speaks of a clip from
    /// its first frame to its last, so a key may stand for an empty frame that is not there.
    std::optional<std::int64_t> key_of(std::int64_t frame, const std::string& file) const;
};

/// COCO JSON or MOT text, by its content. Throws `bad_file` with the line at fault.
Truth read_truth(const std::string& path, const ModelClasses& classes);

// The parts of that.
Truth read_coco(const std::string& path, std::string content, const ModelClasses& classes);
Truth read_mot(const std::string& path, std::string_view content, const ModelClasses& classes);
std::string_view last_part(std::string_view path);
/// Unset unless all of the word is a finite number.
std::optional<double> parse_decimal(std::string_view word);
/// From its left, top, width and height. Unset if a side is negative, or a number too large to be in pixels.
std::optional<TrueBox> true_box(std::span<const double, 4> numbers);

} // namespace convoy::net
