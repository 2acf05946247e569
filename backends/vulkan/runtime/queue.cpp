#include "vulkan/runtime/queue.hpp"

#include <array>
#include <bit>
#include <chrono>
#include <thread>

namespace convoy::vulkan {
namespace {

/// The host waits when this many submissions are unfinished.
constexpr std::size_t slot_count = 64;
constexpr std::int64_t least_staging_bytes = 64 << 10;
constexpr std::int64_t piece_bytes = 8 << 20;
constexpr std::int64_t staging_budget = 128 << 20;
constexpr std::chrono::milliseconds longest_poll{2};

BufferOffset after(BufferOffset start, std::int64_t bytes) { return {start.buffer, start.offset + bytes}; }

void write_copy(VkCommandBuffer buffer, BufferOffset source, BufferOffset target, std::int64_t bytes) {
    const VkBufferCopy range{source.offset, target.offset, static_cast<VkDeviceSize>(bytes)};
    vk().CmdCopyBuffer(buffer, source.buffer, target.buffer, 1, &range);
}

} // namespace

CommandBuffer::CommandBuffer(const Hardware& hardware) {
    const VkCommandPoolCreateInfo info{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                       VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, hardware.queue_family};
    pool_ = hardware.create(vk().CreateCommandPool, vk().DestroyCommandPool, info, "make a command buffer");
    const VkCommandBufferAllocateInfo request{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, pool_.get(),
                                              VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    check(vk().AllocateCommandBuffers(hardware.device.get(), &request, &buffer_), "make a command buffer");
}

VkCommandBuffer CommandBuffer::begin(VkCommandBufferUsageFlags usage) {
    const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr, usage};
    check(vk().BeginCommandBuffer(buffer_, &info), "record commands");
    write_barrier(buffer_);
    return buffer_;
}

void CommandBuffer::end() { check(vk().EndCommandBuffer(buffer_), "record commands"); }

Queue::Queue(const Hardware& hardware, const Pipelines& pipelines) : hardware_(hardware), pipelines_(pipelines) {
    vk().GetDeviceQueue(hardware.device.get(), hardware.queue_family, 0, &queue_);
    const VkSemaphoreTypeCreateInfo type{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                         VK_SEMAPHORE_TYPE_TIMELINE, 0};
    const VkSemaphoreCreateInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
    timeline_ = hardware.create(vk().CreateSemaphore, vk().DestroySemaphore, info, "make a semaphore");
}

void Queue::check_call(VkResult result, const char* action) {
    if (result == VK_ERROR_DEVICE_LOST) {
        lost_ = true;
    }
    // A lost device may report success for work that it never did.
    check(lost_ ? VK_ERROR_DEVICE_LOST : result, action);
}

Ticket Queue::finished() {
    Ticket ticket = 0;
    check_call(vk().GetSemaphoreCounterValue(hardware_.device.get(), timeline_.get(), &ticket), "query the device");
    return ticket;
}

VkResult Queue::try_wait(Ticket ticket) const {
    // A sleeping thread wakes some 50 us late, which is much for a short frame. A software device needs the core.
    if (hardware_.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU) {
        const auto end = std::chrono::steady_clock::now() + longest_poll;
        Ticket reached = 0;
        while (vk().GetSemaphoreCounterValue(hardware_.device.get(), timeline_.get(), &reached) == VK_SUCCESS &&
               reached < ticket && std::chrono::steady_clock::now() < end) {
            std::this_thread::yield();
        }
    }
    VkSemaphore timeline = timeline_.get();
    const VkSemaphoreWaitInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &timeline, &ticket};
    return vk().WaitSemaphores(hardware_.device.get(), &info, UINT64_MAX);
}

void Queue::wait(Ticket ticket) { check_call(try_wait(ticket), "finish a stream's work"); }

void Queue::drain() noexcept {
    // If the wait runs out of memory, the work is still running. If the device is lost, the work has stopped.
    VkResult result = VK_SUCCESS;
    while ((result = try_wait(last_)) == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY) {
        std::this_thread::yield();
    }
    if (result == VK_ERROR_DEVICE_LOST) {
        lost_ = true;
    }
}

Ticket Queue::submit(VkCommandBuffer buffer) {
    check_call(VK_SUCCESS, "start work");
    const Ticket ticket = last_ + 1;
    VkSemaphore timeline = timeline_.get();
    const VkTimelineSemaphoreSubmitInfo value{.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                              .signalSemaphoreValueCount = 1,
                                              .pSignalSemaphoreValues = &ticket};
    const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                            .pNext = &value,
                            .commandBufferCount = 1,
                            .pCommandBuffers = &buffer,
                            .signalSemaphoreCount = 1,
                            .pSignalSemaphores = &timeline};
    check_call(vk().QueueSubmit(queue_, 1, &info, nullptr), "start work");
    return last_ = ticket;
}

