#pragma once

#include <convoy/core/stream.hpp>

namespace convoy {

/// Brings a contiguous tensor to the host in its stream's order, while the host goes on. The stream must outlive it.
class Readback {
public:
    static std::unique_ptr<Readback> create(Stream& stream, const Tensor& source);
    virtual ~Readback() = default;

    /// Enqueues a copy of the tensor.
    virtual void start() = 0;
    /// Waits for the last copy, and for no later work. The bytes hold until the next `start`.
    virtual const void* wait() = 0;
};

} // namespace convoy
