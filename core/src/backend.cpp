#include <convoy/core/backend.hpp>

#include <convoy/core/error.hpp>

#include <algorithm>
#include <charconv>
#include <cstdlib>

namespace convoy {
namespace {

DeviceChoice open_first_available(std::span<const Backend> backends) {
    std::string reasons;
    std::string failures;
    for (const Backend& backend : backends) {
        try {
            return {backend.open(0), failures};
        } catch (const Error& error) {
            reasons += text("; ", backend.name, ": ", error.what());
            if (error.kind() != ErrorKind::unavailable || dynamic_cast<const BrokenDevice*>(&error) != nullptr) {
                failures += text(failures.empty() ? "" : "; ", backend.name, ": ", error.what());
            }
        }
    }
    fail(ErrorKind::unavailable, "no backend is available", reasons);
}

int device_index(std::string_view choice) {
    const std::size_t colon = choice.find(':');
    if (colon == std::string_view::npos) {
        return 0;
    }
    int index = -1;
    const char* end = choice.data() + choice.size();
    const auto parsed = std::from_chars(choice.data() + colon + 1, end, index);
    require(parsed.ptr == end && index >= 0, "backend '", choice, "' needs a device number after the colon");
    return index;
}

} // namespace

std::shared_ptr<Device> select_device(std::span<const Backend> backends, std::string_view choice) {
    return choose_device(backends, choice).device;
}

DeviceChoice choose_device(std::span<const Backend> backends, std::string_view choice) {
    const char* variable = choice.empty() ? std::getenv("CONVOY_BACKEND") : nullptr;
    if (variable != nullptr) {
        choice = variable;
    }
    if (choice.empty() || choice == "auto") {
        return open_first_available(backends);
    }
    const auto backend = std::ranges::find(backends, choice.substr(0, choice.find(':')), &Backend::name);
    if (backend == backends.end()) {
        std::string known;
        for (const Backend& other : backends) {
            known += other.name + ", ";
        }
        fail(ErrorKind::invalid_argument, "unknown backend '", choice,
             variable != nullptr ? "' in CONVOY_BACKEND" : "'", ": choose from ", known, "auto");
    }
    const int index = device_index(choice);
    try {
        return {.device = backend->open(index)};
    } catch (const Error& error) {
        fail(error.kind(), "backend '", choice, "' is not available: ", error.what());
    }
}

BackendStatus probe(const Backend& backend) {
    constexpr int most_devices = 64;
    BackendStatus status{.name = backend.name};
    try {
        for (int index = 0; index < most_devices; ++index) {
            status.devices.push_back(backend.open(index));
        }
    } catch (const Error& error) {
        status.why_missing = status.devices.empty() ? error.what() : "";
    }
    return status;
}

} // namespace convoy
