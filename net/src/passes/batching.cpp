#include "passes/batching.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy::net {
namespace {

std::int64_t outer_bytes(const TensorDesc& desc) { return desc.shape[0] * desc.strides[0] * size_of(desc.dtype); }

bool batches(const Step& step) {
    std::vector<bool> is_shared;
    for (const Source& input : step.inputs) {
        is_shared.push_back(bool(input.constant));
    }
    return step.op->batches(step.input_descs(), is_shared);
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

bool can_batch(const TensorDesc& desc, std::int64_t pitch) {
    return desc.rank() > 0 && desc.elements() > 0 && (desc.shape[0] == 1 || outer_bytes(desc) == pitch);
}

std::optional<Step> batched_step(const Schedule& schedule, const Step& step, std::int64_t streams) {
    Step batched = step;
    if (streams == 1) {
        return batched;
    }
    const auto widen = [&](View& view) {
        const std::int64_t pitch = schedule.buffers[view.buffer].pitch;
        const bool joins = can_batch(view.desc, pitch);
        view.desc = batched_desc(view.desc, pitch, streams);
        return joins;
    };
    const bool joins =
        std::ranges::all_of(batched.outputs, widen) &&
        std::ranges::all_of(batched.inputs, [&](Source& input) { return bool(input.constant) || widen(input.view); });
    return joins && is_accepted(batched) && batches(step) ? std::optional(std::move(batched)) : std::nullopt;
}

} // namespace convoy::net
