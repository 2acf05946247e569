#include "runtime/execution/pass.hpp"

#include "passes/batching.hpp"
#include "runtime/inputs/sample_input.hpp"

#include <algorithm>
#include <chrono>

namespace convoy::net {
namespace {

std::shared_ptr<Buffer> zeroed_memory(Device& device, std::int64_t bytes) {
    return device.zeros(TensorDesc::contiguous(DType::uint8, {bytes})).buffer();
}

StreamBuffers allocate_copies(Device& device, const Storage& storage, std::int64_t copies) {
    return {zeroed_memory(device, element_count({storage.pitch, copies})), 0, storage.pitch, copies};
}

} // namespace

Ports allocate_ports(const Blueprint& blueprint, std::int64_t streams, std::int64_t spare) {
    const Schedule& schedule = blueprint.schedule(true);
    const auto allocate = [&](const std::vector<View>& views) {
        std::vector<StreamBuffers> buffers;
        for (const View& view : views) {
            const bool has_spare = std::ranges::count(schedule.box_views(), view.buffer, &View::buffer) > 0;
            buffers.push_back(
                allocate_copies(*blueprint.device, schedule.buffers[view.buffer], streams + (has_spare ? spare : 0)));
        }
        return buffers;
    };
    return {allocate(schedule.inputs), allocate(schedule.outputs), allocate(schedule.taps)};
}

Pass::Pass(const Blueprint& blueprint, const Ports& ports, const Options& options, std::shared_ptr<Buffer> workspace)
    : blueprint_(blueprint), options_(options), workspace_(std::move(workspace)), buffers_(schedule().buffers.size()),
      samples_(ports.samples) {
    const Schedule& inner = schedule();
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
            buffer = allocate_copies(*blueprint.device, inner.buffers[step.outputs[0].buffer], options.streams);
        }
    }
    place_buffers();
}

void Pass::place_buffers() {
    // Lanes are at different layers at any moment, so the buffers that reuse each other's memory form a block for each.
    const auto is_in_lane = [&](std::size_t index) {
        return has_lanes() && !options_.keep_layers && !schedule().buffers[index].persistent;
    };
    Schedule common = schedule(), lane = schedule();
    for (std::size_t index = 0; index < buffers_.size(); ++index) {
        const std::int64_t bytes = buffers_[index].memory ? 0 : schedule().buffers[index].pitch;
        common.buffers[index].bytes = is_in_lane(index) ? 0 : element_count({bytes, options_.streams});
        lane.buffers[index].bytes = is_in_lane(index) ? bytes : 0;
    }
    assign_memory(common, options_.keep_layers);
    assign_memory(lane);
    const std::int64_t bytes = common.bytes + element_count({lane.bytes, options_.lanes});
    if (!workspace_ || workspace_->bytes() < bytes) {
        workspace_ = zeroed_memory(*blueprint_.device, bytes);
    }
    for (std::size_t index = 0; index < buffers_.size(); ++index) {
        if (const Storage& storage = common.buffers[index]; !buffers_[index].memory) {
            buffers_[index] =
                is_in_lane(index)
                    ? StreamBuffers{workspace_, common.bytes + lane.buffers[index].offset, lane.bytes, options_.lanes}
                    : StreamBuffers{workspace_, storage.offset, storage.pitch, options_.streams};
        }
    }
}

Tensor Pass::bind(const View& view, std::int64_t stream) const {
    const auto& [memory, offset, pitch, copies] = buffers_[view.buffer];
    if (stream == all_streams) {
        return {memory, batched_desc(view.desc, pitch, options_.streams), offset + view.byte_offset};
    }
    return {memory, view.desc, offset + stream % copies * pitch + view.byte_offset};
}

std::vector<Tensor> Pass::bind(const std::vector<View>& views, std::int64_t stream) const {
    std::vector<Tensor> tensors(views.size());
    std::ranges::transform(views, tensors.begin(), [&](const View& view) { return bind(view, stream); });
    return tensors;
}

std::vector<StreamTensor> Pass::tensors(const std::vector<View>& views) const {
    std::vector<StreamTensor> all(views.size());
    std::ranges::transform(views, all.begin(), [&](const View& view) {
        return StreamTensor{bind(view, 0), buffers_[view.buffer].pitch};
    });
    return all;
}

std::vector<StreamTensor> Pass::input_tensors() const {
    std::vector<StreamTensor> all = tensors(schedule().inputs);
    if (samples_ != nullptr) {
        all[0] = {samples_->frame(0), samples_->frame(all_streams).desc().strides[0]};
    }
    return all;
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

std::vector<std::pair<Call, std::int64_t>> Pass::calls(std::size_t step, std::int64_t stream) const {
    std::vector<std::pair<Call, std::int64_t>> made;
    if (Call whole = call(step, stream); whole.plan) {
        made.emplace_back(std::move(whole), stream);
        return made;
    }
    for (std::int64_t each = 0; each < options_.streams; ++each) {
        made.emplace_back(call(step, each), each);
    }
    return made;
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

void Launcher::enqueue(std::span<const Call> calls, std::size_t layer) const {
    for (const Call& call : calls) {
        enqueue(call, layer);
    }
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
