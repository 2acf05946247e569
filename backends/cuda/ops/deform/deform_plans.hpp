#pragma once

#include "cuda/gemm/depth.hpp"
#include "cuda/ops/deform/deform_params.hpp"
#include "reference/deform/deform_builders.hpp"

namespace convoy::cuda {

Offer offer_deform_conv(MmaKind policy, Device& device, const Problem& problem);
Offer offer_deform_patches(Device& device, const Problem& problem);
Offer offer_aggregate(Device& device, const Problem& problem);
Offer offer_aggregate_patches(Device& device, const Problem& problem);
/// For the convolution and the aggregation alike.
Offer offer_deform_backward(Device& device, const Problem& problem);
Offer offer_deform_backward_patches(Device& device, const Problem& problem);

// What the forward and the backward plans share.

SampledImage sampled_image(const PixelRows& image, const SampleField& field);
/// Why a `SampledImage` cannot address the offsets, or nothing.
std::optional<std::string> why_no_samples(const DeformLayout& layout, const Problem& problem);
GemmShape deform_shape(const DeformLayout& layout, const Problem& problem);
/// All but the image and its samples.
DeformSources deform_sources(const DeformLayout& layout, const GemmShape& shape, DType dtype, Mode mode);
/// With the widest margin, of 4 or 5 pixels, that fits. Empty when there is none. The default leaves room for two
/// blocks.
SampleBox sample_box(const Window& window, std::int64_t most_pixels = 560);
/// Why a convolution in a 16-bit type should not work in patches with that box, or nothing.
std::optional<std::string> why_no_box(const DeformLayout& layout);
/// With `whole_groups` a subwarp goes through all of a group's vectors, at one pixel. Otherwise each lane has one.
SampleSubwarps sample_subwarps(const DeformLayout& layout, DType dtype, bool whole_groups);
/// Why subwarps cannot share the samples, or nothing.
std::optional<std::string> why_no_subwarps(const DeformLayout& layout, const Problem& problem);

} // namespace convoy::cuda
