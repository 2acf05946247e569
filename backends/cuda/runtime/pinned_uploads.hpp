#pragma once

#include "cuda/runtime/runtime.hpp"

#include <deque>
#include <memory>
#include <mutex>

namespace convoy::cuda {

/// Uploads pageable memory through pinned blocks that all of a GPU's streams share. The driver's own staging may wait
/// for the stream's earlier work; this does not. Call it with the right GPU current.
class PinnedUploads {
public:
    /// Up to here the driver sends the bytes along with the command, which is quicker.
    static constexpr std::int64_t inline_bytes = 64 << 10;

    /// `source` is free on return.
    void upload(cudaStream_t stream, void* target, const void* source, std::int64_t bytes);

private:
    struct Block {
        std::shared_ptr<void> memory;
        std::shared_ptr<CUevent_st> sent;
    };

    Block take();

    std::mutex mutex_;
    std::deque<Block> blocks_; ///< Longest idle first. A block that a thread is filling is not among them.
};

} // namespace convoy::cuda
