// Loops a clip through a sparse float16 runner, and prints the error of some loops against dense runs.

#include "video/video.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>
#include <convoy/net/preprocess.hpp>
#include <convoy/net/runner.hpp>
#include <convoy/ops/functions.hpp>

#include <bit>
#include <cmath>
#include <cstdio>

namespace {

using namespace convoy;

constexpr std::size_t loop_frames = 100;

/// For each of the clip's first frames, a call that makes it the runner's input.
std::vector<Call> load_clip(const std::string& path, Runner& runner) {
    const auto source = video::open_source(path);
    Preprocessor preprocessor(runner.network().model().input);
    std::vector<Call> feeds;
    for (auto picture = source->next(); picture && feeds.size() < loop_frames; picture = source->next()) {
        const Tensor frame = runner.network().device().empty(runner.input_tensor().desc());
        preprocessor.enqueue(runner.queue(), RgbView{picture->to_rgb().rgb.data(), picture->width, picture->height},
                             frame);
        feeds.push_back(prepare(Copy(), {frame}, {runner.input_tensor()}));
    }
    runner.synchronize();
    require(!feeds.empty(), path, " has no frame");
    return feeds;
}

struct Errors {
    double squares = 0;
    double dense_squares = 0;

    void add(const std::vector<HostTensor>& outputs, const std::vector<HostTensor>& dense) {
        for (std::size_t output = 0; output < dense.size(); ++output) {
            const float* given = outputs[output].floats().data();
            for (const double truth : dense[output].floats()) {
                squares += std::pow(*given++ - truth, 2);
                dense_squares += truth * truth;
            }
        }
    }
};

void run(const std::string& model, const std::string& clip, const LoadOptions& size, std::size_t frames,
         const ChangeRule& rule) {
    Runner runner(Network(open_device(), load_model(model, size), {Precision::f16}), rule);
    Runner dense(runner.network());
    const std::vector<Call> feeds = load_clip(clip, runner);
    const std::size_t loops = (frames + feeds.size() - 1) / feeds.size();
    for (std::size_t loop = 1; loop <= loops; ++loop) {
        const bool measures = std::has_single_bit(loop) || loop == loops;
        Errors errors;
        for (const Call& feed : feeds) {
            runner.queue().enqueue(feed);
            runner.stream(0).mark_written();
            runner.run();
            if (measures) {
                errors.add(runner.outputs(), dense.infer(runner.queue().read(runner.input_tensor())));
            }
        }
        if (measures) {
            require(std::isfinite(errors.squares), "an output of loop ", loop, " is not finite");
            std::printf("loop %zu, to frame %zu: the error is %.5f of the outputs' RMS\n", loop, loop * feeds.size(),
                        std::sqrt(errors.squares / errors.dense_squares));
            std::fflush(stdout);
        }
    }
}

} // namespace

int main(int argc, char** argv) try {
    require(argc == 6 || argc == 7, "the arguments are MODEL CLIP WIDTH HEIGHT FRAMES [REFRESH_PERIOD]");
    ChangeRule rule = ChangeRule::typical().without_back_off();
    if (argc == 7) {
        rule.refresh_period = std::stoll(argv[6]);
    }
    run(argv[1], argv[2], {.width = std::stoll(argv[3]), .height = std::stoll(argv[4])}, std::stoul(argv[5]), rule);
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "convoy-bench-drift: %s\n", error.what());
    return 1;
}
