#include "runtime/execution/stream_copies.hpp"

#include "passes/batching.hpp"
#include "runtime/inputs/sample_input.hpp"

#include <convoy/ops/functions.hpp>

namespace convoy::net {

Tensor StreamTensor::of(std::int64_t stream, std::int64_t count) const {
    return {first.buffer(), batched_desc(first.desc(), pitch, count), first.byte_offset() + stream * pitch};
}

StreamTensor empty_for_streams(Device& device, const TensorDesc& desc, std::int64_t pitch, std::int64_t streams) {
    return {{device.empty(TensorDesc::contiguous(DType::uint8, {element_count({pitch, streams})})).buffer(), desc},
            pitch};
}

void StreamCopies::enqueue(Stream& queue, std::span<const StreamTensor> sources, std::span<const StreamTensor> targets,
                           std::span<const Move> moves) {
    for (std::size_t index = 0; index < sources.size(); ++index) {
        const StreamTensor &source = sources[index], &target = targets[index];
        const bool joins = can_batch(source.first.desc(), source.pitch) && can_batch(target.first.desc(), target.pitch);
        for (auto move = moves.begin(); move != moves.end();) {
            const auto [from, to] = *move++;
            std::int64_t count = 1;
            for (; joins && move != moves.end() && move->from == from + count && move->to == to + count; ++move) {
                ++count;
            }
            const Tensor input = source.of(from, count), output = target.of(to, count);
            Call& call = calls_[{index, count}];
            if (!call.plan) {
                call = input.dtype() == DType::uint8 ? sample_conversion(input, output)
                                                     : prepare(Copy(), {input}, {output});
            }
            call.arguments.inputs[0] = input;
            call.arguments.outputs[0] = output;
            queue.enqueue(call);
        }
    }
}

} // namespace convoy::net
