#pragma once

#include <convoy/net/model.hpp>

namespace convoy::net {

/// Each box of a list starts with its centre and its size.
inline constexpr std::int64_t box_fields = 4;

/// Ultralytics' own.
inline constexpr DetectionDefaults yolov8_defaults = {.nms = 0.7F, .max_detections = 300};

/// The strides, finest first, of the usual pyramid of grids that has so many cells over the input. Empty if none has.
Shape pyramid_strides(const InputFormat& format, std::int64_t cells);

} // namespace convoy::net
