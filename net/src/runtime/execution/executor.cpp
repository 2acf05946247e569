#include "runtime/execution/executor.hpp"

#include "runtime/execution/lanes.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy::net {
namespace {

std::unique_ptr<Stream> queue_for(Device& device, const RunnerOptions& options) {
    return options.native_stream ? device.borrow_stream(*options.native_stream) : device.create_stream();
}

} // namespace

Executor::Executor(const Blueprint& blueprint, const RunnerOptions& options, std::span<StreamState> states)
    : blueprint_(blueprint), states_(states), streams_(std::ssize(states)), keeps_layers_(options.keep_layers),
      queue_(queue_for(*blueprint.device, options)), ports_(allocate_ports(blueprint, streams_)),
      device_costs_(blueprint, CostModel::On::own_device, streams_, options.keep.has_value()),
      costs_(blueprint.options.mode == Mode::exact
                 ? CostModel(blueprint, CostModel::On::any_device, 1, options.keep.has_value())
                 : device_costs_),
      lanes_(streams_ > 1 && device_costs_.prefers_sequential(streams_) ? lanes_for(*queue_, streams_) : 0),
      pass_modes_(streams_) {
    if (options.rule) {
        sparse_.emplace(Pass(blueprint, ports_, {true, streams_, lanes_, keeps_layers_}), *options.rule,
                        SparsePass::Options{device_costs_.has_free_calls()});
        counters_.emplace(*sparse_, costs_, *queue_);
    }
    if (!options.rule || options.rule->back_off) {
        prepare_dense();
    }
    reads_held_caches_ = reads_held_caches();
    inputs_.emplace(pass(), *queue_, states);
    if (options.keep) {
        auditor_.emplace(blueprint, *queue_, streams_, measure_for(blueprint.model, *options.keep));
        pixel_grid_.emplace(*queue_, blueprint.model.input, inputs().tensor(0, all_streams), streams_);
    }
}

Executor::~Executor() {
    try {
        queue_->synchronize(); // The device may still be using the memory.
    } catch (const Error&) {
        // Nobody is left to read the failed frame.
    }
}

void Executor::prepare_dense() {
    if (dense_) {
        return;
    }
    const bool keep_layers = keeps_layers_ && !sparse_;
    DensePass made(Pass(blueprint_, ports_, {false, streams_, lanes_, keep_layers},
                        sparse_ && !has_lanes() ? sparse_->pass().workspace() : nullptr));
    record_dense(made, steps_);
    dense_.emplace(std::move(made));
}

void Executor::record_dense(DensePass& dense, Steps steps) const {
    for (std::int64_t stream = 0; stream < (has_lanes() ? streams_ : 1); ++stream) {
        dense.sequence(has_lanes() ? stream : all_streams, steps);
    }
}

void Executor::choose_steps(Steps steps) {
    queue_->synchronize(); // The calls that are replaced may still run.
    if (dense_) {
        record_dense(*dense_, steps);
    }
    if (sparse_) {
        sparse_->choose_steps(steps);
    }
    own_batch_.reset();
    steps_ = steps;
    reads_held_caches_ = reads_held_caches();
}

bool Executor::reads_held_caches() const {
    return !has_lanes() && std::ranges::any_of(pass().schedule().steps, [&](const Step& step) {
        return includes(steps_, step) && step.visits_every_pixel() && !step.finds_input_changes();
    });
}

void Executor::start_readback() {
    if (counters_) {
        counters_->start_readback();
    }
}

void Executor::adopt_input_form() {
    const SampleInput* samples = inputs().unify_form();
    if (samples == ports_.samples && !is_changing_form_) {
        return;
    }
    queue_->synchronize();
    is_changing_form_ = true;
    ports_.samples = samples;
    if (dense_) {
        dense_->read_samples(samples);
    }
    if (sparse_) {
        sparse_->read_samples(samples);
    }
    if (pixel_grid_) {
        pixel_grid_->set_source(samples != nullptr ? samples->frame(all_streams) : inputs().tensor(0, all_streams));
    }
    choose_steps(steps_);
    for (StreamState& state : states_) {
        state.wants_refresh |= state.age > 0; // What it published has the other form.
    }
    is_changing_form_ = false;
}

