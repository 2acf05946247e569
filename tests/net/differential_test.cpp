// Random graphs on random clips, run in ways that must agree.

#include "graph/program.hpp"
#include "net/aligned_device.hpp"
#include "net/nodes.hpp"
#include "net/random_clip.hpp"
#include "net/random_graph.hpp"
#include "passes/separable_blocks.hpp"
#include "passes/upsampled_reads.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>
#include <convoy/ops/norms.hpp>
#include <convoy/ops/separable_conv2d.hpp>
#include <convoy/ops/update_thresholds.hpp>
#include <convoy/ops/upsampled_conv2d.hpp>

#include <atomic>
#include <bit>
#include <sstream>
#include <thread>

namespace convoy::testing {
namespace {

using detail::UpdateThresholds;

using cases::Random;

void for_each_seed(const std::function<void(unsigned, Random&)>& check) {
    const char* const asked = std::getenv("CONVOY_TEST_GRAPHS");
    std::istringstream range(asked != nullptr ? asked : "0-59");
    unsigned first = 0;
    unsigned last = 0;
    char dash = 0;
    range >> first >> dash >> last;
    REQUIRE_MESSAGE((range && dash == '-' && first <= last), "CONVOY_TEST_GRAPHS is FIRST-LAST, such as 0-9999");
    std::atomic<unsigned> next = first;
    const auto work = [&] {
        for (unsigned seed = next++; seed <= last; seed = next++) {
            INFO("CONVOY_TEST_GRAPHS=", seed, "-", seed);
            Random random("clip " + std::to_string(seed));
            CHECK_NOTHROW(check(seed, random));
        }
    };
    // A GPU waits for the host's reference most of the time, and processes that share one take turns.
    const bool is_long_on_gpu = asked != nullptr && test_device()->name().starts_with("cuda");
    std::vector<std::jthread> others;
    while (is_long_on_gpu && others.size() + 1 < std::thread::hardware_concurrency()) {
        others.emplace_back(work);
    }
    work();
}

const std::shared_ptr<Device>& cpu() {
    static const std::shared_ptr<Device> device = open_device("cpu");
    return device;
}

/// The CPU also runs with a GPU's layouts.
std::shared_ptr<Device> device_for(unsigned seed) {
    return seed % 2 == 1 && test_device()->name() == "cpu" ? std::make_shared<AlignedDevice>(16) : test_device();
}

ChangeRule some_rule(Random& random) {
    return {.level = random.pick<float>({0, 3, 16}),
            .radius = random.integer(0, 3),
            .layer_threshold = random.pick<float>({0.02F, 0.1F, 0.5F}),
            .back_off = false,
            .adaptive = random.chance(0.4),
            .sweep_period = random.pick<std::int64_t>({8, 11, 200}),
            .taper = random.pick<float>({1, 0.1F})};
}

/// Every output of every stream after every frame.
std::vector<HostTensor> play(const Network& network, const std::optional<ChangeRule>& rule, const Clip& clip) {
    Runner runner(network, {.rule = rule, .streams = clip[0].size()});
    std::vector<HostTensor> outputs;
    for (const std::vector<Turn>& frame : clip) {
        run_frame(runner, frame);
        for (std::size_t stream = 0; stream < frame.size(); ++stream) {
            std::ranges::move(runner.stream(stream).outputs(), std::back_inserter(outputs));
        }
    }
    return outputs;
}

/// Empty when all bits agree, NaN payloads aside.
std::string first_difference(const std::vector<HostTensor>& found, const std::vector<HostTensor>& expected) {
    const auto same = [](float a, float b) {
        return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b) || (std::isnan(a) && std::isnan(b));
    };
    for (std::size_t index = 0; index < expected.size(); ++index) {
        const std::span<float> values = found[index].floats();
        const std::span<float> right = expected[index].floats();
        if (const auto [value, wanted] = std::ranges::mismatch(values, right, same); value != values.end()) {
            return text("output ", index, " has ", *value, " for ", *wanted, " at ", value - values.begin());
        }
    }
    return {};
}

/// Recomputes each layer of a stream on the CPU from what the stream has stored for the layer's inputs.
class StoredValues {
public:
    StoredValues(const Network& network, ChangeRule rule) : network_(network), rule_(std::move(rule)) {
        const Precision precision = network.options().precision;
        dtype_ = precision == Precision::f16    ? DType::float16
                 : precision == Precision::bf16 ? DType::bfloat16
                                                : DType::float32;
        program_ = net::fuse(network.model().graph);
        net::assign_storage_types(program_, dtype_);
        for (const auto pass : {net::fuse_separable_blocks, net::read_upsamplings_in_place}) {
            pass(program_, network.device(), {dtype_, network.device().pixel_alignment()},
                 {.mode = network.options().mode});
        }
    }

