#pragma once

#include <filesystem>
#include <optional>

namespace convoy::cpu {

/// How many threads can work at once for the calling thread, by its affinity mask and the process's CPU quota.
int usable_cpus();

/// The CPUs' worth of time that the process's control group and those above it allow, under cgroup v1 or v2. `root`
/// stands for "/".
std::optional<double> cpu_quota(const std::filesystem::path& root);

/// Under `OMP_PROC_BIND`, OpenMP pins the main thread to one place, and new threads inherit that. This lets the calling
/// thread run on all of OpenMP's places.
void undo_openmp_binding();

/// Moves the calling thread to another of its CPUs, if it is on this one. Its affinity mask ends as it was.
void move_off_cpu(int cpu);

} // namespace convoy::cpu
