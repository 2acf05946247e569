#pragma once

// True float32 on tensor cores, in two products. A factor is its nearest TF32 plus a rest, and
//     a * b = tf32(a) * tf32(b) + (rest(a) * b + tf32(a) * rest(b)).
// The bracket is at most 2^-10 of the whole, so bfloat16 is enough for it, and its two terms share a word.

#include "cuda/arch/pairs.cuh"

namespace convoy::cuda {

struct SplitFloat {
    std::uint32_t leading, bracket;

    /// `Left` for the factor a.
    template <bool Left> __device__ __forceinline__ static SplitFloat of(std::uint32_t bits) {
        const std::uint32_t leading = (bits + 0x1000U) & 0xffffe000U;
        const float value = __uint_as_float(bits), rounded = __uint_as_float(leading), rest = value - rounded;
        const std::uint32_t pair = cvt_rn_pair<BFloat16>(Left ? rest : value, Left ? rounded : rest);
        // An infinity has no rest, and must not meet the other factor's, which may be zero. A NaN stays in the bracket.
        return {leading, fabsf(value) >= 0x1.fep127F ? 0 : pair};
    }
};

} // namespace convoy::cuda