std::optional<FrameCounts> Executor::take_counts(std::int64_t stream) {
    const std::optional<FrameCounts> counts = counters().lagged(stream, states_[stream].age);
    if (counts) {
        sparse_.value().note(stream, *counts);
    }
    return counts;
}

void Executor::submit(std::span<const FrameMode> modes, std::span<const Tensor> frames, bool is_reviewed,
                      std::vector<double>* layer_seconds) {
    start_readback();
    // In a batch, the dense pass would overwrite the cache of a sparse stream, held or not.
    const bool keeps_caches = !has_lanes() && std::ranges::any_of(states_, caches_layers, &StreamState::last_mode);
    const bool runs_apart = keeps_caches && prefers_own_batch(modes);
    const bool refreshes_uncached = keeps_caches && !runs_apart;
    const bool runs_sparse = refreshes_uncached || std::ranges::any_of(modes, caches_layers);
    // The dense pass and audits read the input tensors, and so does `restore_cache` once a skipped tail is enabled.
    if (!sparse_ || modes[0] != FrameMode::sparse || auditor_ || skips_tail() ||
        !sparse_->inputs().compares_every_input()) {
        for (std::size_t input = 0; input < frames.size(); ++input) {
            inputs().copy_in(frames[input], input, 0);
        }
        frames = {};
    }
    if (auditor_ && runs_sparse) {
        auditor_->prepare(ports_.samples != nullptr); // In the first frame, which is slow in any case.
    }
    if (is_reviewed) {
        pixel_grid().start();
    }
    const Launcher launcher{*queue_, layer_seconds};
    if (runs_sparse) {
        run_sparse(launcher, modes, {.uncached = refreshes_uncached, .stale = reads_held_caches_}, frames);
    }
    if (!refreshes_uncached && std::ranges::any_of(modes, is_uncached)) {
        run_uncached(launcher, modes, runs_apart);
    }
    if (counters_) {
        counters_->end_run(modes, states_, runs_sparse);
    }
}

bool Executor::prefers_own_batch(std::span<const FrameMode> modes) const {
    std::int64_t count = 0, groups = 0;
    for (std::size_t stream = 0; stream < modes.size(); ++stream) {
        if (is_uncached(modes[stream])) {
            ++count;
            groups += stream == 0 || !is_uncached(modes[stream - 1]) ? 1 : 0;
        }
    }
    return count > 0 && device_costs_.prefers_own_batch(count, groups, std::ranges::any_of(modes, caches_layers));
}

void Executor::run_uncached(const Launcher& launcher, std::span<const FrameMode> modes, bool apart) {
    prepare_dense();
    if (sparse_) {
        sparse_->prime_and_probe(launcher, modes);
    }
    const bool takes_all = !apart && !device_costs_.prefers_sequential(std::ranges::count_if(modes, is_uncached));
    DensePass& dense = dense_.value();
    if (apart) {
        run_own_batch(launcher, modes);
    } else if (takes_all) {
        launcher.replay(dense.sequence(all_streams, steps_));
    } else {
        for_each_stream(
            launcher, dense.pass(), [&](std::int64_t stream) { return is_uncached(modes[stream]); },
            [&](std::int64_t stream) { launcher.replay(dense.sequence(stream, steps_)); });
    }
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        const bool runs = is_uncached(modes[stream]);
        StreamState& state = states_[stream];
        state.cache_is_stale |= runs || !(has_lanes() || apart);
        state.version += runs || takes_all ? 1 : 0;
        state.totals.dense_pass_frames += runs ? 1 : 0;
    }
}

void Executor::run_own_batch(const Launcher& launcher, std::span<const FrameMode> modes) {
    if (!own_batch_) {
        own_batch_.emplace(blueprint_, DenseBatch::Options{.sizes = device_costs_.batch_sizes(),
                                                           .reads_samples = ports_.samples != nullptr,
                                                           .steps = steps_});
    }
    std::vector<std::int64_t> streams;
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        streams.insert(streams.end(), is_uncached(modes[stream]) ? 1 : 0, stream);
    }
    own_batch_->run_for(launcher, dense_.value().pass(), streams);
}

