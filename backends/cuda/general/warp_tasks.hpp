#pragma once

#include "cuda/runtime/runtime.hpp"

namespace convoy::cuda {

/// Gives each task a warp, whose lanes share its line of values.
template <class Task> void launch_warp_tasks(const Launch& launch, const Task& task, std::int64_t count);

} // namespace convoy::cuda
