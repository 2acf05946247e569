#include "cuda/ops/changes/kernels.hpp"

#include "cuda/arch/vector_parts.cuh"
#include "cuda/ops/changes/frame_loads.cuh"
#include "cuda/ops/changes/largest_difference.cuh"

namespace convoy::cuda {
namespace {

constexpr int frame_threads = 256;
/// Mask words for each block that publishes. Its first threads dilate one each, and then all its threads copy pixels.
constexpr int published_words = 128;
constexpr int compared_words = 4;

struct CompareParams : DetectParams {
    Divisor row_runs;
    std::int32_t runs;
};

/// A warp takes a run of a few words of one row of the mask, and a lane takes a pixel of each.
class ComparedRun {
public:
    __device__ __forceinline__ explicit ComparedRun(const CompareParams& p) : p_(p) {
        const std::int32_t number = blockIdx.x * (frame_threads / 32) + threadIdx.x / 32;
        std::int32_t row = min(number, p.runs - 1);
        first_word_ = p.row_runs.split(row) * compared_words;
        words_ = number < p.runs ? p.words.size.mask_words() - first_word_ : 0;
        bits_ = p.differing + row * p.words.size.mask_words() + first_word_;
        start.image = row;
        start.row = p.words.numbering.height.split(start.image);
    }

    /// This lane's column in one of the run's words, clamped to the row.
    __device__ __forceinline__ std::int32_t column(int word) const {
        return min(own_column(word), p_.words.size.width - 1);
    }

    __device__ __forceinline__ void write(int word, bool differs) const {
        const std::uint32_t bits = __ballot_sync(all_lanes, differs && own_column(word) < p_.words.size.width);
        if (threadIdx.x % 32 == 0 && word < words_) {
            bits_[word] = bits | (p_.marks != nullptr ? marked(word) : 0);
        }
    }

    /// With an infinite threshold the given marks alone decide. Then this writes the whole run and returns true.
    __device__ __forceinline__ bool takes_marks_alone(float threshold) const {
        const bool takes = p_.marks != nullptr && threshold == INFINITY;
        if (const int word = threadIdx.x % 32; takes && word < min(words_, compared_words)) {
            bits_[word] = marked(word);
        }
        return takes;
    }

    Pixel start{}; ///< The row's first pixel.

private:
    __device__ __forceinline__ std::uint32_t marked(int word) const { return p_.marks[bits_ - p_.differing + word]; }
    __device__ __forceinline__ std::int32_t own_column(int word) const {
        return (first_word_ + word) * 32 + threadIdx.x % 32;
    }

