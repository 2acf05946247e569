#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cpu {

/// The threads that a device's plans run on.
struct Threads {
    static constexpr int most = 1024;

    int count = 0;               ///< With the calling thread.
    bool from_openmp = false;    ///< The calling thread's OpenMP team, in place of `count` of Convoy's own.
    bool prefers_openmp = false; ///< That team, whenever it has `count` threads.
};

std::shared_ptr<Device> open_device(int index);
std::vector<Kernel> kernel_table();

/// A count of zero asks for the default. It does nothing to another backend's device.
void set_threads(Device& device, Threads threads);
/// The default, for a device that only borrows this backend's kernels.
Threads threads_of(const Device& device);

} // namespace convoy::cpu