template <class Write> Ticket Queue::submit_once(const Write& write) {
    Slot* slot = nullptr;
    for (Slot& each : slots_) {
        slot = slot == nullptr || each.ticket < slot->ticket ? &each : slot;
    }
    if (slot == nullptr || (slots_.size() < slot_count && slot->ticket > finished())) {
        slots_.push_back({CommandBuffer(hardware_)});
        slot = &slots_.back();
    }
    wait(slot->ticket);
    write(slot->buffer.begin(VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT));
    slot->buffer.end();
    return slot->ticket = submit(slot->buffer.get());
}

std::shared_ptr<Queue::Staging> Queue::take_staging(std::int64_t bytes) {
    bytes = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max(bytes, least_staging_bytes)));
    std::shared_ptr<Staging>* oldest = nullptr;
    std::int64_t total = 0;
    for (std::shared_ptr<Staging>& each : staging_) {
        total += each->block.bytes;
        // A download holds its block until the host has read it.
        if (each.use_count() == 1 && each->block.bytes == bytes &&
            (oldest == nullptr || each->ticket < (*oldest)->ticket)) {
            oldest = &each;
        }
    }
    if (oldest == nullptr || (total < staging_budget && (*oldest)->ticket > finished())) {
        oldest = &staging_.emplace_back(std::make_shared<Staging>(Staging{{hardware_, bytes, Block::Side::host}}));
    }
    wait((*oldest)->ticket);
    return *oldest;
}

Ticket Queue::run(const Commands& commands) {
    const std::scoped_lock lock(mutex_);
    if (!parameters_ || parameters_->block.bytes < commands.bytes()) {
        wait(last_);
        parameters_ = std::make_unique<ParameterBlock>(hardware_, pipelines_, 4 * commands.bytes());
    }
    return submit_once([&](VkCommandBuffer buffer) {
        commands.write_parameters(buffer, parameters_->block);
        commands.write_dispatches(buffer, parameters_->block, pipelines_.layout(), parameters_->set);
    });
}

Ticket Queue::store_parameters(const Commands& commands, const Block& block) {
    const std::scoped_lock lock(mutex_);
    return submit_once([&](VkCommandBuffer buffer) { commands.write_parameters(buffer, block); });
}

Ticket Queue::replay(const CommandBuffer& recorded) {
    const std::scoped_lock lock(mutex_);
    return submit(recorded.get());
}

Ticket Queue::upload(BufferOffset target, const void* source, std::int64_t bytes) {
    Ticket ticket = 0;
    for (std::int64_t done = 0; done < bytes; done += piece_bytes) {
        const std::int64_t count = std::min(bytes - done, piece_bytes);
        std::unique_lock lock(mutex_);
        const std::shared_ptr<Staging> staging = take_staging(count);
        lock.unlock();
        std::memcpy(staging->block.mapped, static_cast<const std::byte*>(source) + done, count);
        lock.lock();
        ticket = staging->ticket = submit_once([&](VkCommandBuffer buffer) {
            write_copy(buffer, {staging->block.buffer.get(), 0}, after(target, done), count);
        });
    }
    return ticket;
}

Ticket Queue::fill(BufferOffset target, std::uint8_t byte, std::int64_t bytes) {
    // Vulkan fills whole words only.
    const std::array<std::uint8_t, 4> word = {byte, byte, byte, byte};
    const std::int64_t head = std::min<std::int64_t>(-target.offset % 4, bytes);
    const std::int64_t middle = (bytes - head) / 4 * 4;
    upload(target, word.data(), head);
    upload(after(target, head + middle), word.data(), bytes - head - middle);
    const std::scoped_lock lock(mutex_);
    return middle == 0 ? last_.load() : submit_once([&](VkCommandBuffer buffer) {
        vk().CmdFillBuffer(buffer, target.buffer, target.offset + head, middle, std::bit_cast<std::uint32_t>(word));
    });
}

Ticket Queue::start_download(BufferOffset source, const Block& target, std::int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    return submit_once([&](VkCommandBuffer buffer) {
        write_copy(buffer, source, {target.buffer.get(), 0}, bytes);
        write_barrier(buffer, true);
    });
}

void Queue::download(BufferOffset source, void* target, std::int64_t bytes) {
    std::unique_lock lock(mutex_);
    std::shared_ptr<Staging> staging = take_staging(std::min(bytes, piece_bytes));
    lock.unlock();
    for (std::int64_t done = 0; done < bytes; done += piece_bytes) {
        const std::int64_t count = std::min(bytes - done, piece_bytes);
        wait(start_download(after(source, done), staging->block, count));
        std::memcpy(static_cast<std::byte*>(target) + done, staging->block.mapped, count);
    }
    lock.lock(); // The lock makes this read happen before the block's next use.
    staging.reset();
}

} // namespace convoy::vulkan
