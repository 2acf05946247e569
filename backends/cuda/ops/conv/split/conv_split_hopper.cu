// True float32 on Hopper's tensor cores, in two products. A factor is its TF32 part plus a rest, and
//     a * b = tf32(a) * tf32(b) + (rest(a) * b + tf32(a) * rest(b)).
// The bracket is at most 2^-9 of the whole, so bfloat16 is enough for it. Its two terms lie side by side in a word, as
// the TF32 product's factor does, so both products share one layout.

#include "cuda/arch/pairs.cuh"
#include "cuda/arch/warp_mma.cuh"
#include "cuda/arch/wgmma_from_registers.cuh"
#include "cuda/ops/conv/implicit_gemm/conv_loader.cuh"

namespace convoy::cuda {
namespace {

/// A factor's word in the bracket.
template <bool OfPixel> __device__ __forceinline__ std::uint32_t pair_of(std::uint32_t bits) {
    const float value = __uint_as_float(bits), leading = __uint_as_float(bits & 0xffffe000U), rest = value - leading;
    const std::uint32_t pair = cvt_rn_pair<BFloat16>(OfPixel ? rest : value, OfPixel ? leading : rest);
    // An infinity has no rest, and must not meet the other factor's, which may be zero.
    return fabsf(value) >= 0x1.fep127F ? 0 : pair;
}

/// Each of the block's two warpgroups multiplies 64 pixels by all the filters.
template <class T, int Filters> class SplitMma {
public:
    using Storage = T;
    static constexpr int filters = Filters;
    static constexpr int resident_blocks = 2;
    static constexpr bool is_asynchronous = true;

    __device__ __forceinline__ void start(const float* biases) {
        sums_.start(biases);
        recent_.start(nullptr);
    }
    __device__ __forceinline__ static void publish_stage(std::uint32_t /*pixels*/, int /*rows*/) {}

    __device__ __forceinline__ void multiply(const char* pixels, const char* weights, int /*vectors*/) {
        __shared__ __align__(1024) uint4 weight_pairs[Filters * step_vectors];
#pragma unroll
        for (int first = 0; first < Filters * step_vectors; first += gemm_threads) {
            if (first + gemm_threads <= Filters * step_vectors || first + threadIdx.x < Filters * step_vectors) {
                const uint4 vector = reinterpret_cast<const uint4*>(weights)[first + threadIdx.x];
                weight_pairs[first + threadIdx.x] = {pair_of<false>(vector.x), pair_of<false>(vector.y),
                                                     pair_of<false>(vector.z), pair_of<false>(vector.w)};
            }
        }
        fence_proxy_async();
        const int row = threadIdx.x / 32 * 16 + threadIdx.x % 16;
#pragma unroll
        for (int part = 0; part < parts; ++part) {
            ldmatrix(pixels_[part], shared_address(pixels) + vector_offset(row, part * 2 + threadIdx.x / 16 % 2));
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                pixel_pairs_[part][i] = pair_of<true>(pixels_[part][i]);
            }
        }
        sync_workers();
        pin_operands();
        wgmma_fence();
#pragma unroll
        for (int part = 0; part < parts; ++part) {
            wgmma<BFloat16>(recent_.values, pixel_pairs_[part],
                            weights_descriptor(shared_address(weight_pairs)) + part * 2);
            wgmma<float>(recent_.values, pixels_[part], weights_descriptor(shared_address(weights)) + part * 2);
        }
        wgmma_commit_group();
    }

    __device__ __forceinline__ void await() {
        wgmma_wait_group<0>();
        pin_operands();
        if (++steps_ % recent_steps == 0) {
            add_recent();
        }
    }

    __device__ __forceinline__ void store(float* sums) {
        add_recent();
        sums_.template store<sums_pitch(Filters)>(sums + threadIdx.x / 32 * 16 * sums_pitch(Filters));
    }

private:
    static constexpr int parts = step_vectors / 2;
    /// Tensor cores round sums towards zero, which would shrink a long one, so they get only this many steps at a time.
    static constexpr unsigned recent_steps = 4;

    __device__ __forceinline__ void add_recent() {
#pragma unroll
        for (int i = 0; i < Filters / 2; ++i) {
            sums_.values[i] += recent_.values[i];
            recent_.values[i] = 0;
        }
    }

    __device__ __forceinline__ void pin_operands() {
        pin(recent_.values);
        pin(pixels_);
        pin(pixel_pairs_);
    }

    SumFragments<Filters> sums_, recent_;
    std::uint32_t pixels_[parts][4], pixel_pairs_[parts][4];
    unsigned steps_ = 0;
};

} // namespace

/// Wider tiles would leave no registers for a second block.
GemmKernels split_conv_kernels(DType dtype) {
    require_kernel_type(dtype == DType::float32, dtype);
    return gemm_kernels<SplitMma, float, Staged<ConvLoader>, 32, 48, 64, 80>();
}

} // namespace convoy::cuda
