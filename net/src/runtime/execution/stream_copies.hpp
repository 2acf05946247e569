#pragma once

#include <convoy/core/device.hpp>

#include <map>
#include <span>

namespace convoy::net {

/// The same tensor of several streams.
struct StreamTensor {
    Tensor first;
    std::int64_t pitch = 0; ///< In bytes, from one stream's to the next.

    /// Those of so many streams from `stream` on, one after another along axis 0.
    Tensor of(std::int64_t stream, std::int64_t count = 1) const;
};

/// Uninitialised memory for so many streams' tensors.
StreamTensor empty_for_streams(Device& device, const TensorDesc& desc, std::int64_t pitch, std::int64_t streams);

/// Copies some streams' tensors, floats or 8-bit pictures, to other places. Adjacent streams share a call.
class StreamCopies {
public:
    struct Move {
        std::int64_t from = 0, to = 0;
    };

    /// The plans are kept, so the tensors must have the same layouts each time.
    void enqueue(Stream& queue, std::span<const StreamTensor> sources, std::span<const StreamTensor> targets,
                 std::span<const Move> moves);

private:
    std::map<std::pair<std::size_t, std::int64_t>, Call> calls_; ///< By the tensor and the count of streams.
};

} // namespace convoy::net
