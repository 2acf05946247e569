#include "reference/reduce/reduce_builder.hpp"

#include <convoy/ops/reduce.hpp>

#include <algorithm>

namespace convoy::portable {
namespace {

static_assert(ReduceTask::block == Reduce::block);

ReduceTask task_of_kind(ReduceKind kind) {
    switch (kind) {
    case ReduceKind::product: return {.kind = BinaryKind::multiply, .neutral = 1};
    case ReduceKind::minimum: return {.kind = BinaryKind::minimum, .neutral = INFINITY};
    case ReduceKind::maximum: return {.kind = BinaryKind::maximum, .neutral = -INFINITY};
    default: return {.kind = BinaryKind::add, .neutral = 0};
    }
}

} // namespace

ReduceBuilder::ReduceBuilder(Device& /*device*/, const Problem& problem)
    : partial_type_(needs_double(problem) ? DType::float64 : DType::float32) {
    const ReduceOptions& options = problem.as<Reduce>().options();
    const TensorDesc& input = problem.inputs[0];
    const TensorDesc& output = problem.outputs[0];
    const std::int64_t line_count = output.elements();
    const std::int64_t whole_length = input.elements() / line_count;
    const bool takes_root = options.kind == ReduceKind::root_mean_square;
    const Shape partial_strides = TensorDesc::contiguous(partial_type_, output.shape).strides;

    for (std::int64_t length = whole_length; rounds_.empty() || length > 1;) {
        const std::int64_t blocks = std::max<std::int64_t>(divide_up(length, Reduce::block), 1);
        const bool first = rounds_.empty();
        const bool last = blocks == 1;
        ReduceTask task = task_of_kind(options.kind);
        task.line_count = line_count;
        task.length = std::exchange(length, blocks);
        task.squares = takes_root && first;
        for (std::size_t axis = input.rank(); axis-- > 0;) {
            if (!std::ranges::binary_search(options.axes, axis)) {
                task.lines.add_outer(input.shape[axis], {{(last ? output.strides : partial_strides)[axis],
                                                          (first ? input.strides : partial_strides)[axis]}});
            } else if (first) {
                task.along.add_outer(input.shape[axis], {{input.strides[axis]}});
            }
        }
        if (!first) {
            task.along.add_outer(task.length, {{line_count}});
        }
        if (last && (takes_root || options.kind == ReduceKind::mean)) {
            task.divisor = whole_length;
            task.takes_root = takes_root;
            task.epsilon = options.epsilon;
        }
        rounds_.push_back({task, blocks * line_count, scratch_bytes_});
        scratch_bytes_ += last ? 0 : blocks * line_count * size_of(partial_type_);
    }
}

} // namespace convoy::portable
