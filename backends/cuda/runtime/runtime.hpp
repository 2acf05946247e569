#pragma once

// What kernel files may know of the host: plain structs, so that they compile quickly and as C++17.

#include "reference/math/scalar.hpp"

#include <cuda_runtime_api.h>

namespace convoy::cuda {

using namespace portable;

/// Throws an `Error` that names `action` unless the status is success.
void check(cudaError_t status, const char* action);

/// Throws unless `is_compiled`, so that no kernel reads a type as another.
void require_kernel_type(bool is_compiled, DType dtype);

struct Hardware {
    int multiprocessors = 0;
    int shared_bytes_per_block = 0;
    /// Of the code that runs, such as 75 or 90. It is below the card's own when the build has nothing closer.
    int architecture = 0;
    /// Whether the kernels in *_hopper.cu are built and run here.
    bool hopper = false;
};

/// How a call shares the GPU with those in a recording's other branches.
struct Sharing {
    int calls_at_once = 1;    ///< As far as can be foreseen, with this one.
    bool starts_early = true; ///< See arch/griddepcontrol.cuh.
};

struct Launch {
    cudaStream_t stream;
    Hardware hardware;
    Sharing sharing;
};

struct Grid {
    dim3 blocks;
    dim3 threads;
    int shared_bytes = 0;
};

/// Every kernel takes one struct.
template <class Params> using KernelFunction = void (*)(Params);

void start_kernel(const Launch& launch, const void* kernel, const Grid& grid, const void* params);

template <class Params>
void start(const Launch& launch, KernelFunction<Params> kernel, const Grid& grid, const Params& params) {
    static_assert(sizeof(Params) <= 4096, "CUDA 12.0 gives a kernel no more");
    start_kernel(launch, reinterpret_cast<const void*>(kernel), grid, &params);
}

/// Lets a kernel use all the shared memory there is, and returns how many of its blocks fit on a multiprocessor.
/// Call it when planning.
int prepare_kernel(const Hardware& hardware, const void* kernel, int threads, int shared_bytes);

template <class Params>
int prepare_kernel(const Hardware& hardware, KernelFunction<Params> kernel, int threads, int shared_bytes) {
    return prepare_kernel(hardware, reinterpret_cast<const void*>(kernel), threads, shared_bytes);
}

/// Blocks for `count` items. Past `most` of them, the kernel has to stride.
inline unsigned blocks_for(std::int64_t count, int per_block, std::int64_t most = INT32_MAX) {
    return static_cast<unsigned>(larger<std::int64_t>(smaller(divide_up<std::int64_t>(count, per_block), most), 1));
}

/// The architecture of the code that the current device would run. Throws when the build has none for it.
int code_architecture();

/// Division of numbers below 2^31 by a multiplication.
class Divisor {
public:
    Divisor() = default;
    explicit Divisor(std::int64_t divisor) : value_(static_cast<std::uint32_t>(divisor)) {
        while ((std::uint64_t{1} << shift_) < value_) {
            ++shift_;
        }
        multiplier_ = static_cast<std::uint32_t>((((std::uint64_t{1} << shift_) - value_) << 32) / value_ + 1);
    }

    CONVOY_PORTABLE std::int32_t value() const { return static_cast<std::int32_t>(value_); }
    CONVOY_PORTABLE std::int32_t quotient(std::int32_t number) const {
        const auto bits = static_cast<std::uint32_t>(number);
        const auto high = static_cast<std::uint32_t>((std::uint64_t{bits} * multiplier_) >> 32);
        return static_cast<std::int32_t>((high + bits) >> shift_);
    }
    /// Returns the remainder and leaves the quotient in `number`.
    CONVOY_PORTABLE std::int32_t split(std::int32_t& number) const {
        const std::int32_t whole = number;
        number = quotient(whole);
        return whole - number * value();
    }

private:
    std::uint32_t value_ = 1, multiplier_ = 1, shift_ = 0;
};

} // namespace convoy::cuda
