#include "runtime/runner_impl.hpp"

#include "tuning/starting_rules.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy {
namespace {

using net::FrameMode;
using net::Policy;
using net::StreamState;

constexpr std::size_t max_streams = 4096;

RunnerOptions with_rule(RunnerOptions options, const Network& network) {
    if (options.keep && !options.rule) {
        options.rule = ChangeRule::cautious(network, *options.keep);
    }
    return options;
}

std::vector<StreamState> new_states(const Network& network, std::size_t streams) {
    require(streams >= 1 && streams <= max_streams, "a runner has from 1 to ", max_streams, " streams, not ", streams);
    return {streams, StreamState{.has_input = std::vector<bool>(network.model().graph.inputs().size())}};
}

} // namespace

Runner::Impl::Impl(const Network& chosen, const RunnerOptions& chosen_options)
    : network(chosen), options(with_rule(chosen_options, network)), states(new_states(network, options.streams)),
      executor(*network.impl_, options, states), clock(network.device().is_synchronous()),
      layer_seconds(network.layers().size()), counts_(states.size()), modes_(states.size()) {
    std::optional<Policy::AuditSettings> audits;
    if (options.keep) {
        audits = Policy::AuditSettings{.measure = executor.auditor().measure(),
                                       .keep = *options.keep,
                                       .cautious_rule = ChangeRule::cautious(network, *options.keep),
                                       .cost = executor.auditor().cost(),
                                       .coverage = executor.auditor().coverage(),
                                       .grid_columns = executor.pixel_grid().columns(),
                                       .coarse_layers = net::coarse_layers_of(network)};
    }
    if (options.rule) {
        policies.assign(states.size(), Policy(*options.rule, executor.cost_estimate(), audits));
    }
    if (options.rule && executor.cost_estimate().in_batch) {
        batch_back_off_.emplace(executor.cost_estimate(), states.size());
    }
}

void Runner::Impl::run(bool timed, std::span<const Tensor> frames) {
    review();
    executor.adopt_input_form();
    if (!choose_modes()) {
        return;
    }
    clock.begin_run(modes_, timed);
    const bool needs_review = std::ranges::any_of(policies, &Policy::needs_review);
    try {
        executor.submit(modes_, frames, needs_review, timed ? &layer_seconds : nullptr);
    } catch (...) {
        for (std::int64_t stream = 0; stream < std::ssize(states); ++stream) {
            reset(stream); // Their caches are half updated.
        }
        throw;
    }
    clock.end_layers();
    timed_runs += timed ? 1 : 0;
    count_frames();
    run_awaits_review_ = needs_review;
    if (inputs_are_exposed_ || network.device().is_synchronous()) {
        review();
    } else if (!has_detector_) {
        review_before_wait();
    }
    clock.end_run();
}

bool Runner::Impl::choose_modes() {
    const auto runs = [&](const StreamState& state) { return state.has_new_input || states.size() == 1; };
    for (std::size_t stream = 0; stream < states.size(); ++stream) {
        const std::vector<bool>& has_input = states[stream].has_input;
        const auto missing = std::ranges::find(has_input, false);
        if (runs(states[stream]) && missing != has_input.end()) {
            fail(ErrorKind::invalid_argument, "nothing was uploaded to the input '",
                 network.layers()[missing - has_input.begin()].name, "'",
                 states.size() > 1 ? text(" of stream ", stream) : "");
        }
    }
    if (std::ranges::none_of(states, runs)) {
        return false;
    }
    for (std::size_t stream = 0; stream < states.size(); ++stream) {
        const bool counts = runs(states[stream]) && !policies.empty();
        counts_[stream] = counts ? executor.take_counts(std::int64_t(stream)) : std::nullopt;
        modes_[stream] = runs(states[stream]) ? FrameMode::dense : FrameMode::hold;
    }
    const bool batch_is_backed_off = backs_off_batch();
    for (std::size_t stream = 0; stream < states.size(); ++stream) {
        StreamState& state = states[stream];
        if (modes_[stream] == FrameMode::hold) {
            continue;
        }
        if (!policies.empty()) {
            modes_[stream] = policies[stream].next_mode(state.age, counts_[stream],
                                                        std::exchange(state.wants_refresh, false), batch_is_backed_off);
        }
        state.last_mode = modes_[stream];
    }
    return true;
}

bool Runner::Impl::backs_off_batch() {
    if (!batch_back_off_) {
        return false;
    }
    for (std::size_t stream = 0; stream < states.size(); ++stream) {
        const FrameMode latest = states[stream].age > 0 ? states[stream].last_mode : FrameMode::refresh;
        batch_back_off_->note_mode(stream, modes_[stream] == FrameMode::hold ? FrameMode::hold : latest);
        if (const std::optional<net::FrameCounts>& counts = counts_[stream]) {
            batch_back_off_->note_counts(stream, *counts);
        }
    }
    // One stream that has to stay sparse keeps the sparse pass running for all.
    return batch_back_off_->next(std::ranges::all_of(policies, [](const Policy& own) { return own.rule().back_off; }));
}

