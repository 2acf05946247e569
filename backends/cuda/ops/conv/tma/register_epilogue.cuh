#pragma once

#include "cuda/epilogue/activations.cuh"
#include "cuda/ops/conv/tma/lane_fragments.cuh"
#include "cuda/ops/conv/tma/tma_params.hpp"

namespace convoy::cuda {

/// Finishes a warp's share of a tile. A lane has two pixels of each block, and the weights' packing gives it whole
/// vectors of them.
template <class T, int Blocks, int Filters> class RegisterEpilogue {
public:
    static constexpr int rows = 2 * Blocks;
    using Sums = float[Blocks * Filters / 2];

    /// `first_position` is that of the lane's first pixel.
    __device__ __forceinline__ RegisterEpilogue(const TmaConvParams& p, const TileWork& work,
                                                std::int32_t first_position, std::int32_t first_filter)
        : p_(p) {
        place_.first_channel = first_filter + threadIdx.x % 4 * 8;
        place_.channels = min(p.target.size.channels, first_filter + Filters) - place_.first_channel;
        find_pixels(work, first_position);
        if (p.residual.data != nullptr) {
            prefetch(p.residual);
        }
        if (p.target.is_sparse()) {
            prefetch(p.output);
        }
    }

    __device__ __forceinline__ void finish(Sums& sums) {
        Vectors vectors;
        if (p_.residual.data != nullptr) {
            vectors.load(p_.residual, place_);
        }
        apply_activation<ActivationSet::inlined>(sums, p_.activation);
        if (p_.residual.data != nullptr) {
            Vectors::for_each([&](int row, int i) { add(sums, row, i, vectors.vectors[row][i]); });
            apply_activation<ActivationSet::rectifiers>(sums, p_.residual_activation);
        }
        Vectors::for_each([&](int row, int i) { vectors.vectors[row][i] = rounded(sums, row, i); });
        if (p_.target.is_sparse()) {
            keep_moved(vectors);
        }
        vectors.store(p_.output, place_);
    }

private:
    static constexpr int row_vectors = (Filters + 31) / 32;
    using Vectors = LaneFragments<rows, row_vectors>;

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
                place_.pixels[row] = position < work.positions ? pixel : -1;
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
        const int vector = threadIdx.x % 4;
        for_each_row([&](int row) {
            if (place_.pixels[row] >= 0 && place_.values(vector) > 0) {
                asm volatile("prefetch.global.L2 [%0];" ::"l"(place_.address(image, row, vector)));
            }
        });
    }

    __device__ __forceinline__ static int sum_index(int row, int vector, int value) {
        return row / 2 * (Filters / 2) + vector * 16 + value / 2 * 4 + row % 2 * 2 + value % 2;
    }

    /// A last 16 filters make two vectors, of lanes 0 and 1. Lanes 2 and 3 have the sums of their second halves.
    __device__ __forceinline__ static bool is_halved(int vector) { return vector * 32 + 16 == Filters; }

    __device__ __forceinline__ static void add(Sums& sums, int row, int index, uint4 vector) {
        if (is_halved(index)) {
            const uint4 second{__shfl_up_sync(all_lanes, vector.z, 2), __shfl_up_sync(all_lanes, vector.w, 2)};
            vector = threadIdx.x % 4 < 2 ? vector : second;
        }
        const auto added = Widened<T>::of(vector);
#pragma unroll
        for (int j = 0; j < (is_halved(index) ? 4 : 8); ++j) {
            sums[sum_index(row, index, j)] += added.values[j];
        }
    }

    __device__ __forceinline__ static uint4 rounded(const Sums& sums, int row, int index) {
        Widened<T> values{};
#pragma unroll
        for (int j = 0; j < (is_halved(index) ? 4 : 8); ++j) {
            values.values[j] = sums[sum_index(row, index, j)];
        }
        uint4 vector = values.rounded();
        if (is_halved(index)) {
            vector.z = __shfl_down_sync(all_lanes, vector.x, 2);
            vector.w = __shfl_down_sync(all_lanes, vector.y, 2);
        }
        return vector;
    }

    /// A pixel is published with all of the tile's filters, or with none.
    __device__ __forceinline__ void keep_moved(Vectors& fresh) {
        const PixelTarget& target = p_.target;
        const auto pixel = [&](int row) { return target.numbering.pixel(max(place_.pixels[row], 0)); };
        Vectors published;
        published.load(p_.output, place_);
        float thresholds[rows];
        for_each_row([&](int row) { thresholds[row] = target.thresholds[pixel(row).image]; });
        if (place_.values(row_vectors - 1) < 8) {
            fresh.trim(place_);
            published.trim(place_);
        }
        for_each_row([&](int row) {
            const bool moves = (thresholds[row] < 0) | fresh.template moved_from<T>(published, row, thresholds[row]);
            const bool publishes = (__ballot_sync(all_lanes, moves) >> (threadIdx.x & 28) & 0xf) != 0;
            place_.pixels[row] = publishes ? place_.pixels[row] : -1;
        });
        // A pixel's four lanes take turns.
#pragma unroll
        for (int first = 0; first < rows; first += 4) {
            std::int32_t number = -1;
#pragma unroll
            for (int row = first; row < min(first + 4, rows); ++row) {
                number = threadIdx.x % 4 == row % 4 ? place_.pixels[row] : number;
            }
            if (number >= 0) {
                target.mark(target.numbering.pixel(number));
            }
        }
    }

    const TmaConvParams& p_;
    LanePlace<rows> place_;
};

} // namespace convoy::cuda
