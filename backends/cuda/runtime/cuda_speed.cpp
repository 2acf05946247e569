#include "cuda/runtime/cuda_speed.hpp"

#include <convoy/ops/conv2d.hpp>
#include <convoy/ops/separable_conv2d.hpp>
#include <convoy/ops/upsampled_conv2d.hpp>

#include <algorithm>
#include <string_view>

namespace convoy::cuda {
namespace {

/// What a kernel's instructions allow one multiprocessor, as convoy-bench-back-off measures it on a card whose peaks
/// are far higher.
struct KernelRates {
    double flops, bytes; ///< In a clock.
    double call_clocks;
};

struct FamilyRates {
    KernelRates dense, sparse;
};

FamilyRates rates_of(const Hardware& hardware, const Op& op, Descs inputs, DType dtype, bool allow_tf32) {
    const double flops = dtype != DType::float32 ? (hardware.hopper ? 1770 : 500) : allow_tf32 ? 300 : 100;
    if (dynamic_cast<const SeparableConv2d*>(&op) != nullptr) {
        return {{230, 5.5, 10'900}, {170, 4.1, 20'000}};
    }
    const auto* conv = dynamic_cast<const Conv2d*>(&op);
    if (conv != nullptr && conv->options().groups == 1 && size_of(inputs[0].dtype) == 2) {
        const bool is_narrow = inputs[conv->operands().weight_index()].shape[0] <= 64;
        constexpr double call = 10'500;
        return hardware.hopper ? FamilyRates{{3700, 11.5, 7000}, {is_narrow ? 1770.0 : 1240.0, 5.5, call}}
                               : FamilyRates{{1400, 9, 8900}, {900, 5.5, call}};
    }
    const double sparse_flops = flops / (dtype != DType::float32 ? 3 : 2);
    return {{flops, 5.5, conv != nullptr ? 13'900.0 : 7900.0}, {sparse_flops, 4.1, 15'800}};
}

} // namespace

Peaks peaks_of(const cudaDeviceProp& card, int clock_kilohertz, int memory_kilohertz) {
    const int architecture = card.major * 10 + card.minor;
    const bool is_large = architecture == 80 || architecture == 87 || (card.major >= 9 && card.major < 12);
    const std::string_view name(&card.name[0]);
    // GeForce cards sum in float32 at half the rate, and the GTX 16 series has no tensor cores.
    const double small_flops = name.find("GTX") != name.npos ? 128 : name.find("GeForce") != name.npos ? 512 : 1024;
    // A driver may give no clock, as for memory that the CPU shares.
    return {.clocks_per_second = clock_kilohertz > 0 ? 1e3 * clock_kilohertz : 1e9,
            .bytes_per_second = memory_kilohertz > 0 ? 2e3 * memory_kilohertz * card.memoryBusWidth / 8 : 100e9,
            .tensor_flops = !is_large         ? small_flops
                            : card.major >= 9 ? 4096
                                              : 2048,
            .scalar_flops = architecture <= 80 ? 128.0 : 256.0};
}

Speed speed_on(const Hardware& hardware, const Peaks& peaks, const Op& op, Descs inputs, DType dtype, bool allow_tf32) {
    if (const auto* upsampled = dynamic_cast<const UpsampledConv2d*>(&op)) {
        return speed_on(hardware, peaks, upsampled->convolution(), inputs, dtype, allow_tf32);
    }
    // The shares of a peak that can be reached. A sparse call also reads what it published, and in short runs.
    constexpr double of_flops = 0.9, of_dense_bytes = 0.9, of_sparse_bytes = 0.45;
    // Before sm_90 a kernel begins only when the one before it has ended.
    const double gap_seconds = hardware.architecture >= 90 ? 0 : 1e-6;
    const double clocks = hardware.multiprocessors * peaks.clocks_per_second;
    const double peak_flops = dtype != DType::float32                     ? peaks.tensor_flops
                              : allow_tf32 && hardware.architecture >= 80 ? peaks.tensor_flops / 2
                                                                          : peaks.scalar_flops;
    const auto flops = [&](const KernelRates& own) { return clocks * std::min(own.flops, of_flops * peak_flops); };
    const auto bytes = [&](const KernelRates& own, double share) {
        return std::min(clocks * own.bytes, share * peaks.bytes_per_second);
    };
    const auto [dense, sparse] = rates_of(hardware, op, inputs, dtype, allow_tf32);
    return {.flops_per_second = flops(dense),
            .bytes_per_second = bytes(dense, of_dense_bytes),
            .call_seconds = dense.call_clocks / peaks.clocks_per_second + gap_seconds,
            .sparse_call_seconds = sparse.call_clocks / peaks.clocks_per_second + gap_seconds,
            .sparse_flops_slowdown = flops(dense) / flops(sparse),
            .sparse_bytes_slowdown = bytes(dense, of_dense_bytes) / bytes(sparse, of_sparse_bytes)};
}

} // namespace convoy::cuda
