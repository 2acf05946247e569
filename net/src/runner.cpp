#include <convoy/net/runner.hpp>

#include "network_impl.hpp"
#include "thresholds.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/detect_changes.hpp>

#include <algorithm>
#include <chrono>
#include <numeric>

namespace convoy {
namespace {

constexpr std::int64_t max_radius = 4096;

void check_rule(const ChangeRule& rule) {
    require(rule.level >= 0 && rule.level <= 255, "the level is ", rule.level, " but must be from 0 to 255");
    require(rule.radius >= 0 && rule.radius <= max_radius, "the radius is ", rule.radius, " but must be from 0 to ",
            max_radius);
    require(rule.layer_threshold >= 0 && rule.layer_threshold <= 100, "the layer threshold is ", rule.layer_threshold,
            " but must be from 0 to 100");
}

void interleave_channels(const HostTensor& planar, float* interleaved) {
    const Shape& shape = planar.shape();
    const std::int64_t channels = shape[1];
    const std::int64_t pixels = shape[2] * shape[3];
    constexpr std::int64_t block = 256; // Pixels whose channels stay in the cache while they are gathered.
    const float* source = planar.floats().data();
    for (std::int64_t image = 0; image < shape[0]; ++image) {
        for (std::int64_t first = 0; first < pixels; first += block) {
            const std::int64_t end = std::min(first + block, pixels);
            for (std::int64_t channel = 0; channel < channels; ++channel) {
                for (std::int64_t pixel = first; pixel < end; ++pixel) {
                    interleaved[pixel * channels + channel] = source[channel * pixels + pixel];
                }
            }
        }
        source += channels * pixels;
        interleaved += channels * pixels;
    }
}

} // namespace

struct Runner::Impl {
    Impl(const Network& chosen, const RunnerOptions& chosen_options)
        : network(chosen), options(chosen_options), schedule(shared().schedule(bool(options.changes))),
          stream(network.device().create_stream()), uploaded(schedule.inputs.size()), seconds(schedule.layers.size()) {
        if (options.changes) {
            check_rule(*options.changes);
        }
        if (options.keep_layers) {
            net::assign_memory(schedule, true);
        }
        memory = network.device().allocate(schedule.bytes);
        stream->fill_span({memory, TensorDesc::contiguous(DType::uint8, {schedule.bytes})}, 0);
        for (const net::View& output : schedule.outputs) {
            outputs.push_back(bind(output));
        }
        std::vector<Call> calls = make_calls();
        if (options.changes) {
            add_changes(calls, *options.changes);
        }
        frame = network.device().record(std::move(calls));
        stream->synchronize();
    }

    Impl(const Impl&) = delete;
    Impl& operator=(const Impl&) = delete;

    ~Impl() {
        try {
            stream->synchronize(); // The device may still be using the memory.
        } catch (const Error&) {
            // Nobody is left to read the failed frame.
        }
    }

    const Network::Impl& shared() const { return *network.impl_; }

    Tensor bind(const net::View& view) const {
        return {memory, view.desc, schedule.buffers[view.buffer].offset + view.byte_offset};
    }

    std::vector<Call> make_calls() const {
        const Network::Impl::Plans& plans = shared().plans(bool(options.changes));
        std::vector<Call> calls;
        std::int64_t scratch_bytes = 0;
        for (const net::Step& step : schedule.steps) {
            Call call{plans[calls.size()]};
            if (options.changes && step.sparsity && step.sparsity->threshold == net::ThresholdKind::input_level) {
                call.plan = shared().plan(step, DetectChanges({.radius = options.changes->radius}));
            }
            for (const auto& [view, constant] : step.inputs) {
                call.arguments.inputs.push_back(constant ? Tensor() : bind(view));
            }
            for (const net::View& output : step.outputs) {
                call.arguments.outputs.push_back(bind(output));
            }
            scratch_bytes = std::max(scratch_bytes, call.plan->scratch_bytes());
            calls.push_back(std::move(call));
        }
        const Tensor scratch = network.device().empty(TensorDesc::contiguous(DType::uint8, {scratch_bytes}));
        for (Call& call : calls) {
            call.arguments.scratch = scratch;
        }
        return calls;
    }

