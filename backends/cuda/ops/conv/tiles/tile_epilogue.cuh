#pragma once

#include "cuda/epilogue/output_fragment.cuh"
#include "cuda/ops/conv/tiles/tile_queue.cuh"

namespace convoy::cuda {

/// Finishes a tile in registers. A warp has two of its rows, and each quad of lanes has one column of those.
template <class T, int Filters> class TileEpilogue {
public:
    static constexpr int run = run_filters(Filters, sizeof(T));
    using Fragment = OutputFragment<T, 2, Filters, run>;

    __device__ __forceinline__ explicit TileEpilogue(const TileConvParams& p)
        : p_(p), lane_offset_(kept(lane_offset(p.target.view))), column_bit_(kept(1U << column())),
          pixels_offset_(kept<std::uint32_t>(offsetof(QueuedTile, pixels) + warp() * 4)),
          mask_offset_(kept((warp() * 2 + threadIdx.x % 2) * 4U * p.target.size.mask_words())) {}

    /// Starts to load what the tile's pixels are compared with. `tile` is the address of a `QueuedTile`.
    __device__ __forceinline__ void begin(std::uint32_t tile) {
        const QueuedOutput output = in_shared<QueuedOutput>(tile + offsetof(QueuedTile, output));
        tile_ = tile;
        warp_pixels_ = in_shared<std::uint32_t>(tile + pixels_offset_);
        threshold_ = output.threshold;
        first_ = output.first + lane_offset_;
        mask_byte_ = output.mask_byte + mask_offset_;
        if (compares()) {
            with_output_rows(warp_pixels_,
                             [&](const auto& rows) { published_.template load<CachePolicy::past_l1>(rows); });
        }
    }

    /// Starts to bring what a later tile is compared with into the L2 cache.
    __device__ __forceinline__ void prefetch(std::uint32_t tile) const {
        const QueuedOutput output = in_shared<QueuedOutput>(tile + offsetof(QueuedTile, output));
        const auto pixels = in_shared<std::uint32_t>(tile + pixels_offset_);
        // A quad's lanes take one half of the channels each, for each of its two pixels.
        const int row = threadIdx.x % 2, channel = threadIdx.x / 2 % 2 * (Fragment::runs / 2) * Fragment::run_pitch;
        if (!(output.threshold < 0) && has(pixels, row) && channel < channels()) {
            const char* first = output.first + lane_offset_ + row * row_bytes(p_.target.view);
            prefetch_l2(first + channel * sizeof(T));
        }
    }

    __device__ __forceinline__ void finish(float (&sums)[Filters / 2]) {
        // The votes show the compiler that the warp stays together, which keeps descriptors in uniform registers.
        if (__all_sync(all_lanes, warp_pixels_ == 0)) {
            return;
        }
        const Fragment fresh = Fragment::template finished<ActivationSet::any, ActivationSet::exact>(
            sums, p_.epilogue, [&] { return residual(); });
        const std::uint32_t publishing =
            __any_sync(all_lanes, compares()) ? warp_pixels_ & moved_pixels(fresh) : warp_pixels_;
        with_output_rows(publishing, [&](const auto& rows) { fresh.template store<true>(rows); });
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
        return view.offset({0, warp() * 2, column()}, threadIdx.x % 4 * run) * std::int64_t{sizeof(T)};
    }
    __device__ __forceinline__ static std::int64_t row_bytes(const ImageView& view) {
        return view.row_stride * std::int64_t{sizeof(T)};
    }

    __device__ __forceinline__ bool compares() const { return !(threshold_ < 0); }
    __device__ __forceinline__ int channels() const {
        return p_.target.size.channels - static_cast<int>(threadIdx.x % 4) * run;
    }

    __device__ __forceinline__ auto rows_of(const ImageView& view, const char* first, std::uint32_t pixels,
                                            LaneChannels lane_channels) const {
        return FragmentRows{lane_channels, [this, pixels](int row) { return has(pixels, row); },
                            [first, &view](int row) { return first + row * row_bytes(view); }};
    }

    /// Calls `action` with those of the output's rows. Whole pixels get code of their own, which checks no channel.
    template <class Action>
    __device__ __forceinline__ void with_output_rows(std::uint32_t pixels, Action action) const {
        const ImageView& view = p_.target.view;
        if (p_.has_whole_pixels) {
            action(rows_of(view, first_, pixels, {Filters, true}));
        } else {
            action(rows_of(view, first_, pixels, {channels(), view.aligned, view.channel_stride}));
        }
    }

    __device__ __forceinline__ Fragment residual() const {
        const ImageView& view = p_.epilogue.residual;
        const char* first = in_shared<TileExtras>(tile_ + offsetof(QueuedTile, extras)).residual + lane_offset(view);
        Fragment fragment{};
        fragment.template load<CachePolicy::past_l1>(
            rows_of(view, first, warp_pixels_, {channels(), view.aligned, view.channel_stride}));
        return fragment;
    }

    __device__ __forceinline__ std::uint32_t moved_pixels(const Fragment& fresh) {
        if (p_.target.size.channels < Filters) {
            published_.pad_with(fresh, channels());
        }
        const std::uint32_t limit = ChangeMeter(threshold_).limit(p_.target.size.channels);
        std::uint32_t pixels = 0;
#pragma unroll
        for (int row = 0; row < 2; ++row) {
            pixels |= quad_steps(steps_moved(fresh.rows[row], published_.rows[row], threshold_)) > limit ? bit(row) : 0;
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

    // Of the current tile.
    std::uint32_t tile_ = 0, warp_pixels_ = 0, mask_byte_ = 0;
    float threshold_ = 0;
    char* first_ = nullptr;
    Fragment published_{};
};

} // namespace convoy::cuda