    void check(RunnerStream stream, const std::vector<HostTensor>& inputs) {
        std::vector<HostTensor> values = program_.constants;
        for (std::size_t input = 0; input < inputs.size(); ++input) {
            const HostTensor stored = stream.read_layer(input);
            // The stored frame is rounded, and the level allows for that.
            const double rounding = dtype_ == DType::float32 ? 1e-5 : 0x1p-7;
            // An adaptive rule's limit for a single value is twice the level, and noise raises it threefold at most.
            const double level = rule_.level * (rule_.adaptive ? 6 : 1);
            CHECK(largest_difference(stored, inputs[input]) <= level / 255 + rounding);
            values[program_.inputs[input].value.index] = stored.converted(dtype_);
        }
        for (const Node& node : program_.nodes) {
            const DType dtype = program_.dtype(node.outputs[0]);
            HostTensor fresh = recompute(node, values, dtype);
            const auto layer = std::ranges::find(network_.layers(), node.name, &Layer::name);
            if (node.op() != nullptr && layer != network_.layers().end()) {
                const HostTensor stored = stream.read_layer(layer - network_.layers().begin());
                compare(*layer, stored, fresh.converted(DType::float32));
                fresh = stored.converted(dtype);
            }
            values[node.outputs[0].index] = fresh;
        }
    }

private:
    HostTensor recompute(const Node& node, std::vector<HostTensor> values, DType dtype) const {
        if (const auto* block = node.op<SeparableConv2d>()) {
            return as_three_convolutions(*block, node, values);
        }
        if (!node.op<Conv2d>() && !node.op<UpsampledConv2d>() && !node.op<LayerNorm>()) {
            for (const Value input : node.inputs) {
                values[input.index] = values[input.index].converted(dtype);
            }
        }
        return evaluate_node(*cpu(), node, values, program_.shape(node.outputs[0]), Mode::exact);
    }

    /// The same bits as the block's own exact form, which takes seconds where the CPU has only the general kernel.
    static HostTensor as_three_convolutions(const SeparableConv2d& block, const Node& node,
                                            const std::vector<HostTensor>& values) {
        const SeparableConv2dOptions& options = block.options();
        const SeparableConv2dOperands& operands = block.operands();
        const auto input = [&](std::size_t index) { return values[node.inputs[index].index]; };
        Tensor image = cpu()->upload(input(0));
        const auto convolve = [&](const Conv2dOptions& layer, std::size_t weight, bool adds) {
            std::vector<Input> inputs{image, input(weight), input(weight + 1)};
            if (adds) {
                inputs.emplace_back(cpu()->upload(input(operands.residual_index())));
            }
            image = evaluate(Conv2d(layer, {.bias = true, .residual = adds}), inputs, {.mode = Mode::exact})[0];
        };
        if (operands.expansion) {
            convolve({.activation = options.expansion_activation}, 1, false);
        }
        convolve({options.stride, options.padding, options.dilation, image.shape()[1], options.depthwise_activation},
                 operands.depthwise_index(), false);
        convolve({.activation = options.activation, .residual_activation = options.residual_activation},
                 operands.projection_index(), operands.residual);
        return cpu()->create_stream()->read(image);
    }

    void compare(const Layer& layer, const HostTensor& stored, const HostTensor& fresh) {
        const std::int64_t count = stored.elements() / stored.shape()[0], channels = stored.shape()[1];
        const double spread = root_mean_square(fresh);
        std::vector<double>& largest_rms = largest_rms_[layer.name];
        largest_rms.resize(stored.shape()[0]);
        for (std::int64_t image = 0; image < stored.shape()[0]; ++image) {
            const std::span<float> values = stored.floats().subspan(image * count, count);
            const std::span<float> right = fresh.floats().subspan(image * count, count);
            const double threshold = layer.has_threshold ? rule_.layer_threshold * largest_rms[image] * (1 + 1e-5) : 0;
            // The RMS over a pixel's channels, of which it counts as having nine or more, is within a third of the
            // threshold and 0.2%.
            std::vector<double> squares(count / channels);
            for (std::int64_t index = 0; index < count; ++index) {
                const double allowed = rounding() * (std::abs(right[index]) + spread + 1);
                const double error = std::max(std::abs(double{values[index]} - right[index]) - allowed, 0.0);
                squares[index % squares.size()] += error * error;
            }
            const auto rms_of = [&](double sum) {
                return std::sqrt(sum / double(std::max<std::int64_t>(channels, 9)));
            };
            const auto stale =
                std::ranges::find_if_not(squares, [&](double sum) { return rms_of(sum) <= threshold / 3 * 1.002; });
            if (stale != squares.end()) {
                FAIL_CHECK(text(layer.name, " (", layer.op, ") is off by an RMS of ", rms_of(*stale), " at pixel ",
                                stale - squares.begin(), " of image ", image, "; its threshold is ", threshold));
            }
            largest_rms[image] = std::max(largest_rms[image], sampled_rms(values, stored.shape()));
        }
    }

