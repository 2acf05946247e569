#include <convoy/ops/detect_changes.hpp>

#include "samples.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

namespace convoy {

Reach DetectChanges::growth(Descs inputs) const {
    const std::int64_t radius = options().radius;
    const TensorDesc image = options().of_samples ? floats_for_samples(name(), inputs[0]) : inputs[0];
    return window_reach(make_window(op_name, image, 2 * radius + 1, 1, radius, 1));
}

std::vector<TensorDesc> DetectChanges::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, inputs.size() == 2 ? 2 : 1);
    require_image(op_name, options().of_samples ? floats_for_samples(name(), inputs[0]) : inputs[0]);
    if (const TensorDesc mask = mask_desc(inputs[0].shape); inputs.size() == 2) {
        require(inputs[1].dtype == mask.dtype && inputs[1].shape == mask.shape && inputs[1].is_contiguous(), op_name,
                ": the marks are ", inputs[1], " but must be contiguous ", mask);
    }
    require(options().radius >= 0 && options().radius < max_extent / 2, op_name, ": the radius is ", options().radius,
            " but must be from 0 to ", max_extent / 2 - 1);
    return {laid_out_like(inputs[0], inputs[0].shape)};
}

void DetectChanges::check_options(Descs inputs, const PlanOptions& plan) const {
    require(plan.sparse || !options().of_samples, name(), ": has no dense form");
    require(plan.sparse || inputs.size() == 1, op_name, ": a dense run takes no marks");
}

} // namespace convoy
