// The second half of `DetectChanges`: grows the mask of the pixels that differ, and copies those that it then holds.

#include "cuda/ops/changes/kernels.hpp"

#include "cuda/arch/vector_parts.cuh"
#include "cuda/ops/changes/frame_loads.cuh"
#include "reference/changes/sample_differences.hpp"

namespace convoy::cuda {
namespace {

constexpr int publish_threads = 256, most_part_words = 2 * publish_threads;

struct PublishParams : DetectParams {
    Divisor image_parts;
    std::int32_t part_words;
    Divisor word_pieces; ///< What a word's pixels are copied in.
    bool has_aligned_rows;
};

/// A word of the mask that is not empty.
struct alignas(16) Word {
    Pixel origin;
    std::uint32_t bits;
};

/// What a word's row holds within the radius of its pixels. `before` and `after` are the words beside it.
__device__ __forceinline__ std::uint32_t grown_along_row(const DetectParams& p, const std::uint32_t* own,
                                                         std::int32_t column, std::uint32_t before, std::uint32_t bits,
                                                         std::uint32_t after) {
#pragma unroll 1
    for (int reached = 0; reached < min(p.radius, 31); reached = 2 * reached + 1) {
        const int step = min(reached + 1, p.radius - reached);
        bits |= bits << step | bits >> step;
    }
#pragma unroll 1
    for (std::int32_t away = 1;; ++away) {
        // Of another word, the nearest pixel reaches furthest.
        const auto reach = [&](std::uint32_t other) {
            return other != 0 ? low_bits(max(p.radius - 32 * (away - 1) - __clz(other), 0)) : 0;
        };
        bits |= reach(before) | __brev(reach(__brev(after)));
        if (32 * away >= min(p.radius, p.size.width)) {
            return bits & low_bits(p.size.width - 32 * column);
        }
        before = column > away ? own[-away - 1] : 0;
        after = column + away + 1 < p.words.width.value() ? own[away + 1] : 0;
    }
}

/// The block grows the image's words from `first` up to `end` into `grown`, which starts cleared. A thread grows a word
/// along its row, and passes what little is not empty to the rows within the radius.
__device__ __forceinline__ void grow_words(const DetectParams& p, std::int32_t image, std::int32_t first,
                                           std::int32_t end, std::uint32_t* grown) {
    constexpr int words_at_once = 3;
    const std::int32_t row_words = p.words.width.value(), image_words = p.size.height * row_words;
    const std::uint32_t* mask = (p.takes_marks_alone(image) ? p.marks : p.differing) + image * image_words;
    const std::int32_t halo = min(p.radius, p.size.height - 1) * row_words, stop = end + min(halo, image_words - end);
#pragma unroll 1
    for (std::int32_t done = max(first - halo, 0) + threadIdx.x; done < stop; done += words_at_once * publish_threads) {
        std::uint32_t near[words_at_once][3];
        std::int32_t columns[words_at_once];
#pragma unroll
        for (int i = 0; i < words_at_once; ++i) {
            std::int32_t word = min(done + i * publish_threads, stop - 1);
            const std::uint32_t* own = mask + word;
            columns[i] = p.words.width.split(word);
            near[i][0] = columns[i] > 0 ? own[-1] : 0;
            near[i][1] = own[0];
            near[i][2] = columns[i] + 1 < row_words ? own[1] : 0;
        }
#pragma unroll
        for (int i = 0; i < words_at_once; ++i) {
            const std::int32_t word = done + i * publish_threads;
            if (word < stop && ((near[i][0] | near[i][1] | near[i][2]) != 0 || p.radius > 32)) {
                const std::uint32_t bits =
                    grown_along_row(p, mask + word, columns[i], near[i][0], near[i][1], near[i][2]);
                const std::int32_t top = word - halo - first, last = min(word - first, end - first - 1 - halo) + halo;
                const std::int32_t skipped = top < 0 ? p.words.width.quotient(row_words - 1 - top) : 0;
#pragma unroll 1
                for (std::int32_t at = top + skipped * row_words; at <= last; at += row_words) {
                    atomicOr(grown + at, bits);
                }
            }
        }
    }
}

/// A thread takes 16 bytes of a word's samples.
struct SampleCopy {
    /// A bit for each of those bytes.
    __device__ __forceinline__ static std::uint32_t wanted_bytes(std::uint32_t pixels, int first, int channels) {
        std::uint32_t spread = pixels >> first / 3 & 63;
        spread = (spread | spread << 8) & 0x300fU;
        spread = (spread | spread << 4) & 0x30c3U;
        spread = (spread | spread << 2) & 0x9249U;
        return (channels == 1 ? pixels >> first : spread * 7 >> first % 3) & 0xffffU;
    }

