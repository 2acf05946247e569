#pragma once

#include <convoy/net/detection.hpp>

namespace convoy::net {

/// Whether it has a mask, and `mask_of` gives no pixel of it.
bool has_empty_mask(const Detection& object);

/// Gives each cell whose centre lies outside the picture the logit of the nearest one inside. A letterbox's bars then
/// take nothing from the mask's edge.
void keep_to_picture(MaskGrid& grid, const Box& picture);

} // namespace convoy::net
