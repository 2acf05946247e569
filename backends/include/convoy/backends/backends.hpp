#pragma once

#include <convoy/core/backend.hpp>

namespace convoy {

/// Every backend that Convoy has, best first. One that this build lacks says so when it is opened.
std::span<const Backend> builtin_backends();

/// `select_device` among the built-in backends.
std::shared_ptr<Device> open_device(std::string_view choice = {});
/// The same, with the reason if "auto" passed over a GPU that is there.
DeviceChoice choose_device(std::string_view choice = {});

} // namespace convoy
