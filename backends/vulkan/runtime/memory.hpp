#pragma once

#include "vulkan/runtime/hardware.hpp"

#include <map>
#include <mutex>

namespace convoy::vulkan {

/// One Vulkan allocation, with a buffer that covers all of it.
struct Block {
    enum class Side { device, host };

    Block(const Hardware& hardware, std::int64_t size, Side side);

    std::shared_ptr<void> counted; ///< Keeps this block in the device's count of allocations.
    Owned<VkDeviceMemory> memory;
    Owned<VkBuffer> buffer;
    std::int64_t bytes;
    std::uint64_t address = 0; ///< The device address.
    void* mapped = nullptr;    ///< The host address, if the memory is mapped.
};

/// A device address in the form that transfer commands take.
struct BufferOffset {
    VkBuffer buffer;
    VkDeviceSize offset;
};

/// Allocates tensors by device address. Small ones share blocks, since a device may allow only 4,096 allocations.
class Heap {
public:
    explicit Heap(const Hardware& hardware) : hardware_(hardware) {}

    void* allocate(std::int64_t bytes);
    /// The range can be reused at once, since all work runs in order. Returns a block to free, if any.
    std::unique_ptr<Block> release(void* address, std::int64_t bytes);
    /// Throws unless the range is in this heap.
    BufferOffset find(const void* address, std::int64_t bytes) const;

private:
    struct Pool {
        std::unique_ptr<Block> block;
        std::map<std::uint64_t, std::int64_t> gaps; ///< The free ranges, by address.
        std::int64_t used = 0;
    };

    const Hardware& hardware_;
    mutable std::mutex mutex_;
    std::map<std::uint64_t, Pool, std::greater<>> pools_; ///< By address, so `lower_bound` finds an address's pool.
};

inline std::uint64_t number_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

} // namespace convoy::vulkan
