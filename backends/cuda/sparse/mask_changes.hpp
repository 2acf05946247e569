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

/// The quickest way to follow a reach.
enum class ReachForm : std::int32_t {
    same,       ///< Each output reads the input of its own size at its own place.
    neighbours, ///< It also reads the eight pixels around that.
    halved,     ///< It reads the input at twice its row and column, and the eight pixels around that.
    doubled,    ///< It reads the input at half of its row and column.
    sliding,    ///< Any other window that slides by `DeviceAxis::stride` along both axes.
    table,
};

/// A `Reach` on the device. By default it reaches the same pixel.
struct DeviceReach {
    DeviceAxis rows, columns;
    std::int32_t input_height = 0, input_words = 0;
    ReachForm form = ReachForm::same;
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
