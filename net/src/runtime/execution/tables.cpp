#include "runtime/execution/tables.hpp"

namespace convoy::net {

Rows::Rows(const Schedule& schedule, std::int64_t streams)
    : streams_(streams), firsts_(schedule.steps.size()), images_(schedule.steps.size()) {
    for (const bool inputs : {true, false}) {
        of_inputs_ = size_;
        for (std::size_t index = 0; index < firsts_.size(); ++index) {
            if (const Step& step = schedule.steps[index]; step.sparsity && step.finds_input_changes() == inputs) {
                images_[index] = step.outputs[0].desc.shape[0];
                firsts_[index] = std::exchange(size_, size_ + images_[index] * streams);
            }
        }
    }
}

Table::Table(Device& device, std::int64_t size)
    : tensor(device.zeros(TensorDesc::contiguous(DType::float32, {size}))), values(size) {}

void Table::set(std::int64_t first, std::int64_t count, float value) {
    for (float& entry : std::span(values).subspan(first, count)) {
        changed |= std::exchange(entry, value) != value;
    }
}

void Table::send(Stream& queue) {
    if (changed) {
        queue.write_span(tensor, values.data());
        changed = false;
    }
}

} // namespace convoy::net
