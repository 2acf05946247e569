#include "cuda/mask_kernels.hpp"

#include "cuda/pieces.cuh"

namespace convoy::cuda {
namespace {

/// Which word of a mask: `column` is that of its first bit.
__device__ Pixel word_origin(std::int32_t word, const Divisor& row_words, const Divisor& height) {
    const std::int32_t column = row_words.split(word) * 32;
    const std::int32_t row = height.split(word);
    return {word, row, column};
}

__device__ std::uint32_t low_bits(std::int32_t count) { return count >= 32 ? ~0U : (1U << count) - 1; }

/// The 32 bits of a row from column `first` on, with zeros outside the row.
__device__ std::uint32_t bits_from(const std::uint32_t* row, std::int32_t words, std::int32_t first) {
    const auto at = [&](std::int32_t word) { return word >= 0 && word < words ? row[word] : 0; };
    return __funnelshift_r(at(first >> 5), at((first >> 5) + 1), first & 31);
}

__device__ std::uint32_t even_bits(std::uint32_t bits) {
    bits &= 0x55555555U;
    bits = (bits | bits >> 1) & 0x33333333U;
    bits = (bits | bits >> 2) & 0x0f0f0f0fU;
    bits = (bits | bits >> 4) & 0x00ff00ffU;
    return (bits | bits >> 8) & 0xffffU;
}

__device__ std::uint32_t reached_by_shifts(const DeviceReach& reach, const std::uint32_t* row, std::int32_t column) {
    std::uint32_t low = 0, high = 0;
    for (int tap = 0; tap < reach.taps; ++tap) {
        const std::int32_t first = reach.origin + column * reach.stride + tap * reach.column_step;
        low |= bits_from(row, reach.input_words, first);
        high |= reach.stride == 2 ? bits_from(row, reach.input_words, first + 32) : 0;
    }
    return reach.stride == 2 ? even_bits(low) | even_bits(high) << 16 : low;
}

__device__ std::uint32_t reached_by_table(const DeviceReach& reach, const std::uint32_t* row, std::int32_t column,
                                          std::int32_t columns) {
    std::uint32_t reached = 0;
    const int run = reach.column_step == 1 ? 32 : 1;
    for (int bit = 0; bit < columns; ++bit) {
        const IndexSpan span = reach.columns[column + bit];
        std::uint32_t any = 0;
        for (int done = 0; done < span.count; done += run) {
            any |= bits_from(row, reach.input_words, span.first + done * reach.column_step) &
                   low_bits(min(span.count - done, run));
        }
        reached |= (any != 0 ? 1U : 0U) << bit;
    }
    return reached;
}

__device__ std::uint32_t reached_word(const DeviceReach& reach, const std::uint32_t* mask, Pixel origin,
                                      std::int32_t width) {
    const IndexSpan rows = reach.rows[origin.row];
    const std::int32_t columns = min(width - origin.column, 32);
    std::uint32_t reached = 0;
    for (int i = 0; i < rows.count; ++i) {
        const std::uint32_t* row =
            mask +
            (std::int64_t{origin.image} * reach.input_height + rows.first + i * reach.row_step) * reach.input_words;
        reached |= reach.stride != 0 ? reached_by_shifts(reach, row, origin.column)
                                     : reached_by_table(reach, row, origin.column, columns);
    }
    return reached & low_bits(columns);
}

/// The sum over this lane and those before it.
__device__ int warp_scan(int value) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const int earlier = __shfl_up_sync(all_lanes, value, distance);
        value += static_cast<int>(threadIdx.x % 32) >= distance ? earlier : 0;
    }
    return value;
}

__device__ int warp_sum(int value) { return __shfl_sync(all_lanes, warp_scan(value), 31); }

struct Scan {
    int before, total;
};

/// For a block of 1024 threads. Each call site needs a `warp_totals` of its own.
__device__ Scan block_scan(int value, int (&warp_totals)[32]) {
    const int through = warp_scan(value);
    if (threadIdx.x % 32 == 31) {
        warp_totals[threadIdx.x / 32] = through;
    }
    __syncthreads();
    const int own = warp_totals[threadIdx.x % 32];
    const int totals = warp_scan(own);
    return {__shfl_sync(all_lanes, totals - own, threadIdx.x / 32) + through - value,
            __shfl_sync(all_lanes, totals, 31)};
}

