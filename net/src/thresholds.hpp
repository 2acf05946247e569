#pragma once

#include "schedule.hpp"

#include <convoy/net/runner.hpp>

namespace convoy::net {

/// The thresholds of one stream's sparse steps. They live on the device and are kept up there, so the host never waits.
class Thresholds {
public:
    struct Subject {
        ThresholdKind kind;
        Tensor published;
    };

    Thresholds(Device& device, const std::vector<Subject>& subjects, const ChangeRule& rule, float input_range,
               Mode mode);

    /// What `Changes::threshold` takes.
    Tensor of(std::size_t subject) const { return row(current_, subject); }

    /// `age` counts the frames since the last reset.
    void before_frame(Stream& stream, std::int64_t age) const;
    void after_frame(Stream& stream, std::int64_t age) const;

private:
    Tensor row(const Tensor& table, std::size_t subject) const;

    std::vector<std::int64_t> starts_ = {0}; ///< Of each subject's images in a table.
    Tensor current_;
    std::shared_ptr<const Recording> refresh_, measure_, settle_;
};

} // namespace convoy::net
