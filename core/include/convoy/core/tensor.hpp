#pragma once

#include <convoy/core/tensor_desc.hpp>

#include <memory>
#include <utility>

namespace convoy {

class Device;

/// Memory on a device, owned or borrowed.
class Buffer {
public:
    /// `handle` is what the backend knows the memory by, and its deleter frees it.
    Buffer(std::shared_ptr<Device> device, std::shared_ptr<void> handle, std::int64_t bytes)
        : device_(std::move(device)), handle_(std::move(handle)), bytes_(bytes) {}

    Device& device() const { return *device_; }
    /// The address, on backends that have addresses.
    void* handle() const { return handle_.get(); }
    std::int64_t bytes() const { return bytes_; }

private:
    std::shared_ptr<Device> device_;
    std::shared_ptr<void> handle_;
    std::int64_t bytes_;
};

/// A view of a buffer. Copies and derived views share the memory and keep it alive.
class Tensor {
public:
    Tensor() = default;
    Tensor(std::shared_ptr<Buffer> buffer, TensorDesc desc, std::int64_t byte_offset = 0);

    explicit operator bool() const { return buffer_ != nullptr; }
    const TensorDesc& desc() const { return desc_; }
    DType dtype() const { return desc_.dtype; }
    const Shape& shape() const { return desc_.shape; }
    const Shape& strides() const { return desc_.strides; }
    const std::shared_ptr<Buffer>& buffer() const { return buffer_; }
    std::int64_t byte_offset() const { return byte_offset_; }
    Device& device() const;

    /// The first element's address on the device, on backends that have addresses. Null for an unset tensor.
    template <class T = void> T* data() const { return static_cast<T*>(address()); }

    /// `count` indices of one axis, `step` apart. `slice(1, first, count)` is a channel slice.
    Tensor slice(std::size_t axis, std::int64_t first, std::int64_t count, std::int64_t step = 1) const;
    /// Axis i of the result is axis `order[i]` of this tensor.
    Tensor permuted(const std::vector<std::size_t>& order) const;
    /// Repeats axes of size 1, and adds leading ones, with a stride of zero.
    Tensor broadcast(const Shape& shape) const;
    /// Needs a contiguous tensor.
    Tensor reshaped(Shape shape) const;

private:
    void* address() const;

    std::shared_ptr<Buffer> buffer_;
    TensorDesc desc_;
    std::int64_t byte_offset_ = 0;
};

/// The desc as if broadcast to `shape`.
TensorDesc broadcast(const TensorDesc& desc, const Shape& shape);

} // namespace convoy
