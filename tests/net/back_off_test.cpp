#include "control/batch_back_off.hpp"

#include <doctest/doctest.h>

#include <cmath>

namespace convoy::net {
namespace {

constexpr int frames = 100;
constexpr double whole_cost = 1.6;

/// Streams of one batch, each of whose sparse frames would recompute its share.
struct Batch {
    Batch(const CostEstimate& chosen, std::size_t count)
        : estimate(chosen), together(chosen, count), streams(count, BackOff(chosen)) {}

    /// How many of each stream's frames ran sparse. The streams past the last share are held.
    std::vector<int> play(const std::vector<double>& shares, bool may_back_off = true) {
        std::vector<int> sparse(streams.size());
        for (int frame = 0; frame < frames; ++frame) {
            for (std::size_t index = shares.size(); index < streams.size(); ++index) {
                together.note_mode(index, FrameMode::hold);
            }
            const bool is_backed_off = together.next(may_back_off);
            for (std::size_t index = 0; index < shares.size(); ++index) {
                const FrameMode mode = streams[index].next(may_back_off, false, is_backed_off);
                const double share = shares[index];
                together.note_mode(index, mode);
                if (mode == FrameMode::sparse || mode == FrameMode::probe) {
                    const FrameCounts counts{mode, share, share, std::lerp(estimate.idle, whole_cost, share)};
                    streams[index].note(counts);
                    together.note_counts(index, counts);
                }
                sparse[index] += mode == FrameMode::sparse ? 1 : 0;
            }
        }
        return sparse;
    }

    CostEstimate estimate;
    BatchBackOff together;
    std::vector<BackOff> streams;
};

TEST_CASE("A stream of a batch backs off only where it would cost less dense, and the others stay sparse") {
    const CostEstimate estimate{.idle = 0.6, .backed_off = 1.3, .in_batch = true};
    CHECK(Batch(estimate, 4).play({0.05, 0.05, 0.05, 0.6}) == std::vector(4, frames - 1));
    CHECK(Batch(estimate, 4).play({0.05, 0.05, 0.05, 1}) == std::vector{frames - 1, frames - 1, frames - 1, 2});
}

TEST_CASE("A batch backs off as one while its streams together lose, and returns once they calm down") {
    const CostEstimate estimate{.idle = 0.6, .backed_off = whole_cost, .in_batch = true};
    Batch batch(estimate, 4);
    CHECK(batch.play({0.05, 0.9, 0.9, 0.9}) == std::vector(4, 2));
    CHECK(batch.streams[0].is_backed_off());
    CHECK(batch.play({0.05, 0.05, 0.05, 0.9})[0] > frames - 10);
    CHECK_FALSE(batch.streams[3].is_backed_off());
    CHECK(Batch(estimate, 4).play({0.05, 0.9, 0.9, 0.9}, false) == std::vector(4, frames - 1));
}

TEST_CASE("Streams that have backed off count against their batch") {
    CHECK(Batch({.idle = 0.6, .backed_off = 1.3, .in_batch = true}, 8).play({0, 1, 1, 1, 1, 1, 0.65, 0.65})[0] < 10);
}

TEST_CASE("Busy streams that stop without a reset do not keep their batch backed off") {
    Batch batch({.idle = 0.3, .backed_off = whole_cost, .in_batch = true}, 8);
    CHECK(batch.play({0, 0, 1, 1, 1, 1, 1, 1})[0] < 10);
    batch.play({0, 0});
    CHECK(batch.play({0, 0})[0] == frames);
}

TEST_CASE("The last streams of a wide batch run dense where calls of their own are quicker than the sparse pass") {
    const CostEstimate estimate{.idle = 0.5, .backed_off = whole_cost, .alone = 4, .in_batch = true};
    CHECK(Batch(estimate, 16).play({0})[0] == 0);
    CHECK(Batch(estimate, 16).play({0, 0, 0})[0] >= frames - 2);
    CHECK(Batch({.idle = 0.3, .backed_off = whole_cost, .alone = 2.5, .in_batch = true}, 8).play({1})[0] < 10);
    CHECK(Batch(estimate, 16).play({0}, false)[0] == frames - 1);
}

TEST_CASE("A batch with a high fixed cost runs sparse while almost nothing changes") {
    const CostEstimate estimate{.idle = 0.85, .backed_off = whole_cost, .in_batch = true};
    CHECK(Batch(estimate, 2).play({0.05, 0.05})[0] == frames - 1);
    CHECK(Batch(estimate, 2).play({0.4, 0.4})[0] < 10);
}

TEST_CASE("A stream that resumed too early still returns soon once its scene is calm") {
    BackOff back_off({.idle = 0.1});
    const auto play = [&](int count, double sparse_share) {
        int sparse = 0;
        for (int frame = 0; frame < count; ++frame) {
            const FrameMode mode = back_off.next(true, false);
            const double share = mode == FrameMode::sparse ? sparse_share : 0; // Probes see nothing of a slow drift.
            back_off.note({mode, share, share, std::lerp(0.1, whole_cost, share)});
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
