#include "graph/schedule.hpp"

#include <convoy/ops/detect_changes.hpp>

#include <algorithm>

namespace convoy::net {
namespace {

/// Its outputs change by no more than its inputs do, and at little cost.
bool only_moves_data(const Op& op) { return op.traits().moves_data || op.traits().reduces; }

/// A pool that keeps its input's size, as in spatial pyramid pooling, spreads each change over a whole window. Most of
/// those pixels move in only a few channels.
bool spreads_changes(const Step& step) {
    return step.op->name() == Pool2d::op_name && step.outputs[0].desc.shape == step.inputs[0].view.desc.shape;
}

bool can_hold_mask(const TensorDesc& desc) {
    return desc.rank() == 4 && desc.elements() > 0 && std::ranges::max(desc.shape) <= max_extent;
}

/// For each step, whether costly work follows from it. Elsewhere a threshold would lose accuracy and save nothing.
std::vector<bool> find_steps_before_costly_work(const Schedule& schedule) {
    std::vector<std::vector<std::optional<Channels>>> costly_parts(schedule.buffers.size());
    std::vector<bool> steps(schedule.steps.size());
    for (std::size_t index = steps.size(); index-- > 0;) {
        const Step& step = schedule.steps[index];
        steps[index] = std::ranges::any_of(step.outputs, [&](const View& view) {
            return std::ranges::any_of(costly_parts[view.buffer],
                                       [&](const auto& part) { return may_overlap(part, view.channels); });
        });
        const bool costly =
            !only_moves_data(*step.op) && !step.op->traits().elementwise && step.op->runs_sparse(step.input_descs());
        for (const Source& input : step.inputs) {
            if (!input.constant && (costly || steps[index])) {
                costly_parts[input.view.buffer].push_back(input.view.channels);
            }
        }
    }
    return steps;
}

/// Decides which steps run sparse, and connects their masks.
class SparseScheduler {
public:
    SparseScheduler(Schedule& schedule, const Target& target) : schedule_(schedule), target_(target) {}

    void run() {
        const std::vector<bool> before_costly_work = find_steps_before_costly_work(schedule_);
        std::vector<Step> steps = std::exchange(schedule_.steps, {});
        for (std::size_t index = 0; index < steps.size(); ++index) {
            // A tail is lossless, so that its outputs say what the taps do, and audits of those hold for both.
            const bool may_lose = before_costly_work[index] && !steps[index].in_tail;
            add(std::move(steps[index]), may_lose);
        }
    }

private:
    struct Writer {
        std::optional<Channels> channels;
        std::optional<View> mask;
    };
    struct BufferState {
        std::vector<Writer> writers;
        /// It holds arithmetic that has passed no threshold.
        bool unfiltered = false;
        /// Views of it that had no mask, each with its published copy.
        std::vector<std::pair<View, View>> published;
    };

    void add(Step step, bool before_costly_work) {
        if (!step.outputs[0].channels || !can_hold_mask(step.outputs[0].desc) || !takes_every_mask(step)) {
            append(std::move(step));
            return;
        }
        const bool has_masks = std::ranges::any_of(
            step.inputs, [&](const Source& input) { return !input.constant && masks_of(input.view); });
        if (step.layer < schedule_.inputs.size()) {
            detect_changes(step.layer, step.inputs[0].view, step.outputs[0], ThresholdKind::input_level);
        } else if (has_masks || !step.op->traits().elementwise) {
            add_sparse(std::move(step), before_costly_work);
        } else if (step.op->traits().moves_data && before_costly_work && !step.inputs[0].constant) {
            detect_changes(step.layer, step.inputs[0].view, step.outputs[0], threshold_after(step.inputs[0].view));
        } else {
            append(std::move(step)); // Finding the changes would cost as much as the step.
        }
    }

    static bool takes_every_mask(const Step& step) {
        const std::vector<TensorDesc> descs = step.input_descs();
        bool takes = step.op->runs_sparse(descs);
        for (std::size_t index = 0; takes && index < descs.size(); ++index) {
            takes = step.inputs[index].constant || step.op->reach(descs, index);
        }
        return takes;
    }

