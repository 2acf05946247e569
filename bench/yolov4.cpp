// YOLOv4 as a whole, on random weights. gpu_peers.py times cuDNN on its convolutions.

#include "bench.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/runner.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>

namespace convoy::bench {
namespace {

Network network_of(const Bench& bench, const Model& model, Mode mode) {
    return {bench.device().shared_from_this(), model, {convoy::Precision::f16, mode}};
}

double median_microseconds(Runner& runner) {
    constexpr int frames = 4;
    std::array<double, 9> samples{};
    for (double& sample : samples) {
        runner.synchronize();
        const auto start = std::chrono::steady_clock::now();
        for (int frame = 0; frame < frames; ++frame) {
            runner.run();
        }
        runner.synchronize();
        sample = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / frames;
    }
    std::ranges::sort(samples);
    return samples[samples.size() / 2];
}

/// Compares the heads with those of exact mode. Roundings add up over a hundred layers, so the bound is wider.
std::string fault_of(const std::vector<HostTensor>& found, const std::vector<HostTensor>& expected) {
    cases::Findings findings;
    for (std::size_t head = 0; head < found.size(); ++head) {
        findings.set_context(text("head ", head, ": "));
        cases::compare_spans(found[head], expected[head], found[head].desc(), findings,
                             4 * tolerance_of(Precision::f16));
    }
    return findings.report();
}

void run_network(const Bench& bench, const std::string& name, const Model& model) {
    const Shape shape = model.graph.shape(model.graph.inputs()[0].value);
    cases::Random random(name);
    const HostTensor frames =
        cases::repeating_values(DType::float32, element_count(shape), cases::uniform(1, 1), false, random)
            .reshaped(shape);
    Runner runner(network_of(bench, model, bench.settings().mode));
    runner.upload(frames);
    Row row{.name = name, .flops = static_cast<double>(runner.network().flops())};
    row.microseconds = median_microseconds(runner);
    row.fault = fault_of(runner.outputs(), Runner(network_of(bench, model, Mode::exact)).infer(frames));
    bench.report(row);
    if (bench.settings().layers) {
        for (int frame = 0; frame < 5; ++frame) {
            runner.run_timed();
        }
        for (const LayerStatistics& each : runner.statistics().layers) {
            bench.report({text(name, '/', each.layer.name), each.kernel, each.seconds * 1e6,
                          static_cast<double>(each.layer.flops)});
        }
    }
}

} // namespace

void yolov4(const Bench& bench) {
    for (const std::int64_t batch : {1, 16}) {
        const std::string name = text("yolov4/f16/b", batch);
        if (bench.wants(name + '/', Precision::f16)) {
            const char* data = std::getenv("CONVOY_DATA");
            require(data != nullptr, name, " reads darknet-cfg/yolov4.cfg under CONVOY_DATA, which is not set");
            run_network(bench, name,
                        load_model(text(data, "/darknet-cfg/yolov4.cfg"),
                                   {.width = 608, .height = 608, .batch = batch, .random_weights_seed = 1}));
        }
    }
}

} // namespace convoy::bench
