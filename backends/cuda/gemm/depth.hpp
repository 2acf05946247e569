#pragma once

#include "cuda/gemm/gemm_params.hpp"

#include <convoy/core/op.hpp>

#include <numeric>

namespace convoy::cuda {

/// A convolution as the GEMM sees it.
struct GemmShape {
    Window window;
    std::int32_t images = 1, groups = 1, group_filters = 1;
    /// The input's channels, as runs that no vector of the depth crosses. A vector's `source` indexes this.
    std::vector<std::int32_t> source_channels;
    /// Where the weight and the bias stand among the op's inputs.
    std::size_t weight = 0;
    std::optional<std::size_t> bias;
    WeightOrder weight_order;

    std::int64_t group_inputs() const {
        return std::reduce(source_channels.begin(), source_channels.end(), std::int64_t{}) / groups;
    }
    ImageSize output() const { return {images, groups * group_filters, window.rows.output, window.columns.output}; }
};

/// For a forward pass.
WeightOrder filters_as_given(const TensorDesc& weight);

/// The depth of every group, padded to the same number of steps.
struct Depth {
    std::vector<DepthVector> inputs;
    std::vector<WeightVector> weights;
    std::int32_t vectors = 0, steps = 0;
};

enum class DepthOrder {
    exact, ///< Taps outermost.
    /// A step's worth of one source's channels goes through all the taps, while the L1 cache still holds it.
    cached,
    /// Each step is one tap of eight vectors, from any sources, and those go through all the taps.
    whole_steps,
    /// As `cached`, with each tap padded to a step of its own.
    source_steps,
};

inline DepthOrder depth_order(Mode mode) { return mode == Mode::exact ? DepthOrder::exact : DepthOrder::cached; }

Depth order_depth(const GemmShape& shape, DType dtype, DepthOrder order);

} // namespace convoy::cuda
