// The first half of `DetectChanges`: the mask of the pixels that differ.

#include "cuda/ops/changes/kernels.hpp"

#include "cuda/ops/changes/frame_loads.cuh"
#include "cuda/ops/changes/largest_difference.cuh"
#include "reference/changes/sample_differences.hpp"

namespace convoy::cuda {
namespace {

constexpr int frame_threads = 256;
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
        words_ = number < p.runs ? p.size.mask_words() - first_word_ : 0;
        bits_ = p.differing + row * p.size.mask_words() + first_word_;
        start.image = row;
        start.row = p.words.height.split(start.image);
    }

    /// This lane's column in one of the run's words, clamped to the row.
    __device__ __forceinline__ std::int32_t column(int word) const { return min(own_column(word), p_.size.width - 1); }

    __device__ __forceinline__ void write(int word, bool differs) const {
        const std::uint32_t bits = __ballot_sync(all_lanes, differs && own_column(word) < p_.size.width);
        if (threadIdx.x % 32 == 0 && word < words_) {
            bits_[word] = bits | (p_.marks != nullptr ? marked(word) : 0);
        }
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

/// For pixels of one chunk, with all of a lane's loads in flight at once.
template <class Loads>
__global__ void __launch_bounds__(frame_threads) compare_few(const __grid_constant__ CompareParams p) {
    using Frame = typename Loads::Frame;
    using T = typename Loads::Published;
    using Values = PackedValues<T, Loads::most_channels>;
    const ComparedRun run(p);
    PackedChunk<Frame> frames[compared_words];
    PackedChunk<T> published[compared_words];
    await_earlier_kernels();
    const float threshold = p.thresholds[run.start.image];
    if (p.takes_marks_alone(run.start.image)) {
        return;
    }
#pragma unroll
    for (int index = 0; index < compared_words; ++index) {
        const Pixel pixel{run.start.image, run.start.row, run.column(index)};
        frames[index] = Loads::template load<Frame, true>(p.frame, pixel, p.size.channels);
        published[index] = Loads::template load<T, false>(p.published, pixel, p.size.channels);
    }
#pragma unroll
    for (int index = 0; index < compared_words; ++index) {
        const Values fresh = Values::of(Loads::rounded(frames[index]).vectors);
        Values old = Values::of(published[index].vectors);
        old.pad_with(fresh, p.size.channels);
        // Most of a still scene ends here.
        const bool is_still = std::is_same_v<Frame, T> && __all_sync(all_lanes, fresh.has_same_bits(old));
        run.write(index, is_still ? threshold < 0 : exceeds_threshold(fresh, old, threshold));
    }
}

struct AnyParams : DetectParams {
    int part_shift; ///< The logarithm of the warps that share a word's chunks.
};

/// A lane takes a pixel.
template <class Real>
__global__ void __launch_bounds__(frame_threads) compare_any(const __grid_constant__ AnyParams p) {
    constexpr int warps = frame_threads / 32;
    __shared__ std::uint32_t found[warps];
    const int warp = threadIdx.x / 32, parts = 1 << p.part_shift, part = warp & (parts - 1);
    const std::int32_t word = blockIdx.x * (warps >> p.part_shift) + (warp >> p.part_shift);
    Pixel pixel = p.origin(word);
    pixel.column += threadIdx.x % 32;
    await_earlier_kernels();
    const float threshold = p.thresholds[pixel.image];
    bool differs = false;
    if (pixel.column < p.size.width && !p.takes_marks_alone(pixel.image)) {
        differs = threshold < 0;
        for (int chunk = part; !differs && chunk * chunk_channels < p.size.channels; chunk += parts) {
            const ChannelRange range = chunk_range(chunk, p.size.channels);
            differs = chunk_moved(p.published, pixel, range, load_chunk<Real>(p.frame, pixel, range), threshold);
        }
    }
    std::uint32_t bits = __ballot_sync(all_lanes, differs);
    if (threadIdx.x % 32 == 0) {
        found[warp] = bits;
    }
    __syncthreads();
    if (threadIdx.x % 32 == 0 && part == 0 && word < p.word_count) {
        for (int other = 1; other < parts; ++other) {
            bits |= found[warp + other];
        }
        p.differing[word] = bits | (p.marks != nullptr ? p.marks[word] : 0);
    }
}

struct SampleParams : DetectParams {
    Divisor image_parts;
    bool has_aligned_colours;
};

/// For 32 pixels, four at a time.
__device__ __forceinline__ std::uint32_t moved_colours(const uint4* fresh, const uint4* old, int limit) {
    constexpr int word_vectors = 32 * 3 / vector_bytes;
    std::uint32_t apart[word_vectors * 4], any = 0;
#pragma unroll
    for (int vector = 0; vector < word_vectors; ++vector) {
        const uint4 a = fresh[vector], b = old[vector];
        const std::uint32_t distances[] = {__vabsdiffu4(a.x, b.x), __vabsdiffu4(a.y, b.y), __vabsdiffu4(a.z, b.z),
                                           __vabsdiffu4(a.w, b.w)};
#pragma unroll
        for (int word = 0; word < 4; ++word) {
            any |= apart[vector * 4 + word] = distances[word];
        }
    }
    std::uint32_t bits = 0;
    if (any != 0) {
#pragma unroll
        for (int quad = 0; quad < 8; ++quad) {
            const auto moved = [&](int word) { return __vsetgtu4(apart[3 * quad + word], limit * 0x01010101U); };
            const std::uint32_t a = moved(0), b = moved(1), c = moved(2);
            bits |= (((a & 0xffffffU) != 0 ? 1U : 0U) | ((a >> 24 | (b & 0xffffU)) != 0 ? 2U : 0U) |
                     ((b >> 16 | (c & 0xffU)) != 0 ? 4U : 0U) | (c >> 8 != 0 ? 8U : 0U))
                    << 4 * quad;
        }
    }
    return bits;
}

/// A thread takes a word of the mask at a time. The blocks are few, since with marks alone they have nothing to do.
__global__ void __launch_bounds__(frame_threads) compare_samples(const __grid_constant__ SampleParams p) {
    const std::int32_t image_words = p.size.height * p.words.width.value();
    std::int32_t image = blockIdx.x;
    const std::int32_t part = p.image_parts.split(image);
    await_earlier_kernels();
    const float threshold = p.thresholds[image];
    if (p.takes_marks_alone(image)) {
        return;
    }
#pragma unroll 1
    for (std::int32_t own = part * frame_threads + threadIdx.x; own < image_words;
         own += p.image_parts.value() * frame_threads) {
        const std::int32_t word = image * image_words + own;
        const Pixel origin = p.origin(word);
        const int pixels = min(p.size.width - origin.column, 32);
        std::uint32_t bits = p.marks != nullptr ? p.marks[word] : 0;
        const std::uint8_t *fresh = samples_at(p.frame, origin), *old = samples_at(p.published, origin);
        if (threshold < 0) {
            bits = low_bits(pixels);
        } else if (threshold < 255) {
            const int limit = largest_still_step(threshold);
            bits |= p.has_aligned_colours && pixels == 32 ? moved_colours(reinterpret_cast<const uint4*>(fresh),
                                                                          reinterpret_cast<const uint4*>(old), limit)
                                                          : moved_samples(fresh, old, pixels, p.size.channels, limit);
        }
        p.differing[word] = bits;
    }
}

} // namespace

void launch_compare_frames(const Launch& launch, const DetectParams& p, bool in_double) {
    constexpr int warps = frame_threads / 32;
    if (p.published.dtype == DType::uint8) {
        const unsigned parts = blocks_for(std::int64_t{p.size.height} * p.size.mask_words(), frame_threads,
                                          4 * launch.hardware.multiprocessors / p.size.images);
        start(launch, compare_samples, {p.size.images * parts, frame_threads},
              {p, Divisor(parts), p.size.channels == 3 && have_aligned_rows(p.frame, p.published, vector_bytes)});
    } else if (!in_double && has_frame_loads(p.frame, p.published, p.size.channels)) {
        const std::int32_t row_runs = divide_up(p.size.mask_words(), compared_words);
        const CompareParams params{p, Divisor(row_runs), p.size.images * p.size.height * row_runs};
        const auto kernel = with_frame_loads(p.frame, p.published, p.size.channels,
                                             [](auto loads) { return &compare_few<decltype(loads)>; });
        start(launch, kernel, {blocks_for(params.runs, warps), frame_threads}, params);
    } else {
        int shift = 0;
        while (1 << shift < warps && chunk_channels << shift < p.size.channels) {
            ++shift;
        }
        start(launch, in_double ? compare_any<double> : compare_any<float>,
              {blocks_for(p.word_count, warps >> shift), frame_threads}, {p, shift});
    }
}

} // namespace convoy::cuda
