// Colour pictures whose rows are aligned go four pixels, or three words, at a time. Others go byte by byte.

#include "cuda/ops/changes/kernels.hpp"

#include "cuda/arch/vectors.cuh"
#include "cuda/sparse/reach.cuh"
#include "reference/changes/sample_differences.hpp"

namespace convoy::cuda {
namespace {

using Task = MarkChangesTask;

constexpr int sample_threads = 256;
constexpr int word_vectors = 32 * 3 / vector_bytes;

bool has_aligned_rows(const ImageView& image, int bytes) {
    return (reinterpret_cast<std::uintptr_t>(image.data) | std::uintptr_t(image.row_stride | image.image_stride)) %
               bytes ==
           0;
}

bool are_aligned_colours(const ImageView& frame, const ImageView& published, const ImageSize& size, int bytes) {
    return size.channels == 3 && has_aligned_rows(frame, bytes) && has_aligned_rows(published, bytes);
}

struct BlockParams {
    Task task;
    Divisor block_columns, block_rows;
    std::int32_t blocks;
    bool is_aligned;
};

/// A thread takes a block.
__global__ void __launch_bounds__(sample_threads) compare_blocks(const __grid_constant__ BlockParams p) {
    constexpr int side = Task::block_side;
    const Task& task = p.task;
    const std::int32_t number = blockIdx.x * sample_threads + threadIdx.x;
    std::int32_t image = min(number, p.blocks - 1);
    const std::int32_t column = p.block_columns.split(image), row = p.block_rows.split(image);
    const Pixel first{image, row * side, column * side};
    await_earlier_kernels();
    if (number >= p.blocks || !task.is_compared(image, row / Task::cell_blocks, column / Task::cell_blocks)) {
        return;
    }
    if (!p.is_aligned || first.row + side > task.size.height || first.column + side > task.size.width) {
        compare_sample_block(task, first);
        return;
    }
    std::uint32_t fresh[side * 3], old[side * 3];
#pragma unroll
    for (int at = 0; at < side * 3; ++at) {
        const Pixel start{image, first.row + at / 3, first.column};
        fresh[at] = reinterpret_cast<const std::uint32_t*>(samples_at(task.frame, start))[at % 3];
        old[at] = reinterpret_cast<const std::uint32_t*>(samples_at(task.published, start))[at % 3];
    }
    // Word w of a row starts with channel w, so these pick a channel's bytes from it.
    constexpr std::uint32_t picks[] = {0x01000001, 0x00000100, 0x00010000};
    std::uint32_t added[3] = {}, taken[3] = {}, peaks = 0;
#pragma unroll
    for (int at = 0; at < side * 3; ++at) {
#pragma unroll
        for (int channel = 0; channel < 3; ++channel) {
            const std::uint32_t pick = picks[(channel + 3 - at % 3) % 3];
            added[channel] = __dp4a(fresh[at], pick, added[channel]);
            taken[channel] = __dp4a(old[at], pick, taken[channel]);
        }
        peaks = __vmaxu4(peaks, __vabsdiffu4(fresh[at], old[at]));
    }
    float sum = 0;
#pragma unroll
    for (int channel = 0; channel < 3; ++channel) {
        sum = Task::larger_magnitude(sum, float(std::int32_t(added[channel] - taken[channel])));
    }
    const std::uint32_t peak = max(max(peaks & 255, peaks >> 8 & 255), max(peaks >> 16 & 255, peaks >> 24));
    task.block(image, row, column) = task.in_steps(sum, float(peak), float(__dp4a(fresh[0], 0x00010101U, 0U)));
}

/// In both kernels a thread takes a word of the mask.
struct WordParams : DetectParams {
    bool is_aligned;
};

__device__ __forceinline__ std::uint32_t moved_colours(const uint4* fresh, const uint4* old, int limit) {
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

__global__ void __launch_bounds__(sample_threads) compare_words(const __grid_constant__ WordParams p) {
    const std::int32_t word = blockIdx.x * sample_threads + threadIdx.x;
    const Pixel origin = p.words.origin(word);
    const int pixels = min(p.words.size.width - origin.column, 32);
    await_earlier_kernels();
    if (word >= p.words.count) {
        return;
    }
    const float threshold = p.words.changes.thresholds[origin.image];
    std::uint32_t bits = p.marks != nullptr ? p.marks[word] : 0;
    const std::uint8_t *fresh = samples_at(p.frame, origin), *old = samples_at(p.published, origin);
    if (threshold < 0) {
        bits = low_bits(pixels);
    } else if (threshold < 255) {
        const int limit = largest_still_step(threshold);
        bits |= p.is_aligned && pixels == 32
                    ? moved_colours(reinterpret_cast<const uint4*>(fresh), reinterpret_cast<const uint4*>(old), limit)
                    : moved_samples(fresh, old, pixels, p.words.size.channels, limit);
    }
    p.differing[word] = bits;
}

/// Copies the pixels of one word that have their bits set.
__device__ __forceinline__ void publish_colours(const uint4* fresh, uint4* published, std::uint32_t bits) {
    uint4 wanted[word_vectors], old[word_vectors];
#pragma unroll
    for (int vector = 0; vector < word_vectors; ++vector) {
        wanted[vector] = fresh[vector];
        old[vector] = bits == ~0U ? uint4{} : published[vector];
    }
#pragma unroll
    for (int vector = 0; vector < word_vectors; ++vector) {
        const auto merged = [&](int word, std::uint32_t yes, std::uint32_t no) {
            // A word holds the end of one pixel and the start of the next.
            const int byte = vector * vector_bytes + word * 4, pixel = byte / 3;
            const std::uint32_t first = (1U << 8 * (3 - byte % 3)) - 1;
            const std::uint32_t taken =
                ((bits >> pixel & 1U) != 0 ? first : 0) | ((bits >> pixel & 2U) != 0 ? ~first : 0);
            return (yes & taken) | (no & ~taken);
        };
        const uint4 a = wanted[vector], b = old[vector];
        published[vector] = {merged(0, a.x, b.x), merged(1, a.y, b.y), merged(2, a.z, b.z), merged(3, a.w, b.w)};
    }
}

__global__ void __launch_bounds__(sample_threads) publish_words(const __grid_constant__ WordParams p) {
    const std::int32_t word = blockIdx.x * sample_threads + threadIdx.x;
    const Pixel origin = p.words.origin(word);
    const int pixels = min(p.words.size.width - origin.column, 32);
    await_earlier_kernels();
    std::uint32_t bits = 0;
    if (word < p.words.count) {
        bits = p.words.changes.output[word] = reached_bits(p.words.changes.sources[0], origin, pixels);
    }
    count_recomputed(p.words.changes.recomputed, origin.image, bits);
    const std::uint8_t* fresh = samples_at(p.frame, origin);
    std::uint8_t* published = samples_at(p.published, origin);
    if (bits != 0 && p.is_aligned && pixels == 32) {
        publish_colours(reinterpret_cast<const uint4*>(fresh), reinterpret_cast<uint4*>(published), bits);
        return;
    }
    for (; bits != 0; bits &= bits - 1) {
        for (int channel = 0, at = (__ffs(bits) - 1) * p.words.size.channels; channel < p.words.size.channels;
             ++channel, ++at) {
            published[at] = fresh[at];
        }
    }
}

} // namespace

void launch_sample_blocks(const Launch& launch, const Task& task, std::int64_t count) {
    const BlockParams params{task, Divisor(task.block_columns()), Divisor(task.block_rows()),
                             static_cast<std::int32_t>(count),
                             are_aligned_colours(task.frame, task.published, task.size, 4)};
    start(launch, compare_blocks, {blocks_for(params.blocks, sample_threads), sample_threads}, params);
}

void launch_detect_sample_changes(const Launch& launch, const DetectParams& p) {
    const WordParams params{p, are_aligned_colours(p.frame, p.published, p.words.size, vector_bytes)};
    for (const auto kernel : {compare_words, publish_words}) {
        start(launch, kernel, {blocks_for(p.words.count, sample_threads), sample_threads}, params);
    }
}

} // namespace convoy::cuda
