#define DOCTEST_CONFIG_IMPLEMENT
#include "support/testing.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iostream>

namespace convoy::testing {
namespace {

constexpr int skipped = 77;

std::string data_folder() {
    const char* folder = std::getenv("CONVOY_DATA");
    return folder != nullptr ? folder : "";
}

/// Most GPUs flush subnormal numbers under Vulkan. Lavapipe does too if its threads inherit that from their maker.
std::shared_ptr<Device> open_test_device() {
#ifdef __SSE__
    if (const char* name = std::getenv("CONVOY_BACKEND"); name != nullptr && std::string(name).starts_with("vulkan")) {
        constexpr unsigned flush_inputs_and_results = 0x8040;
        const unsigned usual = _mm_getcsr();
        _mm_setcsr(usual | flush_inputs_and_results);
        std::shared_ptr<Device> device = open_device();
        _mm_setcsr(usual);
        return device;
    }
#endif
    return open_device();
}

/// By the test's name.
std::vector<std::pair<std::string, Needs>>& all_needs() {
    static std::vector<std::pair<std::string, Needs>> needs;
    return needs;
}

/// False when every need is met.
bool skip_unmet_needs(doctest::Context& context) {
    bool skips = false;
    for (auto [name, needs] : all_needs()) {
        if (!needs.is_met()) {
            std::cout << "Skipped, since it needs " << needs.what << ": " << name << '\n';
            std::ranges::replace(name, ',', '?'); // A comma would end the pattern.
            context.addFilter("test-case-exclude", name.c_str());
            skips = true;
        }
    }
    return skips;
}

bool ran_no_test = false;

/// It hears nothing of a run that only lists or counts the tests.
struct RunListener : doctest::IReporter {
    explicit RunListener(const doctest::ContextOptions& /*options*/) {}
    void test_run_end(const doctest::TestRunStats& run) override { ran_no_test = run.numTestCasesPassingFilters == 0; }

    void report_query(const doctest::QueryData& /*query*/) override {}
    void test_run_start() override {}
    void test_case_start(const doctest::TestCaseData& /*test*/) override {}
    void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
    void test_case_end(const doctest::CurrentTestCaseStats& /*test*/) override {}
    void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
    void test_case_skipped(const doctest::TestCaseData& /*test*/) override {}
    void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
    void subcase_end() override {}
    void log_assert(const doctest::AssertData& /*assertion*/) override {}
    void log_message(const doctest::MessageData& /*message*/) override {}
};
REGISTER_LISTENER("run", 1, RunListener);

} // namespace

void Needs::fill(const doctest::TestCaseData& test) const { all_needs().emplace_back(test.m_name, *this); }

const std::shared_ptr<Device>& test_device() {
    static const std::shared_ptr<Device> device = open_test_device();
    return device;
}

std::filesystem::path data_file(const std::string& relative) { return std::filesystem::path(data_folder()) / relative; }

std::string error_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return "(nothing was thrown)";
}

TemporaryFolder::TemporaryFolder() {
    std::string pattern = (std::filesystem::temp_directory_path() / "convoy-test-XXXXXX").string();
    require(mkdtemp(pattern.data()) != nullptr, "cannot make ", pattern);
    path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::string& name, std::string_view content) const {
    std::ofstream(path_ / name, std::ios::binary) << content;
    return path_ / name;
}

} // namespace convoy::testing

int main(int argc, char** argv) {
    using namespace convoy::testing;
    try {
        test_device();
    } catch (const convoy::Error& error) {
        std::cout << error.what() << '\n';
        return error.kind() == convoy::ErrorKind::unavailable ? skipped : 1;
    }
    doctest::Context context(argc, argv);
    if (data_folder().empty()) {
        if (std::any_of(argv, argv + argc, [](std::string_view argument) { return argument == "--test-suite=data"; })) {
            std::cout << "CONVOY_DATA is not set\n";
            return skipped;
        }
        context.addFilter("test-suite-exclude", "data");
    }
    const bool skips = skip_unmet_needs(context);
    const int status = context.run();
    if (ran_no_test) {
        std::cout << "No test ran\n";
        return skips ? skipped : 1;
    }
    return status;
}
