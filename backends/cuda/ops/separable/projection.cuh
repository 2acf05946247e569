#pragma once

// The projection of two tiles to 16 filters. A lane ends with 4 adjacent filters of 4 pixels, two of each tile.

#include "cuda/epilogue/output_fragment.cuh"
#include "cuda/ops/separable/hidden_slab.cuh"

namespace convoy::cuda::separable {

template <class T> class Projection {
public:
    __device__ __forceinline__ Projection(const SeparableParams& p, TileBatch& batch, int unit)
        : p_(p), batch_(batch), pair_(unit), group_(p.filter_groups.split(pair_)),
          held_(BlockPixels::shared<uint2>(unit * SeparableParams::quad_bytes / 2) + lane()) {}

    /// Starts the loads that need not wait for the hidden values.
    __device__ __forceinline__ void fetch() {
#pragma unroll
        for (int i = 0; i < slabs_at_once; ++i) {
            weights_[i] = load_weights(i);
        }
        biases_ = reinterpret_cast<const float4*>(p_.packed + p_.biases_at)[first_filter() / 4];
        if (p_.residual.data != nullptr) {
            load(residuals_, p_.residual, false);
        }
        if (p_.is_sparse()) {
            load(published_, p_.output, true);
        }
    }

    /// Holds the values in shared memory, and in a sparse run marks the pixels that moved.
    __device__ __forceinline__ void compute() {
        float sums[rows * 4];
        multiply(sums);
        const Fragment fresh = Fragment::template finished<ActivationSet::quick, ActivationSet::quick>(
            sums, p_, [&] { return residuals_; });
#pragma unroll
        for (int row = 0; row < rows; ++row) {
            held_[row * 32] = bit_cast<uint2>(fresh.rows[row]);
        }
        if (p_.is_sparse()) {
            mark(fresh);
        }
    }

    /// Stores the held values. A sparse run calls it once every filter has been compared, for the marked pixels.
    __device__ __forceinline__ void store() const {
        Fragment fresh;
#pragma unroll
        for (int row = 0; row < rows; ++row) {
            fresh.rows[row] = bit_cast<typename Fragment::Row>(uint2{held_[row * 32]});
        }
        fresh.store(rows_of(p_.output, [&](int row) {
            return has(p_.is_sparse() ? batch_.marks[pair_] >> row / 2 * 16 : tile_of(row).pixels, row);
        }));
    }

private:
    static constexpr int tiles = 2, rows = tiles * 2, filters = 16, slabs_at_once = 6;
    using Fragment = OutputFragment<T, rows, filters, filters / 4>;

    __device__ __forceinline__ static int lane() { return threadIdx.x % 32; }
    __device__ __forceinline__ int first_filter() const { return group_ * filters + lane() % 4 * 4; }
    __device__ __forceinline__ const TileOutput& tile_of(int row) const {
        return batch_.outputs[pair_ * tiles + row / 2];
    }
    __device__ __forceinline__ bool has(std::uint32_t pixels, int row) const {
        return (pixels >> (row % 2 * 8 + lane() / 4) & 1U) != 0 && first_filter() < p_.shape.filters;
    }
    __device__ __forceinline__ const char* address(PixelRows image, int row) const {
        const std::int32_t within = (row % 2 * 2 + lane() / 16) * p_.list.size.width + lane() / 4 % 4;
        return advanced(image.data + first_filter() * 2, tile_of(row).number + within, image.pixel_bytes);
    }

    /// The layer has all of a lane's filters or none, so `has` is the only check.
    template <class Wanted> __device__ __forceinline__ auto rows_of(PixelRows image, Wanted wanted) const {
        return FragmentRows{LaneChannels{filters, p_.is_aligned}, wanted,
                            [this, image](int row) { return address(image, row); }};
    }

    __device__ __forceinline__ void load(Fragment& fragment, PixelRows image, bool to_compare) const {
        fragment.load(rows_of(image, [&](int row) {
            return has(tile_of(row).pixels, row) && (!to_compare || tile_of(row).threshold >= 0);
        }));
        if (!p_.is_aligned) {
            __syncwarp();
        }
    }

    __device__ __forceinline__ uint4 load_weights(int slab) const {
        const int vector = (group_ * p_.slabs.value() + slab) * 32 + lane();
        return load_vector_if(slab < p_.slabs.value(), p_.packed + (p_.projection_at + vector * vector_bytes));
    }

    /// Each slab's hidden values are loaded while the one before is multiplied.
    __device__ __forceinline__ void multiply(float (&sums)[rows * 4]) {
        const int slabs = p_.slabs.value();
        float products[tiles][2][4];
#pragma unroll
        for (auto& [front, back] : products) {
            front[0] = front[2] = biases_.x, front[1] = front[3] = biases_.y;
            back[0] = back[2] = biases_.z, back[1] = back[3] = biases_.w;
        }
        const std::uint32_t hidden =
            shared_address(BlockPixels::shared<char>(p_.hidden_at)) + pair_ / 2 * slabs * SeparableParams::quad_bytes;
        std::uint32_t a[2][tiles][4];
        const auto load_hidden = [&](int turn, int slab) {
#pragma unroll
            for (int tile = 0; tile < tiles; ++tile) {
                ldmatrix_trans(a[turn][tile], hidden + min(slab, slabs - 1) * SeparableParams::quad_bytes +
                                                  hidden_offset(pair_ % 2 * tiles + tile, lane() / 8, lane() % 8));
            }
        };
        load_hidden(0, 0);
#pragma unroll 1
        for (int done = 0; done < slabs; done += slabs_at_once) {
#pragma unroll
            for (int i = 0; i < slabs_at_once; ++i) {
                if (i > 0 && done + i >= slabs) {
                    break;
                }
                load_hidden((i + 1) % 2, done + i + 1);
#pragma unroll
                for (int tile = 0; tile < tiles; ++tile) {
                    mma<T>(products[tile][0], a[i % 2][tile], weights_[i].x, weights_[i].y);
                    mma<T>(products[tile][1], a[i % 2][tile], weights_[i].z, weights_[i].w);
                }
                weights_[i] = load_weights(done + slabs_at_once + i);
            }
        }
#pragma unroll
        for (int i = 0; i < rows * 4; ++i) {
            sums[i] = products[i / 8][i / 4 % 2][i % 4];
        }
    }

    __device__ __forceinline__ void mark(const Fragment& fresh) const {
        std::uint32_t* const sums = BlockPixels::shared<std::uint32_t>(p_.sums_at) + pair_ * 32 + lane() / 4;
        std::uint32_t marks = 0;
#pragma unroll
        for (int row = 0; row < rows; ++row) {
            const float threshold = tile_of(row).threshold;
            const std::uint32_t own = steps_moved(fresh.rows[row], published_.rows[row], threshold);
            const std::uint32_t steps = quad_steps(has(tile_of(row).pixels, row) ? own : 0);
            // Each of a quad's lanes adds another row.
            if (lane() % 4 == row &&
                crosses_limit(sums + row * 8, steps, ChangeMeter(threshold).limit(p_.shape.filters))) {
                marks = 1U << row * 8;
            }
        }
        if (marks != 0) {
            atomicOr(batch_.marks + pair_, marks << lane() / 4);
        }
    }

    const SeparableParams& p_;
    TileBatch& batch_;
    int pair_, group_;
    uint2* held_;
    uint4 weights_[slabs_at_once];
    float4 biases_;
    Fragment published_{}, residuals_{};
};

} // namespace convoy::cuda::separable
