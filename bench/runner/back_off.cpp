// Times a model dense, always sparse, and free to back off, as more and more of each frame changes.

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>
#include <convoy/net/runner.hpp>
#include <convoy/ops/functions.hpp>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <random>

namespace {

using namespace convoy;

struct Options {
    std::string model;
    LoadOptions load;
    std::string precision = "f32";
    std::size_t streams = 1;
    int frames = 200;
    int repeats = 3;
    std::vector<double> percents = {0, 2, 10, 30, 60, 100};
};

/// Two frames of noise that differ in a rectangle of that share.
std::array<Tensor, 2> frame_pair(Device& device, const TensorDesc& desc, double share, float range) {
    std::minstd_rand random(1);
    const Shape& shape = desc.shape;
    const auto side = [&](std::size_t axis) { return std::llround(std::sqrt(share) * double(shape[axis])); };
    const HostTensor values(DType::float32, {1, shape[1], shape[2], shape[3]});
    std::array<Tensor, 2> pair;
    for (Tensor& frame : pair) {
        std::int64_t index = 0;
        for (float& value : values.floats()) {
            if (!pair[0] || (index % shape[3] < side(3) && index / shape[3] % shape[2] < side(2))) {
                value = range * static_cast<float>(random() % 256) / 255;
            }
            ++index;
        }
        frame = convert(device.upload(values).broadcast(shape), desc);
    }
    return pair;
}

class Contestant {
public:
    Contestant(const Network& network, const std::optional<ChangeRule>& rule, std::size_t streams)
        : runner(network, {.rule = rule, .streams = streams}) {}

    void load(const std::array<Tensor, 2>& pair) {
        feeds_ = {prepare(Copy(), {pair[0]}, {runner.input_tensor()}),
                  prepare(Copy(), {pair[1]}, {runner.input_tensor()})};
        time(0, 2, true);
        turns_.clear();
    }

    /// The same frames do the same work each time, so the least time that they took is the least disturbed.
    void play(int first, int end) {
        Turn& turn = turns_[first];
        turn.all = std::min(turn.all, time(first, end, true));
        turn.feeding = std::min(turn.feeding, time(first, end, false));
    }

    double seconds() const {
        double sum = 0;
        for (const auto& [first, turn] : turns_) {
            sum += turn.all - turn.feeding;
        }
        return sum;
    }

    Runner runner;

private:
    struct Turn {
        double all = INFINITY;
        double feeding = INFINITY;
    };

    double time(int first, int end, bool runs) {
        const auto began = std::chrono::steady_clock::now();
        for (int frame = first; frame < end; ++frame) {
            runner.queue().enqueue(feeds_[frame % 2]);
            for (std::size_t stream = 0; runs && stream < runner.stream_count(); ++stream) {
                runner.stream(stream).mark_written();
            }
            if (runs) {
                runner.run();
            }
        }
        runner.synchronize();
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
    }

    std::array<Call, 2> feeds_;
    std::map<int, Turn> turns_;
};

/// Turns let a change in the machine's speed reach all alike.
void play_in_turns(std::span<Contestant> contestants, int frames) {
    for (Contestant& contestant : contestants) {
        contestant.runner.reset();
        contestant.runner.clear_statistics();
    }
    const int turn = std::max(frames / 8, 1);
    for (int first = 0; first < frames; first += turn) {
        for (Contestant& contestant : contestants) {
            contestant.play(first, std::min(first + turn, frames));
        }
    }
}

void require_alike(Runner& runner, Runner& dense) {
    const HostTensor given = runner.stream(runner.stream_count() - 1).outputs()[0];
    const HostTensor truth = dense.outputs()[0];
    double errors = 0;
    double squares = 0;
    for (std::int64_t index = 0, count = truth.elements(); index < count; ++index) {
        errors += std::pow(given.get(index) - truth.get(index), 2);
        squares += std::pow(truth.get(index), 2);
    }
    require(errors <= 1e-3 * squares, "a lossless run is off by ", std::sqrt(errors / squares), " of the dense result");
}

void run(const Options& options) {
    const Network network(open_device(), load_model(options.model, options.load), {parse_precision(options.precision)});
    std::array<Contestant, 3> contestants = {{{network, std::nullopt, options.streams},
                                              {network, ChangeRule::lossless().without_back_off(), options.streams},
                                              {network, ChangeRule::lossless(), options.streams}}};
    auto& [dense, sparse, choosing] = contestants;
    std::printf("%s, %zu streams, %s, %s; microseconds for each run, the first included\n", options.model.c_str(),
                options.streams, options.precision.c_str(), network.device().description().c_str());
    std::puts("changed   work      dense     sparse  backing off  over dense  frames dense");
    for (const double percent : options.percents) {
        const auto pair = frame_pair(network.device(), dense.runner.input_tensor().desc(), percent / 100,
                                     network.model().input.range());
        for (Contestant& contestant : contestants) {
            contestant.load(pair);
        }
        for (int repeat = 0; repeat < options.repeats; ++repeat) {
            play_in_turns(contestants, options.frames);
        }
        require_alike(sparse.runner, dense.runner);
        require_alike(choosing.runner, dense.runner);
        const Statistics chosen = choosing.runner.statistics();
        const double scale = 1e6 / options.frames;
        std::printf("%6.0f%% %5.0f%% %10.0f %10.0f %12.0f %11.3f %12.0f%%\n", percent,
                    100 * sparse.runner.statistics().work_share, dense.seconds() * scale, sparse.seconds() * scale,
                    choosing.seconds() * scale, choosing.seconds() / dense.seconds(),
                    100 * double(chosen.dense_frames) / double(chosen.frames));
        std::fflush(stdout);
    }
}

} // namespace

int main(int argc, char** argv) try {
    Options options;
    CLI::App app("Times a model dense, always sparse, and free to back off. CONVOY_BACKEND chooses the device.");
    app.add_option("model", options.model, "A Darknet .cfg or an .onnx file, with one image as its input")->required();
    app.add_option("--width", options.load.width);
    app.add_option("--height", options.load.height);
    app.add_option("--random-weights", options.load.random_weights_seed, "A seed, for a .cfg without weights");
    app.add_option("--precision", options.precision);
    app.add_option("--streams", options.streams);
    app.add_option("--frames", options.frames)->check(CLI::PositiveNumber);
    app.add_option("--repeats", options.repeats)->check(CLI::PositiveNumber);
    app.add_option("--changed", options.percents, "Percentages of each frame")->check(CLI::Range(0, 100));
    CLI11_PARSE(app, argc, argv);
    run(options);
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "convoy-bench-back-off: %s\n", error.what());
    return 1;
}
