#include "runtime/execution/pass.hpp"

#include "passes/batching.hpp"
#include "runtime/inputs/sample_input.hpp"

#include <algorithm>
#include <chrono>

namespace convoy::net {

std::shared_ptr<Buffer> zeroed_memory(Device& device, std::int64_t bytes) {
    return device.zeros(TensorDesc::contiguous(DType::uint8, {bytes})).buffer();
}

std::vector<StreamBuffers> allocate_for_streams(Device& device, const Schedule& schedule,
                                                const std::vector<View>& views, std::int64_t copies) {
    std::vector<StreamBuffers> buffers;
    for (const View& view : views) {
        const std::int64_t pitch = schedule.buffers[view.buffer].pitch;
        buffers.push_back({zeroed_memory(device, element_count({pitch, copies})), 0, copies > 1 ? pitch : 0});
    }
    return buffers;
}

Pass::Pass(const Blueprint& blueprint, const Ports& ports, const Options& options, std::shared_ptr<Buffer> workspace)
    : blueprint_(blueprint), options_(options), workspace_(std::move(workspace)), buffers_(schedule().buffers.size()),
      samples_(ports.samples) {
    Schedule inner = schedule();
    // A buffer that is also an input's or an output's takes that place.
    for (std::size_t tap = 0; tap < inner.taps.size(); ++tap) {
        buffers_[inner.taps[tap].buffer] = ports.taps[tap];
    }
    for (std::size_t input = 0; input < inner.inputs.size(); ++input) {
        buffers_[inner.inputs[input].buffer] = ports.inputs[input];
    }
    for (std::size_t output = 0; output < inner.outputs.size(); ++output) {
        buffers_[inner.outputs[output].buffer] = ports.outputs[output];
    }
    for (const Step& step : inner.steps) {
        if (StreamBuffers& buffer = buffers_[step.outputs[0].buffer]; step.finds_input_changes() && !buffer.memory) {
            buffer = allocate_for_streams(*blueprint.device, inner, step.outputs, options.copies)[0];
        }
    }
    for (std::size_t index = 0; index < buffers_.size(); ++index) {
        Storage& storage = inner.buffers[index];
        storage.bytes = buffers_[index].memory ? 0 : element_count({storage.pitch, options.copies});
    }
    assign_memory(inner, options.keep_layers);
    if (!workspace_ || workspace_->bytes() < inner.bytes) {
        workspace_ = zeroed_memory(*blueprint.device, inner.bytes);
    }
    for (std::size_t index = 0; index < buffers_.size(); ++index) {
        if (!buffers_[index].memory) {
            const Storage& storage = inner.buffers[index];
            buffers_[index] = {workspace_, storage.offset, options.copies > 1 ? storage.pitch : 0};
        }
    }
}

Tensor Pass::bind(const View& view, std::int64_t stream) const {
    const auto& [memory, offset, pitch] = buffers_[view.buffer];
    if (stream == all_streams) {
        return {memory, batched_desc(view.desc, pitch, options_.streams), offset + view.byte_offset};
    }
    return {memory, view.desc, offset + stream * pitch + view.byte_offset};
}

std::vector<Tensor> Pass::bind(const std::vector<View>& views, std::int64_t stream) const {
    std::vector<Tensor> tensors(views.size());
    std::ranges::transform(views, tensors.begin(), [&](const View& view) { return bind(view, stream); });
    return tensors;
}

Call Pass::call(std::size_t index, std::int64_t stream, std::int64_t radius) const {
    Call call{blueprint_.plan(options_.sparse, index, stream == all_streams ? options_.streams : 1, radius)};
    if (!call.plan) {
        return call;
    }
    const Step& step = schedule().steps[index];
    for (const auto& [view, constant] : step.inputs) {
        call.arguments.inputs.push_back(constant ? Tensor() : bind(view, stream));
    }
    for (const View& output : step.outputs) {
        call.arguments.outputs.push_back(bind(output, stream));
    }
    if (step.sparsity) {
        Changes changes{.output = bind(step.sparsity->output_mask, stream)};
        for (const auto& [input, mask] : step.sparsity->input_masks) {
            changes.inputs.push_back({input, bind(mask, stream)});
        }
        call.arguments.changes = std::move(changes);
    }
    if (samples_ != nullptr) {
        samples_->adapt(call, step, stream, radius);
    }
    return call;
}

std::vector<std::pair<Call, std::int64_t>> Pass::calls_for_all(std::size_t step, bool sequentially) const {
    std::vector<std::pair<Call, std::int64_t>> calls;
    if (Call whole = sequentially ? Call() : call(step, all_streams); whole.plan) {
        calls.emplace_back(std::move(whole), all_streams);
        return calls;
    }
    for (std::int64_t stream = 0; stream < options_.streams; ++stream) {
        calls.emplace_back(call(step, stream), stream);
    }
    return calls;
}

Sequence::Sequence(Device& device, std::vector<Call> calls, std::vector<std::size_t> call_layers, Tensor& scratch)
    : layers(std::move(call_layers)) {
    std::int64_t bytes = 0;
    for (const Call& call : calls) {
        bytes = std::max(bytes, call.plan->scratch_bytes());
    }
    if (!scratch || scratch.desc().span_bytes() < bytes) {
        scratch = device.empty(TensorDesc::contiguous(DType::uint8, {bytes}));
    }
    for (Call& call : calls) {
        call.arguments.scratch = scratch;
    }
    recording = device.record(std::move(calls));
}

void Launcher::enqueue(const Call& call, std::size_t layer) const {
    if (seconds == nullptr) {
        queue.enqueue(call);
        return;
    }
    using Clock = std::chrono::steady_clock;
    queue.synchronize();
    const Clock::time_point start = Clock::now();
    queue.enqueue(call);
    queue.synchronize();
    (*seconds)[layer] += std::chrono::duration<double>(Clock::now() - start).count();
}

void Launcher::replay(const Sequence& sequence) const {
    if (seconds == nullptr) {
        queue.replay(*sequence.recording);
        return;
    }
    for (std::size_t index = 0; index < sequence.layers.size(); ++index) {
        enqueue(sequence.recording->calls()[index], sequence.layers[index]);
    }
}

} // namespace convoy::net
