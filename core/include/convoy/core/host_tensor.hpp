#pragma once

#include <convoy/core/tensor_desc.hpp>

#include <concepts>
#include <memory>
#include <span>
#include <vector>

namespace convoy {

/// Contiguous values in the host's memory, tied to no device: weights, and results that were read back.
/// Copies share their values.
class HostTensor {
public:
    HostTensor() = default;
    /// Zeros. As a plain overload it would take the `{}` of `HostTensor({}, {7})`, which is a scalar, for a type.
    template <std::same_as<DType> Type> HostTensor(Type dtype, Shape shape);
    HostTensor(Shape shape, std::vector<float> values);

    explicit operator bool() const { return data_ != nullptr; }
    const TensorDesc& desc() const { return desc_; }
    DType dtype() const { return desc_.dtype; }
    const Shape& shape() const { return desc_.shape; }
    std::int64_t elements() const { return desc_.elements(); }
    void* data() const { return data_.get(); }

    /// The values of a float32 tensor.
    std::span<float> floats() const;
    /// One element of any type, by its position in memory.
    double get(std::int64_t index) const;
    void set(std::int64_t index, double value) const;

    /// Shares the values when they already have this type.
    HostTensor converted(DType dtype) const;
    HostTensor reshaped(Shape shape) const;

private:
    TensorDesc desc_;
    std::shared_ptr<void> data_;
};

} // namespace convoy
