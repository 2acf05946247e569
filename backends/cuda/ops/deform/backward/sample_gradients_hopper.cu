// A block takes one step of channels of a patch through the taps. For each tap it multiplies the output's gradient,
// which stays in registers, by the weights. It stores those gradients of the samples, and multiplies them by the four
// corners from the box.

#include "cuda/arch/warp_mma.cuh"
#include "cuda/arch/wgmma_from_registers.cuh"
#include "cuda/gemm/weight_stages.cuh"
#include "cuda/general/general_kernels.cuh"
#include "cuda/ops/deform/backward/patch_gradients.hpp"
#include "cuda/ops/deform/sample_box.cuh"

namespace convoy::cuda {
namespace {

/// A warp's 16 pixels of the output's gradient, as wgmma takes them.
template <class T, int Steps> class OutputGradients {
public:
    /// Takes the numbers of the pixels `lane / 4` and 8 below.
    __device__ __forceinline__ OutputGradients(const PatchGradientParams& p, const std::int32_t (&numbers)[2]) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const auto* pairs = reinterpret_cast<const std::uint32_t*>(
                advanced(p.gradient.data, numbers[half], p.gradient.pixel_bytes));
            const int count = numbers[half] >= 0 ? p.filters / 2 : 0;
#pragma unroll
            for (int vector = 0; vector < Steps * step_vectors; ++vector) {
                const int pair = vector * 4 + threadIdx.x % 4;
                fragments_[vector / 2][vector % 2 * 2 + half] = pair < count ? pairs[pair] : 0;
            }
        }
    }

    __device__ __forceinline__ void start_multiplying(SumFragments<step_channels>& sums, std::uint32_t weights) {
        sums.start(nullptr);
        start_wgmmas<T>(sums.values, fragments_, weights);
    }

    __device__ __forceinline__ void await(SumFragments<step_channels>& sums) { await_wgmmas(sums.values, fragments_); }

private:
    std::uint32_t fragments_[Steps * step_vectors / 2][4];
};

/// Vector `lane % 4` of one half of a pixel's step. The weights were dealt so that the lane has it whole.
template <class T>
__device__ __forceinline__ uint4 vector_of(const SumFragments<step_channels>& sums, int pixel_half, int step_half) {
    Widened<T> vector;
#pragma unroll
    for (int i = 0; i < vector_values<T>; ++i) {
        vector.values[i] = sums.values[(step_half * 4 + i / 2) * 4 + pixel_half * 2 + i % 2];
    }
    return vector.rounded();
}

/// Each four lanes hold a pixel's step. Tensor cores multiply every pixel's corners by every pixel's gradient, and the
/// diagonal is what counts: it ends in the lane whose `lane % 4` is `lane / 8`.
template <class T>
__device__ __forceinline__ CornerSums corner_sums(const uint4 (&gradients)[2],
                                                  const uint4 (&values)[2][bilinear_corners]) {
    CornerSums result;
#pragma unroll
    for (int left = 0; left < bilinear_corners; left += 2) {
        float products[4] = {};
#pragma unroll
        for (int vector = 0; vector < 2; ++vector) {
            const uint4 a = values[vector][left], b = values[vector][left + 1];
            mma<T>(products, {a.x, b.x, a.y, b.y}, gradients[vector].x, gradients[vector].y);
            mma<T>(products, {a.z, b.z, a.w, b.w}, gradients[vector].z, gradients[vector].w);
        }
        const bool odd = threadIdx.x / 4 % 2 != 0;
        result.of[left] = odd ? products[1] : products[0];
        result.of[left + 1] = odd ? products[3] : products[2];
    }
    return result;
}

