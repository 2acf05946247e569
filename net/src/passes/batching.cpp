#include "passes/batching.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/attention.hpp>
#include <convoy/ops/detect_changes.hpp>
#include <convoy/ops/norms.hpp>
#include <convoy/ops/reduce.hpp>
#include <convoy/ops/softmax.hpp>

#include <algorithm>

namespace convoy::net {
namespace {

std::int64_t outer_bytes(const TensorDesc& desc) { return desc.shape[0] * desc.strides[0] * size_of(desc.dtype); }

/// Whether each index of the output's axis 0 follows from that index of the run-time inputs, and from constants that
/// all indices share.
bool treats_images_alike(const Step& step) {
    if (const auto* softmax = dynamic_cast<const Softmax*>(step.op.get())) {
        return softmax->options().axis > 0;
    }
    if (const auto* reduce = dynamic_cast<const Reduce*>(step.op.get())) {
        return std::ranges::count(reduce->options().axes, 0U) == 0;
    }
    if (dynamic_cast<const DetectChanges*>(step.op.get()) != nullptr) {
        return true;
    }
    if (step.op->name() == GroupNorm::op_name) {
        return !step.inputs[0].constant && step.inputs[1].constant && step.inputs[2].constant;
    }
    const Shape& output = step.outputs[0].desc.shape;
    if (dynamic_cast<const ElementwiseOp*>(step.op.get()) != nullptr ||
        dynamic_cast<const Attention*>(step.op.get()) != nullptr) {
        return std::ranges::all_of(step.inputs, [&](const Source& input) {
            const Shape& shape = input.view.desc.shape;
            return input.constant ? shape.size() < output.size() || shape[0] == 1
                                  : shape.size() == output.size() && shape[0] == output[0];
        });
    }
    // An input that can take a mask has a part for each image, and any other is shared.
    const std::vector<TensorDesc> descs = step.input_descs();
    bool alike = step.op->runs_sparse(descs);
    for (std::size_t index = 0; alike && index < descs.size(); ++index) {
        alike = bool(step.inputs[index].constant) != step.op->reach(descs, index).has_value();
    }
    return alike;
}

/// The op has the last word, since it knows its limits.
bool is_accepted(const Step& step) {
    try {
        const std::vector<TensorDesc> descs = step.input_descs();
        return std::ranges::equal(step.op->outputs(descs), step.outputs, {}, &TensorDesc::shape,
                                  [](const View& view) { return view.desc.shape; }) &&
               (!step.sparsity || step.op->runs_sparse(descs));
    } catch (const Error&) {
        return false;
    }
}

} // namespace

void set_pitches(Schedule& schedule) {
    for (Storage& storage : schedule.buffers) {
        storage.pitch = storage.bytes;
    }
    // An image's span lacks the padding of its last pixel.
    const auto widen = [&](const View& view) {
        if (view.channels && view.desc.elements() > 0) {
            std::int64_t& pitch = schedule.buffers[view.buffer].pitch;
            pitch = std::max(pitch, outer_bytes(view.desc));
        }
    };
    std::ranges::for_each(schedule.inputs, widen);
    for (const Step& step : schedule.steps) {
        std::ranges::for_each(step.outputs, widen);
    }
}

TensorDesc batched_desc(TensorDesc desc, std::int64_t pitch, std::int64_t streams) {
    if (streams == 1) {
        return desc;
    }
    if (desc.rank() == 0) {
        desc.shape = desc.strides = {1};
    }
    if (desc.shape[0] == 1) {
        desc.strides[0] = pitch / size_of(desc.dtype);
    }
    desc.shape[0] *= streams;
    return desc;
}

std::optional<Step> batched_step(const Schedule& schedule, const Step& step, std::int64_t streams) {
    Step batched = step;
    if (streams == 1) {
        return batched;
    }
    const auto widen = [&](View& view) {
        const std::int64_t pitch = schedule.buffers[view.buffer].pitch;
        const bool joins = view.desc.rank() > 0 && view.desc.elements() > 0 &&
                           (view.desc.shape[0] == 1 || outer_bytes(view.desc) == pitch);
        view.desc = batched_desc(view.desc, pitch, streams);
        return joins;
    };
    const bool joins =
        std::ranges::all_of(batched.outputs, widen) &&
        std::ranges::all_of(batched.inputs, [&](Source& input) { return bool(input.constant) || widen(input.view); });
    return joins && treats_images_alike(step) && is_accepted(batched) ? std::optional(std::move(batched))
                                                                      : std::nullopt;
}

} // namespace convoy::net
