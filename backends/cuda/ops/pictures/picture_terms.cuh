#pragma once

#include "cuda/epilogue/outputs.cuh"
#include "cuda/ops/pictures/picture_conv.hpp"

#include <cuda_fp16.h>

/// What comes before and after the product, in both kernels of the first convolution.
namespace convoy::cuda {

/// The four terms of the pixel whose samples are the low bytes. Under the byte 0x64, a sample is the float16 of 1024
/// more.
__device__ __forceinline__ uint2 terms_of(const PictureConvParams& p, std::uint32_t samples) {
    const auto two = [&](std::uint32_t selector, std::uint32_t factors, std::uint32_t shifts) {
        return bit_cast<std::uint32_t>(__hfma2(bit_cast<__half2>(__byte_perm(samples, 0x64646464U, selector)),
                                               bit_cast<__half2>(factors), bit_cast<__half2>(shifts)));
    };
    constexpr std::uint32_t one_256th = 0x1c00;
    return {two(0x4140, one_256th * 0x10001, p.first_shifts), two(0x4442, one_256th, p.last_shifts)};
}

/// A lane's eight results for the upper or the lower pixel of its two.
template <class T, int Octets>
__device__ __forceinline__ PackedChunk<T> finished(const PictureConvParams& p, const PictureConvShape::Finish& finish,
                                                   const float (&sums)[Octets][4], int half) {
    Chunk<float> row;
    CONVOY_FOR_CHUNK (i) {
        row[i] = fmaf(sums[i / 2][half * 2 + i % 2], finish.scales[i], finish.biases[i]);
    }
    apply_activation<ActivationSet::inlined>(row.values, p.activation);
    return PackedChunk<T>::of(row);
}

} // namespace convoy::cuda
