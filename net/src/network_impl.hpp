#pragma once

#include "schedule.hpp"

#include <array>
#include <mutex>

namespace convoy {

struct Network::Impl {
    using Plans = std::vector<std::shared_ptr<const Plan>>;

    Impl(std::shared_ptr<Device> device, Model model, const NetworkOptions& options);

    const net::Schedule& schedule(bool sparse) const { return schedules[sparse]; }
    /// One for each step of that schedule, made on first use.
    const Plans& plans(bool sparse) const;
    /// Plans a step with an op of the caller's choice.
    std::shared_ptr<const Plan> plan(const net::Step& step, const Op& op) const;

    std::shared_ptr<Device> device;
    Model model;
    NetworkOptions options;
    std::array<net::Schedule, 2> schedules;

private:
    mutable std::mutex planning_;
    mutable std::array<Plans, 2> plans_;
};

} // namespace convoy