template <class T, int Steps>
__global__ void __launch_bounds__(gemm_threads, Steps <= 2 ? 2 : 1)
    patch_sample_gradients(const __grid_constant__ PatchGradientParams p) {
    constexpr int tap_bytes = Steps * step_channels * step_bytes;
    extern __shared__ __align__(1024) char shared[];
    const DeformSources& sources = p.sources;
    const int taps = sources.sampled.field.layout.taps, lane = threadIdx.x % 32, first_row = threadIdx.x / 32 * 16;
    std::int32_t tile = blockIdx.x;
    const int step = p.channel_steps.split(tile);
    const char* channels = sources.sampled.image.data + step * step_bytes;
    const std::uint32_t box = shared_address(shared) + 2 * tap_bytes;
    const Pixel first = p.tiles.pixel(tile, 0, 0), corner = box_corner(sources, first);
    await_earlier_kernels();

    const WeightStages<tap_bytes> weights(shared, p.weights + std::int64_t{step} * taps * tap_bytes, taps);
    start_loading_box<gemm_threads, 1>(sources, corner, channels, box);
    cp_async_commit_group();
    SharedSample::prepare();

    // Half of the lanes place an even tap's samples, and the rest the next tap's.
    const Pixel own = p.tiles.pixel(tile, first_row + lane % 16, 0);
    const GroupDisplacements<T> displacements(sources.sampled, own.image >= 0 ? own : first,
                                              p.group_steps.quotient(step));
    RawDisplacement<T> raw = displacements.read(min(lane / 16, taps - 1));
    const std::int32_t own_number = own.image >= 0 ? p.tiles.target.numbering.number(own) : -1;
    const std::int32_t numbers[] = {__shfl_sync(all_lanes, own_number, lane / 4),
                                    __shfl_sync(all_lanes, own_number, lane / 4 + 8)};
    OutputGradients<T, Steps> output_gradients(p, numbers);
    // Neighbouring pixels start with different halves of the step, so that they do not meet in a bank.
    const bool odd = lane / 4 % 2 != 0;
    const int offsets[] = {lane % 8 * vector_bytes, (lane % 8 ^ 4) * vector_bytes};
    cp_async_wait_group<0>();
    __syncthreads();

    SharedSample sample;
    bool any_beyond = false;
#pragma unroll 1
    for (int tap = 0; tap < taps; ++tap) {
        SumFragments<step_channels> sums;
        output_gradients.start_multiplying(sums, weights.await(tap));
        weights.request(tap + 1);
        if (tap % 2 == 0) {
            sample = {sources, corner,
                      place_if_used(sources.sampled, own, tap + lane / 16, raw.decoded(sources.sampled.field))};
            any_beyond = __any_sync(all_lanes, sample.is_beyond_box());
            raw = displacements.read(min(tap + 2 + lane / 16, taps - 1));
        }
        output_gradients.await(sums);
        weights.release(tap);
        uint4 gradients[2][2];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const uint4 low = vector_of<T>(sums, half, 0), high = vector_of<T>(sums, half, 1);
            gradients[half][0] = odd ? high : low;
            gradients[half][1] = odd ? low : high;
            if (p.columns.data != nullptr && numbers[half] >= 0) {
                char* column = const_cast<char*>(advanced(p.columns.data, numbers[half], p.columns.pixel_bytes)) +
                               (tap * p.channel_steps.value() + step) * step_bytes;
                *reinterpret_cast<uint4*>(column + offsets[0]) = gradients[half][0];
                *reinterpret_cast<uint4*>(column + offsets[1]) = gradients[half][1];
            }
        }
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            uint4 values[2][bilinear_corners];
            sample.load(sources, channels, box, tap % 2 * 16 + half * 8 + lane / 4, any_beyond, offsets, values);
            const CornerSums products = corner_sums<T>(gradients[half], values);
            if (lane % 4 == lane / 8 && numbers[half] >= 0) {
                p.sums[p.first_sum(step, tap) + numbers[half]] = products;
            }
        }
    }
}

/// A task for each sample.
template <class T> struct FinishOffsetGradient {
    PatchGradientParams p;
    Divisor taps, groups;

    template <class Real> __device__ void run(std::int64_t index) const {
        const SampledImage& sampled = p.sources.sampled;
        auto number = static_cast<std::int32_t>(index);
        const int tap = taps.split(number), group = groups.split(number);
        const Pixel pixel = p.tiles.target.numbering.pixel(number);
        const Displacement by = GroupDisplacements<T>(sampled, pixel, group)[tap];
        float total[bilinear_corners] = {};
        for (int step = group * p.group_steps.value(); step < (group + 1) * p.group_steps.value(); ++step) {
            const CornerSums part = p.sums[p.first_sum(step, tap) + number];
#pragma unroll
            for (int corner = 0; corner < bilinear_corners; ++corner) {
                total[corner] += part.of[corner];
            }
        }
        store_field_gradients(p.fields, sampled.field.layout, pixel, group, tap,
                              sample_gradient(place_sample(sampled, pixel, tap, by), total, by.mask));
    }
};

} // namespace

KernelFunction<PatchGradientParams> patch_sample_gradient_kernel(DType dtype, int filter_steps) {
    return with_16_bit_type(dtype, [&](auto type) -> KernelFunction<PatchGradientParams> {
        using T = decltype(type);
        switch (filter_steps) {
        case 1: return patch_sample_gradients<T, 1>;
        case 2: return patch_sample_gradients<T, 2>;
        case 3: return patch_sample_gradients<T, 3>;
        case 4: return patch_sample_gradients<T, 4>;
        case 8: return patch_sample_gradients<T, 8>;
        default: return nullptr;
        }
    });
}

void launch_field_gradients(const Launch& launch, const PatchGradientParams& params, DType dtype) {
    const SampleLayout& layout = params.sources.sampled.field.layout;
    with_16_bit_type(dtype, [&](auto type) {
        launch_tasks<float>(launch,
                            FinishOffsetGradient<decltype(type)>{params, Divisor(layout.taps), Divisor(layout.groups)},
                            params.tiles.target.size.pixels() * layout.groups * layout.taps);
    });
}

} // namespace convoy::cuda
