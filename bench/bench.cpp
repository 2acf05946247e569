#include "bench.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <array>
#include <chrono>

namespace convoy::bench {
namespace {

using Recordings = std::vector<std::shared_ptr<const Recording>>;

double microseconds_for_each(Stream& stream, const Recordings& frames, int rounds) {
    stream.synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int round = 0; round < rounds; ++round) {
        for (const auto& frame : frames) {
            stream.replay(*frame);
        }
    }
    stream.synchronize();
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
    return elapsed.count() / static_cast<double>(rounds * frames.size());
}

/// A case on the device, with the result that the device's reference gives.
struct Layer {
    Layer(Stream& stream, const Case& timed, const Variant& variant)
        : source(timed), inputs(resident_inputs(stream, timed, variant)),
          outputs(poisoned_outputs(stream, timed, variant)), expected(poisoned_outputs(stream, timed, variant)) {
        stream.enqueue(cases::prepare_reference(*timed.op, inputs, expected));
        stream.synchronize();
        const std::vector<TensorDesc> descs = descs_of(variant.place_inputs(timed));
        flops = static_cast<double>(timed.op->flops(descs));
        for (const auto& list : {descs, descs_of(variant.place_outputs(timed))}) {
            for (const TensorDesc& desc : list) {
                bytes += static_cast<double>(desc.elements() * size_of(desc.dtype));
            }
        }
    }

    const Case& source;
    std::vector<Input> inputs;
    std::vector<Tensor> outputs, expected;
    double flops = 0, bytes = 0;
    int count = 1;
};

/// Reports nothing when the kernel declines a layer.
void run_layers(const Bench& bench, const std::string& name, std::span<const Layer> layers, const Variant& variant,
                const std::string& kernel) {
    Row row{name};
    std::vector<Call> calls;
    for (const Layer& layer : layers) {
        const auto call = cases::prepare_with(kernel, *layer.source.op, layer.inputs, layer.outputs, variant.options());
        if (!call) {
            return;
        }
        row.scratch = std::max(row.scratch, call->plan->scratch_bytes());
        const int count = layers.size() > 1 ? layer.count : 1;
        calls.insert(calls.end(), count, *call);
        row.flops += count * layer.flops;
        row.bytes += count * layer.bytes;
        for (const Tensor& output : layer.outputs) {
            bench.stream().fill_span(output, cases::poison_byte);
        }
    }
    row.kernels = kernels_of(calls);
    row.microseconds = bench.time({calls});
    cases::Findings findings;
    for (const Layer& layer : layers) {
        findings.set_context(layer.source.name + ": ");
        for (std::size_t index = 0; index < layer.outputs.size() && findings.empty(); ++index) {
            compare_samples(bench.stream(), layer.outputs[index], layer.expected[index],
                            variant.mode == Mode::exact ? 0 : tolerance_of(variant.precision), 16, findings);
        }
    }
    row.fault = findings.report();
    bench.report(row);
}

} // namespace

bool Bench::wants(const std::string& name, Precision precision) const {
    const auto matches = [&](const std::string& filter) { return name.find(filter) != std::string::npos; };
    return std::ranges::count(settings_.precisions, precision) > 0 && std::ranges::any_of(settings_.filters, matches);
}

Variant Bench::variant(Precision precision, Layout layout) const {
    return {.precision = precision,
            .mode = settings_.mode,
            .input_layout = layout,
            .output_layout = layout,
            .pixel_alignment = device().pixel_alignment()};
}

std::vector<std::string> Bench::kernels_to_time(std::string_view op, double flops) const {
    std::vector<std::string> names;
    for (const Kernel& kernel : device().kernels()) {
        if (settings_.all_kernels && kernel.op == op && (kernel.name != "general" || flops < 1e9)) {
            names.push_back(kernel.name);
        }
    }
    return names.empty() ? std::vector{std::string()} : names;
}

double Bench::time(const std::vector<std::vector<Call>>& frames) const {
    Recordings recordings;
    for (const std::vector<Call>& calls : frames) {
        recordings.push_back(device().record(calls));
    }
    const double budget = settings_.milliseconds * 1000;
    double estimate = microseconds_for_each(*stream_, recordings, 1);
    if (estimate < budget) {
        estimate = microseconds_for_each(*stream_, recordings, 2);
    }
    // Starting a replay takes microseconds, so a lone short call is recorded many times over.
    int copies = 1;
    if (frames.size() == 1 && frames[0].size() == 1 && estimate < 200) {
        copies = 16;
        recordings = {device().record(std::vector(copies, frames[0][0]))};
        estimate = microseconds_for_each(*stream_, recordings, 2);
    }
    const double each_round = std::max(estimate, 1.0) * static_cast<double>(frames.size());
    std::vector<double> samples(each_round * 7 < budget ? 7 : 3);
    // On a GPU, several rounds in flight hide the wait for the first.
    const int rounds = std::max(static_cast<int>(budget / 7 / each_round), each_round < 5000 ? 4 : 1);
    for (double& sample : samples) {
        sample = microseconds_for_each(*stream_, recordings, rounds) / copies;
    }
    std::ranges::sort(samples);
    return samples[samples.size() / 2];
}

void Bench::run_cases(const std::string& name, const std::vector<Case>& layers, const Variant& variant,
                      const std::vector<int>& counts) const {
    if (!wants(name, variant.precision)) {
        return;
    }
    std::vector<Layer> resident;
    resident.reserve(layers.size());
    for (const Case& layer : layers) {
        const int count = counts.empty() ? 1 : counts.at(resident.size());
        resident.emplace_back(*stream_, layer, variant).count = count;
    }
    const bool several = layers.size() > 1;
    if (several) {
        run_layers(*this, name, resident, variant, "");
    }
    for (const Layer& layer : several && !settings_.layers ? std::span<Layer>() : std::span(resident)) {
        for (const std::string& kernel : kernels_to_time(layer.source.op->name(), layer.flops)) {
            run_layers(*this, several ? text(name, '/', layer.source.name) : name, {&layer, 1}, variant, kernel);
        }
    }
}

double tolerance_of(Precision precision) {
    return std::array{2e-4, 2e-2, 1e-2, 6e-2, 1e-10}[static_cast<std::size_t>(precision)];
}

std::string kernels_of(const std::vector<Call>& calls) {
    std::vector<std::string> seen;
    std::string joined;
    for (const Call& call : calls) {
        if (std::ranges::count(seen, call.plan->kernel_name()) == 0) {
            joined += seen.empty() ? "" : ",";
            joined += seen.emplace_back(call.plan->kernel_name());
        }
    }
    return joined;
}

} // namespace convoy::bench