/// The whole warp calls it.
__device__ void count_recomputed(std::int64_t* counters, std::int32_t image, std::uint32_t bits) {
    if (counters == nullptr) {
        return;
    }
    const bool with_first_lane = image == __shfl_sync(all_lanes, image, 0);
    const int shared_count = warp_sum(with_first_lane ? __popc(bits) : 0);
    const int count = threadIdx.x % 32 == 0 ? shared_count : with_first_lane ? 0 : __popc(bits);
    if (count > 0) {
        atomicAdd(reinterpret_cast<unsigned long long*>(counters + image), count);
    }
}

/// The warp takes its words in turn, a lane for each bit, so that the list is written in whole lines.
__device__ void write_list(const DirtyListParams& p, std::int32_t word, std::uint32_t bits, int position) {
    const Pixel origin = word_origin(min(word, p.words - 1), p.row_words, p.height);
    const std::int32_t number = (origin.image * p.height.value() + origin.row) * p.width + origin.column;
    const int lane = threadIdx.x % 32;
    for (std::uint32_t pending = __ballot_sync(all_lanes, bits != 0); pending != 0; pending &= pending - 1) {
        const int owner = __ffs(pending) - 1;
        const std::uint32_t owner_bits = __shfl_sync(all_lanes, bits, owner);
        const int slot = __shfl_sync(all_lanes, position, owner) + __popc(owner_bits & low_bits(lane));
        const std::int32_t first = __shfl_sync(all_lanes, number, owner);
        if ((owner_bits >> lane) & 1U) {
            p.list[slot] = first + lane;
        }
    }
}

__global__ void __launch_bounds__(DirtyListParams::threads) grow_masks(const __grid_constant__ DirtyListParams p) {
    __shared__ int warp_totals[32];
    const std::int32_t word = blockIdx.x * DirtyListParams::threads + threadIdx.x;
    const Pixel origin = word_origin(min(word, p.words - 1), p.row_words, p.height);
    await_earlier_kernels();
    std::uint32_t bits = 0;
    if (word < p.words) {
        const bool refreshes = p.thresholds[origin.image] < 0;
        bits = p.continues ? p.dirty[word] : 0;
        for (int source = 0; source < p.source_count; ++source) {
            bits |= reached_word(p.sources[source].reach, p.sources[source].mask, origin, p.width);
        }
        bits = refreshes ? low_bits(p.width - origin.column) : bits;
        p.dirty[word] = bits;
        p.output_mask[word] = 0;
    }
    if (!p.is_last) {
        return;
    }
    count_recomputed(p.recomputed, origin.image, bits);
    const Scan scan = block_scan(__popc(bits), warp_totals);
    if (threadIdx.x == 0) {
        *(gridDim.x == 1 ? p.list_length : p.block_counts + blockIdx.x) = scan.total;
    }
    if (gridDim.x == 1) {
        write_list(p, word, bits, scan.before);
    }
}

/// For masks that span several blocks, once each block's count is known.
__global__ void __launch_bounds__(DirtyListParams::threads) list_pixels(const __grid_constant__ DirtyListParams p) {
    __shared__ int warp_totals[2][32];
    const std::int32_t word = blockIdx.x * DirtyListParams::threads + threadIdx.x;
    await_earlier_kernels();
    const std::uint32_t bits = word < p.words ? p.dirty[word] : 0;
    int earlier = 0;
    for (unsigned block = threadIdx.x; block < blockIdx.x; block += DirtyListParams::threads) {
        earlier += p.block_counts[block];
    }
    const int start = block_scan(earlier, warp_totals[0]).total;
    const Scan scan = block_scan(__popc(bits), warp_totals[1]);
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) {
        *p.list_length = start + scan.total;
    }
    write_list(p, word, bits, start + scan.before);
}

constexpr int frame_threads = 256;
constexpr int frame_warps = frame_threads / 32;

__device__ __host__ std::int32_t words_of(const ImageSize& size) {
    return size.images * size.height * size.mask_words();
}

constexpr int compared_words = 4;

