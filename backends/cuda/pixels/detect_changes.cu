// Two kernels: a pixel may be published only once all its neighbours have been compared.

#include "cuda/pixels/detect_changes.hpp"

#include "cuda/piece_parts.cuh"
#include "cuda/pixels/outputs.cuh"

namespace convoy::cuda {
namespace {

constexpr int frame_threads = 256;
/// A block that publishes grows a word with each of its first threads, and copies with all.
constexpr int published_words = 128;
constexpr int compared_words = 4;

struct CompareParams {
    ImageView frame, published;
    ImageSize size;
    Divisor row_runs, height;
    std::int32_t runs;
    const float* thresholds;
    std::uint32_t* differing;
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
        start.row = p.height.split(start.image);
    }

    /// Past the row's end it repeats the last.
    __device__ __forceinline__ std::int32_t column(int word) const { return min(own_column(word), p_.size.width - 1); }

    __device__ __forceinline__ void write(int word, bool differs) const {
        const std::uint32_t bits = __ballot_sync(all_lanes, differs && own_column(word) < p_.size.width);
        if (threadIdx.x % 32 == 0 && word < words_) {
            bits_[word] = bits;
        }
    }

    Pixel start{}; ///< Of the row.

private:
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
    const float threshold = p.thresholds[run.start.image];
#pragma unroll 1
    for (int word = 0; word < compared_words; ++word) {
        const Pixel pixel{run.start.image, run.start.row, run.column(word)};
        bool differs = threshold < 0;
        for (int chunk = 0; !differs && chunk * chunk_channels < p.size.channels; ++chunk) {
            const ChannelRange range = chunk_range(chunk, p.size.channels);
            differs = chunk_moved(p.published, pixel, range, load_chunk<Real>(p.frame, pixel, range), threshold);
        }
        run.write(word, differs);
    }
}

template <class T>
__device__ __forceinline__ bool same_bits(const PackedChunk<T>& a, const PackedChunk<T>& b, int channels) {
    std::uint32_t any = 0;
#pragma unroll
    for (int i = 0; i < PackedChunk<T>::count; ++i) {
        const uint4 x = a.pieces[i], y = b.pieces[i];
        const uint4 bits = first_bytes({x.x ^ y.x, x.y ^ y.y, x.z ^ y.z, x.w ^ y.w},
                                       channels * static_cast<int>(sizeof(T)) - i * piece_bytes);
        any |= bits.x | bits.y | bits.z | bits.w;
    }
    return any == 0;
}

/// `compare_any` with all of a lane's loads in flight at once, for at most `Channels` channels. The published frame is
/// of type `T`, and aligned unless that is float32. The new one is `T` or float32. `AnyLayout` is for a 16-bit frame
/// that is planar or has no padding, as frameworks hold it.
template <class Frame, class T, int Channels, bool AnyLayout = false>
__global__ void __launch_bounds__(frame_threads) compare_few(const __grid_constant__ CompareParams p) {
    const ComparedRun run(p);
    // The new frame is read once, so the caches should rather keep the published one.
    const auto load = [&](auto type, const ImageView& view, int word, bool is_new) {
        using Value = decltype(type);
        const auto read = [&](const auto* address) { return is_new ? __ldcs(address) : *address; };
        const Value* first =
            static_cast<const Value*>(view.data) + view.offset(run.start) + run.column(word) * view.column_stride;
        PackedChunk<Value> chunk{};
        if constexpr (std::is_same_v<Value, float>) {
            if (view.aligned && p.size.channels > Channels - piece_values<float>) {
#pragma unroll
                for (int i = 0; i < Channels / piece_values<float>; ++i) {
                    chunk.pieces[i] = read(reinterpret_cast<const uint4*>(first) + i);
                }
                return chunk;
            }
#pragma unroll
            for (int i = 0; i < Channels; ++i) {
                reinterpret_cast<float*>(&chunk)[i] = i < p.size.channels ? first[i * view.channel_stride] : 0;
            }
        } else if (AnyLayout && is_new) {
            const auto value = [&](int i) -> std::uint32_t {
                return i < p.size.channels ? reinterpret_cast<const std::uint16_t*>(first)[i * view.channel_stride] : 0;
            };
#pragma unroll
            for (int i = 0; i < Channels; i += 2) {
                reinterpret_cast<std::uint32_t*>(&chunk)[i / 2] = value(i) | value(i + 1) << 16;
            }
        } else if constexpr (Channels == 4) {
            *reinterpret_cast<uint2*>(&chunk) = read(reinterpret_cast<const uint2*>(first));
        } else {
            chunk.pieces[0] = read(reinterpret_cast<const uint4*>(first));
        }
        return chunk;
    };
    PackedChunk<Frame> frames[compared_words];
    PackedChunk<T> published[compared_words];
    await_earlier_kernels();
    const float threshold = p.thresholds[run.start.image];
#pragma unroll
    for (int index = 0; index < compared_words; ++index) {
        frames[index] = load(Frame{}, p.frame, index, true);
        published[index] = load(T{}, p.published, index, false);
    }
#pragma unroll
    for (int index = 0; index < compared_words; ++index) {
        if constexpr (std::is_same_v<Frame, T>) { // Most of a still scene ends here.
            if (__all_sync(all_lanes, same_bits(frames[index], published[index], p.size.channels))) {
                run.write(index, threshold < 0);
                continue;
            }
        }
        Chunk<float> fresh = frames[index].widened();
        if constexpr (!std::is_same_v<Frame, T>) {
            fresh = PackedChunk<T>::of(fresh).widened();
        }
        const Chunk<float> old = published[index].widened();
        float largest = 0;
#pragma unroll
        for (int i = 0; i < Channels; ++i) {
            largest = i < p.size.channels ? larger_or_nan(largest, fabsf(fresh[i] - old[i])) : largest;
        }
        bool differs = largest > threshold || threshold < 0;
        if (!differs && !(largest <= threshold && threshold > 0)) {
#pragma unroll
            for (int i = 0; i < Channels; ++i) {
                differs |= i < p.size.channels && moved(fresh[i], old[i], threshold);
            }
        }
        run.write(index, differs);
    }
}

using CompareKernel = void (*)(CompareParams);

CompareKernel compare_kernel(const CompareParams& p, bool in_double) {
    const bool from_floats = p.frame.dtype == DType::float32;
    if (in_double || p.size.channels > chunk_channels ||
        !(p.published.aligned || p.published.dtype == DType::float32) ||
        !(from_floats || p.frame.dtype == p.published.dtype)) {
        return in_double ? compare_any<double> : compare_any<float>;
    }
    return with_kernel_type(p.published.dtype, [&](auto type) {
        using T = decltype(type);
        const bool is_narrow = p.size.channels <= 4;
        if constexpr (!std::is_same_v<T, float>) {
            if (!from_floats) {
                return p.frame.aligned ? (is_narrow ? compare_few<T, T, 4> : compare_few<T, T, 8>)
                                       : (is_narrow ? compare_few<T, T, 4, true> : compare_few<T, T, 8, true>);
            }
        }
        return is_narrow ? compare_few<float, T, 4> : compare_few<float, T, 8>;
    });
}

struct PublishParams {
    ImageView frame, published;
    ImageSize size;
    Divisor row_words, height;
    std::int32_t words;
    std::uint32_t* output_mask;
    std::int64_t* recomputed;
    MaskSource differing;
};

/// `store_chunk`, in fewer stores when a 16-bit pixel ends inside its piece.
template <class Real>
__device__ __forceinline__ void publish_chunk(const ImageView& view, Pixel pixel, ChannelRange range,
                                              const Chunk<Real>& values) {
    if constexpr (std::is_same_v<Real, float>) {
        if (view.aligned && view.dtype != DType::float32 && range.count < chunk_channels) {
            const uint4 piece = view.dtype == DType::float16 ? PackedChunk<Float16>::of(values).pieces[0]
                                                             : PackedChunk<BFloat16>::of(values).pieces[0];
            store_part(static_cast<char*>(view.data) + view.offset(pixel, range.first) * 2, piece, range.count);
            return;
        }
    }
    store_chunk(view, pixel, range, values);
}

/// A thread grows a word of the mask. Then the warps share the words that are not empty, a lane for each pixel.
template <class Real>
__global__ void __launch_bounds__(frame_threads) publish_frame(const __grid_constant__ PublishParams p) {
    constexpr int warps = frame_threads / 32;
    struct alignas(16) Word {
        Pixel origin;
        std::uint32_t bits;
    };
    __shared__ Word listed[published_words];
    __shared__ int count;
    const std::int32_t word = blockIdx.x * published_words + threadIdx.x;
    const Pixel origin = word_origin(min(word, p.words - 1), p.row_words, p.height);
    if (threadIdx.x == 0) {
        count = 0;
    }
    __syncthreads();
    await_earlier_kernels();
    std::uint32_t bits = 0;
    if (threadIdx.x < published_words && word < p.words) {
        bits = reached_bits(p.differing, origin, min(p.size.width - origin.column, 32));
        p.output_mask[word] = bits;
    }
    if (bits != 0) {
        listed[atomicAdd(&count, 1)] = {origin, bits};
    }
    if (__syncthreads_or(bits != 0) == 0) {
        return;
    }
    count_recomputed(p.recomputed, origin.image, bits);

    const int lane = threadIdx.x % 32;
    const auto has = [&](int index) { return (listed[index].bits >> lane & 1U) != 0; };
    const auto pixel = [&](int index) {
        const Pixel first = listed[index].origin;
        return Pixel{first.image, first.row, first.column + lane};
    };
    // The comparison's loads did not stay in the caches. Fetching all at once leaves the copies short waits.
#pragma unroll 1
    for (int index = threadIdx.x / 32 + warps; index < count; index += warps) {
        if (has(index)) {
            const std::int64_t offset = p.frame.offset(pixel(index)) * size_of(p.frame.dtype);
            asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const char*>(p.frame.data) + offset));
        }
    }
