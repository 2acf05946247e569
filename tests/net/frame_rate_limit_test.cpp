#include "support/testing.hpp"

#include <convoy/net/frame_rate_limit.hpp>

#include <cmath>
#include <vector>

namespace convoy::testing {
namespace {

using Frames = std::vector<int>;

Frames taken(double limit, int count, const std::function<double(int)>& time_of) {
    FrameRateLimit chooser(limit);
    Frames frames;
    for (int frame = 0; frame < count; ++frame) {
        if (chooser.takes(time_of(frame))) {
            frames.push_back(frame);
        }
    }
    return frames;
}

TEST_CASE("a frame rate limit spaces frames evenly") {
    CHECK(taken(10, 10, [](int frame) { return frame / 30.0; }) == Frames{0, 3, 6, 9});
    CHECK(taken(10, 11, [](int frame) { return 7 + frame / 25.0; }) == Frames{0, 3, 5, 8, 10});
    CHECK(taken(0.5, 101, [](int frame) { return frame / 25.0; }) == Frames{0, 50, 100});
    CHECK(taken(12, 9, [](int frame) { return std::floor(frame * 1000 / 24.0) / 1000; }) == Frames{0, 2, 4, 6, 8});
    CHECK(taken(7, 30'000, [](int frame) { return frame / 30.0; }).size() == 7000);
}

TEST_CASE("a frame rate limit takes every frame of a source that is no quicker") {
    for (const double rate : {30.0, 29.97, 12.0}) {
        CHECK(taken(30, 5000, [=](int frame) { return frame / rate + 0.002 * std::sin(frame); }).size() == 5000);
    }
}

TEST_CASE("a frame rate limit starts afresh after a pause, and when time goes back") {
    for (const double jump : {60.0, -60.0}) {
        CHECK(taken(5, 9, [=](int frame) { return frame / 10.0 + (frame < 3 ? 0 : jump); }) == Frames{0, 2, 3, 5, 7});
    }
    for (const double limit : {0.0, -1.0, 1001.0, double(NAN)}) {
        CHECK_ERROR(FrameRateLimit(limit), "fps is from");
    }
}

} // namespace
} // namespace convoy::testing