    void add_changes(std::vector<Call>& calls, const ChangeRule& rule) {
        std::vector<net::Thresholds::Subject> subjects;
        std::int64_t images = 0;
        for (const net::Step& step : schedule.steps) {
            if (step.sparsity) {
                subjects.push_back({step.sparsity->threshold, bind(step.outputs[0])});
                images += step.outputs[0].desc.shape[0];
            }
        }
        thresholds.emplace(network.device(), subjects, rule, network.model().input.range(), network.options().mode);
        counters = network.device().zeros(TensorDesc::contiguous(DType::int64, {images}));

        std::size_t subject = 0;
        std::int64_t first_counter = 0;
        for (std::size_t index = 0; index < calls.size(); ++index) {
            if (const std::optional<net::Sparsity>& sparsity = schedule.steps[index].sparsity) {
                const std::int64_t count = sparsity->output_mask.desc.shape[0];
                Changes changes{.output = bind(sparsity->output_mask),
                                .threshold = thresholds->of(subject++),
                                .recomputed = counters.slice(0, first_counter, count)};
                for (const auto& [input, mask] : sparsity->input_masks) {
                    changes.inputs.push_back({input, bind(mask)});
                }
                calls[index].arguments.changes = std::move(changes);
                first_counter += count;
            }
        }
    }

    template <class Work> void run_frame(const Work& work) {
        for (std::size_t input = 0; input < uploaded.size(); ++input) {
            require(uploaded[input], "nothing was uploaded to the input '", schedule.layers[input].name, "'");
        }
        // Should the frame fail half way, the next one starts afresh.
        const std::int64_t frame_age = std::exchange(age, 0);
        if (thresholds) {
            thresholds->before_frame(*stream, frame_age);
        }
        work();
        if (thresholds) {
            thresholds->after_frame(*stream, frame_age);
        }
        age = frame_age + 1;
        ++frames;
    }

    void require_frame() const { require(age > 0, "no frame has run since the runner was made or reset"); }

    Network network;
    RunnerOptions options;
    net::Schedule schedule;
    std::unique_ptr<Stream> stream;
    std::shared_ptr<Buffer> memory;
    std::vector<Tensor> outputs;
    std::optional<net::Thresholds> thresholds;
    Tensor counters; ///< Pixels recomputed, for each image of each sparse step.
    std::shared_ptr<const Recording> frame;

