#pragma once

#include "ops/harness/answers.hpp"
#include "ops/harness/staged.hpp"

namespace convoy::cases {

/// One plan with its tensors staged: a case in one variant on one kernel.
struct Trial {
    Trial(Arena& memory, Answers& answers, const Variant& chosen, std::shared_ptr<const Plan> plan);

    /// Poisons the scratch, runs the call or replays one recording of it, and checks that inputs and guards stay.
    void launch(bool replayed);

    Arena& arena;
    const Case& tested;
    Variant variant;
    const std::vector<Array>& values;
    const std::vector<Target>& targets;
    Call call;
    std::vector<Staged> inputs, outputs;
    Findings findings;

private:
    std::optional<Staged> scratch_guard_;
    std::shared_ptr<const Recording> recording_;
};

/// Runs it twice, enqueued and replayed. Both runs must be right, and the same.
void check_dense(Trial& trial);

/// Runs a refresh and then frames with drawn masks, thresholds and earlier outputs, and holds each to the change rule.
void check_sparse(Trial& trial, Random& random);

} // namespace convoy::cases
