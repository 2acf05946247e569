#include "cuda/ops/norms/layer_norm.hpp"

#include "cuda/epilogue/outputs.cuh"
#include "reference/norms/norm_tasks.hpp"

namespace convoy::cuda {
namespace {

/// One thread's part of a pixel: every so many of its chunks.
template <class T> class PixelPart {
public:
    using Output = PackedOutput<T>;

    __device__ __forceinline__ PixelPart(const LayerNormParams& p, const BlockPixel& at)
        : p_(p), at_(at), lanes_(1 << p.lane_shift), lane_(threadIdx.x & (lanes_ - 1)) {
#pragma unroll
        for (int turn = 0; turn < held_chunks; ++turn) {
            held_[turn] = Output::published(p_.input, at_, range_of(min(turn * lanes_ + lane_, chunks() - 1)));
        }
    }

    __device__ __forceinline__ bool is_first() const { return lane_ == 0; }

    /// The whole warp calls it.
    __device__ __forceinline__ void find_statistics() {
        const auto count = static_cast<float>(p_.partition.target.size.channels);
        if (p_.subtracts_mean) {
            mean_ = total([](float sum, float x) { return sum + x; }) / count;
        }
        scale_ =
            scale_of(total([&](float sum, float x) { return fused(x - mean_, x - mean_, sum); }), count, p_.epsilon);
    }

    /// Turns the held chunks into results.
    __device__ __forceinline__ void normalise() {
#pragma unroll
        for (int turn = 0; turn < held_chunks; ++turn) {
            if (const int chunk = turn * lanes_ + lane_; chunk < chunks()) {
                held_[turn] = result(held_[turn], range_of(chunk));
            }
        }
    }

    /// Whether the pixel's results moved. The whole warp calls it.
    __device__ __forceinline__ bool has_moved(bool compares) const {
        const ImageView& view = p_.partition.target.view;
        std::uint32_t steps = 0;
        if (compares) {
            for_each_chunk<true>([&](ChannelRange range, const PackedChunk<T>& fresh) {
                const PackedChunk<T> published = Output::published(view, at_, range);
                steps = ChangeMeter::add(steps, fresh.steps_from(published, range.count, at_.threshold));
            });
        }
        for (int distance = lanes_ / 2; distance > 0; distance /= 2) {
            steps += __shfl_xor_sync(all_lanes, steps, distance);
        }
        return !compares || steps > ChangeMeter(at_.threshold).limit(p_.partition.target.size.channels);
    }

    __device__ __forceinline__ void store() const {
        for_each_chunk<true>([&](ChannelRange range, const PackedChunk<T>& fresh) {
            Output::store(p_.partition.target.view, at_, range, fresh);
        });
    }

private:
    __device__ __forceinline__ int chunks() const { return p_.partition.chunks.value(); }
    __device__ __forceinline__ ChannelRange range_of(int chunk) const {
        return chunk_range(chunk, p_.partition.target.size.channels);
    }

    template <bool Results, class Action> __device__ __forceinline__ void for_each_chunk(Action action) const {
#pragma unroll
        for (int turn = 0; turn < held_chunks; ++turn) {
            if (const int chunk = turn * lanes_ + lane_; chunk < chunks()) {
                action(range_of(chunk), held_[turn]);
            }
        }
#pragma unroll 1
        for (int chunk = held_chunks * lanes_ + lane_; chunk < chunks(); chunk += lanes_) {
            const PackedChunk<T> values = Output::published(p_.input, at_, range_of(chunk));
            action(range_of(chunk), Results ? result(values, range_of(chunk)) : values);
        }
    }

    template <class Add> __device__ __forceinline__ float total(Add add) const {
        float sum = 0;
        for_each_chunk<false>([&](ChannelRange range, const PackedChunk<T>& packed) {
            const Chunk<float> values = packed.widened();
            CONVOY_FOR_CHUNK (i) {
                sum = i < range.count ? add(sum, values[i]) : sum;
            }
        });
        for (int distance = lanes_ / 2; distance > 0; distance /= 2) {
            sum += __shfl_xor_sync(all_lanes, sum, distance);
        }
        return sum;
    }

    __device__ __forceinline__ PackedChunk<T> result(const PackedChunk<T>& packed, ChannelRange range) const {
        Chunk<float> values = packed.widened();
        const Chunk<float> gains = load_chunk<float>(p_.gain, {}, range),
                           biases = load_chunk<float>(p_.bias, {}, range);
        CONVOY_FOR_CHUNK (i) {
            values[i] = fused((values[i] - mean_) * scale_, gains[i], biases[i]);
        }
        activate(values.values, p_.activation);
        return PackedChunk<T>::of(values);
    }

    const LayerNormParams& p_;
    const BlockPixel at_;
    const int lanes_, lane_;
    PackedChunk<T> held_[held_chunks];
    float mean_ = 0, scale_ = 0;
};

template <class T>
__global__ void __launch_bounds__(layer_norm_threads) layer_norm(const __grid_constant__ LayerNormParams p) {
    const BlockPixels pixels(p.partition);
    const bool sparse = p.partition.target.is_sparse();
    pixels.run([&](std::int32_t first, std::int32_t count) {
#pragma unroll 1
        for (int item = threadIdx.x; (item - item % 32) >> p.lane_shift < count; item += layer_norm_threads) {
            const int position = item >> p.lane_shift;
            const bool is_listed = position < count;
            const BlockPixel at = pixels.at(first + min(position, count - 1));
            PixelPart<T> part(p, at);
            part.find_statistics();
            part.normalise();
            const bool publishes = !sparse || part.has_moved(is_listed && at.threshold >= 0);
            if (is_listed && publishes) {
                part.store();
                if (sparse && part.is_first()) {
                    pixels.mark(at);
                }
            }
        }
        if (sparse) {
            pixels.settle_marks();
        }
    });
}

} // namespace

void launch_layer_norm(const Launch& launch, const LayerNormParams& params) {
    static_assert(most_partition_bytes(layer_norm_threads) <= 48 << 10, "more needs prepare_kernel");
    with_kernel_type(params.input.dtype, [&](auto type) {
        start(launch, layer_norm<decltype(type)>, params.partition.grid(layer_norm_threads), params);
    });
}

} // namespace convoy::cuda
