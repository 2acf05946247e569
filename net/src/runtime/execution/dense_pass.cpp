#include "runtime/execution/dense_pass.hpp"

#include "runtime/inputs/sample_input.hpp"

namespace convoy::net {

void DensePass::read_samples(const SampleInput* samples) {
    pass_.read_samples(samples);
    sequences_.clear();
}

const Sequence& DensePass::sequence(std::int64_t stream, Steps which) {
    stream = pass_.options().streams == 1 ? 0 : stream;
    if (const auto made = sequences_.find({stream, which}); made != sequences_.end()) {
        return made->second;
    }
    std::vector<Call> calls;
    std::vector<std::size_t> layers;
    const SampleInput* samples = which == Steps::only_tail ? nullptr : pass_.samples();
    if (std::optional<Call> conversion = samples != nullptr ? samples->conversion(pass_, stream) : std::nullopt) {
        calls.push_back(std::move(*conversion));
        layers.push_back(0);
    }
    const std::vector<Step>& steps = pass_.schedule().steps;
    for (std::size_t step = 0; step < steps.size(); ++step) {
        if (!includes(which, steps[step]) || (samples != nullptr && steps[step].layer == 0)) {
            continue;
        }
        for (auto& [call, part] : pass_.calls(step, stream)) {
            calls.push_back(std::move(call));
        }
        layers.resize(calls.size(), steps[step].layer);
    }
    return sequences_
        .try_emplace({stream, which}, *pass_.blueprint().device, std::move(calls), std::move(layers),
                     scratch_[pass_.lane_of(stream)])
        .first->second;
}

} // namespace convoy::net
