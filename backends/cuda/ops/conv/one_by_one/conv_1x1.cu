// The 1x1 convolution whose weights fit in shared memory. Pixels go from global memory straight into mma's registers.

#include "cuda/ops/conv/one_by_one/conv_1x1.hpp"

#include "cuda/arch/warp_mma.cuh"
#include "cuda/general/general_kernels.cuh"

namespace convoy::cuda {
namespace {

constexpr int unit_pixels = Conv1x1Shape::unit_pixels, unit_filters = Conv1x1Shape::unit_filters;
constexpr int round_bytes = Conv1x1Shape::round_bytes;
constexpr int octets = unit_filters / 8;

/// mma sums over the depth in any order, so a lane's vector stands for its part of two instructions.
template <class T>
__device__ __forceinline__ void multiply_round(float (&sums)[octets][4], uint4 upper, uint4 lower,
                                               const uint4* weights) {
    const std::uint32_t front[] = {mma_operand<T>(upper.x), mma_operand<T>(lower.x), mma_operand<T>(upper.y),
                                   mma_operand<T>(lower.y)};
    const std::uint32_t back[] = {mma_operand<T>(upper.z), mma_operand<T>(lower.z), mma_operand<T>(upper.w),
                                  mma_operand<T>(lower.w)};
#pragma unroll
    for (int octet = 0; octet < octets; ++octet) {
        const uint4 b = weights[octet * 32];
        mma<T>(sums[octet], front, b.x, b.y);
        mma<T>(sums[octet], back, b.z, b.w);
    }
}

/// `upper` and `lower` are the lane's first vectors of its two pixels, from which `bytes` remain.
template <class T>
__device__ __forceinline__ void multiply_unit(const Conv1x1Params& p, float (&sums)[octets][4], const char* upper,
                                              const char* lower, int bytes, const uint4* weights) {
    constexpr int rounds_at_once = 3;
    int round = 0;
    if (is_aligned(p.input.data) && p.channel_bytes % vector_bytes == 0) {
#pragma unroll 1
        for (; round < p.rounds; round += rounds_at_once) {
            uint4 vectors[rounds_at_once][2];
#pragma unroll
            for (int i = 0; i < rounds_at_once; ++i) {
                vectors[i][0] = load_vector_if(bytes > i * round_bytes, upper + i * round_bytes);
                vectors[i][1] = load_vector_if(bytes > i * round_bytes, lower + i * round_bytes);
            }
#pragma unroll
            for (int i = 0; i < rounds_at_once; ++i) {
                if (i == 0 || round + i < p.rounds) {
                    multiply_round<T>(sums, vectors[i][0], vectors[i][1], weights + i * octets * 32);
                }
            }
            upper += rounds_at_once * round_bytes;
            lower += rounds_at_once * round_bytes;
            bytes -= rounds_at_once * round_bytes;
            weights += rounds_at_once * octets * 32;
        }
    }
#pragma unroll 1
    for (; round < p.rounds; ++round, upper += round_bytes, lower += round_bytes, bytes -= round_bytes) {
        const auto load = [&](const char* source) {
            return is_aligned(source) ? first_bytes(load_vector_if(bytes > 0, source), bytes)
                                      : load_unaligned(source, min(bytes, vector_bytes));
        };
        const uint4 first = load(upper), second = load(lower);
        __syncwarp();
        multiply_round<T>(sums, first, second, weights + round * octets * 32);
    }
}

/// One unit of a batch: stores it, or compares it and holds it.
template <class T>
__device__ __forceinline__ void compute_unit(const Conv1x1Params& p, std::int32_t first, std::int32_t count, int unit) {
    using Output = PackedOutput<T>;
    const BlockPixels pixels(p.partition);
    const MaskedTarget& target = p.partition.target;
    const int lane = threadIdx.x % 32;
    const int group = p.filter_groups.split(unit);
    const int chunk = group * octets + lane % 4;
    const ChannelRange range = chunk_range(chunk, target.size.channels);
    const auto position = [&](int half) { return unit * unit_pixels + half * 8 + lane / 4; };
    const auto pixel = [&](int half) { return pixels.at(first + min(position(half), count - 1)); };
    const auto source = [&](int half) {
        return advanced(p.input.data + lane % 4 * vector_bytes, pixel(half).number, p.input.pixel_bytes);
    };

    const auto biases = BlockPixels::shared<const StoredChunk<float>>(p.biases_at)[chunk];
    float sums[octets][4];
#pragma unroll
    for (int i = 0; i < octets * 4; ++i) {
        sums[i / 4][i % 4] = biases.values[i / 4 * 2 + i % 2];
    }
    multiply_unit<T>(p, sums, source(0), source(1), p.channel_bytes - lane % 4 * vector_bytes,
                     BlockPixels::shared<const uint4>() + group * p.rounds * octets * 32 + lane);

    const BlockPixel own[] = {pixel(0), pixel(1)};
    const auto stores = [&](int half) { return range.count > 0 && position(half) < count; };
    PackedChunk<T> published[2] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        if (target.is_sparse() && stores(half) && own[half].threshold >= 0) {
            published[half] = Output::published(target.view, own[half], range);
        }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        std::uint32_t steps = 0;
        if (stores(half)) {
            Chunk<float> row;
            CONVOY_FOR_CHUNK (i) {
                row[i] = sums[i / 2][half * 2 + i % 2];
            }
            const PackedChunk<T> values = Output::finished(p.epilogue, row, own[half], range);
            if (target.is_sparse()) {
                steps = values.steps_from(published[half], range.count, own[half].threshold);
                held_values<Output>(p.partition)[position(half) * p.partition.chunks.value() + chunk] = values;
            } else {
                Output::store(target.view, own[half], range, values);
            }
        }
        steps = quad_steps(steps);
        if (lane % 4 == 0) {
            add_steps(p.partition, own[half], position(half), steps);
        }
    }
}

template <class T>
__global__ void __launch_bounds__(packed_threads, 2) conv_1x1(const __grid_constant__ Conv1x1Params p) {
    BlockPixels::stage(p.packed);
    compute_units<T, unit_pixels>(p.partition, p.filter_groups, [&](auto... unit) { compute_unit<T>(p, unit...); });
}

} // namespace

KernelFunction<Conv1x1Params> conv_1x1_kernel(DType dtype) {
    return with_kernel_type(dtype, [](auto type) { return conv_1x1<decltype(type)>; });
}

} // namespace convoy::cuda