void Executor::run_sparse(const Launcher& launcher, std::span<const FrameMode> modes, Refreshes refreshes,
                          std::span<const Tensor> frames) {
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        StreamState& state = states_[stream];
        FrameMode mode = modes[stream];
        if (is_uncached(mode) && !refreshes.uncached) {
            mode = FrameMode::hold;
        } else if (mode == FrameMode::hold && refreshes.stale && state.cache_is_stale && state.age > 0) {
            mode = FrameMode::refresh;
        }
        pass_modes_[stream] = mode;
        state.cache_is_stale &= mode == FrameMode::hold;
    }
    sparse_.value().run(launcher, pass_modes_, frames);
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        states_[stream].version += sparse_.value().was_skipped(stream) ? 0 : 1;
    }
}

void Executor::start_audits(std::span<const Auditor::Request> requests) {
    const bool finds_boxes = auditor().measure() == Measure::boxes;
    if (!finds_boxes) {
        enable_tail();
    }
    const Schedule& schedule = pass().schedule();
    auditor().prepare(ports_.samples != nullptr);
    auditor().start(requests, pass().input_tensors(),
                    pass().tensors(finds_boxes ? schedule.box_views() : schedule.outputs));
}

void Executor::skip_tail() {
    if (blueprint_.grid_head && !skips_tail() && !tail_was_read_ && !keeps_layers_) {
        choose_steps(Steps::without_tail);
    }
}

void Executor::enable_tail() {
    tail_was_read_ = true;
    if (!skips_tail()) {
        return;
    }
    prepare_dense();
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        if (StreamState& state = states_[stream]; state.age > 0) {
            // The sparse tail has missed frames, and the dense pass may use the memory of the other sparse layers.
            state.cache_is_stale = state.wants_refresh = true;
            queue_->replay(*dense_.value().sequence(stream, Steps::only_tail).recording);
        }
    }
    choose_steps(Steps::all);
}

std::vector<Tensor> Executor::output_tensors(std::int64_t stream) {
    enable_tail();
    return pass().bind(pass().schedule().outputs, stream);
}

std::vector<Tensor> Executor::box_tensors(std::int64_t stream) const {
    return pass().bind(pass().schedule().box_views(), stream);
}

void Executor::restore_cache(std::int64_t stream) {
    if (!counters_ || !states_[stream].cache_is_stale) {
        return;
    }
    require(std::ranges::none_of(states_, &StreamState::has_new_input),
            "the last frame ran dense and kept no layers; read them before the next upload");
    const std::vector<FrameMode> all_held(streams_, FrameMode::hold);
    start_readback();
    run_sparse({*queue_}, all_held, {.stale = true});
    counters_->end_run(all_held, states_, true);
}

HostTensor Executor::read_layer(std::size_t layer, std::int64_t stream) {
    const Schedule& schedule = pass().schedule();
    if (schedule.layers[layer].is_replaced_by_detector) {
        enable_tail();
    }
    restore_cache(stream);
    const SampleInput* samples = ports_.samples;
    if (layer > 0 || samples == nullptr) {
        return queue_->read(pass().bind(schedule.layer_outputs[layer], stream)).converted(DType::float32);
    }
    const Tensor floats = blueprint_.device->empty(schedule.layer_outputs[0].desc);
    const Call conversion = sample_conversion(sparse_ ? samples->published(stream) : samples->frame(stream), floats,
                                              samples->normalisation());
    queue_->enqueue(conversion);
    return queue_->read(floats).converted(DType::float32);
}

std::vector<std::string> Executor::kernel_names(bool of_dense_pass) {
    const Schedule& schedule = blueprint_.schedule(!of_dense_pass);
    std::vector<std::string> names(schedule.layers.size(), "none");
    const Sequence& sequence =
        of_dense_pass ? dense_.value().sequence(has_lanes() ? 0 : all_streams, steps_) : sparse_.value().sequence();
    for (std::size_t index = 0; index < sequence.layers.size(); ++index) {
        names[sequence.layers[index]] = sequence.recording->calls()[index].plan->kernel_name();
    }
    for (std::size_t step = 0; step < schedule.steps.size(); ++step) {
        if (schedule.steps[step].finds_input_changes()) {
            names[schedule.steps[step].layer] = sparse_.value().inputs().kernel_name(step);
        }
    }
    return names;
}

} // namespace convoy::net
