// The costs that are derived for cards other than the one in hand.

#include "cuda/runtime/cuda_speed.hpp"
#include "support/testing.hpp"

#include <convoy/ops/conv2d.hpp>

namespace convoy::cuda {
namespace {

struct Card {
    std::string name;
    int architecture, multiprocessors, megahertz, memory_megahertz, bus_bits;

    Peaks peaks() const {
        cudaDeviceProp properties{};
        name.copy(&properties.name[0], name.size());
        properties.major = architecture / 10;
        properties.minor = architecture % 10;
        properties.memoryBusWidth = bus_bits;
        return peaks_of(properties, 1000 * megahertz, 1000 * memory_megahertz);
    }
    double tensor_flops() const { return peaks().tensor_flops * peaks().clocks_per_second * multiprocessors; }

    Speed speed(DType dtype) const {
        const std::vector inputs = {TensorDesc::channels_last(dtype, {1, 64, 32, 32}),
                                    TensorDesc::contiguous(dtype, {64, 64, 3, 3})};
        const Hardware hardware{.multiprocessors = multiprocessors, .architecture = architecture};
        return speed_on(hardware, peaks(), Conv2d({}, {}), inputs, dtype, false);
    }
};

TEST_CASE("a card's peaks are those of its data sheet, and no kernel is expected to pass them") {
    struct Sheet {
        Card card;
        double teraflops, gigabytes;
    };
    for (const auto& [card, teraflops, gigabytes] : {Sheet{{"Tesla T4", 75, 40, 1590, 5001, 256}, 65, 320},
                                                     {{"NVIDIA A100", 80, 108, 1410, 1215, 5120}, 312, 1555},
                                                     {{"NVIDIA GeForce RTX 3090", 86, 82, 1695, 9751, 384}, 71, 936},
                                                     {{"NVIDIA L4", 89, 58, 2040, 6251, 192}, 121, 300}}) {
        const std::string name = card.name;
        CAPTURE(name);
        CHECK(card.tensor_flops() / 1e12 == doctest::Approx(teraflops).epsilon(0.01));
        CHECK(card.peaks().bytes_per_second / 1e9 == doctest::Approx(gigabytes).epsilon(0.01));
        const Speed half = card.speed(DType::float16);
        CHECK(half.flops_per_second < card.tensor_flops());
        CHECK(half.bytes_per_second < card.peaks().bytes_per_second);
        CHECK(half.sparse_flops_slowdown >= 1);
        CHECK(card.speed(DType::float32).flops_per_second < half.flops_per_second);
    }
}

TEST_CASE("a card whose driver gives no clocks still has a speed") {
    const Speed speed = Card{"Orin", 87, 16, 0, 0, 256}.speed(DType::float16);
    CHECK(speed.flops_per_second > 1e12);
    CHECK(speed.bytes_per_second > 1e10);
    CHECK(speed.call_seconds < 1e-4);
}

} // namespace
} // namespace convoy::cuda
