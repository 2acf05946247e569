#include "ops/harness/scoreboard.hpp"

#include <convoy/core/error.hpp>

#include <doctest/doctest.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace convoy::cases {
namespace {

constexpr int most_failures_shown = 10;
constexpr int most_cases_listed = 12;
constexpr std::initializer_list<int> fatal_signals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGALRM};

/// The check in progress, for the signal handler.
struct Running {
    const Kernel* kernel;
    const Case* tested;
    Variant variant;
};
const Running* running = nullptr;

std::string id_of(const Kernel& kernel) { return kernel.op + '/' + kernel.name; }

std::string describe(const Running& check) {
    return text(id_of(*check.kernel), ": ", check.tested->name, " [", check.variant.name(), ']');
}

[[noreturn]] void give_up(const char* cause) {
    std::fprintf(stdout, "FATAL in %s: %s\n", running != nullptr ? describe(*running).c_str() : "the tests", cause);
    std::fflush(stdout);
    std::_Exit(3);
}

/// Formatting text is not safe here, but the program is lost anyway, and the alarm ends a deadlock.
void on_signal(int signal) {
    std::signal(SIGALRM, SIG_DFL);
    alarm(2);
    give_up(signal == SIGALRM ? "it does not finish" : "it crashed");
}

/// The variable holds words between commas. A name must match one of the plain words, if there are any, and none of
/// those that start with a minus.
bool passes(const char* variable, const std::function<bool(std::string_view)>& matches) {
    const char* setting = std::getenv(variable);
    bool restricted = false;
    bool wanted = false;
    for (std::string_view rest = setting != nullptr ? setting : ""; !rest.empty();) {
        const std::string_view word = rest.substr(0, rest.find(','));
        rest.remove_prefix(std::min(rest.size(), word.size() + 1));
        if (word.starts_with('-') && matches(word.substr(1))) {
            return false;
        }
        if (!word.empty() && !word.starts_with('-')) {
            restricted = true;
            wanted = wanted || matches(word);
        }
    }
    return wanted || !restricted;
}

} // namespace

bool is_selected(const Case& tested) {
    return passes("CONVOY_TEST_CASES", [&](std::string_view word) { return tested.name.find(word) != word.npos; });
}

std::vector<const Kernel*> selected_kernels(const Device& device, const Case& tested) {
    std::vector<const Kernel*> kernels;
    for (const Kernel& kernel : device.kernels()) {
        const auto named = [&](std::string_view word) {
            return word == kernel.op || word == kernel.name || word == id_of(kernel);
        };
        if (kernel.op == tested.op->name() && passes("CONVOY_TEST_KERNELS", named)) {
            kernels.push_back(&kernel);
        }
    }
    return kernels;
}

Scoreboard::Scoreboard(unsigned seconds_for_each_check) : seconds_(seconds_for_each_check) {
    for (const int signal : fatal_signals) {
        std::signal(signal, on_signal);
    }
}

Scoreboard::~Scoreboard() {
    alarm(0);
    for (const int signal : fatal_signals) {
        std::signal(signal, SIG_DFL);
    }
    std::string passed;
    std::string summary;
    std::erase_if(scores_, [](const auto& entry) { return entry.second.all.run == 0; });
    if (scores_.empty()) {
        FAIL_CHECK("no kernel ran any case; see CONVOY_TEST_KERNELS and CONVOY_TEST_CASES");
    }
    for (const auto& [kernel, score] : scores_) {
        if (score.all.failed == 0) {
            passed += text(' ', kernel, ' ', score.all.run);
            continue;
        }
        summary += text("FAILED ", kernel, ": ", score.all.failed, " of ", score.all.run, " runs\n  by feature:");
        for (const auto& [feature, count] : score.features) {
            summary += text(' ', feature, ' ', count.failed, '/', count.run, ',');
        }
        summary.back() = '\n';
        int failed_cases = 0;
        for (const auto& [name, count] : score.cases) {
            if (count.failed > 0 && ++failed_cases <= most_cases_listed) {
                summary += text("  ", count.failed, '/', count.run, ' ', name, '\n');
            }
        }
        summary += text("  ", failed_cases, " of ", score.cases.size(), " cases failed\n");
    }
    std::printf("Runs of the kernels that passed:%s\n%s", passed.c_str(), summary.c_str());
    std::fflush(stdout);
}

bool Scoreboard::run(const Kernel& kernel, const Case& tested, const Variant& variant,
                     const std::function<std::optional<Findings>()>& check) {
    const Running current{&kernel, &tested, variant};
    Score& score = scores_[id_of(kernel)];
    running = &current;
    alarm(seconds_);
    std::optional<Findings> findings;
    try {
        findings = check();
    } catch (const Error& error) {
        if (error.kind() == ErrorKind::device_failure) {
            give_up(error.what());
        }
        findings.emplace().note(text("threw: ", error.what()));
    }
    if (findings) {
        record(score, tested, variant, *findings);
    }
    running = nullptr;
    return findings.has_value();
}

void Scoreboard::record(Score& score, const Case& tested, const Variant& variant, const Findings& findings) {
    const int failed = findings.empty() ? 0 : 1;
    const auto add = [&](Count& count) { count = {count.failed + failed, count.run + 1}; };
    add(score.all);
    add(score.cases[tested.name]);
    for (const std::string& feature : variant.features()) {
        add(score.features[feature]);
    }
    if (findings.empty()) {
        CHECK(findings.empty());
        return;
    }
    // Unlike failures are shown, so that one bug does not hide the next.
    const std::string sort = text(name_of(variant.precision), variant.sparse, findings.first_kind());
    if (score.shown.size() < most_failures_shown && score.shown[sort]++ == 0) {
        const std::string message = describe(*running) + findings.report();
        FAIL_CHECK(message);
    }
}

int Scoreboard::runs(const Kernel& kernel) const {
    const auto found = scores_.find(id_of(kernel));
    return found != scores_.end() ? found->second.all.run : 0;
}

} // namespace convoy::cases
