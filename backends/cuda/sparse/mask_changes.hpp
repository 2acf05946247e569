#pragma once

#include <cstdint>

namespace convoy::cuda {

/// `Span`, as kernels read it.
struct alignas(8) IndexSpan {
    std::int32_t first, count;
};

/// An `AxisReach` on the device.
struct DeviceAxis {
    const IndexSpan* spans = nullptr;
    std::int32_t step = 1;
    /// When `stride` is 1 or 2, output x reads `origin + x * stride + t * step` for t below `taps`, all within 32
    /// inputs. When it is 0, only the table holds.
    std::int32_t stride = 1, origin = 0, taps = 1;
};

/// A `Reach` on the device. Axes left as they are made reach the same pixel.
struct DeviceReach {
    DeviceAxis rows, columns;
    std::int32_t input_height = 0, input_words = 0;
};

struct MaskSource {
    const std::uint32_t* mask;
    DeviceReach reach;
};

/// `Changes`, as kernels read it.
struct MaskChanges {
    static constexpr int max_sources = 8;

    std::uint32_t* output = nullptr; ///< Null in a dense run.
    const float* thresholds = nullptr;
    std::int64_t* recomputed = nullptr;
    std::int32_t source_count = 0;
    MaskSource sources[max_sources];
};

} // namespace convoy::cuda
