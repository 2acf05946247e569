#pragma once

#include "cuda/runtime/runtime.hpp"
#include "reference/changes/mark_changes_task.hpp"

namespace convoy::cuda {

/// Runs one pass of the task.
void launch_mark_changes(const Launch& launch, const portable::MarkChangesTask& task, std::int64_t count);

} // namespace convoy::cuda
