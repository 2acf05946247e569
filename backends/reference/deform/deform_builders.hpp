#pragma once

#include "reference/deform/deform_formulas.hpp"
#include "reference/views/views.hpp"

#include <convoy/ops/deform_aggregate.hpp>
#include <convoy/ops/deform_conv2d.hpp>

namespace convoy::portable {

/// What every kernel of a deformable op needs to know, forward or backward. The indices are those of the problem's
/// inputs.
struct DeformLayout {
    explicit DeformLayout(const Problem& problem);

    SampleField field(const Inputs& inputs) const;
    /// Without data for an aggregation.
    Filters filters(const Inputs& inputs) const;

    SampleLayout samples{};
    ImageSize input{}, output{}; ///< Of the forward.
    std::int32_t offset_channels = 0;
    std::int32_t groups = 0, group_inputs = 0, group_filters = 0; ///< Of a convolution's weight.
    Activation activation;
    std::size_t image_index = 0, offset_index = 0;
    std::optional<std::size_t> mask_index; ///< The offset's when that is packed.
    std::optional<std::size_t> weight_index, bias_index;
};

/// Whether it is a sparse run of a deformable op. The offsets then say where a change of input 0 reaches.
bool samples_changes(const Problem& problem);

class DeformConvBuilder {
public:
    DeformConvBuilder(Device& /*device*/, const Problem& problem) : layout_(problem) {}
    DeformConvFormula bind(const Inputs& inputs) const;

private:
    DeformLayout layout_;
};

class AggregateBuilder {
public:
    AggregateBuilder(Device& /*device*/, const Problem& problem) : layout_(problem) {}
    AggregateFormula bind(const Inputs& inputs) const;

private:
    DeformLayout layout_;
};

} // namespace convoy::portable
