#pragma once

#include <convoy/net/change_rule.hpp>

namespace convoy::net {

/// A detector's layers that are coarser than its finest head. They place large boxes, and give small ones only their
/// context. So while all the boxes that move are small, these layers can have higher thresholds.
struct CoarseLayers {
    /// In input pixels, as is a box's size.
    double head_stride = 1;
    std::map<std::string, double> strides; ///< By the layer's name.

    /// The stride that places a box of this size, which is the root of its area.
    double stride_for(double box_size) const;
    /// Multiplies a layer's threshold by `factor` for each doubling from `stride` to its own. Infinity changes none.
    ChangeRule loosened(ChangeRule rule, double stride, double factor) const;
};

} // namespace convoy::net