#pragma unroll 1
    for (int index = threadIdx.x / 32; index < count; index += warps) {
        for (int chunk = 0; has(index) && chunk * chunk_channels < p.size.channels; ++chunk) {
            const ChannelRange range = chunk_range(chunk, p.size.channels);
            publish_chunk(p.published, pixel(index), range, load_chunk<Real>(p.frame, pixel(index), range));
        }
    }
}

} // namespace

void launch_detect_changes(const Launch& launch, const ImageView& frame, const MaskedTarget& target,
                           std::uint32_t* differing, const DeviceReach& growth, bool in_double) {
    const ImageSize& size = target.size;
    const std::int32_t row_runs = divide_up(size.mask_words(), compared_words);
    const CompareParams compare{frame,
                                target.view,
                                size,
                                Divisor(row_runs),
                                Divisor(size.height),
                                size.images * size.height * row_runs,
                                target.changes.thresholds,
                                differing};
    start(launch, compare_kernel(compare, in_double),
          {divide_up<unsigned>(compare.runs, frame_threads / 32), frame_threads}, compare);

    const PublishParams publish{frame,
                                target.view,
                                size,
                                Divisor(size.mask_words()),
                                compare.height,
                                size.images * size.height * size.mask_words(),
                                target.changes.output,
                                target.changes.recomputed,
                                {differing, growth}};
    start(launch, in_double ? publish_frame<double> : publish_frame<float>,
          {divide_up<unsigned>(publish.words, published_words), frame_threads}, publish);
}

} // namespace convoy::cuda
