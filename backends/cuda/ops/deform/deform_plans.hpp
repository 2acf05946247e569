#pragma once

#include "cuda/gemm/depth.hpp"
#include "cuda/ops/deform/deform_params.hpp"
#include "cuda/plans.hpp"
#include "cuda/runtime/aligned_image.hpp"
#include "reference/deform/deform_builders.hpp"

/// What the forward and the backward plans share.
namespace convoy::cuda {

SampledImage sampled_image(const PixelRows& image, const SampleField& field);
/// Gives the op's image, with aligned pixels, and its offsets. Declines if a `SampledImage` cannot address those.
std::function<SampledImage(const Run&)>
plan_sampled_image(Planner& plan, const DeformLayout& layout,
                   AlignedImage::Address address = AlignedImage::Address::aligned);
GemmShape deform_shape(const DeformLayout& layout, const Problem& problem);
/// All but the image and its samples.
DeformSources deform_sources(const DeformLayout& layout, const GemmShape& shape, DType dtype, Mode mode);
/// With the widest margin, of 4 or 5 pixels, that fits. Empty when there is none. The default leaves room for two
/// blocks.
SampleBox sample_box(const Window& window, std::int64_t most_pixels = 560);
/// Declines unless a convolution in a 16-bit type should work in patches with that box.
void need_box(const DeformLayout& layout);
/// With `whole_groups` a subwarp goes through all of a group's vectors, at one pixel. Otherwise each lane has one.
SampleSubwarps sample_subwarps(const DeformLayout& layout, DType dtype, bool whole_groups);
void need_subwarps(const DeformLayout& layout, DType dtype);

} // namespace convoy::cuda
