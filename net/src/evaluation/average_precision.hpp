#pragma once

#include "evaluation/boxes.hpp"

#include <convoy/net/evaluation.hpp>

namespace convoy::net {

/// COCO's evaluation of boxes. Between equal scores, the box that was given first ranks first.
class AveragePrecision {
public:
    static constexpr std::size_t overlaps = 10;    ///< The IoUs 0.5, 0.55 and so on.
    static constexpr std::size_t sizes = 4;        ///< Any, small, medium and large.
    static constexpr std::size_t most_boxes = 100; ///< Of a class in a frame.

    void add_frame(std::span<const TrueBox> truth, std::span<const ScoredBox> found);
    BoxAccuracy result();

    /// What became of a detection. For each size, a bit for each IoU.
    struct Match {
        float score = 0;
        std::uint32_t rank = 0; ///< In its frame and class.
        std::array<std::uint16_t, sizes> is_right{}, is_excused{};
    };
    struct Class {
        std::vector<Match> matches;
        std::array<std::int64_t, sizes> true_boxes{};
    };

private:
    std::map<std::int64_t, Class> classes_;
};

} // namespace convoy::net
