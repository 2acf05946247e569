#pragma once

#include "cuda/arch/warp_mma.cuh"
#include "cuda/epilogue/output_fragment.cuh"
#include "cuda/ops/conv/halo/halo_ring.cuh"

namespace convoy::cuda::halo {

/// One warp's work on a tile and `Filters` filters, from the products to the stores. An mma takes a *band* of the tile:
/// one of its upper four rows, and the row four below. The epilogue takes a *half*, which is two bands.
template <class T, int Filters> class WarpTile {
public:
    __device__ __forceinline__ WarpTile(const Params& p, const Role& role) : p_(p), role_(role) {}

    __device__ __forceinline__ bool has_filters() const { return first_filter() < p_.target.size.channels; }

    __device__ __forceinline__ void add_biases() {
        const float* biases = block_memory<const float>(p_.biases_at) + role_.part * Filters + lane() % 4 * run;
#pragma unroll
        for (int octet = 0; octet < octets; ++octet) {
            const float* two = biases + octet * 2 / run * 4 * run + octet * 2 % run;
            const float2 pair = role_.split == 0 ? *reinterpret_cast<const float2*>(two) : float2{};
#pragma unroll
            for (int band = 0; band < bands; ++band) {
                float* four = sums(band, octet);
                four[0] += pair.x;
                four[1] += pair.y;
                four[2] += pair.x;
                four[3] += pair.y;
            }
        }
    }

    /// Adds this warp's share of a chunk's first `units`. The addresses are those of shared memory.
    __device__ __forceinline__ void multiply(std::uint32_t halo, std::uint32_t weights, int units) {
        const WindowAxis& down = p_.window.rows;
        const int band_bytes = down.stride * p_.row_bytes;
        halo += lane() / 8 % 2 * bands * band_bytes;
        weights += (role_.part * Filters * 2 + lane()) * vector_bytes;
        const auto for_each_unit = [&](auto action) {
            // The table is read a turn ahead, for which it has room.
            std::uint32_t entry = block_address(p_.units_at) + (role_.split * tile_side + lane() % tile_side) * 4;
            std::uint32_t next = in_shared<std::uint32_t>(entry);
            weights += role_.split * p_.unit_bytes;
#pragma unroll 1
            for (int unit = role_.split; unit < units; unit += p_.splits, weights += p_.splits * p_.unit_bytes) {
                const std::uint32_t pixels = halo + (next ^ lane() / 16 * vector_bytes);
                entry += p_.splits * tile_side * 4;
                next = in_shared<std::uint32_t>(entry);
                action(pixels);
            }
        };
        if (!shares_rows(p_.window)) {
            for_each_unit([&](std::uint32_t pixels) {
#pragma unroll 1
                for (int row = 0; row < down.taps; ++row) {
                    add_taps<1, octets>(pixels + row * down.dilation * p_.row_bytes, band_bytes,
                                        weights + row * p_.tap_bytes);
                }
            });
        } else if (is_narrow()) {
            for_each_unit([&](std::uint32_t pixels) { add_taps<3, 2>(pixels, band_bytes, weights); });
        } else {
            for_each_unit([&](std::uint32_t pixels) { add_taps<3, octets>(pixels, band_bytes, weights); });
        }
    }

    /// Leaves the sums where the stages were, for the warps that finish them.
    __device__ __forceinline__ void hand_over() const {
#pragma unroll
        for (int i = 0; i < 2 * half_sums / 4; ++i) {
            const float* four = sums_[i * 4 / half_sums] + i * 4 % half_sums;
            handed_over(role_.split)[i * 32] = {four[0], four[1], four[2], four[3]};
        }
    }

    /// With several splits, the warps of the first two take a half each.
    __device__ __forceinline__ void finish(const PlacedTile& tile) {
        const bool is_split = p_.splits > 1;
#pragma unroll 1
        for (int half = role_.split; half < 2; half += is_split ? 2 : 1) {
            if (is_split) {
                add_splits(half);
            }
            if (is_narrow()) {
                join_runs();
            }
            const std::uint32_t pixels = __byte_perm(tile.pixels, tile.pixels >> 32, 0x5140 + half * 0x2222);
            if (pixels != 0) {
                finish_half({tile.corner.image, tile.corner.row + 2 * half, tile.corner.column}, pixels, tile.threshold,
                            half);
            }
#pragma unroll
            for (int i = 0; i < half_sums; ++i) {
                sums_[0][i] = sums_[1][i];
            }
        }
    }

private:
    static constexpr int bands = 4, half_rows = 4, octets = Filters / 8, run = run_filters(Filters, sizeof(T));
    using Fragment = OutputFragment<T, half_rows, Filters, run>;
    static constexpr int half_sums = Fragment::sum_count;

    __device__ __forceinline__ static int lane() { return threadIdx.x % 32; }
    /// How far a half's row lies below its first.
    __device__ __forceinline__ static int rows_down(int row) { return row / 2 + row % 2 * bands; }
    __device__ __forceinline__ float* sums(int band, int octet) {
        return sums_[band / 2] + band % 2 * (Filters / 2) + octet * 4;
    }
    __device__ __forceinline__ int first_filter() const {
        return (role_.filter_block * p_.parts.value() + role_.part) * Filters;
    }

    __device__ __forceinline__ bool is_narrow() const {
        return halo::is_narrow(Filters, p_.target.size.channels - first_filter());
    }

    /// Gives a narrow warp's first two lanes of each quad their whole runs. A run of four is whole already.
    __device__ __forceinline__ void join_runs() {
#pragma unroll
        for (int i = 0; i < 16 && run == 8; ++i) {
            float* sum = sums(i / 8, 0) + i % 8;
            sum[Filters / 4] = __shfl_down_sync(all_lanes, *sum, 2);
        }
    }

    /// For `Taps` above each other, each of which reads for a band what the one before read for the next band.
    template <int Taps, int Octets>
    __device__ __forceinline__ void add_taps(std::uint32_t pixels, int band_bytes, std::uint32_t weights) {
        std::uint32_t a[bands + Taps - 1][4];
#pragma unroll
        for (int tap = 0; tap < Taps; ++tap) {
            std::uint32_t b[Octets / 2][4];
#pragma unroll
            for (int pair = 0; pair < Octets / 2; ++pair) {
                ldmatrix(b[pair], weights + tap * p_.tap_bytes + pair * 32 * vector_bytes);
            }
#pragma unroll
            for (int band = 0; band < bands; ++band) {
                if (tap == 0 || band == bands - 1) {
                    load_operand<T>(a[band + tap], pixels + (band + tap) * band_bytes);
                }
#pragma unroll
                for (int octet = 0; octet < Octets; ++octet) {
                    const std::uint32_t* two = b[octet / 2] + octet % 2 * 2;
                    mma<T>(sums(band, octet), a[band + tap], two[0], two[1]);
                }
            }
        }
    }

    __device__ __forceinline__ float4* handed_over(int split) const {
        const int warp = role_.team * p_.team_warps.value() + split * p_.parts.value() + role_.part;
        return block_memory<float4>(warp * tile_area * Filters * sizeof(float)) + lane();
    }

    __device__ __forceinline__ void add_splits(int half) {
#pragma unroll
        for (float& sum : sums_[0]) {
            sum = 0;
        }
#pragma unroll 1
        for (int split = 0; split < p_.splits; ++split) {
#pragma unroll
            for (int i = 0; i < half_sums; i += 4) {
                const float4 four = handed_over(split)[(half * half_sums + i) / 4 * 32];
                sums_[0][i] += four.x;
                sums_[0][i + 1] += four.y;
                sums_[0][i + 2] += four.z;
                sums_[0][i + 3] += four.w;
            }
        }
    }

    __device__ __forceinline__ int channels() const {
        return min(p_.target.size.channels - first_filter() - lane() % 4 * run, Filters);
    }

    /// `pixels` has a byte for each of a half's rows.
    __device__ __forceinline__ auto rows_of(const ImageView& view, Pixel corner, std::uint32_t pixels) const {
        corner.column += lane() / 4;
        const T* first = static_cast<const T*>(view.data) + view.offset(corner, first_filter() + lane() % 4 * run);
        return FragmentRows{LaneChannels{channels(), view.aligned, view.channel_stride},
                            [own = pixels >> lane() / 4](int row) { return (own >> row * tile_side & 1U) != 0; },
                            [first, &view](int row) {
                                return reinterpret_cast<const char*>(first + rows_down(row) * view.row_stride);
                            }};
    }

    __device__ __forceinline__ Fragment loaded(const ImageView& view, Pixel corner, std::uint32_t pixels) const {
        Fragment fragment{};
        fragment.template load<CachePolicy::past_l1>(rows_of(view, corner, pixels));
        return fragment;
    }

    __device__ __forceinline__ void finish_half(Pixel corner, std::uint32_t pixels, float threshold, int half) {
        const TileTarget& target = p_.target;
        const Fragment fresh = Fragment::template finished<ActivationSet::inlined, ActivationSet::rectifiers>(
            sums_[0], p_.epilogue, [&] { return loaded(p_.epilogue.residual, corner, pixels); });
        if (!(threshold < 0)) {
            pixels &= moved_pixels(fresh, loaded(target.view, corner, pixels), threshold, half);
        }
        fresh.store(rows_of(target.view, corner, pixels));
        const auto row = static_cast<std::uint8_t>(pixels >> lane() % half_rows * tile_side);
        if (target.is_sparse() && role_.part == 0 && lane() < half_rows && row != 0) {
            corner.row += rows_down(lane());
            reinterpret_cast<std::uint8_t*>(target.mask)[target.mask_byte(corner)] = row;
        }
    }

    /// The team's warps have all of the filters between them.
    __device__ __forceinline__ std::uint32_t moved_pixels(const Fragment& fresh, Fragment published, float threshold,
                                                          int half) const {
        if (p_.target.size.channels < first_filter() + Filters) {
            published.pad_with(fresh, channels());
        }
        std::uint32_t* steps =
            block_memory<std::uint32_t>(p_.steps_at) + (role_.team * 2 + half) * p_.parts.value() * 32;
#pragma unroll
        for (int row = 0; row < half_rows; ++row) {
            const std::uint32_t sum = quad_steps(steps_moved(fresh.rows[row], published.rows[row], threshold));
            if (lane() % 4 == 0) {
                steps[role_.part * 32 + row * tile_side + lane() / 4] = sum;
            }
        }
        role_.sync_team(p_);
        std::uint32_t sum = 0;
#pragma unroll 1
        for (int part = 0; part < p_.parts.value(); ++part) {
            sum += steps[part * 32 + lane()];
        }
        return __ballot_sync(all_lanes, sum > ChangeMeter(threshold).limit(p_.target.size.channels));
    }

    const Params& p_;
    const Role& role_;
    float sums_[2][half_sums] = {};
};

} // namespace convoy::cuda::halo
