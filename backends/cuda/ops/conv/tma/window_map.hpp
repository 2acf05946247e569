#pragma once

#include "cuda/ops/conv/tma/tma_params.hpp"

namespace convoy::cuda {

/// Whether the TMA unit can walk such windows, and the kernel can gather them.
bool fits_window_map(const Window& window);

/// Describes a source, at an aligned address, for `request_pixels`.
CUtensorMap window_map(const TmaSource& source, std::int32_t images, const Window& window, const TmaTiling& tiling);

} // namespace convoy::cuda
