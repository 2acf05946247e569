#pragma once

#include "runtime/execution/pass.hpp"

namespace convoy::net {

/// Numbers the images of the sparse steps, for tables of thresholds and counters. The steps that find the inputs'
/// changes come first. In both parts, the rows that one call takes are adjacent: those of a step in a batch, and with
/// lanes those of a stream.
class Rows {
public:
    struct Range {
        std::int64_t first = 0, count = 0;
    };

    explicit Rows(const Pass& pass);

    std::int64_t size() const { return size_; }
    std::int64_t of_inputs() const { return of_inputs_; }
    /// None for a dense step.
    std::int64_t count(std::size_t step, std::int64_t stream) const {
        return images_[step] * (stream == all_streams ? streams_ : 1);
    }
    std::int64_t first(std::size_t step, std::int64_t stream) const {
        return firsts_[step] + (stream == all_streams ? 0 : stream * pitches_[step]);
    }
    /// Of one stream that has calls of its own, or of all. The layers' rows count from `of_inputs`.
    Range inputs(std::int64_t stream) const { return part(of_inputs_, stream); }
    Range layers(std::int64_t stream) const { return part(size_ - of_inputs_, stream); }

private:
    Range part(std::int64_t rows, std::int64_t stream) const {
        return stream == all_streams ? Range{0, rows} : Range{stream * (rows / streams_), rows / streams_};
    }

    std::int64_t streams_;
    std::int64_t size_ = 0;
    std::int64_t of_inputs_ = 0;
    std::vector<std::int64_t> firsts_, images_, pitches_;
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
