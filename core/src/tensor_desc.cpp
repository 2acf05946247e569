#include <convoy/core/tensor_desc.hpp>

#include <convoy/core/error.hpp>

#include <algorithm>
#include <numeric>

namespace convoy {

std::int64_t element_count(const Shape& shape) {
    require(shape.size() <= max_rank, "a tensor has at most ", max_rank, " axes, not ", shape.size());
    std::int64_t product = 1;
    bool empty = false;
    for (const std::int64_t size : shape) {
        if (size < 0 || size > max_elements / product) {
            fail(ErrorKind::invalid_argument, "the shape ", to_string(shape),
                 size < 0 ? " has a negative size" : " has more than 2^48 elements");
        }
        empty = empty || size == 0;
        product *= std::max<std::int64_t>(size, 1);
    }
    return empty ? 0 : product;
}

std::string to_string(const Shape& shape) {
    std::string joined = "[";
    for (const std::int64_t size : shape) {
        joined += (joined.size() > 1 ? ", " : "") + std::to_string(size);
    }
    return joined + "]";
}

TensorDesc TensorDesc::contiguous(DType dtype, Shape shape) {
    element_count(shape);
    Shape strides(shape.size(), 1);
    for (std::size_t axis = shape.size(); axis > 1; --axis) {
        strides[axis - 2] = strides[axis - 1] * std::max<std::int64_t>(shape[axis - 1], 1);
    }
    return {dtype, std::move(shape), std::move(strides)};
}

TensorDesc TensorDesc::channels_last(DType dtype, Shape shape, std::int64_t pixel_alignment) {
    require(shape.size() == 4, "channels-last needs [N, C, H, W], not ", to_string(shape));
    require(pixel_alignment <= max_elements, "a pixel alignment of ", pixel_alignment, " bytes is too large");
    element_count(shape);
    const std::int64_t multiple = std::max<std::int64_t>(pixel_alignment / size_of(dtype), 1);
    const std::int64_t pitch = (shape[1] + multiple - 1) / multiple * multiple;
    const Shape nhwc = contiguous(dtype, {shape[0], shape[2], shape[3], pitch}).strides;
    return {dtype, std::move(shape), {nhwc[0], 1, nhwc[1], nhwc[2]}};
}

std::int64_t TensorDesc::span_bytes() const {
    if (strides.size() != shape.size()) {
        fail(ErrorKind::invalid_argument, "the strides ", to_string(strides), " do not fit the shape ",
             to_string(shape));
    }
    if (elements() == 0) {
        return 0;
    }
    std::int64_t last = 0;
    for (std::size_t axis = 0; axis < rank(); ++axis) {
        const std::int64_t steps = shape[axis] - 1;
        if (strides[axis] < 0 || (steps > 0 && strides[axis] > max_elements / steps)) {
            fail(ErrorKind::invalid_argument, "the strides ", to_string(strides), " are negative or too large");
        }
        last += steps * strides[axis];
    }
    return (last + 1) * size_of(dtype);
}

bool TensorDesc::is_contiguous() const {
    std::int64_t expected = 1;
    for (std::size_t axis = rank(); axis-- > 0;) {
        if (shape[axis] > 1 && strides[axis] != expected) {
            return elements() == 0;
        }
        expected *= shape[axis];
    }
    return true;
}

std::int64_t TensorDesc::pixel_stride() const {
    // The stride of an axis of size 1 means nothing, so take it from the first axis that has a second pixel.
    for (const std::size_t axis : {3U, 2U, 0U}) {
        if (shape.at(axis) > 1) {
            return strides[axis];
        }
    }
    return std::max(shape[1], strides[3]);
}

bool TensorDesc::is_channels_last() const {
    if (rank() != 4) {
        return false;
    }
    const std::int64_t pitch = pixel_stride();
    const auto has = [&](std::size_t axis, std::int64_t stride) { return shape[axis] <= 1 || strides[axis] == stride; };
    return pitch >= shape[1] && has(1, 1) && has(2, pitch * shape[3]) && has(0, pitch * shape[3] * shape[2]);
}

bool TensorDesc::is_writable() const {
    std::vector<std::size_t> axes(rank());
    std::iota(axes.begin(), axes.end(), 0);
    std::sort(axes.begin(), axes.end(), [&](std::size_t a, std::size_t b) { return strides[a] < strides[b]; });
    std::int64_t covered = 1;
    for (const std::size_t axis : axes) {
        if (shape[axis] > 1) {
            if (strides[axis] < covered) {
                return elements() == 0;
            }
            covered += strides[axis] * (shape[axis] - 1);
        }
    }
    return true;
}

std::ostream& operator<<(std::ostream& out, const TensorDesc& desc) {
    return out << desc.dtype << ' ' << to_string(desc.shape);
}

} // namespace convoy
