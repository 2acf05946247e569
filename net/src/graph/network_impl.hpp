#pragma once

#include "graph/schedule.hpp"
#include "vision/head/grid_head.hpp"

#include <convoy/core/speed.hpp>

#include <array>
#include <map>
#include <mutex>
#include <tuple>

namespace convoy::net {

/// What the copies of a `Network`, and their runners, share.
class Blueprint {
public:
    Blueprint(std::shared_ptr<Device> device, Model model, const NetworkOptions& options);

    const Schedule& schedule(bool sparse) const { return schedules_[sparse]; }
    /// A step of that schedule on so many streams at once, planned on first use. Null if it takes one at a time.
    /// `radius` is for a step that finds an input's changes, whose plan also takes marks.
    std::shared_ptr<const Plan> plan(bool sparse, std::size_t step, std::int64_t streams,
                                     std::int64_t radius = 0) const;
    PlanOptions plan_options(bool sparse = false) const;
    Speed speed(const Step& step) const;

    std::shared_ptr<Device> device;
    Model model;
    NetworkOptions options;
    std::optional<GridHead> grid_head;

private:
    std::shared_ptr<const Plan> plan(const Step& step) const;

    std::array<Schedule, 2> schedules_;
    mutable std::mutex planning_;
    mutable std::map<std::tuple<bool, std::size_t, std::int64_t, std::int64_t>, std::shared_ptr<const Plan>> plans_;
};

} // namespace convoy::net

struct convoy::Network::Impl : net::Blueprint {
    using Blueprint::Blueprint;
};
