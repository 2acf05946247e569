#include "runtime/execution/tables.hpp"

namespace convoy::net {

Rows::Rows(const Pass& pass)
    : streams_(pass.options().streams), firsts_(pass.schedule().steps.size()), images_(firsts_), pitches_(firsts_) {
    for (const bool inputs : {true, false}) {
        of_inputs_ = size_;
        std::vector<std::size_t> steps;
        std::int64_t images = 0; // Of one stream, so far.
        for (std::size_t index = 0; index < firsts_.size(); ++index) {
            const Step& step = pass.schedule().steps[index];
            if (step.sparsity && step.finds_input_changes() == inputs) {
                steps.push_back(index);
                firsts_[index] = size_ + images * (pass.has_lanes() ? 1 : streams_);
                images += images_[index] = step.outputs[0].desc.shape[0];
            }
        }
        for (const std::size_t index : steps) {
            pitches_[index] = pass.has_lanes() ? images : images_[index];
        }
        size_ += images * streams_;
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
