#include "control/coarse_layers.hpp"

#include "control/rule_scale.hpp"

#include <algorithm>
#include <cmath>

namespace convoy::net {

double CoarseLayers::stride_for(double box_size) const {
    // A detector hands a box to a coarser head at about this many cells across.
    constexpr double cells_across = 8;
    return std::max<double>(head_stride, rounded(box_size / cells_across));
}

ChangeRule CoarseLayers::loosened(ChangeRule rule, double stride, double factor) const {
    constexpr double largest_factor = 3;
    for (const auto& [name, own_stride] : strides) {
        if (own_stride > stride) {
            float& threshold = rule.layer_thresholds.try_emplace(name, rule.layer_threshold).first->second;
            threshold = scaled(threshold, std::min(std::pow(factor, std::log2(own_stride / stride)), largest_factor));
        }
    }
    return rule;
}

} // namespace convoy::net
