#pragma once

#include <convoy/core/tensor_desc.hpp>

#include <span>

namespace convoy::net {

/// A quarter of the relative mean square error of the values that stand out from their channel in either run, up to 1.
/// A face among thousands of background anchors is lost in a plain mean, and decides this one.
double standout_error(const Shape& shape, std::span<const float> reference, std::span<const float> other);

} // namespace convoy::net
