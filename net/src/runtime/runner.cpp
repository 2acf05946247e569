#include "runtime/runner_impl.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/functions.hpp>

#include <algorithm>

namespace convoy {
namespace {

using net::FrameMode;

constexpr std::size_t max_streams = 4096;

std::int64_t checked_streams(std::size_t streams) {
    require(streams >= 1 && streams <= max_streams, "a runner has from 1 to ", max_streams, " streams, not ", streams);
    return static_cast<std::int64_t>(streams);
}

std::unique_ptr<Stream> queue_for(Device& device, const RunnerOptions& options) {
    return options.native_stream ? device.borrow_stream(*options.native_stream) : device.create_stream();
}

net::Ports new_ports(const net::Blueprint& blueprint, std::int64_t streams) {
    const net::Schedule& schedule = blueprint.schedule(true);
    return {net::allocate_for_streams(*blueprint.device, schedule, schedule.inputs, streams),
            net::allocate_for_streams(*blueprint.device, schedule, schedule.outputs, streams),
            net::allocate_for_streams(*blueprint.device, schedule, schedule.taps, streams)};
}

RunnerOptions with_rule(RunnerOptions options, const Network& network) {
    if (options.keep && !options.rule) {
        options.rule = ChangeRule::cautious(network, *options.keep);
    }
    return options;
}

} // namespace

ChangeRule ChangeRule::without_back_off() const {
    ChangeRule rule = *this;
    rule.back_off = false;
    return rule;
}

Runner::Impl::Impl(const Network& chosen, const RunnerOptions& chosen_options)
    : network(chosen), blueprint(*network.impl_), options(chosen_options), streams(checked_streams(options.streams)),
      queue(queue_for(network.device(), options)), ports(new_ports(blueprint, streams)),
      device_costs(blueprint, net::CostModel::On::own_device, streams, options.keep.has_value()),
      costs(blueprint.options.mode == Mode::exact
                ? net::CostModel(blueprint, net::CostModel::On::any_device, 1, options.keep.has_value())
                : device_costs),
      runs_streams_sequentially(streams > 1 && device_costs.prefers_sequential(streams)),
      slots(streams, {std::vector<bool>(ports.inputs.size()), net::BackOff(costs.estimate())}),
      conversions(ports.inputs.size()), seconds(network.layers().size()), modes_(streams), pass_modes_(streams),
      ages_(streams) {
    if (options.rule) {
        sparse.emplace(net::Pass(blueprint, ports, {true, streams, streams, options.keep_layers}), *options.rule,
                       net::SparsePass::Options{runs_streams_sequentially, device_costs.has_free_calls()});
        counters.emplace(*sparse, costs, *queue);
    }
    if (!options.rule || options.rule->back_off) {
        prepare_dense();
    }
}

Runner::Impl::~Impl() {
    try {
        queue->synchronize(); // The device may still be using the memory.
    } catch (const Error&) {
        // Nobody is left to read the failed frame.
    }
}

void Runner::Impl::prepare_dense() {
    if (dense) {
        return;
    }
    const bool keep_layers = options.keep_layers && !sparse;
    const std::int64_t copies = runs_streams_sequentially && !keep_layers ? 1 : streams;
    net::DensePass made(net::Pass(blueprint, ports, {false, streams, copies, keep_layers},
                                  sparse && !runs_streams_sequentially ? sparse->pass().workspace() : nullptr));
    for (std::int64_t stream = 0; stream < (runs_streams_sequentially ? streams : 1); ++stream) {
        made.sequence(runs_streams_sequentially ? stream : net::all_streams, steps);
    }
    dense.emplace(std::move(made));
}

void Runner::Impl::choose_steps(net::Steps which) {
    queue->synchronize(); // The calls that are replaced may still run.
    for (std::int64_t stream = 0; dense && stream < (runs_streams_sequentially ? streams : 1); ++stream) {
        dense->sequence(runs_streams_sequentially ? stream : net::all_streams, which);
    }
    if (sparse) {
        sparse->choose_steps(which);
    }
    steps = which;
}

void Runner::Impl::skip_tail() {
    if (blueprint.grid_head && steps == net::Steps::all && !tail_is_read && !options.keep_layers) {
        choose_steps(net::Steps::without_tail);
    }
}

void Runner::Impl::enable_tail() {
    tail_is_read = true;
    if (steps == net::Steps::all) {
        return;
    }
    prepare_dense();
    for (std::int64_t stream = 0; stream < streams; ++stream) {
        if (Slot& slot = slots[stream]; slot.age > 0) {
            // The sparse tail has missed frames, and the dense calls may use the memory of the other sparse layers.
            slot.is_stale = slot.wants_refresh = true;
            queue->replay(*dense.value().sequence(stream, net::Steps::only_tail).recording);
        }
    }
    choose_steps(net::Steps::all);
}

/// Says whether any stream has a frame to run.
bool Runner::Impl::choose_moves() {
    const auto runs = [&](const Slot& slot) { return slot.has_new_input || streams == 1; };
    for (std::int64_t stream = 0; stream < streams; ++stream) {
        const std::vector<bool>& uploaded = slots[stream].uploaded;
        const auto missing = std::ranges::find(uploaded, false);
        if (runs(slots[stream]) && missing != uploaded.end()) {
            fail(ErrorKind::invalid_argument, "nothing was uploaded to the input '",
                 network.layers()[missing - uploaded.begin()].name, "'",
                 streams > 1 ? text(" of stream ", stream) : "");
        }
    }
    if (std::ranges::none_of(slots, runs)) {
        return false;
    }
    if (counters) {
        counters->begin_run();
    }
    for (std::int64_t stream = 0; stream < streams; ++stream) {
        Slot& slot = slots[stream];
        ages_[stream] = slot.age;
        modes_[stream] = runs(slot) ? FrameMode::dense : FrameMode::hold;
        if (!runs(slot) || !sparse || !counters) {
            continue;
        }
        if (const std::optional<net::FrameCounts> count = counters->count(stream, slot.age - Activity::lag)) {
            slot.activity = {slot.age - Activity::lag, count->changed_share, count->work_share};
            slot.back_off.note(*count);
            sparse->note(stream, *count);
        }
        const std::int64_t period = sparse->rule(stream).refresh_period;
        slot.wants_refresh |= period > 0 && slot.age > 0 && slot.age % period == 0;
        modes_[stream] = slot.back_off.next(sparse->rule(stream).back_off, std::exchange(slot.wants_refresh, false));
    }
    return true;
}

/// Runs the streams whose moves build no state.
void Runner::Impl::run_dense(const net::Launcher& launcher) {
    const std::int64_t count = std::ranges::count_if(modes_, net::is_uncached);
    if (count == 0) {
        return;
    }
    prepare_dense();
    if (sparse) {
        sparse->prime_and_probe(launcher, modes_);
    }
    const bool sequentially = device_costs.prefers_sequential(count);
    if (!sequentially) {
        launcher.replay(dense.value().sequence(net::all_streams, steps));
    }
    for (std::int64_t stream = 0; stream < streams; ++stream) {
        const bool runs = net::is_uncached(modes_[stream]);
        if (runs && sequentially) {
            launcher.replay(dense.value().sequence(stream, steps));
        }
        slots[stream].is_stale |= runs || !runs_streams_sequentially;
        slots[stream].version += runs || !sequentially ? 1 : 0;
        slots[stream].plain_frames += runs ? 1 : 0;
    }
}

/// With `takes_all` it refreshes the streams that are backed off or stale, and otherwise it leaves them alone.
void Runner::Impl::run_sparse(const net::Launcher& launcher, bool takes_all, std::span<const Tensor> frames) {
    for (std::int64_t stream = 0; stream < streams; ++stream) {
        Slot& slot = slots[stream];
        FrameMode mode = modes_[stream];
        if (!takes_all && !net::caches_layers(mode)) {
            mode = FrameMode::hold;
        } else if (mode == FrameMode::hold && slot.is_stale && slot.age > 0) {
            mode = FrameMode::refresh; // Its dense layers run again, and must give the same outputs.
        }
        pass_modes_[stream] = mode;
        slot.is_stale &= mode == FrameMode::hold;
    }
    sparse.value().run(launcher, pass_modes_, frames);
    for (std::int64_t stream = 0; stream < streams; ++stream) {
        slots[stream].version += sparse.value().was_skipped(stream) ? 0 : 1;
    }
}

void Runner::Impl::check_frame(const Tensor& frame, std::size_t input) const {
    const Tensor target = input_tensor(input, 0);
    const std::string& name = network.layers()[input].name;
    require(frame.device().name() == target.device().name(), "the input '", name, "' is on ", frame.device().name(),
            " but the network runs on ", target.device().name());
    if (!is_floating(frame.dtype()) || frame.shape() != target.shape()) {
        fail(ErrorKind::invalid_argument, "the input '", name, "' is ", frame.desc(),
             " but the network was made for floats ", to_string(target.shape()));
    }
}

void Runner::Impl::copy_in(const Tensor& frame, std::size_t input, std::int64_t stream) {
    Call& copy = slots[stream].writes[input];
    if (!copy.plan || copy.arguments.inputs[0].desc() != frame.desc()) {
        copy = prepare(Copy(), {frame}, {input_tensor(input, stream)});
    }
    copy.arguments.inputs[0] = frame;
    queue->enqueue(copy);
}

void Runner::Impl::run(bool timed, std::span<const Tensor> frames) {
    choose_input_form();
    if (!choose_moves()) {
        return;
    }
    // In a batch, the dense calls would overwrite the state of a sparse stream, held or not.
    const auto has_state = [](const Slot& slot) { return net::caches_layers(slot.back_off.last()); };
    const bool runs_sparse = runs_streams_sequentially ? std::ranges::any_of(modes_, net::caches_layers)
                                                       : std::ranges::any_of(slots, has_state);
    const net::Launcher launcher{*queue, timed ? &seconds : nullptr};
    clock.begin_run(modes_, timed);
    try {
        // Dense calls and audits read the input tensors, and so does what restores the layers once a tail wakes.
        if (!sparse || modes_[0] != FrameMode::sparse || watch || steps != net::Steps::all ||
            !sparse->inputs().compares_every_input()) {
            for (std::size_t input = 0; input < frames.size(); ++input) {
                copy_in(frames[input], input, 0);
            }
            frames = {};
        }
        if (watch) {
            watch->before_run();
        }
        if (runs_sparse) {
            run_sparse(launcher, !runs_streams_sequentially, frames);
        }
        if (runs_streams_sequentially || !runs_sparse) {
            run_dense(launcher);
        }
        if (counters) {
            counters->end_run(modes_, ages_, runs_sparse);
        }
    } catch (...) {
        for (std::int64_t stream = 0; stream < streams; ++stream) {
            reset(stream); // Their state is half made.
        }
        throw;
    }
    clock.end_layers();
    timed_runs += timed ? 1 : 0;
    for (std::int64_t stream = 0; stream < streams; ++stream) {
        if (Slot& slot = slots[stream]; modes_[stream] != FrameMode::hold) {
            slot.has_new_input = false;
            ++slot.age;
            ++slot.frames;
            slot.dense_frames += modes_[stream] == FrameMode::sparse ? 0 : 1;
            if (const std::optional<BackOffReason> reason = back_off_reason(stream)) {
                ++slot.backed_off_frames.at(static_cast<std::size_t>(*reason));
            }
        }
    }
    if (watch) {
        watch->after_run();
    }
    clock.end_run();
}

void Runner::Impl::restore_layers(std::int64_t stream) {
    if (!counters || !slots[stream].is_stale) {
        return;
    }
    require(std::ranges::none_of(slots, &Slot::has_new_input),
            "the last frame ran dense and kept no layers; read them before the next upload");
    std::ranges::fill(modes_, FrameMode::hold);
    counters->begin_run();
    run_sparse({*queue}, true);
    counters->end_run(modes_, ages_, true);
}

std::optional<BackOffReason> Runner::Impl::back_off_reason(std::int64_t stream) const {
    if (const net::BackOff& back_off = slots[stream].back_off; back_off.is_backed_off()) {
        return back_off.can_pay() ? BackOffReason::too_much_changes : BackOffReason::cannot_pay;
    }
    return watch && watch->is_unsteady(stream) ? std::optional(BackOffReason::unsteady_picture) : std::nullopt;
}

void Runner::Impl::reset(std::int64_t stream) {
    Slot& slot = slots[stream];
    slot.back_off = net::BackOff(costs.estimate());
    slot.wants_refresh = false;
    slot.age = 0;
    slot.activity.reset();
    if (counters) {
        counters->forget(stream);
    }
    if (watch) {
        watch->reset(stream);
    }
}

Tensor Runner::Impl::input_tensor(std::size_t input, std::int64_t stream) const {
    require(input < ports.inputs.size(), "the network has no input ", input);
    return pass().bind(pass().schedule().inputs[input], stream);
}

std::vector<Tensor> Runner::Impl::output_tensors(std::int64_t stream) {
    enable_tail();
    return pass().bind(pass().schedule().outputs, stream);
}

Runner::Runner(const Network& network, const RunnerOptions& options)
    : impl_(std::make_unique<Impl>(network, with_rule(options, network))) {
    if (options.keep) {
        impl_->watch.emplace(*this, *options.keep);
    }
}
Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

const Network& Runner::network() const { return impl_->network; }
const RunnerOptions& Runner::options() const { return impl_->options; }
std::size_t Runner::stream_count() const { return impl_->slots.size(); }
Stream& Runner::queue() { return *impl_->queue; }

RunnerStream Runner::stream(std::size_t index) {
    require(index < stream_count(), "the runner has no stream ", index, " among its ", stream_count());
    return {*impl_, static_cast<std::int64_t>(index)};
}

void Runner::run() { impl_->run(false); }
void Runner::run_timed() { impl_->run(true); }

void Runner::run(std::span<const Tensor> inputs) {
    require(stream_count() == 1, "a runner with several streams takes frames through `write`");
    std::vector<bool>& uploaded = impl_->slots[0].uploaded;
    require(inputs.size() == uploaded.size(), "the network has ", uploaded.size(), " inputs, not ", inputs.size());
    for (std::size_t input = 0; input < inputs.size(); ++input) {
        impl_->check_frame(inputs[input], input);
    }
    for (std::size_t input = 0; input < inputs.size(); ++input) {
        impl_->note_input(input, 0, false);
    }
    impl_->run(false, inputs);
    uploaded.assign(inputs.size(), false);
}

void Runner::synchronize() {
    impl_->clock.begin_wait();
    impl_->queue->synchronize();
    if (impl_->watch) {
        impl_->watch->synchronize();
    }
    impl_->clock.end_wait();
}

void Runner::reset() {
    for (std::int64_t index = 0; index < impl_->streams; ++index) {
        impl_->reset(index);
    }
}

Statistics Runner::statistics() { return impl_->statistics(0, impl_->streams); }

void Runner::clear_statistics() {
    for (std::int64_t index = 0; index < impl_->streams; ++index) {
        impl_->clear_statistics(index);
    }
    impl_->timed_runs = 0;
    std::ranges::fill(impl_->seconds, 0);
}

void Runner::upload(const HostTensor& frame, Layout layout, std::size_t input) {
    stream(0).upload(frame, layout, input);
}
std::vector<HostTensor> Runner::outputs() { return stream(0).outputs(); }
HostTensor Runner::read_layer(std::size_t layer) { return stream(0).read_layer(layer); }
HostTensor Runner::changed_pixels(std::size_t input) { return stream(0).changed_pixels(input); }

std::vector<HostTensor> Runner::infer(const HostTensor& frame, Layout layout) {
    upload(frame, layout);
    run();
    return outputs();
}

Tensor Runner::input_tensor(std::size_t input) const { return impl_->input_tensor(input, net::all_streams); }
std::vector<Tensor> Runner::output_tensors() const { return impl_->output_tensors(net::all_streams); }

} // namespace convoy