void Runner::Impl::count_frames() {
    for (std::size_t stream = 0; stream < states.size(); ++stream) {
        if (modes_[stream] == FrameMode::hold) {
            continue;
        }
        StreamState& state = states[stream];
        state.has_new_input = false;
        ++state.age;
        ++state.totals.frames;
        state.totals.dense_frames += modes_[stream] == FrameMode::sparse ? 0 : 1;
        if (const auto reason = policies.empty() ? std::nullopt : policies[stream].back_off_reason()) {
            ++state.totals.backed_off_frames.at(static_cast<std::size_t>(*reason));
        }
    }
}

void Runner::Impl::review_before_wait() {
    // A review waits for the run to begin. That of one frame, with no audit under way, is quick and can do without.
    const std::int64_t frames = std::ssize(modes_) - std::ranges::count(modes_, FrameMode::hold);
    if (run_awaits_review_ && (frames > 1 || executor.auditor().is_busy())) {
        review();
    }
}

void Runner::Impl::review() {
    if (!std::exchange(run_awaits_review_, false)) {
        return;
    }
    executor.pixel_grid().wait();             // So the copies for earlier frames' audits are made too.
    executor.counters().collect_lagged_run(); // So that the next run need not do it first.
    executor.auditor().advance();
    // Audits that are due come first. Finishing one may launch any that has started, and a new one has no copies yet.
    for (std::int64_t stream = 0; stream < std::ssize(states); ++stream) {
        if (policies[stream].audit_is_due(states[stream].age)) {
            const Agreement found = finish_audit(stream);
            policies[stream].note_audit(found, executor.auditor().largest_moving_box(stream));
        }
    }
    std::vector<net::Auditor::Request> audits;
    for (std::int64_t stream = 0; stream < std::ssize(states); ++stream) {
        if (modes_[stream] == FrameMode::hold || !policies[stream].needs_review()) {
            continue;
        }
        const auto [audit, number, changed_rule] =
            policies[stream].review(states[stream].age, executor.pixel_grid().of_stream(stream));
        if (changed_rule) {
            executor.set_rule(stream, policies[stream].rule());
        }
        if (audit != Policy::Audit::none) {
            audits.push_back({stream, audit == Policy::Audit::compare ? std::optional(number) : std::nullopt});
            executor.auditor().forget_result(stream);
            states[stream].has_uncounted_audit = true;
        }
    }
    if (!audits.empty()) {
        executor.start_audits(audits);
    }
}

Agreement Runner::Impl::finish_audit(std::int64_t stream) {
    StreamState& state = states[stream];
    const Agreement found = executor.auditor().finish(stream);
    if (std::exchange(state.has_uncounted_audit, false)) {
        const Agreement shown = policies[stream].proves_nothing(found) ? Agreement{found.measure, found.frames} : found;
        const auto span = double(policies[stream].audited_span());
        state.totals.audited += shown;
        state.totals.loss_over_frames.error += span * shown.loss.error;
        state.totals.loss_over_frames.count += span * shown.loss.count;
        state.totals.audit_cost += found.frames > 0 ? executor.auditor().cost() : 0;
    }
    return found;
}

void Runner::Impl::count_pending_audit(std::int64_t stream) {
    if (states[stream].has_uncounted_audit) {
        executor.queue().synchronize(); // For its copies.
        finish_audit(stream);
    }
}

void Runner::Impl::synchronize() {
    clock.begin_wait();
    review_before_wait();
    executor.queue().synchronize();
    if (options.keep) {
        review();
        if (executor.auditor().is_busy()) {
            executor.queue().synchronize(); // The review may have enqueued an audit's copies.
            executor.auditor().synchronize();
        }
    }
    clock.end_wait();
}

net::InputWriter& Runner::Impl::inputs() {
    review();
    executor.start_readback();
    return executor.inputs();
}

Tensor Runner::Impl::expose_input(std::size_t input, std::int64_t stream) {
    inputs_are_exposed_ = true;
    return inputs().tensor(input, stream);
}

Policy& Runner::Impl::policy(std::int64_t stream) {
    require(!policies.empty(), "a dense runner has no change rule; make it with one");
    review();
    return policies[stream];
}

void Runner::Impl::reset(std::int64_t stream) {
    review();
    StreamState& state = states[stream];
    state.age = 0;
    state.last_mode = FrameMode::hold;
    state.wants_refresh = true; // In case the policy's reset is not reached.
    if (policies.empty()) {
        return;
    }
    executor.counters().forget(stream);
    if (batch_back_off_) {
        batch_back_off_->forget(stream);
    }
    count_pending_audit(stream);
    policies[stream].reset();
    state.wants_refresh = false;
    if (options.keep) {
        executor.set_rule(stream, policies[stream].rule());
    }
}

} // namespace convoy
