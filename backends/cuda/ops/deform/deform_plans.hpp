#pragma once

#include "cuda/ops/deform/deform_params.hpp"
#include "cuda/plans.hpp"
#include "cuda/runtime/aligned_image.hpp"
#include "reference/deform/deform_builders.hpp"

/// What the forward and the backward plans share.
namespace convoy::cuda {

SampledImage sampled_image(const PixelRows& image, const SampleField& field);
void need_addressable_fields(const Planner& plan, const DeformLayout& layout);
/// Gives the op's image, with aligned pixels, and its offsets. Declines if a `SampledImage` cannot address those.
std::function<SampledImage(const Run&)> plan_sampled_image(Planner& plan, const DeformLayout& layout);
/// With `whole_groups` a subwarp goes through all of a group's vectors, at one pixel. Otherwise each lane has one.
SampleSubwarps sample_subwarps(const DeformLayout& layout, DType dtype, bool whole_groups);
void need_subwarps(const DeformLayout& layout, DType dtype);

} // namespace convoy::cuda
