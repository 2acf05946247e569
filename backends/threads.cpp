#include <convoy/backends/threads.hpp>

#include "cpu/runtime/cpu_device.hpp"

#include <convoy/core/error.hpp>

namespace convoy {

static_assert(most_threads == cpu::Threads::most);

void set_threads(Device& device, std::int64_t threads) {
    require(threads >= 0 && threads <= most_threads, "`threads` is from 0 to ", most_threads, ", not ", threads);
    cpu::set_threads(device, {.count = static_cast<int>(threads)});
}

void use_openmp_threads(Device& device) { cpu::set_threads(device, {.from_openmp = true}); }

void prefer_openmp_threads(Device& device) {
    if (device.name() == "cpu") {
        cpu::set_threads(device, {.count = cpu::threads_of(device).count, .prefers_openmp = true});
    }
}

} // namespace convoy
