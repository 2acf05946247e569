#pragma once

#include <convoy/net/detection.hpp>

#include <span>

namespace convoy::net {

/// The root of the area of the largest reported box that moved or appeared since `earlier`, or zero if none did.
double largest_moving_box(std::span<const Detection> earlier, std::span<const Detection> boxes);

} // namespace convoy::net