    void add_sparse(Step step, bool before_costly_work) {
        Sparsity sparsity;
        if (before_costly_work && (!only_moves_data(*step.op) || spreads_changes(step))) {
            sparsity.threshold = ThresholdKind::share_of_rms;
        }
        for (std::size_t index = 0; index < step.inputs.size(); ++index) {
            if (step.inputs[index].constant) {
                continue;
            }
            View& view = step.inputs[index].view;
            if (!masks_of(view)) {
                const bool filters = before_costly_work || (!only_moves_data(*step.op) && !step.in_tail);
                view = published_copy(step.layer, view, filters);
            }
            for (const View& mask : masks_of(view).value_or(std::vector<View>())) {
                sparsity.input_masks.push_back({index, mask});
            }
        }
        step.sparsity = std::move(sparsity);
        append(std::move(step));
    }

    /// Nothing when a part of the view is written densely, or its pixels are not its buffer's.
    std::optional<std::vector<View>> masks_of(const View& view) {
        const std::vector<Writer>& writers = state(view).writers;
        if (!view.channels || writers.empty()) {
            return std::nullopt;
        }
        std::vector<View> masks;
        for (const auto& [channels, mask] : writers) {
            if (!may_overlap(channels, view.channels)) {
                continue;
            }
            if (!mask) {
                return std::nullopt;
            }
            masks.push_back(*mask);
        }
        return masks;
    }

    View published_copy(std::size_t layer, const View& view, bool filters) {
        for (const auto& [source, copy] : state(view).published) {
            if (source.desc == view.desc && source.byte_offset == view.byte_offset) {
                return copy;
            }
        }
        View copy = schedule_.add_buffer(target_.with(view.desc.dtype).image(view.desc.shape));
        detect_changes(layer, view, copy, filters ? threshold_after(view) : ThresholdKind::zero);
        state(view).published.emplace_back(view, copy);
        return copy;
    }

    ThresholdKind threshold_after(const View& view) {
        return state(view).unfiltered ? ThresholdKind::share_of_rms : ThresholdKind::zero;
    }

    void detect_changes(std::size_t layer, const View& from, const View& to, ThresholdKind threshold) {
        append({layer, std::make_shared<const DetectChanges>(), {{from}}, {to}, Sparsity{.threshold = threshold}});
    }

    void append(Step step) {
        std::optional<View> mask;
        if (step.sparsity) {
            schedule_.buffers[step.outputs[0].buffer].persistent = true;
            mask = step.sparsity->output_mask = schedule_.add_buffer(mask_desc(step.outputs[0].desc.shape), true);
        }
        const bool passes_on = std::ranges::any_of(
            step.inputs, [&](const Source& input) { return !input.constant && state(input.view).unfiltered; });
        for (const View& output : step.outputs) {
            state(output).writers.push_back({output.channels, mask});
            state(output).unfiltered |= !mask && (passes_on || !only_moves_data(*step.op));
        }
        schedule_.steps.push_back(std::move(step));
    }

    BufferState& state(const View& view) {
        states_.resize(schedule_.buffers.size());
        return states_[view.buffer];
    }