    const CompareParams& p_;
    std::int32_t first_word_, words_;
    std::uint32_t* bits_;
};

template <class Real>
__global__ void __launch_bounds__(frame_threads) compare_any(const __grid_constant__ CompareParams p) {
    const ComparedRun run(p);
    await_earlier_kernels();
    const float threshold = p.words.changes.thresholds[run.start.image];
    if (run.takes_marks_alone(threshold)) {
        return;
    }
#pragma unroll 1
    for (int word = 0; word < compared_words; ++word) {
        const Pixel pixel{run.start.image, run.start.row, run.column(word)};
        bool differs = threshold < 0;
        for (int chunk = 0; !differs && chunk * chunk_channels < p.words.size.channels; ++chunk) {
            const ChannelRange range = chunk_range(chunk, p.words.size.channels);
            differs = chunk_moved(p.published, pixel, range, load_chunk<Real>(p.frame, pixel, range), threshold);
        }
        run.write(word, differs);
    }
}

/// `compare_any` with all of a lane's loads in flight at once.
template <class Loads>
__global__ void __launch_bounds__(frame_threads) compare_few(const __grid_constant__ CompareParams p) {
    using Frame = typename Loads::Frame;
    using T = typename Loads::Published;
    using Values = PackedValues<T, Loads::most_channels>;
    const ComparedRun run(p);
    PackedChunk<Frame> frames[compared_words];
    PackedChunk<T> published[compared_words];
    await_earlier_kernels();
    const float threshold = p.words.changes.thresholds[run.start.image];
    if (run.takes_marks_alone(threshold)) {
        return;
    }
#pragma unroll
    for (int index = 0; index < compared_words; ++index) {
        const Pixel pixel{run.start.image, run.start.row, run.column(index)};
        frames[index] = Loads::template load<Frame, true>(p.frame, pixel, p.words.size.channels);
        published[index] = Loads::template load<T, false>(p.published, pixel, p.words.size.channels);
    }
#pragma unroll
    for (int index = 0; index < compared_words; ++index) {
        const Values fresh = Values::of(Loads::rounded(frames[index]).vectors);
        Values old = Values::of(published[index].vectors);
        old.pad_with(fresh, p.words.size.channels);
        // Most of a still scene ends here.
        const bool is_still = std::is_same_v<Frame, T> && __all_sync(all_lanes, fresh.has_same_bits(old));
        run.write(index, is_still ? threshold < 0 : exceeds_threshold(fresh, old, threshold));
    }
}

KernelFunction<CompareParams> compare_kernel(const CompareParams& p, bool in_double) {
    if (in_double || !has_frame_loads(p.frame, p.published, p.words.size.channels)) {
        return in_double ? compare_any<double> : compare_any<float>;
    }
    return with_frame_loads(p.frame, p.published, p.words.size.channels,
                            [](auto loads) { return &compare_few<decltype(loads)>; });
}

/// `store_chunk`, in fewer stores when a 16-bit pixel ends inside its vector.
template <class Real>
__device__ __forceinline__ void publish_chunk(const ImageView& view, Pixel pixel, ChannelRange range,
                                              const Chunk<Real>& values) {
    if constexpr (std::is_same_v<Real, float>) {
        if (view.aligned && view.dtype != DType::float32 && range.count < chunk_channels) {
            const uint4 vector = view.dtype == DType::float16 ? PackedChunk<Float16>::of(values).vectors[0]
                                                              : PackedChunk<BFloat16>::of(values).vectors[0];
            store_part(static_cast<char*>(view.data) + view.offset(pixel, range.first) * 2, vector, range.count);
            return;
        }
    }
    store_chunk(view, pixel, range, values);
}

/// A thread dilates a word of the mask. Then the warps take the words that are not empty, a lane for each pixel.
template <class Real>
__global__ void __launch_bounds__(frame_threads) publish_frame(const __grid_constant__ DetectParams p) {
    constexpr int warps = frame_threads / 32;
    struct alignas(16) Word {
        Pixel origin;
        std::uint32_t bits;
    };
    __shared__ Word listed[published_words];
    __shared__ int count;
    const std::int32_t word = blockIdx.x * published_words + threadIdx.x;
    const Pixel origin = p.words.origin(word);
    if (threadIdx.x == 0) {
        count = 0;
    }
    __syncthreads();
    await_earlier_kernels();
    std::uint32_t bits = 0;
    if (threadIdx.x < published_words && word < p.words.count) {
        bits = reached_bits(p.words.changes.sources[0], origin, min(p.words.size.width - origin.column, 32));
        p.words.changes.output[word] = bits;
    }
    if (bits != 0) {
        listed[atomicAdd(&count, 1)] = {origin, bits};
    }
    if (__syncthreads_or(bits != 0) == 0) {
        return;
    }
    count_recomputed(p.words.changes.recomputed, origin.image, bits);

    const int lane = threadIdx.x % 32;
    const auto has = [&](int index) { return (listed[index].bits >> lane & 1U) != 0; };
    const auto pixel = [&](int index) {
        const Pixel first = listed[index].origin;
        return Pixel{first.image, first.row, first.column + lane};
    };
    // The comparison streamed the frame past the caches. Prefetching every pixel first overlaps the copies' latencies.
#pragma unroll 1
    for (int index = threadIdx.x / 32 + warps; index < count; index += warps) {
        if (has(index)) {
            const std::int64_t offset = p.frame.offset(pixel(index)) * size_of(p.frame.dtype);
            prefetch_l2(static_cast<const char*>(p.frame.data) + offset);
        }
    }
#pragma unroll 1
    for (int index = threadIdx.x / 32; index < count; index += warps) {
        for (int chunk = 0; has(index) && chunk * chunk_channels < p.words.size.channels; ++chunk) {
            const ChannelRange range = chunk_range(chunk, p.words.size.channels);
            publish_chunk(p.published, pixel(index), range, load_chunk<Real>(p.frame, pixel(index), range));
        }
    }
}

} // namespace

void launch_detect_changes(const Launch& launch, const DetectParams& params, bool in_double) {
    const ImageSize& size = params.words.size;
    const std::int32_t row_runs = divide_up(size.mask_words(), compared_words);
    const CompareParams compare{params, Divisor(row_runs), size.images * size.height * row_runs};
    start(launch, compare_kernel(compare, in_double), {blocks_for(compare.runs, frame_threads / 32), frame_threads},
          compare);
    start(launch, in_double ? publish_frame<double> : publish_frame<float>,
          {blocks_for(params.words.count, published_words), frame_threads}, params);
}

} // namespace convoy::cuda