    std::vector<bool> uploaded;
    std::vector<float> interleaved;
    std::int64_t age = 0; ///< Frames since the last reset.
    std::int64_t frames = 0;
    std::int64_t timed_frames = 0;
    std::vector<double> seconds;
};

Runner::Runner(const Network& network, const RunnerOptions& options)
    : impl_(std::make_unique<Impl>(network, options)) {}
Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

const Network& Runner::network() const { return impl_->network; }

void Runner::upload(const HostTensor& frame, Layout layout, std::size_t input) {
    require(input < impl_->uploaded.size(), "the network has no input ", input);
    const net::View& target = impl_->schedule.inputs[input];
    const Shape& shape = target.desc.shape;
    const bool is_image = shape.size() == 4;
    const Shape expected = is_image && layout == Layout::nhwc ? net::permuted(shape, {0, 2, 3, 1}) : shape;
    require(bool(frame), "the frame is unset");
    if (frame.dtype() != DType::float32 || frame.shape() != expected) {
        fail(ErrorKind::invalid_argument, "the frame is ", frame.desc(), " but the network was made for float32 ",
             to_string(expected));
    }
    const void* values = frame.data();
    if (is_image && layout == Layout::nchw && shape[1] > 1) {
        impl_->interleaved.resize(frame.elements());
        interleave_channels(frame, impl_->interleaved.data());
        values = impl_->interleaved.data();
    }
    impl_->stream->write_span(impl_->bind(target), values);
    impl_->uploaded[input] = true;
}

void Runner::run() {
    impl_->run_frame([&] { impl_->stream->replay(*impl_->frame); });
}

void Runner::run_timed() {
    using Clock = std::chrono::steady_clock;
    impl_->run_frame([&] {
        synchronize();
        const std::vector<Call>& calls = impl_->frame->calls();
        for (std::size_t index = 0; index < calls.size(); ++index) {
            const Clock::time_point start = Clock::now();
            impl_->stream->enqueue(calls[index]);
            synchronize();
            impl_->seconds[impl_->schedule.steps[index].layer] +=
                std::chrono::duration<double>(Clock::now() - start).count();
        }
    });
    ++impl_->timed_frames;
}

void Runner::synchronize() { impl_->stream->synchronize(); }

std::vector<HostTensor> Runner::outputs() {
    impl_->require_frame();
    std::vector<HostTensor> values;
    for (const Tensor& output : impl_->outputs) {
        values.push_back(impl_->stream->read(output));
    }
    return values;
}

std::vector<HostTensor> Runner::infer(const HostTensor& frame, Layout layout) {
    upload(frame, layout);
    run();
    return outputs();
}

void Runner::reset() { impl_->age = 0; }

Statistics Runner::statistics() {
    Statistics result{.frames = impl_->frames};
    for (const Layer& layer : impl_->schedule.layers) {
        const double seconds = impl_->seconds[result.layers.size()];
        result.layers.push_back({layer, "none", 1, seconds / std::max(1.0, double(impl_->timed_frames))});
    }
    synchronize();
    const HostTensor counters = impl_->counters ? impl_->stream->read(impl_->counters) : HostTensor();
    const auto* counter = static_cast<const std::int64_t*>(counters.data());
    for (std::size_t index = 0; index < impl_->schedule.steps.size(); ++index) {
        const net::Step& step = impl_->schedule.steps[index];
        LayerStatistics& entry = result.layers[step.layer];
        entry.kernel = impl_->frame->calls()[index].plan->kernel_name();
        if (step.sparsity && result.frames > 0) {
            const Shape& shape = step.outputs[0].desc.shape;
            const double recomputed = std::accumulate(counter, counter + shape[0], 0.0);
            entry.share = recomputed / double(shape[0] * shape[2] * shape[3]) / double(result.frames);
            counter += shape[0];
        }
    }
    double all = 0;
    double done = 0;
    for (const LayerStatistics& entry : result.layers) {
        all += double(entry.layer.flops);
        done += double(entry.layer.flops) * entry.share;
    }
    result.work_share = all > 0 ? done / all : result.layers.back().share;
    return result;
}

void Runner::clear_statistics() {
    impl_->frames = impl_->timed_frames = 0;
    std::ranges::fill(impl_->seconds, 0);
    if (impl_->counters) {
        impl_->stream->fill_span(impl_->counters, 0);
    }
}

HostTensor Runner::read_layer(std::size_t layer) {
    require(layer < impl_->schedule.layers.size(), "the network has no layer ", layer);
    const net::View& view = impl_->schedule.layer_outputs[layer];
    require(impl_->options.keep_layers || impl_->schedule.buffers[view.buffer].persistent, "later layers reuse the ",
            "memory of ", impl_->schedule.layers[layer].name, "; make the runner with keep_layers to read it");
    impl_->require_frame();
    return impl_->stream->read(impl_->bind(view)).converted(DType::float32);
}

HostTensor Runner::changed_pixels(std::size_t input) {
    require(input < impl_->uploaded.size() && impl_->schedule.inputs[input].desc.rank() == 4, "input ", input,
            " of the network is not an image");
    impl_->require_frame();
    const Shape& shape = impl_->schedule.inputs[input].desc.shape;
    HostTensor changed(DType::uint8, {shape[0], shape[2], shape[3]});
    auto* pixel = static_cast<std::uint8_t*>(changed.data());
    const net::Step* step = impl_->options.changes ? &impl_->schedule.steps[input] : nullptr;
    if (step == nullptr || !step->sparsity) {
        std::fill_n(pixel, changed.elements(), 1);
        return changed;
    }
    const HostTensor mask = impl_->stream->read(impl_->bind(step->sparsity->output_mask));
    const auto* words = static_cast<const std::uint32_t*>(mask.data());
    for (std::int64_t row = 0; row < shape[0] * shape[2]; ++row, words += mask.shape()[2]) {
        for (std::int64_t column = 0, width = shape[3]; column < width; ++column) {
            *pixel++ = words[column / 32] >> (column % 32) & 1U;
        }
    }
    return changed;
}

} // namespace convoy
