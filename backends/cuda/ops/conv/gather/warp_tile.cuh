#pragma once

#include "cuda/arch/warp_mma.cuh"
#include "cuda/epilogue/output_fragment.cuh"
#include "cuda/ops/conv/gather/window_ring.cuh"

namespace convoy::cuda::gather {

/// One warp's work on `Rows` times 8 pixels and `Filters` filters, from the biases to the stores.
template <class T, int Rows, int Filters> class WarpTile {
public:
    static constexpr int pixels = Rows * 8;

    /// For one part of the filters. It starts to load what the epilogue needs, and sets the sums to the biases.
    __device__ __forceinline__ WarpTile(const Params& p, int part, const OutputPixel* outputs) : p_(p), part_(part) {
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
            outputs_[row] = outputs[owner(row)];
        }
        if (is_sparse()) {
            published_.template load<CachePolicy::past_l1>(
                rows_of(p_.output, [&](int row) { return !(outputs_[row].threshold < 0); }));
        }
        if (p_.residual.data != nullptr) {
            residual_.template load<CachePolicy::past_l1>(
                rows_of(p_.residual, [&](int row) { return outputs_[row].number >= 0; }));
        }
        const float* biases = block_memory<const float>(p_.biases_at) + first_filter();
#pragma unroll
        for (int octet = 0; octet < octets; ++octet) {
            const float2 pair = *reinterpret_cast<const float2*>(biases + octet * 2 / run * 4 * run + octet * 2 % run);
#pragma unroll
            for (int row = 0; row < Rows; ++row) {
                float* two = sums_ + row / 2 * (Filters / 2) + octet * 4 + row % 2 * 2;
                two[0] = pair.x;
                two[1] = pair.y;
            }
        }
    }

    /// `windows` is the warp's first pixel's.
    __device__ __forceinline__ void multiply(std::uint32_t weights, std::uint32_t windows, int rounds,
                                             int window_round_bytes) {
        weights += (part_ * octets * 32 + lane()) * vector_bytes;
        windows += window_offset(lane() % 16, lane() / 16);
        const auto load = [&](Operands& operands, bool moves_on) {
            weights += moves_on ? p_.weight_round_bytes : 0;
            windows += moves_on ? window_round_bytes : 0;
            operands.load(weights, windows);
        };
        Operands even, odd;
        load(even, false);
        if constexpr (Rows * Filters <= 64) {
            // With registers to spare, each round is loaded while the one before is multiplied.
#pragma unroll 1
            for (; rounds > 1; rounds -= 2) {
                load(odd, true);
                even.multiply(sums_);
                load(even, rounds > 2);
                odd.multiply(sums_);
            }
            if (rounds > 0) {
                even.multiply(sums_);
            }
        } else {
#pragma unroll 2
            for (; rounds > 1; --rounds) {
                even.multiply(sums_);
                load(even, true);
            }
            even.multiply(sums_);
        }
    }

    /// Applies the epilogue. In a sparse run it leaves in `steps` how far this warp's filters of each pixel moved.
    __device__ __forceinline__ void finish(std::uint32_t* steps) {
        fresh_ = Fragment::template finished<ActivationSet::inlined, ActivationSet::rectifiers>(
            sums_, p_, [&] { return residual_; });
        if (!is_sparse()) {
            return;
        }
        if (p_.shares.size.channels < (part_ + 1) * Filters) {
            published_.pad_with(fresh_, channels());
        }
        std::uint32_t own[Rows];
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
            own[row] = steps_moved(fresh_.rows[row], published_.rows[row], outputs_[row].threshold);
        }
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
            const std::uint32_t sum = quad_steps(own[row]);
            if (lane() % 4 == 0) {
                steps[owner(row)] = sum;
            }
        }
    }

    /// `chosen` has a bit for each pixel to store.
    __device__ __forceinline__ void store(std::uint32_t chosen) const {
        fresh_.store(rows_of(p_.output, [&](int row) { return (chosen >> owner(row) & 1U) != 0; }));
    }

private:
    static constexpr int octets = Filters / 8, run = run_filters(Filters, sizeof(T));
    using Fragment = OutputFragment<T, Rows, Filters, run>;

    /// Of one round.
    struct Operands {
        std::uint32_t a[2][Rows / 2][4], b[octets][4];

        __device__ __forceinline__ void load(std::uint32_t weights, std::uint32_t windows) {
#pragma unroll
            for (int octet = 0; octet < octets; ++octet) {
                ldmatrix(b[octet], weights + octet * 32 * vector_bytes);
            }
#pragma unroll
            for (int i = 0; i < Rows; ++i) {
                const int half = i / (Rows / 2), tile = i % (Rows / 2);
                load_operand<T>(a[half][tile], (windows ^ half * 2 * vector_bytes) + tile * 16 * round_bytes);
            }
        }

        __device__ __forceinline__ void multiply(float* sums) const {
#pragma unroll
            for (int i = 0; i < Rows * octets; ++i) {
                const int half = i / (Rows / 2 * octets), tile = i / octets % (Rows / 2), octet = i % octets;
                mma<T>(sums + tile * (Filters / 2) + octet * 4, a[half][tile], b[octet][half * 2],
                       b[octet][half * 2 + 1]);
            }
        }
    };

    __device__ __forceinline__ static int lane() { return threadIdx.x % 32; }
    /// The pixel of one of this lane's rows.
    __device__ __forceinline__ static int owner(int row) { return row * 8 + lane() / 4; }
    __device__ __forceinline__ bool is_sparse() const { return p_.changes.output != nullptr; }
    __device__ __forceinline__ int first_filter() const { return part_ * Filters + lane() % 4 * run; }
    __device__ __forceinline__ int channels() const { return min(p_.shares.size.channels - first_filter(), Filters); }

    template <class Exists> __device__ __forceinline__ auto rows_of(const PixelRows& image, Exists exists) const {
        const char* first = image.data + first_filter() * sizeof(T);
        return FragmentRows{LaneChannels{channels(), is_aligned(image.data)}, exists, [this, first, &image](int row) {
                                return advanced(first, outputs_[row].number, image.pixel_bytes);
                            }};
    }

    const Params& p_;
    int part_;
    OutputPixel outputs_[Rows];
    float sums_[Fragment::sum_count];
    Fragment published_{}, residual_{}, fresh_{};
};

} // namespace convoy::cuda::gather
