#pragma once

#include "reference/pictures/preprocess_task.hpp"

#include <vector>

namespace convoy::portable {

/// How one axis of a picture is resized.
struct AxisTaps {
    std::vector<ResizeTap> taps;
    /// In fixed point, `span` for each tap. Darknet's resizing has none.
    std::vector<std::int32_t> weights;
    std::int32_t span = 0;
};

/// For the indices from `first` to `end` of an axis that goes from `source` to `target` pixels.
AxisTaps axis_taps(Resizing resizing, std::int64_t source, std::int64_t target, std::int64_t first, std::int64_t end,
                   bool is_vertical);

} // namespace convoy::portable