    __device__ __forceinline__ static void copy(const PublishParams& p, const Word* listed, int count) {
#pragma unroll 1
        for (int item = threadIdx.x; item < count * p.word_pieces.value(); item += publish_threads) {
            std::int32_t index = item;
            const int first = p.word_pieces.split(index) * vector_bytes;
            const Word word = listed[index];
            std::uint32_t wanted = wanted_bytes(word.bits, first, p.size.channels);
            const std::uint8_t* fresh = samples_at(p.frame, word.origin) + first;
            std::uint8_t* published = samples_at(p.published, word.origin) + first;
            const int word_bytes = min(p.size.width - word.origin.column, 32) * p.size.channels;
            if (wanted != 0 && p.has_aligned_rows && first + vector_bytes <= word_bytes) {
                const uint4 a = *reinterpret_cast<const uint4*>(fresh);
                const uint4 b = load_vector_if(wanted != 0xffff, reinterpret_cast<const char*>(published));
                const auto merged = [&](int at, std::uint32_t yes, std::uint32_t no) {
                    const std::uint32_t taken = ((wanted >> at & 15) * 0x00204081U & 0x01010101U) * 255;
                    return (yes & taken) | (no & ~taken);
                };
                *reinterpret_cast<uint4*>(published) = {merged(0, a.x, b.x), merged(4, a.y, b.y), merged(8, a.z, b.z),
                                                        merged(12, a.w, b.w)};
                continue;
            }
            for (; wanted != 0; wanted &= wanted - 1) {
                published[__ffs(wanted) - 1] = fresh[__ffs(wanted) - 1];
            }
        }
    }
};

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

/// A warp takes one chunk of a word's pixels, a lane for each.
template <class Real> struct ChunkCopy {
    __device__ __forceinline__ static void copy(const PublishParams& p, const Word* listed, int count) {
        constexpr int warps = publish_threads / 32;
        const auto for_items = [&](int first, auto action) {
#pragma unroll 1
            for (int item = first; item < count * p.word_pieces.value(); item += warps) {
                std::int32_t index = item;
                const ChannelRange range = chunk_range(p.word_pieces.split(index), p.size.channels);
                Word word = listed[index];
                word.origin.column += threadIdx.x % 32;
                if ((word.bits >> threadIdx.x % 32 & 1U) != 0) {
                    action(word.origin, range);
                }
            }
        };
        // The comparison streamed the frame past the caches. Prefetching first overlaps the copies' latencies.
        for_items(threadIdx.x / 32 + warps, [&](Pixel pixel, ChannelRange range) {
            prefetch_l2(static_cast<const char*>(p.frame.data) +
                        p.frame.offset(pixel, range.first) * size_of(p.frame.dtype));
        });
        for_items(threadIdx.x / 32, [&](Pixel pixel, ChannelRange range) {
            publish_chunk(p.published, pixel, range, load_chunk<Real>(p.frame, pixel, range));
        });
    }
};

/// A block grows some words of one image and lists those that are not empty. Then its threads share the copying.
template <class Copy>
__global__ void __launch_bounds__(publish_threads) publish_frame(const __grid_constant__ PublishParams p) {
    __shared__ std::uint32_t grown[most_part_words];
    __shared__ Word listed[most_part_words];
    __shared__ int count, pixels;
    const std::int32_t image_words = p.size.height * p.words.width.value();
    std::int32_t image = blockIdx.x;
    const std::int32_t first = p.image_parts.split(image) * p.part_words,
                       words = min(p.part_words, image_words - first);
#pragma unroll
    for (int word = 0; word < most_part_words; word += publish_threads) {
        grown[word + threadIdx.x] = 0;
    }
    if (threadIdx.x == 0) {
        count = pixels = 0;
    }
    __syncthreads();
    await_earlier_kernels();
    grow_words(p, image, first, first + words, grown);
    __syncthreads();
    int own_pixels = 0;
#pragma unroll 1
    for (int own = threadIdx.x; own < words; own += publish_threads) {
        const std::int32_t word = image * image_words + first + own;
        if (const std::uint32_t bits = p.output[word] = grown[own]; bits != 0) {
            listed[atomicAdd(&count, 1)] = {p.origin(word), bits};
            own_pixels += __popc(bits);
        }
    }
    atomicAdd(&pixels, own_pixels);
    __syncthreads();
    if (threadIdx.x == 0) {
        add_recomputed(p.recomputed, image, pixels);
    }
    Copy::copy(p, listed, count);
}

} // namespace

void launch_publish_frame(const Launch& launch, const DetectParams& p, bool in_double) {
    const bool of_samples = p.published.dtype == DType::uint8;
    const int pieces = of_samples ? 32 * p.size.channels / vector_bytes : divide_up(p.size.channels, chunk_channels);
    // Enough blocks for every multiprocessor, and only so many turns for a warp that copies chunks.
    const std::int32_t image_words = p.size.height * p.size.mask_words();
    const int most_words = of_samples ? most_part_words : larger(publish_threads / 2 / pieces, 1);
    const auto words = static_cast<std::int32_t>(
        blocks_for(image_words, larger(4 * launch.hardware.multiprocessors / p.size.images, 1), most_words));
    const std::int32_t parts = divide_up(image_words, words);
    start(launch,
          of_samples  ? publish_frame<SampleCopy>
          : in_double ? publish_frame<ChunkCopy<double>>
                      : publish_frame<ChunkCopy<float>>,
          {unsigned(p.size.images * parts), publish_threads},
          {p, Divisor(parts), words, Divisor(pieces), have_aligned_rows(p.frame, p.published, vector_bytes)});
}

} // namespace convoy::cuda
