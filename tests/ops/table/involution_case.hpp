#pragma once

#include "ops/table/case.hpp"

#include <convoy/ops/involution2d.hpp>

namespace convoy::cases {

struct InvolutionLayer {
    Shape image;
    std::int64_t groups = 1;
    Size2d kernel = 7;
    Size2d stride = 1;
    std::optional<Padding2d> padding; ///< Unset centres the window.
    Size2d dilation = 1;
    bool bias = false;
    bool six_axes = false;
};

Case involution_case(const InvolutionLayer& layer);
/// The layer's bias is the generator's.
Case fused_involution_case(const InvolutionLayer& layer, std::int64_t hidden_channels);
Case involution_backward_case(const InvolutionLayer& layer, Involution2dGradients wanted = {});

} // namespace convoy::cases
