#pragma once

#include "reference/changes/threshold_formula.hpp"
#include "reference/views/views.hpp"

#include <convoy/ops/update_thresholds.hpp>

namespace convoy::portable {

static_assert(ThresholdFormula::samples == detail::UpdateThresholds::samples &&
              ThresholdFormula::partial_sums == detail::UpdateThresholds::partial_sums &&
              ThresholdFormula::fields == detail::UpdateThresholds::fields);

class ThresholdBuilder {
public:
    explicit ThresholdBuilder(const Problem& problem) {
        const auto streams = static_cast<std::int32_t>(problem.inputs[0].shape[0]);
        std::int32_t rows = 0;
        for (const TensorDesc& image : Descs(problem.inputs).subspan(detail::UpdateThresholds::first_image)) {
            const ImageSize size = size_of_image(image.shape);
            const Shape& steps = image.strides;
            layers_.push_back({{nullptr, steps[0], steps[1], steps[2], steps[3], image.dtype},
                               size,
                               detail::UpdateThresholds::sample_step(image.shape),
                               rows,
                               size.images / streams});
            rows += size.images;
        }
    }

    static ThresholdFormula bind(const Inputs& inputs, const Arguments& arguments) {
        return {table_of(inputs[0]), table_of(inputs[1]), table_of(inputs[2]), table_of(arguments.outputs[0])};
    }

    std::size_t layer_count() const { return layers_.size(); }
    /// Their views have no data.
    const std::vector<ThresholdLayer>& unbound_layers() const { return layers_; }
    ThresholdLayer layer(const Inputs& inputs, std::size_t index) const {
        ThresholdLayer bound = layers_[index];
        bound.view = view_of(inputs[detail::UpdateThresholds::first_image + index]);
        return bound;
    }

private:
    static ThresholdFormula::Table table_of(const Tensor& tensor) {
        return {tensor.data<float>(), tensor.strides().front(), tensor.strides().back()};
    }

    std::vector<ThresholdLayer> layers_;
};

} // namespace convoy::portable