/// A warp takes a few words, and a lane takes a pixel of each. Where the layouts allow, it first compares bits, with
/// all its loads in flight at once, since most of a still scene ends there.
template <class Real>
__global__ void __launch_bounds__(frame_threads, 4) find_differences(const __grid_constant__ DetectChangesParams p) {
    const std::int32_t first_word = (blockIdx.x * frame_warps + threadIdx.x / 32) * compared_words;
    const std::int32_t words = words_of(p.size);
    const auto pixel_of = [&](int index) {
        Pixel pixel = word_origin(min(first_word + index, words - 1), p.row_words, p.height);
        pixel.column += threadIdx.x % 32;
        return pixel;
    };
    await_earlier_kernels();

    std::uint32_t unequal = ~0U;
    if (p.frame.aligned && p.published.aligned && p.frame.dtype == p.published.dtype) {
        const auto element_bytes = static_cast<int>(size_of(p.frame.dtype));
        const char* sources[compared_words][2];
        unequal = 0;
#pragma unroll
        for (int index = 0; index < compared_words; ++index) {
            Pixel pixel = pixel_of(index);
            pixel.column = min(pixel.column, p.size.width - 1);
            sources[index][0] = static_cast<const char*>(p.frame.data) + p.frame.offset(pixel) * element_bytes;
            sources[index][1] = static_cast<const char*>(p.published.data) + p.published.offset(pixel) * element_bytes;
            unequal |= (p.thresholds[pixel.image] < 0 ? 1U : 0U) << index;
        }
#pragma unroll 1
        for (int offset = 0, bytes = p.size.channels * element_bytes; offset < bytes; offset += piece_bytes) {
#pragma unroll
            for (int index = 0; index < compared_words; ++index) {
                const uint4 a = *reinterpret_cast<const uint4*>(sources[index][0] + offset);
                const uint4 b = *reinterpret_cast<const uint4*>(sources[index][1] + offset);
                const uint4 bits = first_bytes({a.x ^ b.x, a.y ^ b.y, a.z ^ b.z, a.w ^ b.w}, bytes - offset);
                unequal |= ((bits.x | bits.y | bits.z | bits.w) != 0 ? 1U : 0U) << index;
            }
        }
    }
#pragma unroll 1
    for (int index = 0; index < compared_words && first_word + index < words; ++index) {
        bool differs = false;
        if ((unequal >> index & 1U) != 0) {
            const Pixel pixel = pixel_of(index);
            const float threshold = p.thresholds[pixel.image];
            differs = pixel.column < p.size.width && threshold < 0;
            for (int chunk = 0; pixel.column < p.size.width && !differs && chunk * chunk_channels < p.size.channels;
                 ++chunk) {
                const ChannelRange range = chunk_range(chunk, p.size.channels);
                differs = chunk_moved(p.published, pixel, range, load_chunk<Real>(p.frame, pixel, range), threshold);
            }
        }
        const std::uint32_t bits = __ballot_sync(all_lanes, differs);
        if (threadIdx.x % 32 == 0) {
            p.differing[first_word + index] = bits;
        }
    }
}

constexpr int published_words = 32;

/// The first warp grows the block's words. Then each warp copies the pixels of a few of them.
template <class Real>
__global__ void __launch_bounds__(frame_threads) publish_frame(const __grid_constant__ DetectChangesParams p) {
    __shared__ std::uint32_t grown[published_words];
    const std::int32_t first_word = blockIdx.x * published_words;
    const std::int32_t words = words_of(p.size);
    await_earlier_kernels();
    if (threadIdx.x < published_words) {
        const std::int32_t word = first_word + threadIdx.x;
        const Pixel origin = word_origin(min(word, words - 1), p.row_words, p.height);
        const std::uint32_t bits = word < words ? reached_word(p.growth, p.differing, origin, p.size.width) : 0;
        if (word < words) {
            p.output_mask[word] = bits;
        }
        grown[threadIdx.x] = bits;
        count_recomputed(p.recomputed, origin.image, bits);
    }
    __syncthreads();
    for (int word = threadIdx.x / 32; word < published_words; word += frame_warps) {
        if ((grown[word] >> (threadIdx.x % 32)) & 1U) {
            Pixel pixel = word_origin(first_word + word, p.row_words, p.height);
            pixel.column += threadIdx.x % 32;
            for (int chunk = 0; chunk * chunk_channels < p.size.channels; ++chunk) {
                const ChannelRange range = chunk_range(chunk, p.size.channels);
                store_chunk(p.published, pixel, range, load_chunk<Real>(p.frame, pixel, range));
            }
        }
    }
}

} // namespace

int code_architecture() {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, list_pixels), "load this build's kernels on the GPU");
    return attributes.ptxVersion;
}

void launch_dirty_list(const Launch& launch, const DirtyListParams& params) {
    const Grid grid{divide_up(params.words, DirtyListParams::threads), DirtyListParams::threads};
    start(launch, grow_masks, grid, params);
    if (params.is_last && grid.blocks.x > 1) {
        start(launch, list_pixels, grid, params);
    }
}

void launch_detect_changes(const Launch& launch, const DetectChangesParams& params, bool in_double) {
    const std::int32_t words = words_of(params.size);
    start(launch, in_double ? find_differences<double> : find_differences<float>,
          {divide_up(words, frame_warps * compared_words), frame_threads}, params);
    start(launch, in_double ? publish_frame<double> : publish_frame<float>,
          {divide_up(words, published_words), frame_threads}, params);
}

} // namespace convoy::cuda