    /// What fast mode may differ by, for each unit of a layer's values.
    double rounding() const {
        if (network_.options().mode == Mode::exact) {
            return 0;
        }
        switch (network_.options().precision) {
        case Precision::f32: return 0x1p-17;
        case Precision::bf16: return 0x1p-5;
        default: return 0x1p-8;
        }
    }

    /// As `UpdateThresholds` defines it, of one NCHW image.
    static double sampled_rms(std::span<const float> image, const Shape& shape) {
        const std::int64_t step = UpdateThresholds::sample_step(shape);
        const std::int64_t channels = shape[1];
        const std::int64_t pixels = shape[2] * shape[3];
        double sum = 0;
        for (std::int64_t sample = 0; sample < UpdateThresholds::samples; ++sample) {
            const std::int64_t element = sample * step % (channels * pixels);
            const double value = image[element % channels * pixels + element / channels];
            sum += value * value;
        }
        return std::sqrt(sum / UpdateThresholds::samples);
    }

    Network network_;
    ChangeRule rule_;
    DType dtype_;
    net::Program program_;
    /// By layer and image, over the earlier frames. No threshold can have come from more.
    std::map<std::string, std::vector<double>> largest_rms_;
};

} // namespace

TEST_SUITE("differential") {
    TEST_CASE("In exact mode a random graph has the same bits dense and sparse, and on the CPU") {
        for_each_seed([](unsigned seed, Random& random) {
            using enum Precision;
            const Graph graph = random_graph(seed);
            const NetworkOptions options{.precision = random.pick<Precision>({f32, f32, f16, bf16}),
                                         .mode = Mode::exact,
                                         .outputs_in_place = random.chance(0.3)};
            const Network network(device_for(seed), graph, options);
            const Network reference(cpu(), graph, options);
            const Clip clip = random_clip(graph, random, random.chance(0.7));
            const std::vector<HostTensor> dense = play(reference, std::nullopt, clip);

            ChangeRule lossless = ChangeRule::lossless();
            lossless.back_off = random.chance(0.2);
            CHECK(first_difference(play(network, lossless, clip), dense) == "");
            if (seed % 2 == 1 || network.device().name() != "cpu") {
                CHECK(first_difference(play(network, std::nullopt, clip), dense) == "");
                const ChangeRule rule = some_rule(random);
                CHECK(first_difference(play(network, rule, clip), play(reference, rule, clip)) == "");
            }
        });
    }

    TEST_CASE("Each pixel that a random graph stores is within its limit of a fresh one") {
        for_each_seed([](unsigned seed, Random& random) {
            using enum Precision;
            const Graph graph = random_graph(seed, NodeKinds::masked);
            const bool is_exact = random.chance(0.4) && !test_device()->name().starts_with("vulkan");
            const Precision precision = random.pick<Precision>({f32, f16, bf16, is_exact ? f32 : tf32});
            const Network network(device_for(seed), graph, {precision, is_exact ? Mode::exact : Mode::fast});
            INFO(std::string(name_of(precision)), std::string(is_exact ? ", exact" : ", fast"));
            const Clip clip = random_clip(graph, random, true);
            const ChangeRule rule = random.chance(0.2) ? ChangeRule::lossless().without_back_off() : some_rule(random);

            Runner runner(network, {.rule = rule, .streams = clip[0].size()});
            std::vector<StoredValues> streams(clip[0].size(), StoredValues(network, rule));
            std::vector<std::vector<HostTensor>> inputs(streams.size());
            for (const std::vector<Turn>& frame : clip) {
                run_frame(runner, frame);
                for (std::size_t stream = 0; stream < streams.size(); ++stream) {
                    inputs[stream] = frame[stream].inputs.empty() ? inputs[stream] : frame[stream].inputs;
                    streams[stream].check(runner.stream(stream), inputs[stream]);
                }
            }
        });
    }
}

} // namespace convoy::testing
