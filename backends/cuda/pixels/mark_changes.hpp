#pragma once

#include "common/mark_changes_task.hpp"
#include "cuda/runtime.hpp"

namespace convoy::cuda {

/// Runs one pass of the task.
void launch_mark_changes(const Launch& launch, const portable::MarkChangesTask& task, std::int64_t count);

} // namespace convoy::cuda
