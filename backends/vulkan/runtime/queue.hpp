#pragma once

#include "vulkan/runtime/commands.hpp"
#include "vulkan/runtime/pipelines.hpp"

#include <atomic>

namespace convoy::vulkan {

/// The sequence number of a submission. Zero is earlier than all of them.
using Ticket = std::uint64_t;

/// A command buffer with a pool of its own, so that it needs no lock.
class CommandBuffer {
public:
    explicit CommandBuffer(const Hardware& hardware);

    /// Resets the buffer, and records a barrier that waits for all earlier work.
    VkCommandBuffer begin(VkCommandBufferUsageFlags usage);
    void end();
    VkCommandBuffer get() const { return buffer_; }

private:
    Owned<VkCommandPool> pool_;
    VkCommandBuffer buffer_ = nullptr;
};

/// The device's one queue, which runs the work of all streams in the order of submission. Once the device is lost,
/// every call throws.
class Queue {
public:
    Queue(const Hardware& hardware, const Pipelines& pipelines);
    ~Queue() { drain(); }
    Queue(const Queue&) = delete;
    Queue& operator=(const Queue&) = delete;

    Ticket run(const Commands& commands);
    Ticket store_parameters(const Commands& commands, const Block& block);
    Ticket replay(const CommandBuffer& recorded);

    Ticket upload(BufferOffset target, const void* source, std::int64_t bytes);
    Ticket fill(BufferOffset target, std::uint8_t byte, std::int64_t bytes);
    Ticket start_download(BufferOffset source, const Block& target, std::int64_t bytes);
    void download(BufferOffset source, void* target, std::int64_t bytes);

    void wait(Ticket ticket);
    /// Waits until the queue is idle. Call it before destroying anything that the device may be using.
    void drain() noexcept;

private:
    struct Slot {
        CommandBuffer buffer;
        Ticket ticket = 0;
    };
    struct Staging {
        Block block;
        Ticket ticket = 0;
    };

    // The caller of these three must hold the lock.
    template <class Write> Ticket submit_once(const Write& write);
    Ticket submit(VkCommandBuffer buffer);
    std::shared_ptr<Staging> take_staging(std::int64_t bytes);

    Ticket finished();
    VkResult try_wait(Ticket ticket) const;
    void check_call(VkResult result, const char* action);

    const Hardware& hardware_;
    const Pipelines& pipelines_;
    VkQueue queue_ = nullptr;
    Owned<VkSemaphore> timeline_;
    std::atomic<Ticket> last_ = 0;
    std::atomic<bool> lost_ = false;

    std::mutex mutex_;
    std::vector<Slot> slots_;
    std::unique_ptr<ParameterBlock> parameters_;
    std::vector<std::shared_ptr<Staging>> staging_;
};

} // namespace convoy::vulkan
