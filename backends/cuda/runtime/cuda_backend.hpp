#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cuda {

std::shared_ptr<Device> open_device(int index);

} // namespace convoy::cuda
