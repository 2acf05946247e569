#include <convoy/core/tensor.hpp>

#include <convoy/core/error.hpp>

#include <algorithm>
#include <numeric>

namespace convoy {

Tensor::Tensor(std::shared_ptr<Buffer> buffer, TensorDesc desc, std::int64_t byte_offset)
    : buffer_(std::move(buffer)), desc_(std::move(desc)), byte_offset_(byte_offset) {
    require(buffer_ != nullptr, "a tensor needs a buffer");
    require(byte_offset >= 0 && desc_.span_bytes() <= buffer_->bytes() - byte_offset, desc_, " at byte ", byte_offset,
            " does not fit a buffer of ", buffer_->bytes(), " bytes");
    require(reinterpret_cast<std::uintptr_t>(address()) % size_of(dtype()) == 0, desc_, " at byte ", byte_offset,
            " is not aligned to its elements");
}

Device& Tensor::device() const {
    require(buffer_ != nullptr, "the tensor is unset");
    return buffer_->device();
}

void* Tensor::address() const { return buffer_ ? static_cast<std::byte*>(buffer_->handle()) + byte_offset_ : nullptr; }

Tensor Tensor::slice(std::size_t axis, std::int64_t first, std::int64_t count, std::int64_t step) const {
    const bool starts_inside = axis < desc_.rank() && first >= 0 && first <= shape()[axis] && count >= 0 && step >= 1;
    require(starts_inside && (count == 0 || (first < shape()[axis] && count - 1 <= (shape()[axis] - 1 - first) / step)),
            "cannot take ", count, " indices from ", first, " in steps of ", step, " on axis ", axis, " of ", desc_);
    TensorDesc sliced = desc_;
    sliced.shape[axis] = count;
    sliced.strides[axis] *= count > 1 ? step : 1;
    const std::int64_t skipped = sliced.elements() == 0 ? 0 : first * strides()[axis] * size_of(dtype());
    return {buffer_, std::move(sliced), byte_offset_ + skipped};
}

Tensor Tensor::permuted(const std::vector<std::size_t>& order) const {
    std::vector<std::size_t> axes(desc_.rank());
    std::iota(axes.begin(), axes.end(), 0);
    require(std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end()),
            to_string(Shape(order.begin(), order.end())), " is no order of the axes of ", desc_);
    TensorDesc result = desc_;
    for (const std::size_t axis : axes) {
        result.shape[axis] = shape()[order[axis]];
        result.strides[axis] = strides()[order[axis]];
    }
    return {buffer_, std::move(result), byte_offset_};
}

Tensor Tensor::broadcast(const Shape& shape) const { return {buffer_, convoy::broadcast(desc_, shape), byte_offset_}; }

Tensor Tensor::reshaped(Shape shape) const {
    require(desc_.is_contiguous(), "cannot reshape ", desc_, ": it is not contiguous");
    require(element_count(shape) == desc_.elements(), "cannot reshape ", desc_, " to ", to_string(shape));
    return {buffer_, TensorDesc::contiguous(dtype(), std::move(shape)), byte_offset_};
}

TensorDesc broadcast(const TensorDesc& desc, const Shape& shape) {
    require(shape.size() >= desc.rank(), "cannot broadcast ", desc, " to ", to_string(shape));
    TensorDesc result{desc.dtype, shape, Shape(shape.size(), 0)};
    const std::size_t added = shape.size() - desc.rank();
    for (std::size_t axis = 0; axis < desc.rank(); ++axis) {
        const bool kept = desc.shape[axis] == shape[added + axis];
        require(kept || desc.shape[axis] == 1, "cannot broadcast ", desc, " to ", to_string(shape));
        result.strides[added + axis] = kept ? desc.strides[axis] : 0;
    }
    return result;
}

} // namespace convoy