    Schedule& schedule_;
    const Target& target_;
    std::vector<BufferState> states_;
};

} // namespace

bool Step::visits_every_pixel() const { return !sparsity || op->traits().scans_input; }

void make_inputs_native(Schedule& layout, const Target& target) {
    for (std::size_t input = 0; input < layout.inputs.size(); ++input) {
        View& view = layout.inputs[input];
        const Shape shape = view.desc.shape;
        view.desc = shape.size() == 4 ? target.image(shape) : TensorDesc::contiguous(target.dtype, shape);
        layout.buffers[view.buffer].bytes = view.desc.span_bytes();
        layout.steps[input].inputs[0].view = view;
    }
}

void set_output_form(Schedule& layout, DType dtype, bool channels_last) {
    // The last layers are the copies to the outputs.
    std::size_t layer = layout.layers.size() - layout.outputs.size();
    for (View& view : layout.outputs) {
        view.desc = channels_last && view.desc.rank() == 4 ? TensorDesc::channels_last(dtype, view.desc.shape)
                                                           : TensorDesc::contiguous(dtype, view.desc.shape);
        layout.buffers[view.buffer].bytes = view.desc.span_bytes();
        layout.layer_outputs[layer] = layout.steps[layer].outputs[0] = view;
        ++layer;
    }
}

void leave_outputs_in_place(Schedule& layout, const Target& target) {
    const std::size_t first_copy = layout.layers.size() - layout.outputs.size();
    for (std::size_t output = layout.outputs.size(); output-- > 0;) {
        const auto layer = static_cast<std::ptrdiff_t>(first_copy + output);
        const auto [view, constant] = layout.steps[layer].inputs[0];
        const auto shares_buffer = [buffer = view.buffer](const View& other) { return other.buffer == buffer; };
        if (constant || !view.channels || view.desc != target.image(view.desc.shape) ||
            view.desc.span_bytes() != layout.buffers[view.buffer].bytes ||
            std::ranges::any_of(std::span(layout.layer_outputs).first(layout.inputs.size()), shares_buffer) ||
            std::ranges::any_of(layout.outputs, shares_buffer)) {
            continue;
        }
        layout.buffers[layout.outputs[output].buffer].bytes = 0;
        layout.buffers[view.buffer].persistent = true;
        layout.outputs[output] = view;
        layout.layers.erase(layout.layers.begin() + layer);
        layout.layer_outputs.erase(layout.layer_outputs.begin() + layer);
        std::for_each(layout.steps.begin() + layer, layout.steps.end(), [](Step& later) { --later.layer; });
        layout.steps.erase(layout.steps.begin() + layer);
    }
}

Schedule dense_schedule(Schedule layout) {
    // An input whose layout is that of its upload is uploaded in place.
    for (std::size_t input = layout.inputs.size(); input-- > 0;) {
        const View& taken_in = layout.layer_outputs[input];
        if (taken_in.desc == layout.inputs[input].desc &&
            layout.buffers[taken_in.buffer].bytes == taken_in.desc.span_bytes()) {
            layout.buffers[layout.inputs[input].buffer].bytes = 0;
            layout.buffers[taken_in.buffer].persistent = true;
            layout.inputs[input] = taken_in;
            layout.steps.erase(layout.steps.begin() + static_cast<std::ptrdiff_t>(input));
        }
    }
    return layout;
}

Schedule sparse_schedule(Schedule layout, const Target& target) {
    SparseScheduler(layout, target).run();
    return layout;
}

std::int64_t kept_activation_bytes(const Schedule& schedule) {
    std::int64_t bytes = 0;
    for (const View& input : schedule.inputs) {
        bytes += input.value_bytes();
    }
    for (const Step& step : schedule.steps) {
        const View& output = step.outputs[0];
        if (step.sparsity || std::ranges::count(schedule.outputs, output.buffer, &View::buffer) > 0) {
            bytes += output.value_bytes();
        }
    }
    return bytes;
}

void assign_memory(Schedule& schedule, bool keep_all) {
    struct Tenant {
        Storage* storage = nullptr;
        std::size_t first = static_cast<std::size_t>(-1);
        std::size_t last = 0;

        std::int64_t size() const {
            return (storage->bytes + scratch_alignment - 1) / scratch_alignment * scratch_alignment;
        }
    };
    std::vector<Tenant> tenants;
    for (Storage& storage : schedule.buffers) {
        tenants.push_back({&storage});
    }
    for (std::size_t index = 0; index < schedule.steps.size(); ++index) {
        for (const Source& input : schedule.steps[index].inputs) {
            if (!input.constant) {
                tenants[input.view.buffer].last = index;
            }
        }
        for (const View& output : schedule.steps[index].outputs) {
            Tenant& tenant = tenants[output.buffer];
            tenant.first = std::min(tenant.first, index);
            tenant.last = index;
        }
    }
    std::ranges::stable_sort(tenants, std::greater(), &Tenant::size);
    const auto shares = [&](const Tenant& tenant) { return !keep_all && !tenant.storage->persistent; };

    // Largest first, each in the lowest gap, so that the small late layers keep to the same few cache lines.
    schedule.bytes = 0;
    std::vector<Tenant> placed; // By offset.
    for (const Tenant& tenant : tenants) {
        if (!shares(tenant)) {
            continue;
        }
        std::int64_t offset = 0;
        for (const Tenant& other : placed) {
            if (other.first <= tenant.last && tenant.first <= other.last &&
                other.storage->offset < offset + tenant.size()) {
                offset = std::max(offset, other.storage->offset + other.size());
            }
        }
        tenant.storage->offset = offset;
        placed.insert(std::ranges::upper_bound(placed, offset, {}, [](const Tenant& t) { return t.storage->offset; }),
                      tenant);
        schedule.bytes = std::max(schedule.bytes, offset + tenant.size());
    }
    for (const Tenant& tenant : tenants) {
        if (!shares(tenant)) {
            tenant.storage->offset = std::exchange(schedule.bytes, schedule.bytes + tenant.size());
        }
    }
}

} // namespace convoy::net
