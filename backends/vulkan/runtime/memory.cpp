#include "vulkan/runtime/memory.hpp"

#include <convoy/core/error.hpp>
#include <convoy/core/plan.hpp>

namespace convoy::vulkan {
namespace {

constexpr std::int64_t shared_block_bytes = 32 << 20;

template <class Integer> Integer aligned(Integer value) {
    return (value + scratch_alignment - 1) / scratch_alignment * scratch_alignment;
}

/// Drivers list the quicker of two suitable types first.
std::uint32_t memory_type(const Hardware& hardware, std::uint32_t allowed, Block::Side side) {
    constexpr VkMemoryPropertyFlags mappable =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const bool on_host = side == Block::Side::host;
    const VkMemoryPropertyFlags best =
        on_host ? mappable | VK_MEMORY_PROPERTY_HOST_CACHED_BIT : +VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    for (const VkMemoryPropertyFlags flags : {best, on_host ? mappable : 0}) {
        for (std::uint32_t type = 0; type < hardware.memory.memoryTypeCount; ++type) {
            if ((allowed >> type & 1) != 0 && (hardware.memory.memoryTypes[type].propertyFlags & flags) == flags) {
                return type;
            }
        }
    }
    fail(ErrorKind::device_failure, "the Vulkan device has no memory for buffers");
}

void require_room(std::uint64_t bytes, std::uint64_t limit) {
    if (bytes > limit) {
        fail(ErrorKind::out_of_memory, "cannot allocate ", bytes, " bytes: the Vulkan device gives at most ", limit,
             " at once");
    }
}

/// We check the limits ourselves, since a driver may accept an allocation that exceeds them.
std::shared_ptr<void> count_allocation(const Hardware& hardware) {
    const std::uint32_t before = hardware.allocations++, limit = hardware.properties.limits.maxMemoryAllocationCount;
    std::shared_ptr<void> counted(nullptr, [&hardware](void*) { --hardware.allocations; });
    if (before >= limit) {
        fail(ErrorKind::out_of_memory, "the Vulkan device allows only ", limit, " allocations at once");
    }
    return counted;
}

} // namespace

Block::Block(const Hardware& hardware, std::int64_t size, Side side)
    : counted(count_allocation(hardware)), bytes(size) {
    require_room(bytes, hardware.largest_allocation);
    const std::string action = text("allocate ", bytes, " bytes");
    VkDevice device = hardware.device.get();
    const bool on_device = side == Side::device;
    VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                            .size = static_cast<VkDeviceSize>(bytes),
                            .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    if (on_device) {
        info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                      VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT;
    }
    buffer = hardware.create(vk().CreateBuffer, vk().DestroyBuffer, info, action.c_str());

    VkMemoryRequirements needs{};
    vk().GetBufferMemoryRequirements(device, buffer.get(), &needs);
    const std::uint32_t type = memory_type(hardware, needs.memoryTypeBits, side);
    require_room(needs.size, hardware.memory.memoryHeaps[hardware.memory.memoryTypes[type].heapIndex].size);
    const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                          .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo request{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, on_device ? &flags : nullptr, needs.size,
                                       type};
    memory = hardware.create(vk().AllocateMemory, vk().FreeMemory, request, action.c_str());
    check(vk().BindBufferMemory(device, buffer.get(), memory.get(), 0), action.c_str());
    if (on_device) {
        const VkBufferDeviceAddressInfo query{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr, buffer.get()};
        address = vk().GetBufferDeviceAddress(device, &query);
    } else {
        check(vk().MapMemory(device, memory.get(), 0, VK_WHOLE_SIZE, 0, &mapped), action.c_str());
    }
}

void* Heap::allocate(std::int64_t bytes) {
    require_room(bytes, std::min<std::uint64_t>(hardware_.largest_allocation, max_elements));
    bytes = aligned(bytes);
    const auto take = [&](Pool& pool) -> void* {
        for (const auto& gap : pool.gaps) {
            const auto [start, size] = gap; // Copied, since the gap is erased below.
            if (size >= bytes) {
                if (size > bytes) {
                    pool.gaps.emplace(start + bytes, size - bytes);
                }
                pool.gaps.erase(start);
                pool.used += bytes;
                return reinterpret_cast<void*>(start);
            }
        }
        return nullptr;
    };
    const std::scoped_lock lock(mutex_);
    for (auto& [address, pool] : pools_) {
        if (void* found = take(pool)) {
            return found;
        }
    }
    const std::int64_t room = bytes > shared_block_bytes / 4 ? bytes : shared_block_bytes;
    auto block = std::make_unique<Block>(hardware_, room + scratch_alignment, Block::Side::device);
    const std::uint64_t address = block->address;
    return take(pools_[address] = {std::move(block), {{aligned(address), room}}});
}

std::unique_ptr<Block> Heap::release(void* address, std::int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto found = pools_.lower_bound(number_of(address));
    Pool& pool = found->second;
    pool.used -= aligned(bytes);
    // The last shared block is kept, so that short-lived tensors need no call to the driver.
    if (pool.used == 0 && (pools_.size() > 1 || pool.block->bytes != shared_block_bytes + scratch_alignment)) {
        return std::move(pools_.extract(found).mapped().block);
    }
    const auto join_next = [&](auto gap) {
        if (const auto next = pool.gaps.find(gap->first + gap->second); next != pool.gaps.end()) {
            gap->second += next->second;
            pool.gaps.erase(next);
        }
    };
    const auto gap = pool.gaps.emplace(number_of(address), aligned(bytes)).first;
    join_next(gap);
    if (gap != pool.gaps.begin()) {
        join_next(std::prev(gap));
    }
    return nullptr;
}

BufferOffset Heap::find(const void* address, std::int64_t bytes) const {
    const std::scoped_lock lock(mutex_);
    const auto pool = pools_.lower_bound(number_of(address));
    require(pool != pools_.end() && number_of(address) + bytes <= pool->first + pool->second.block->bytes,
            "a Vulkan device can borrow only memory that it allocated, and ", address, " is not that");
    return {pool->second.block->buffer.get(), number_of(address) - pool->first};
}

} // namespace convoy::vulkan
