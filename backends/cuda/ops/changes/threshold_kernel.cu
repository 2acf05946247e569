// One kernel finishes the rows that need no measuring, which on most frames are nearly all, and lists the others. A
// second one gives each of those a block.

#include "cuda/ops/changes/kernels.hpp"

#include "cuda/arch/vectors.cuh"

namespace convoy::cuda {
namespace {

using Formula = ThresholdFormula;

constexpr int list_threads = ThresholdParams::sublist_rows, threshold_threads = 512, resident_blocks = 2;

/// One image of one layer.
struct Row {
    __device__ __forceinline__ Row(const ThresholdParams& p, std::int32_t item)
        : image(p.most_images.split(item)), layer(p.layers[item].unbound), places(p.layers[item].places) {
        layer.view.data = p.images[item];
    }

    std::int32_t image;
    ThresholdLayer layer;
    const ThresholdParams::Places* places;
};

/// Neighbouring lanes read neighbouring samples, which share lines of the caches and pages of the memory.
template <class T> __device__ __forceinline__ void gather_samples(const Row& row, float* values) {
    constexpr int count = Formula::samples / threshold_threads;
    const T* image = static_cast<const T*>(row.layer.view.data) + row.image * row.layer.view.image_stride;
    std::uint32_t offsets[count], numbers[count];
    T stored[count];
#pragma unroll
    for (int i = 0; i < count; ++i) {
        offsets[i] = __ldg(row.places->offsets + threadIdx.x + i * threshold_threads);
    }
#pragma unroll
    for (int i = count - 1; i >= 0; --i) { // Backwards and then forwards, to keep the loads in flight together.
        stored[i] = image[offsets[i]];
        numbers[i] = __ldg(row.places->numbers + threadIdx.x + i * threshold_threads);
    }
#pragma unroll
    for (int i = 0; i < count; ++i) {
        values[numbers[i]] = widen(stored[i]);
    }
}

/// The formula reads each value only once it knows that it needs it, and would wait for memory each time.
__device__ __forceinline__ void prefetch_state(const Formula& formula, std::int32_t row) {
    prefetch_l1(&formula.shares.at(row));
#pragma unroll
    for (int field = 0; field < Formula::fields; ++field) {
        prefetch_l1(&formula.before.at(row, field));
    }
}

/// Each block fills a sublist of its own, so no counter has to be cleared first.
__global__ void __launch_bounds__(list_threads) list_due_rows(const __grid_constant__ ThresholdParams p) {
    __shared__ std::int32_t count;
    const std::int32_t item = blockIdx.x * list_threads + threadIdx.x;
    if (threadIdx.x == 0) {
        count = 0;
    }
    __syncthreads();
    const Row own(p, min(item, p.items() - 1));
    await_earlier_kernels();
    if (item < p.items() && own.image < own.layer.size.images) {
        prefetch_state(p.formula, own.layer.first_row + own.image);
        if (p.formula.measures(own.layer, own.image)) {
            p.due[blockIdx.x * list_threads + atomicAdd(&count, 1)] = item;
        } else {
            p.formula.finish(own.layer, own.image, nullptr);
        }
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        p.due_counts[blockIdx.x] = count;
    }
}

__global__ void __launch_bounds__(threshold_threads, resident_blocks)
    measure_rows(const __grid_constant__ ThresholdParams p) {
    __shared__ float values[Formula::samples];
    __shared__ SampleSum partials[Formula::partial_sums];
    const std::int32_t sublists = divide_up(p.items(), list_threads);
    fetch_parameters(p);
    await_earlier_kernels();
    std::int32_t sublist = 0;
#pragma unroll 1
    for (std::int32_t index = blockIdx.x;; index += gridDim.x) {
        for (; sublist < sublists && index >= p.due_counts[sublist]; ++sublist) {
            index -= p.due_counts[sublist];
        }
        if (sublist == sublists) {
            return;
        }
        const Row row(p, p.due[sublist * list_threads + index]);
        if (threadIdx.x == 0) {
            prefetch_state(p.formula, row.layer.first_row + row.image);
        }
        const DType dtype = row.layer.view.dtype;
        if (row.places != nullptr) {
            dtype == DType::float32   ? gather_samples<float>(row, values)
            : dtype == DType::float16 ? gather_samples<Float16>(row, values)
                                      : gather_samples<BFloat16>(row, values);
        }
        __syncthreads();
        if (threadIdx.x < Formula::partial_sums) {
            SampleSum sum{};
            if (row.places == nullptr) {
#pragma unroll 1
                for (int number = threadIdx.x; number < Formula::samples; number += Formula::partial_sums) {
                    sum.add(row.layer.sample(row.image, number), number);
                }
            } else {
#pragma unroll 8
                for (int first = 0; first < Formula::samples; first += Formula::partial_sums) {
                    sum.add(values[first + threadIdx.x], first + threadIdx.x);
                }
            }
            partials[threadIdx.x] = sum;
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            p.formula.finish(row.layer, row.image, partials);
        }
    }
}

} // namespace

void launch_update_thresholds(const Launch& launch, const ThresholdParams& params) {
    start(launch, list_due_rows, {blocks_for(params.items(), list_threads), list_threads}, params);
    start(launch, measure_rows,
          {blocks_for(params.items(), 1, resident_blocks * launch.hardware.multiprocessors), threshold_threads},
          params);
}

} // namespace convoy::cuda
