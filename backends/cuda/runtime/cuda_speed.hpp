#pragma once

#include "cuda/runtime/runtime.hpp"

#include <convoy/core/op.hpp>
#include <convoy/core/speed.hpp>

namespace convoy::cuda {

/// What a card can do at best, by its data sheet.
struct Peaks {
    double clocks_per_second = 0;
    double bytes_per_second = 0;
    /// Of one multiprocessor in a clock. Those of the tensor cores are for float16 with float32 sums.
    double tensor_flops = 0, scalar_flops = 0;
};

Peaks peaks_of(const cudaDeviceProp& card, int clock_kilohertz, int memory_kilohertz);

/// A kernel runs at the rate that its own instructions allow, unless one of the card's peaks is lower.
Speed speed_on(const Hardware& hardware, const Peaks& peaks, const Op& op, Descs inputs, DType dtype, bool allow_tf32);

} // namespace convoy::cuda
