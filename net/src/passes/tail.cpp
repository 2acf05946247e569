#include "passes/tail.hpp"

#include <algorithm>

namespace convoy::net {

void mark_tail(Schedule& schedule) {
    if (schedule.taps.empty()) {
        return;
    }
    std::vector<std::vector<std::optional<Channels>>> needed(schedule.buffers.size());
    for (const View& tap : schedule.taps) {
        needed[tap.buffer].push_back(tap.channels);
    }
    const auto is_needed = [&](const View& view) {
        return std::ranges::any_of(needed[view.buffer],
                                   [&](const auto& part) { return may_overlap(part, view.channels); });
    };
    for (auto step = schedule.steps.rbegin(); step != schedule.steps.rend(); ++step) {
        step->in_tail = step->layer >= schedule.inputs.size() && std::ranges::none_of(step->outputs, is_needed);
        for (const Source& input : step->inputs) {
            if (!step->in_tail && !input.constant) {
                needed[input.view.buffer].push_back(input.view.channels);
            }
        }
    }
}

void keep_inputs_of_tail(Schedule& layout) {
    mark_tail(layout);
    std::vector<bool> is_loose(layout.buffers.size()); // Written outside the tail, and no tap's.
    for (const Step& step : layout.steps) {
        for (const View& output : step.outputs) {
            is_loose[output.buffer] = is_loose[output.buffer] || !step.in_tail;
        }
    }
    for (const View& tap : layout.taps) {
        is_loose[tap.buffer] = false;
    }
    for (const Step& step : layout.steps) {
        for (const auto& [view, constant] : step.inputs) {
            if (step.in_tail && !constant && is_loose[view.buffer]) {
                is_loose[view.buffer] = false;
                layout.taps.push_back(view);
            }
        }
    }
    for (const View& tap : layout.taps) {
        layout.buffers[tap.buffer].persistent = true;
    }
}

} // namespace convoy::net
