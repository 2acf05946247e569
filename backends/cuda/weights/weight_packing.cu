#include "cuda/weights/weight_packing.hpp"

#include "cuda/arch/fragments.cuh"
#include "cuda/arch/split_floats.cuh"
#include "cuda/runtime/launch.cuh"

namespace convoy::cuda {
namespace {

/// A warp takes 8 words of 4 rows at a time. Its stores then fill sectors, and its loads share cache lines whether the
/// source runs along the rows or along the columns.
constexpr int row_threads = 8, thread_words = PackingJob::block_words / row_threads;
constexpr int packing_threads = PackingJob::block_rows * row_threads;

__device__ __forceinline__ std::uint32_t packed_word(const PackedFormat& format, const float (&values)[1]) {
    const std::uint32_t bits = __float_as_uint(rounded_to(format.dtype, values[0]));
    return format.rounds_to_tf32 ? rounded_to_tf32(bits) : bits;
}

__device__ __forceinline__ std::uint32_t packed_word(const PackedFormat& format, const float (&values)[2]) {
    const auto bits = [&](float value) -> std::uint32_t {
        return format.dtype == DType::float16 ? narrow<Float16>(value).bits : narrow<BFloat16>(value).bits;
    };
    return bits(values[0]) | bits(values[1]) << 16;
}

template <int WordValues> __device__ __forceinline__ void pack_block(const PackingJob& job) {
    std::int32_t group = blockIdx.x - job.first_block;
    const std::int32_t first_word = job.word_blocks.split(group) * PackingJob::block_words + threadIdx.x % row_threads;
    const std::int32_t row_index = job.row_blocks.split(group) * PackingJob::block_rows + threadIdx.x / row_threads;

    // The tables are constant, so they can be read while earlier kernels run.
    const MapEntry row = job.rows[std::int64_t{group} * job.group_rows + min(row_index, job.group_rows - 1)];
    MapEntry columns[thread_words][WordValues];
#pragma unroll
    for (int i = 0; i < thread_words * WordValues; ++i) {
        const std::int32_t word = min(first_word + i / WordValues * row_threads, job.group_words - 1);
        columns[i / WordValues][i % WordValues] =
            job.columns[(std::int64_t{group} * job.group_words + word) * WordValues + i % WordValues];
    }
    await_earlier_kernels();

    const bool row_exists = job.source.data != nullptr && row.source != MapEntry::padding;
    const float zero = job.format.pads_with_minus_zero ? -0.0F : 0.0F;
    float values[thread_words][WordValues];
    with_storage_type(job.source.dtype, [&](auto type) {
        using T = decltype(type);
        // All loads are in flight before the first is converted.
        T loaded[thread_words * WordValues];
#pragma unroll
        for (int i = 0; i < thread_words * WordValues; ++i) {
            const std::int64_t column = columns[i / WordValues][i % WordValues].source;
            loaded[i] = narrow<T>(zero);
            if (row_exists && column != MapEntry::padding) {
                loaded[i] = static_cast<const T*>(job.source.data)[row.source + column];
            }
        }
#pragma unroll
        for (int i = 0; i < thread_words * WordValues; ++i) {
            values[i / WordValues][i % WordValues] = static_cast<float>(widen(loaded[i]));
        }
    });

#pragma unroll
    for (int i = 0; i < thread_words; ++i) {
        std::int64_t offset = (row.target + columns[i][0].target) * (4 / WordValues);
        offset ^= job.format.swizzles ? offset >> 3 & 0x70 : 0;
        if (row_index < job.group_rows && first_word + i * row_threads < job.group_words) {
            std::uint32_t word = packed_word(job.format, values[i]);
            if (WordValues == 1 && job.bracket_bytes != 0) {
                const SplitFloat split = SplitFloat::of<false>(word);
                *reinterpret_cast<std::uint32_t*>(job.target + offset + job.bracket_bytes) = split.bracket;
                word = split.leading;
            }
            *reinterpret_cast<std::uint32_t*>(job.target + offset) = word;
        }
    }
}

__global__ void __launch_bounds__(packing_threads) pack_weights(const __grid_constant__ PackingParams p) {
    int index = p.job_count - 1;
    while (static_cast<std::int32_t>(blockIdx.x) < p.jobs[index].first_block) {
        --index;
    }
    const PackingJob& job = p.jobs[index];
    if (job.format.element_bytes() == 2) {
        pack_block<2>(job);
    } else {
        pack_block<1>(job);
    }
}

} // namespace

void launch_packing(const Launch& launch, const PackingParams& params) {
    start(launch, pack_weights, {static_cast<unsigned>(params.blocks), packing_threads}, params);
}

} // namespace convoy::cuda
