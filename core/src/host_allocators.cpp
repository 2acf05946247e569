#include "host_allocators.hpp"

#include <convoy/core/allocator.hpp>
#include <convoy/core/error.hpp>

#include <map>
#include <mutex>

namespace convoy {
namespace {

struct Allocators {
    std::mutex mutex;
    std::map<std::weak_ptr<Device>, std::shared_ptr<const Allocator>, std::owner_less<>> by_device;
};

Allocators& allocators() {
    static auto* const all = new Allocators; // Never destroyed: the host may allocate while it exits.
    return *all;
}

std::shared_ptr<const Allocator> allocator_of(Device& device) {
    const std::scoped_lock lock(allocators().mutex);
    const auto found = allocators().by_device.find(device.weak_from_this());
    return found != allocators().by_device.end() ? found->second : nullptr;
}

} // namespace

void set_allocator(Device& device, Allocator allocator) {
    const std::scoped_lock lock(allocators().mutex);
    std::erase_if(allocators().by_device, [](const auto& entry) { return entry.first.expired(); });
    allocators().by_device[device.shared_from_this()] =
        allocator ? std::make_shared<const Allocator>(std::move(allocator)) : nullptr;
}

std::shared_ptr<void> allocate_from_host(Device& device, std::int64_t bytes) {
    const std::shared_ptr<const Allocator> allocator = allocator_of(device);
    if (!allocator) {
        return nullptr;
    }
    // Kernels may read to the end of an aligned vector.
    const std::int64_t spare = -bytes & (scratch_alignment - 1);
    std::shared_ptr<void> memory = bytes <= INT64_MAX - spare ? (*allocator)(bytes + spare) : nullptr;
    if (!memory) {
        fail(ErrorKind::out_of_memory, device.name(), ": the host's allocator refused ", bytes, " bytes");
    }
    require(reinterpret_cast<std::uintptr_t>(memory.get()) % scratch_alignment == 0, device.name(),
            ": the host's allocator gave an address that is no multiple of ", scratch_alignment);
    return memory;
}

} // namespace convoy
