#pragma once

#include <convoy/core/device.hpp>

#include <doctest/doctest.h>

#include <filesystem>
#include <functional>

/// Test programs run from the repository's root, on the backend that CONVOY_BACKEND names. They report themselves
/// skipped when that backend is missing, when asked for the suite "data" without CONVOY_DATA, and when `Needs` leaves
/// them no test. A program that runs no test for another reason fails.
namespace convoy::testing {

const std::shared_ptr<Device>& test_device();

/// Decorates a test, which is reported as skipped unless the condition holds: `TEST_CASE("..." * Needs{...})`.
struct Needs {
    const char* what;
    bool (*is_met)();

    void fill(const doctest::TestCaseData& test) const;
};

inline constexpr Needs needs_cpu{"the CPU backend", [] { return test_device()->name() == "cpu"; }};

/// A file under CONVOY_DATA, for tests in the suite "data".
std::filesystem::path data_file(const std::string& relative);

/// The message of the `Error` that `action` throws, or a note that it threw none.
std::string error_of(const std::function<void()>& action);

/// A fresh folder that is removed with its content.
class TemporaryFolder {
public:
    TemporaryFolder();
    ~TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;

    const std::filesystem::path& path() const { return path_; }
    /// Makes a file, and returns its path.
    std::filesystem::path write(const std::string& name, std::string_view content) const;

private:
    std::filesystem::path path_;
};

} // namespace convoy::testing

/// Checks that the expression throws an `Error` whose message holds `part`.
#define CHECK_ERROR(expression, part)                                                                                  \
    do {                                                                                                               \
        const std::string thrown_message = ::convoy::testing::error_of([&] { static_cast<void>(expression); });        \
        CHECK_MESSAGE(thrown_message.find(part) != std::string::npos, thrown_message);                                 \
    } while (false)
