#pragma once

#include "ops/table/case.hpp"

#include <convoy/ops/conv2d.hpp>

namespace convoy::cases {

struct ConvLayer {
    Shape channels; ///< Of each image that is joined.
    std::int64_t filters = 1;
    Size2d size = 8;
    Size2d kernel = 3;
    std::int64_t batch = 1;
    Size2d stride = 1;
    std::optional<Padding2d> padding; ///< Unset: half the dilated kernel.
    Size2d dilation = 1;
    std::int64_t groups = 1;
    bool bias = true;
    Activation activation;
    bool residual = false;
    Activation residual_activation;

    Sliding rows() const;
    Sliding columns() const;
};

Case conv_case(const ConvLayer& layer);

} // namespace convoy::cases
