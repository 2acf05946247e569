#include "cuda/runtime/pinned_uploads.hpp"

#include <algorithm>
#include <cstring>

namespace convoy::cuda {
namespace {

constexpr std::int64_t block_bytes = 1 << 20;
/// With so many on their way, an upload waits for the oldest.
constexpr std::size_t most_blocks = 64;

} // namespace

PinnedUploads::Block PinnedUploads::take() {
    std::unique_lock lock(mutex_);
    auto found = std::ranges::find_if(
        blocks_, [](const Block& block) { return cudaEventQuery(block.sent.get()) == cudaSuccess; });
    if (found == blocks_.end() && blocks_.size() >= most_blocks) {
        found = blocks_.begin();
    }
    if (found != blocks_.end()) {
        Block block = std::move(*found);
        blocks_.erase(found);
        lock.unlock();
        check(cudaEventSynchronize(block.sent.get()), "finish an upload");
        return block;
    }
    lock.unlock();
    void* memory = nullptr;
    check(cudaMallocHost(&memory, block_bytes), "allocate pinned memory");
    Block block{{memory, cudaFreeHost}};
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
    block.sent = {event, cudaEventDestroy};
    return block;
}

void PinnedUploads::upload(cudaStream_t stream, void* target, const void* source, std::int64_t bytes) {
    for (std::int64_t done = 0; done < bytes; done += block_bytes) {
        const std::int64_t count = std::min(block_bytes, bytes - done);
        Block block = take();
        std::memcpy(block.memory.get(), static_cast<const std::byte*>(source) + done, count);
        check(cudaMemcpyAsync(static_cast<std::byte*>(target) + done, block.memory.get(), count, cudaMemcpyHostToDevice,
                              stream),
              "upload");
        check(cudaEventRecord(block.sent.get(), stream), "upload");
        const std::scoped_lock lock(mutex_);
        blocks_.push_back(std::move(block));
    }
}

} // namespace convoy::cuda
