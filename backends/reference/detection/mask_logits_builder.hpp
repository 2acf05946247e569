#pragma once

#include "reference/detection/mask_logits_task.hpp"
#include "reference/views/views.hpp"

#include <convoy/ops/mask_logits.hpp>

namespace convoy::portable {

class MaskLogitsBuilder {
public:
    static_assert(MaskLogitsTask::side == MaskLogits::tile_side);

    MaskLogitsBuilder(Device& /*device*/, const Problem& problem) : count_(problem.outputs[0].elements()) {}

    std::int64_t count() const { return count_; }

    static MaskLogitsTask bind(const Inputs& inputs, const Arguments& arguments) {
        const Shape& strides = arguments.outputs[0].strides();
        return {.prototypes = view_of(inputs[0]),
                .size = size_of_image(inputs[0].shape()),
                .tiles = inputs[1].data<float>(),
                .tile_stride = inputs[1].strides()[0],
                .field_stride = inputs[1].strides()[1],
                .logits = data_of(arguments.outputs[0]),
                .logit_strides = {strides[0], strides[1], strides[2]}};
    }

private:
    std::int64_t count_;
};

} // namespace convoy::portable
