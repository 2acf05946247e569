#include "evaluation/linear_motion.hpp"

#include "vision/results/overlaps.hpp"

#include <algorithm>

namespace convoy::net {
namespace {

/// Of two boxes that are doubled in size, which lets a thing move by more than its own width between the frames that
/// run.
constexpr float least_overlap = 0.1F;

Point centre_of(const Box& box) { return {(box.left + box.right) / 2, (box.top + box.bottom) / 2}; }

Point size_of(const Box& box) { return {box.right - box.left, box.bottom - box.top}; }

Box grown(const Box& box, const Point& by) {
    return {box.left - by.x / 2, box.top - by.y / 2, box.right + by.x / 2, box.bottom + by.y / 2};
}

Box doubled(const Box& box) { return grown(box, size_of(box)); }

/// The lesser of two rates of one sign, and otherwise none. So a car that comes nearer goes on growing, and a walker
/// whose box swings with each step does not.
float steady_part(float rate, float earlier) {
    return std::clamp(rate, std::min(earlier, 0.F), std::max(earlier, 0.F));
}

} // namespace

Box LinearMotion::moved(const Track& track, std::int64_t frame) const {
    const auto frames = static_cast<float>(frame - frame_);
    const float x = frames * track.speed.x, y = frames * track.speed.y;
    const Box box = grown(track.last.box, {frames * track.growth.x, frames * track.growth.y});
    return {box.left + x, box.top + y, box.right + x, box.bottom + y};
}

void LinearMotion::update(std::int64_t frame, std::span<const ScoredBox> boxes) {
    struct Pair {
        float affinity;
        std::size_t track, box;
    };
    std::vector<Pair> pairs;
    for (std::size_t track = 0; track < tracks_.size(); ++track) {
        const ScoredBox& last = tracks_[track].last;
        const Box expected = doubled(moved(tracks_[track], frame));
        for (std::size_t box = 0; box < boxes.size(); ++box) {
            const float share =
                boxes[box].class_index == last.class_index ? overlap(expected, doubled(boxes[box].box)) : 0;
            if (share >= least_overlap) {
                // The score keeps a thing from pairing with one of the weak boxes around it.
                pairs.push_back({share * std::min(last.score, boxes[box].score), track, box});
            }
        }
    }
    std::ranges::stable_sort(pairs, std::greater(), &Pair::affinity);

    std::vector<Track> next;
    next.reserve(boxes.size());
    for (const ScoredBox& box : boxes) {
        next.push_back({box});
    }
    std::vector<bool> track_is_paired(tracks_.size()), box_is_paired(boxes.size());
    const auto frames = static_cast<float>(frame - frame_);
    for (const auto& [affinity, track, box] : pairs) {
        if (!track_is_paired[track] && !box_is_paired[box]) {
            track_is_paired[track] = box_is_paired[box] = true;
            const Track& old = tracks_[track];
            const auto rate_of = [&, &now = boxes[box].box](Point (*measure)(const Box&)) {
                const Point from = measure(old.last.box), to = measure(now);
                return Point{(to.x - from.x) / frames, (to.y - from.y) / frames};
            };
            const Point growth = rate_of(size_of);
            next[box] = {boxes[box],
                         rate_of(centre_of),
                         growth,
                         {steady_part(growth.x, old.seen_growth.x), steady_part(growth.y, old.seen_growth.y)}};
        }
    }
    tracks_ = std::move(next);
    frame_ = frame;
}

std::vector<ScoredBox> LinearMotion::boxes_at(std::int64_t frame, float width, float height) const {
    std::vector<ScoredBox> boxes;
    for (const Track& track : tracks_) {
        const auto [left, top, right, bottom] = moved(track, frame);
        const Box box = {std::max(left, 0.F), std::max(top, 0.F), std::min(right, width), std::min(bottom, height)};
        if (frame == frame_ || area_of(box) > 0) {
            boxes.push_back({track.last.class_index, track.last.score, box});
        }
    }
    return boxes;
}

} // namespace convoy::net
