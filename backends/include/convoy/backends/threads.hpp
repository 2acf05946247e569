#pragma once

#include <convoy/core/device.hpp>

namespace convoy {

inline constexpr int most_threads = 1024;

// These hold for the plans and networks that are made afterwards. Call them before threads share the device. Only
// the CPU backend has threads: other devices are left as they are.

/// The most threads that work on one call, the calling thread among them. Zero is the default: `CONVOY_THREADS`, or
/// else one for each CPU that the affinity mask and the container's quota allow.
void set_threads(Device& device, std::int64_t threads);

/// Runs calls on the calling thread's OpenMP team, at the size that the program has set at the time. It is for programs
/// that alternate between Convoy and their own OpenMP loops, whose idle threads would spin on the cores that Convoy
/// needs.
void use_openmp_threads(Device& device);
/// The same, but only while that team has as many threads as the device, so that OpenMP's settings take none away.
void prefer_openmp_threads(Device& device);

} // namespace convoy
