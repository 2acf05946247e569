#pragma once

// Dense copies between aligned pixels and the layouts of frameworks. Each returns false, with nothing started, unless
// the views suit it.

#include "cuda/sparse/pixel_target.hpp"

namespace convoy::cuda {

/// From planes without gaps to aligned pixels of the same type. It fills a pixel's last vector with zeros.
bool launch_planes_to_pixels(const Launch& launch, const ImageView& from, const ImageView& to, const ImageSize& size);

/// From aligned pixels to planes without gaps, or to packed pixels, of the same type or float32.
bool launch_unpacking(const Launch& launch, const ImageView& from, const ImageView& to, const ImageSize& size);

} // namespace convoy::cuda
