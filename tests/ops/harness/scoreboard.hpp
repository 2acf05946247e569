#pragma once

#include "ops/table/findings.hpp"
#include "ops/table/variant.hpp"

#include <convoy/core/device.hpp>

#include <map>

namespace convoy::cases {

/// Whether CONVOY_TEST_CASES lets this case run.
bool is_selected(const Case& tested);
/// The device's kernels for the case that CONVOY_TEST_KERNELS lets run.
std::vector<const Kernel*> selected_kernels(const Device& device, const Case& tested);

/// Runs checks and keeps each kernel's score. Only a kernel's first few failures are shown in full, and the summary
/// says which features and cases the rest had. A crash, a hang or a lost device ends the program with a line "FATAL in
/// OP/KERNEL: ...", since nothing after it could be trusted.
class Scoreboard {
public:
    explicit Scoreboard(unsigned seconds_for_each_check);
    /// Prints the summary, and fails the test if nothing ran.
    ~Scoreboard();
    Scoreboard(const Scoreboard&) = delete;
    Scoreboard& operator=(const Scoreboard&) = delete;

    /// `check` gives nothing when the kernel declines, and so does this give false.
    bool run(const Kernel& kernel, const Case& tested, const Variant& variant,
             const std::function<std::optional<Findings>()>& check);
    int runs(const Kernel& kernel) const;

private:
    struct Count {
        int failed = 0, run = 0;
    };
    struct Score {
        Count all;
        std::map<std::string, Count> features, cases;
        std::map<std::string, int> shown;
    };

    void record(Score& score, const Case& tested, const Variant& variant, const Findings& findings);

    unsigned seconds_;
    std::map<std::string, Score> scores_;
};

} // namespace convoy::cases
