#include "cpu/runtime/cpu_device.hpp"
#include "cpu/sparse/dirty_pixels.hpp"
#include "ops/table/random.hpp"

#include <convoy/ops/geometry.hpp>

#include <doctest/doctest.h>

namespace convoy {
namespace {

Tensor random_mask(Device& device, const Shape& image, cases::Random& random) {
    Tensor mask = device.zeros(mask_desc(image));
    const auto density = random.pick<double>({1, 0.5, 0.1, 0.01});
    for (std::int64_t row = 0; row < image[2]; ++row) {
        std::uint32_t* words = mask.data<std::uint32_t>() + row * mask.shape()[2];
        for (std::int64_t column = 0; column < image[3]; ++column) {
            words[column / 32] |= (random.chance(density) ? 1U : 0U) << (column % 32);
        }
    }
    return mask;
}

bool is_reached(const Reach& reach, const Tensor& mask, std::size_t row, std::size_t column) {
    const Span rows = reach.rows.spans[row];
    const Span columns = reach.columns.spans[column];
    bool reached = false;
    for (std::int32_t tap = 0; tap < rows.count * columns.count; ++tap) {
        const std::int32_t y = rows.first + tap / columns.count * reach.rows.step;
        const std::int32_t x = columns.first + tap % columns.count * reach.columns.step;
        reached |= (mask.data<std::uint32_t>()[y * mask.shape()[2] + x / 32] >> (x % 32) & 1U) != 0;
    }
    return reached;
}

TEST_CASE("masks grow by words as they would bit by bit") {
    const auto device = cpu::open_device(0);
    for (int seed = 0; seed < 500; ++seed) {
        CAPTURE(seed);
        cases::Random random(std::to_string(seed));
        const Shape image{1, 1, 5, random.integer(1, random.pick<std::int64_t>({200, 1200}))};
        const Size2d kernel{random.integer(1, 3), random.integer(1, random.pick<std::int64_t>({3, 70}))};
        const Size2d stride{random.integer(1, 3), random.integer(1, 3)};
        const Size2d dilation = random.chance(0.5) ? Size2d(1) : Size2d{random.integer(1, 2), random.integer(1, 2)};
        const std::int64_t extent = (kernel.width - 1) * dilation.width;
        const std::int64_t before = random.integer(0, extent);
        const Reach reach =
            window_reach(make_window("test", TensorDesc::contiguous(DType::float32, image), kernel, stride,
                                     {1, before, 1, extent - before + random.integer(0, 2)}, dilation));
        const Tensor mask = random_mask(*device, image, random);
        const cpu::MaskGrowth growth(reach, image[3]);
        for (std::size_t row = 0; row < reach.rows.spans.size(); ++row) {
            std::vector<std::uint32_t> expected((reach.columns.spans.size() + 31) / 32);
            std::vector<std::uint32_t> found = expected;
            for (std::size_t column = 0; column < reach.columns.spans.size(); ++column) {
                expected[column / 32] |= (is_reached(reach, mask, row, column) ? 1U : 0U) << (column % 32);
            }
            growth.add_reached(mask.data<std::uint32_t>(), static_cast<std::int32_t>(row), found.data());
            REQUIRE((found == expected));
        }
    }
}

} // namespace
} // namespace convoy
