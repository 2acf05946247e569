#pragma once

#include <convoy/net/model.hpp>

namespace convoy::net {

/// The strides, finest first, of the usual pyramid of grids that has so many cells over the input. Empty if none has.
Shape pyramid_strides(const InputFormat& format, std::int64_t cells);

} // namespace convoy::net
