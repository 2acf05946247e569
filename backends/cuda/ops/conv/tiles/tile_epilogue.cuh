#pragma once

#include "cuda/epilogue/activations.cuh"
#include "cuda/ops/conv/tiles/lane_channels.cuh"
#include "cuda/ops/conv/tiles/tile_queue.cuh"

namespace convoy::cuda {

/// Finishes a tile in registers. A warp has two of its rows, and each four lanes have one column of those.
template <class T, int Filters> class TileEpilogue {
public:
    using Channels = LaneChannels<T, Filters>;

    __device__ __forceinline__ explicit TileEpilogue(const TileConvParams& p)
        : p_(p), lane_offset_(kept(lane_offset(p.target.view))), column_bit_(kept(1U << column())),
          pixels_offset_(kept<std::uint32_t>(offsetof(QueuedTile, pixels) + warp() * 4)),
          mask_offset_(kept((warp() * 2 + threadIdx.x % 2) * 4U * p.target.size.mask_words())) {}

    /// Starts to load what the tile's pixels are compared with. `tile` is the address of a `QueuedTile`.
    __device__ __forceinline__ void begin(std::uint32_t tile) {
        const TileOutput output = in_shared<TileOutput>(tile + offsetof(QueuedTile, output));
        tile_ = tile;
        warp_pixels_ = in_shared<std::uint32_t>(tile + pixels_offset_);
        threshold_ = output.threshold;
        first_ = output.first + lane_offset_;
        mask_byte_ = output.mask_byte + mask_offset_;
        if (compares()) {
            for_each_row(
                warp_pixels_, [&](int row, const char* first) { published_[row].load_whole(first); },
                [&](int row, const char* first) { published_[row].load(p_.target.view, first, channels()); });
        }
    }

    /// Starts to bring what a later tile is compared with into the L2 cache.
    __device__ __forceinline__ void prefetch(std::uint32_t tile) const {
        const TileOutput output = in_shared<TileOutput>(tile + offsetof(QueuedTile, output));
        const auto pixels = in_shared<std::uint32_t>(tile + pixels_offset_);
        // A column's lanes take its two rows, and the two halves of their channels.
        const int row = threadIdx.x % 2, channel = threadIdx.x / 2 % 2 * (Channels::runs / 2) * 4 * Channels::run;
        if (!(output.threshold < 0) && has(pixels, row) && channel < channels()) {
            const char* first = output.first + lane_offset_ + row * row_bytes(p_.target.view);
            asm volatile("prefetch.global.L2 [%0];" ::"l"(first + channel * sizeof(T)));
        }
    }

    __device__ __forceinline__ void finish(float (&sums)[Filters / 2]) {
        // The votes show the compiler that the warp stays together, which keeps descriptors in uniform registers.
        if (__all_sync(all_lanes, warp_pixels_ == 0)) {
            return;
        }
        apply_activation<ActivationSet::any>(sums, p_.epilogue.activation);
        if (p_.epilogue.residual.data != nullptr) {
            add_residual(sums);
            activate(sums, p_.epilogue.residual_activation);
        }
        const Channels fresh[] = {Channels::rounded(sums, 0), Channels::rounded(sums, 1)};
        const std::uint32_t publishing =
            __any_sync(all_lanes, compares()) ? warp_pixels_ & moved_pixels(fresh) : warp_pixels_;
        for_each_row(
            publishing, [&](int row, char* first) { fresh[row].store_whole(first); },
            [&](int row, char* first) { fresh[row].store(p_.target.view, first, channels()); });
        if (p_.target.is_sparse()) {
            mark(publishing);
        }
    }

private:
    __device__ __forceinline__ static int warp() { return threadIdx.x / 32 % 4; }
    __device__ __forceinline__ static int column() { return threadIdx.x / 4 % tile_side; }
    __device__ __forceinline__ std::uint32_t bit(int row) const { return column_bit_ << row * tile_side; }
    __device__ __forceinline__ bool has(std::uint32_t pixels, int row) const { return (pixels & bit(row)) != 0; }
    /// The bytes from a tile's corner to this lane's first channel.
    __device__ __forceinline__ static std::int64_t lane_offset(const ImageView& view) {
        return view.offset({0, warp() * 2, column()}, threadIdx.x % 4 * Channels::run) * std::int64_t{sizeof(T)};
    }
    __device__ __forceinline__ static std::int64_t row_bytes(const ImageView& view) {
        return view.row_stride * std::int64_t{sizeof(T)};
    }

    __device__ __forceinline__ bool compares() const { return !(threshold_ < 0); }
    __device__ __forceinline__ int channels() const {
        return p_.target.size.channels - static_cast<int>(threadIdx.x % 4) * Channels::run;
    }

    template <class Whole, class Any>
    __device__ __forceinline__ void for_each_row(std::uint32_t pixels, Whole whole, Any any) const {
        const auto rows = [&](auto action) {
#pragma unroll
            for (int row = 0; row < 2; ++row) {
                if (has(pixels, row)) {
                    action(row, first_ + row * row_bytes(p_.target.view));
                }
            }
        };
        p_.has_whole_pixels ? rows(whole) : rows(any);
    }

    __device__ __forceinline__ void add_residual(float (&sums)[Filters / 2]) const {
        const ImageView& view = p_.epilogue.residual;
        Channels added[2] = {};
#pragma unroll
        for (int row = 0; row < 2; ++row) {
            if (has(warp_pixels_, row)) {
                added[row].load(view,
                                in_shared<TileExtras>(tile_ + offsetof(QueuedTile, extras)).residual +
                                    lane_offset(view) + row * row_bytes(view),
                                channels());
            }
        }
#pragma unroll
        for (int index = 0; index < Filters / 2; ++index) {
            sums[index] += added[index / 2 % 2].get(index / 4 * 2 + index % 2);
        }
    }

    __device__ __forceinline__ std::uint32_t moved_pixels(const Channels (&fresh)[2]) {
        if (p_.target.size.channels < Filters) {
            published_[0].pad_with(fresh[0], channels());
            published_[1].pad_with(fresh[1], channels());
        }
        std::uint32_t pixels = 0;
#pragma unroll
        for (int row = 0; row < 2; ++row) {
            pixels |= fresh[row].moved_from(published_[row], threshold_) ? bit(row) : 0;
        }
        return __reduce_or_sync(all_lanes, pixels);
    }

    __device__ __forceinline__ void mark(std::uint32_t pixels) const {
        const auto row = static_cast<std::uint8_t>(pixels >> threadIdx.x % 2 * tile_side);
        if (threadIdx.x % 32 < 2 && row != 0) {
            reinterpret_cast<std::uint8_t*>(p_.target.mask)[mask_byte_] = row;
        }
    }

    const TileConvParams& p_;
    std::int64_t lane_offset_;
    std::uint32_t column_bit_, pixels_offset_, mask_offset_;

    // Of the present tile.
    std::uint32_t tile_ = 0, warp_pixels_ = 0, mask_byte_ = 0;
    float threshold_ = 0;
    char* first_ = nullptr;
    Channels published_[2] = {};
};

} // namespace convoy::cuda
