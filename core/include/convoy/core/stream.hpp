#pragma once

#include <convoy/core/host_tensor.hpp>
#include <convoy/core/plan.hpp>

#include <memory>
#include <utility>
#include <vector>

namespace convoy {

class Readback;

/// A sequence of calls that replays as one: a CUDA graph, a command buffer, or the list itself.
/// It keeps its plans and tensors alive. Make one with `Device::record`.
class Recording {
public:
    Recording(std::shared_ptr<Device> device, std::vector<Call> calls)
        : device_(std::move(device)), calls_(std::move(calls)) {}
    virtual ~Recording() = default;
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;

    Device& device() const { return *device_; }
    const std::vector<Call>& calls() const { return calls_; }
    /// For backends: users call `Stream::replay`.
    virtual void execute(Stream& stream) const;

private:
    std::shared_ptr<Device> device_;
    std::vector<Call> calls_;
};

/// Work that runs in order on one device. Use a stream from one thread at a time.
class Stream {
public:
    virtual ~Stream() = default;
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;

    Device& device() const { return *device_; }

    void enqueue(const Plan& plan, const Arguments& arguments);
    void enqueue(const Call& call);
    void replay(const Recording& recording);
    /// Waits for all earlier work, and throws if any of it failed.
    virtual void synchronize() = 0;
    /// The backend's own stream object, or null where it has none.
    virtual void* native_handle() const { return nullptr; }

    /// Sets a tensor of any layout from values of its shape, converting their type. `values` is free on return.
    void write(const Tensor& target, const HostTensor& values);
    /// Waits, and returns the tensor's values in contiguous order.
    HostTensor read(const Tensor& source);

    /// Raw transfers of a tensor's whole span, gaps included. The host memory is free, or filled, on return.
    void write_span(const Tensor& target, const void* bytes);
    void read_span(const Tensor& source, void* bytes);
    /// Sets each byte of a tensor's span.
    void fill_span(const Tensor& target, std::uint8_t byte);

protected:
    explicit Stream(std::shared_ptr<Device> device) : device_(std::move(device)) {}

    virtual void upload(const Buffer& target, std::int64_t offset, const void* source, std::int64_t bytes) = 0;
    virtual void download(const Buffer& source, std::int64_t offset, void* target, std::int64_t bytes) = 0;
    virtual void fill(const Buffer& target, std::int64_t offset, std::uint8_t byte, std::int64_t bytes) = 0;
    /// For `Readback::create`, which has checked `source`. The default reads at once, so a stream that works apart
    /// from the host should have its own.
    virtual std::unique_ptr<Readback> make_readback(const Tensor& source);

private:
    friend class Readback;

    void require_same_device(const Device& other, const char* what) const;

    std::shared_ptr<Device> device_;
};

} // namespace convoy
