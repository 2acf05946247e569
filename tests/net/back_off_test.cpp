#include "control/back_off.hpp"

#include <doctest/doctest.h>

#include <cmath>

namespace convoy::net {
namespace {

constexpr int frames = 100;

/// How many frames run sparse when each would recompute this share.
int sparse_frames(const CostEstimate& estimate, double share) {
    BackOff back_off(estimate);
    int count = 0;
    for (int frame = 0; frame < frames; ++frame) {
        const FrameMode mode = back_off.next(true, false);
        back_off.note({mode, share, share, std::lerp(estimate.idle, estimate.whole, share)});
        count += mode == FrameMode::sparse ? 1 : 0;
    }
    return count;
}

TEST_CASE("A batch that ordinary footage would split runs dense from the start") {
    CHECK(sparse_frames({.idle = 0.85, .whole = 2, .in_batch = false}, 0.05) == frames - 1);
    CHECK(sparse_frames({.idle = 0.85, .whole = 2, .in_batch = true}, 0.05) == 0);
    CHECK(sparse_frames({.idle = 0.6, .whole = 2, .in_batch = true}, 0.05) == frames - 1);
}

TEST_CASE("A stream of a batch tolerates a small loss, and not a large one") {
    const CostEstimate alone{.idle = 0.6, .whole = 1.6}, batched{.idle = 0.6, .whole = 1.6, .in_batch = true};
    CHECK(sparse_frames(alone, 0.55) == 2);
    CHECK(sparse_frames(batched, 0.55) == frames - 1);
    CHECK(sparse_frames(batched, 1) == 2);
}

TEST_CASE("A stream that resumed too early still returns soon once its scene is calm") {
    BackOff back_off({.idle = 0.1, .whole = 1.6});
    const auto play = [&](int count, double sparse_share) {
        int sparse = 0;
        for (int frame = 0; frame < count; ++frame) {
            const FrameMode mode = back_off.next(true, false);
            const double share = mode == FrameMode::sparse ? sparse_share : 0; // Probes see nothing of a slow drift.
            back_off.note({mode, share, share, std::lerp(0.1, 1.6, share)});
            sparse += mode == FrameMode::sparse ? 1 : 0;
        }
        return sparse;
    };
    CHECK(play(12, 1) <= 5);
    CHECK(play(60, 0.01) > 30);
    CHECK(play(1000, 1) < 50);
}

} // namespace
} // namespace convoy::net
