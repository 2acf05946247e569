#pragma once

#include "cuda/epilogue/output_fragment.cuh"
#include "cuda/ops/conv/tma/tma_params.hpp"

namespace convoy::cuda {

/// Finishes a warp's part of a tile in registers. A lane has two pixels of each block.
template <class T, int Blocks, int Filters> class RegisterEpilogue {
public:
    static constexpr int rows = 2 * Blocks;
    using Sums = float[Blocks * Filters / 2];

    /// `first_position` is that of the lane's first pixel.
    __device__ __forceinline__ RegisterEpilogue(const TmaConvParams& p, const TileWork& work,
                                                std::int32_t first_position, std::int32_t first_filter)
        : p_(p), first_channel_(first_filter + threadIdx.x % 4 * run),
          channels_(min(p.target.size.channels, first_filter + Filters) - first_channel_) {
        find_pixels(work, first_position);
        if (p.residual.data != nullptr) {
            prefetch(p.residual);
        }
        if (p.target.is_sparse()) {
            prefetch(p.output);
        }
    }

    __device__ __forceinline__ void finish(Sums& sums) {
        // The residual is loaded while the activation is computed.
        Fragment residual;
        if (p_.residual.data != nullptr) {
            residual.load(rows_of(p_.residual));
        }
        const Fragment fresh = Fragment::template finished<ActivationSet::inlined, ActivationSet::rectifiers>(
            sums, p_, [&] { return residual; });
        if (p_.target.is_sparse()) {
            keep_moved(fresh);
        }
        fresh.store(rows_of(p_.output));
    }

private:
    static constexpr int run = vector_values<T>;
    using Fragment = OutputFragment<T, rows, Filters, run>;

    __device__ __forceinline__ const char* address(PixelRows image, int row) const {
        return advanced(image.data + first_channel_ * 2, pixels_[row], image.pixel_bytes);
    }

    __device__ __forceinline__ auto rows_of(PixelRows image) const {
        return FragmentRows{LaneChannels{channels_, is_aligned(image.data)},
                            [this](int row) { return pixels_[row] >= 0; },
                            [this, image](int row) { return address(image, row); }};
    }

    template <class Action> __device__ __forceinline__ static void for_each_row(Action action) {
#pragma unroll
        for (int row = 0; row < rows; ++row) {
            action(row);
        }
    }

    __device__ __forceinline__ void find_pixels(const TileWork& work, std::int32_t first) {
        const PixelTarget& target = p_.target;
        const auto number = [&](auto number_at) {
            for_each_row([&](int row) {
                const std::int32_t position = first + row / 2 * block_pixels + row % 2 * 8;
                const std::int32_t pixel = number_at(min(position, work.positions - 1));
                pixels_[row] = position < work.positions ? pixel : -1;
            });
        };
        const auto walked = [&](std::int32_t line, std::int32_t column) {
            return column < target.size.width ? line * target.size.width + column : -1;
        };
        if (!target.is_sparse()) {
            const Divisor positions = work.gathers ? target.numbering.width : p_.tiling.walk.row_positions;
            number([&](std::int32_t line) {
                const std::int32_t column = positions.split(line);
                return walked(line, column);
            });
        } else if (work.gathers) {
            number([&](std::int32_t position) { return target.list[position]; });
        } else {
            number([&](std::int32_t line) {
                const std::int32_t column = p_.tiling.walk.row_positions.split(line);
                const std::uint32_t word =
                    target.dirty[line * target.size.mask_words() + min(column, target.size.width - 1) / 32];
                return (word >> column % 32 & 1) != 0 ? walked(line, column) : -1;
            });
        }
    }

    /// Into the L2 cache, while the tile is multiplied. Each of a pixel's four lanes takes another vector.
    __device__ __forceinline__ void prefetch(PixelRows image) const {
        const int channel = threadIdx.x % 4 * Fragment::run_pitch;
        for_each_row([&](int row) {
            if (pixels_[row] >= 0 && channel < channels_) {
                prefetch_l2(address(image, row) + channel * 2);
            }
        });
    }

    /// Drops the pixels that did not move, and marks the others. A pixel is published with all of the tile's filters.
    __device__ __forceinline__ void keep_moved(const Fragment& fresh) {
        const PixelTarget& target = p_.target;
        const auto pixel = [&](int row) { return target.numbering.pixel(max(pixels_[row], 0)); };
        Fragment published;
        published.load(rows_of(p_.output));
        float thresholds[rows];
        for_each_row([&](int row) { thresholds[row] = target.thresholds[pixel(row).image]; });
        if (channels_ < (Fragment::runs - 1) * Fragment::run_pitch + run) {
            published.pad_with(fresh, channels_);
        }
        const std::int32_t tile_channels = channels_ + static_cast<int>(threadIdx.x % 4) * run;
        for_each_row([&](int row) {
            const std::uint32_t steps = quad_steps(steps_moved(fresh.rows[row], published.rows[row], thresholds[row]));
            const bool publishes = steps > ChangeMeter(thresholds[row]).limit(tile_channels, target.size.channels);
            pixels_[row] = publishes ? pixels_[row] : -1;
        });
        // Each of a quad's lanes marks another row.
#pragma unroll
        for (int first = 0; first < rows; first += 4) {
            std::int32_t number = -1;
#pragma unroll
            for (int row = first; row < min(first + 4, rows); ++row) {
                number = threadIdx.x % 4 == row % 4 ? pixels_[row] : number;
            }
            if (number >= 0) {
                target.mark(target.numbering.pixel(number));
            }
        }
    }

    const TmaConvParams& p_;
    std::int32_t first_channel_; ///< The lane's.
    std::int32_t channels_;      ///< From that to the end of the tile or the image.
    std::int32_t pixels_[rows];  ///< Their numbers, negative for none.
};

} // namespace convoy::cuda
