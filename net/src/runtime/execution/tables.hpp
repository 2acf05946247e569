#pragma once

#include "runtime/execution/pass.hpp"

namespace convoy::net {

/// Numbers the images of the sparse steps, for tables of thresholds and counters. The steps that find the inputs'
/// changes come first. Within a step, the streams follow each other.
class Rows {
public:
    Rows(const Schedule& schedule, std::int64_t streams);

    std::int64_t size() const { return size_; }
    std::int64_t of_inputs() const { return of_inputs_; }
    /// None for a dense step.
    std::int64_t count(std::size_t step, std::int64_t stream) const {
        return images_[step] * (stream == all_streams ? streams_ : 1);
    }
    std::int64_t first(std::size_t step, std::int64_t stream) const {
        return firsts_[step] + (stream == all_streams ? 0 : stream * images_[step]);
    }

private:
    std::int64_t streams_;
    std::int64_t size_ = 0;
    std::int64_t of_inputs_ = 0;
    std::vector<std::int64_t> firsts_, images_;
};

/// Numbers that go to the device when they have changed.
struct Table {
    Table(Device& device, std::int64_t size);
    void set(std::int64_t first, std::int64_t count, float value);
    void send(Stream& queue);

    Tensor tensor;
    std::vector<float> values;
    bool changed = false;
};

} // namespace convoy::net
