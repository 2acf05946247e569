#pragma once

#include <convoy/core/device.hpp>
#include <convoy/core/error.hpp>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace convoy {

/// A device is there, and fails to open.
class BrokenDevice : public Error {
public:
    explicit BrokenDevice(const std::string& message) : Error(ErrorKind::unavailable, message) {}
};

struct Backend {
    std::string name;
    /// Opens the device of that index, or throws `unavailable` with the reason: a `BrokenDevice` if it is there.
    std::function<std::shared_ptr<Device>(int index)> open;
};

/// Opens "NAME", "NAME:INDEX" or "auto", which is the first of `backends` that opens.
/// An empty choice means `CONVOY_BACKEND`, and "auto" when that is unset. A named backend never falls back.
std::shared_ptr<Device> select_device(std::span<const Backend> backends, std::string_view choice = {});

struct DeviceChoice {
    std::shared_ptr<Device> device;
    /// Why "auto" passed over a better device that is there, such as "cuda: out of memory". Empty if it did not.
    std::string fallback_reason;
};

/// `select_device`, with the reason for a fallback.
DeviceChoice choose_device(std::span<const Backend> backends, std::string_view choice = {});

struct BackendStatus {
    std::string name;
    std::vector<std::shared_ptr<Device>> devices;
    std::string why_missing; ///< Set when there are no devices.
};

BackendStatus probe(const Backend& backend);

} // namespace convoy
