#include "ops/harness/trial.hpp"

#include <convoy/core/error.hpp>

namespace convoy::cases {

Trial::Trial(Arena& memory, Answers& answers, const Variant& chosen, std::shared_ptr<const Plan> plan)
    : arena(memory), tested(answers.tested()), variant(chosen), values(answers.values(chosen)),
      targets(answers.targets(chosen)), call{std::move(plan)} {
    arena.reset();
    Arguments& arguments = call.arguments;
    for (const Placement& placement : variant.place_inputs(tested)) {
        const std::size_t index = arguments.inputs.size();
        if (variant.is_constant(tested.inputs[index])) {
            arguments.inputs.emplace_back();
            continue;
        }
        inputs.emplace_back(arena, placement, nan_byte, text("input ", index)).write(answers.inputs(variant)[index]);
        arguments.inputs.push_back(inputs.back().tensor());
    }
    for (const Placement& placement : variant.place_outputs(tested)) {
        outputs.emplace_back(arena, placement, poison_byte, text("output ", arguments.outputs.size()));
        arguments.outputs.push_back(outputs.back().tensor());
    }
    if (const std::int64_t bytes = call.plan->scratch_bytes()) {
        arguments.scratch = arena.take(bytes);
        scratch_guard_.emplace(arena, Placement{TensorDesc::contiguous(DType::uint8, {0})}, poison_byte,
                               "the memory after the scratch");
        scratch_guard_->erase();
    }
}

void Trial::launch(bool replayed) {
    Stream& stream = arena.stream();
    // A sanitizer finds reads of scratch that was never set, unless it is set here.
    if (call.arguments.scratch && !arena.isolated()) {
        stream.fill_span(call.arguments.scratch, nan_byte);
    }
    if (replayed) {
        recording_ = recording_ ? recording_ : stream.device().record({call});
        stream.replay(*recording_);
    } else {
        stream.enqueue(call);
    }
    stream.synchronize();
    for (Staged& input : inputs) {
        input.check_unchanged(findings);
    }
    if (scratch_guard_) {
        scratch_guard_->check_unchanged(findings);
    }
}

void check_dense(Trial& trial) {
    std::vector<std::vector<double>> first_run;
    for (const bool replayed : {false, true}) {
        trial.findings.set_context("");
        for (Staged& output : trial.outputs) {
            output.erase();
        }
        trial.launch(replayed);
        for (std::size_t output = 0; output < trial.outputs.size(); ++output) {
            trial.findings.set_context(trial.outputs.size() > 1 ? text("output ", output, ": ") : "");
            const Target& target = trial.targets[output];
            const std::vector<double> values = trial.outputs[output].read(trial.findings);
            for (std::size_t index = 0; index < values.size(); ++index) {
                if (!replayed) {
                    target.check(index, values[index], trial.findings);
                } else if (const double first = first_run[output][index]; !same_bits(values[index], first)) {
                    trial.findings.count("a replay differs from the first run", target.shape,
                                         static_cast<std::int64_t>(index),
                                         [&] { return text("is ", digits(values[index]), ", was ", digits(first)); });
                }
            }
            first_run.push_back(values);
        }
        if (!trial.findings.empty()) {
            return;
        }
    }
}

} // namespace convoy::cases
