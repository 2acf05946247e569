#include "cpu/sparse/slicing.hpp"
#include "support/testing.hpp"

namespace convoy::cpu {
namespace {

/// 3x3 windows from 128 channels to 256.
constexpr Slicing wide_layer{.blocks = 4, .weights = 294'912, .pixel_inputs = 128, .pixel_outputs = 256};

TEST_CASE("channels are sliced only where weights outweigh pixels") {
    CHECK(wide_layer.slices(60, 8) == 4);
    CHECK(wide_layer.slices(60, 2) == 2);
    CHECK(wide_layer.slices(60, 1) == 1);
    CHECK(wide_layer.slices(60'000, 8) == 1);
    CHECK(Slicing{.blocks = 4, .weights = 4096, .pixel_inputs = 16, .pixel_outputs = 256}.slices(6, 8) == 1);
    CHECK(Slicing().slices(6, 8) == 1);
}

TEST_CASE("slices are equal, and their pixels fit the room that is set aside") {
    constexpr int most_workers = 12;
    for (int workers = 1; workers <= most_workers; ++workers) {
        for (std::int64_t pixels = 1; pixels < 100'000; pixels += 1 + pixels / 3) {
            const int slices = wide_layer.slices(pixels, workers);
            CHECK(workers % slices == 0);
            CHECK(wide_layer.blocks % slices == 0);
            CHECK((slices == 1 || pixels <= wide_layer.most_pixels(most_workers)));
        }
    }
}

} // namespace
} // namespace convoy::cpu
