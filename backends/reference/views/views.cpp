#include "reference/views/views.hpp"

#include <convoy/ops/geometry.hpp>

#include <algorithm>

namespace convoy::portable {

static_assert(JoinedImages::capacity == max_concatenated_inputs);
static_assert(StridedIndex<1>::capacity == max_rank);

ImageSize size_of_image(const Shape& shape) {
    const auto size = [&](std::size_t axis) { return static_cast<std::int32_t>(shape[axis]); };
    return {size(0), size(1), size(2), size(3)};
}

ImageView view_of(const Tensor& tensor) {
    const std::size_t missing = 4 - tensor.desc().rank();
    const auto stride = [&](std::size_t axis) {
        return axis >= missing && tensor.shape()[axis - missing] > 1 ? tensor.strides()[axis - missing] : 0;
    };
    ImageView view{tensor.data(), stride(0), stride(1), stride(2), stride(3), tensor.dtype()};
    const std::int64_t pixel_steps = (view.image_stride | view.row_stride | view.column_stride) * size_of(view.dtype);
    view.aligned =
        view.channel_stride == 1 && pixel_steps % 16 == 0 && reinterpret_cast<std::uintptr_t>(view.data) % 16 == 0;
    return view;
}

ImageView channel_view_of(const Tensor& tensor) {
    return {.data = tensor.data(), .channel_stride = tensor.strides()[0], .dtype = tensor.dtype()};
}

JoinedImages joined_view_of(const Inputs& inputs, std::size_t count) {
    JoinedImages joined;
    for (std::size_t index = 0; index < count; ++index) {
        joined.append(view_of(inputs[index]), size_of_image(inputs[index].shape()).channels);
    }
    return joined;
}

bool needs_double(const Problem& problem) {
    return problem.inputs[0].dtype == DType::float64 || problem.outputs[0].dtype == DType::float64;
}

Tensor upload_bytes(Device& device, std::span<const std::byte> bytes) {
    if (bytes.empty()) {
        return {};
    }
    Tensor table = device.empty(TensorDesc::contiguous(DType::uint8, {std::ssize(bytes)}));
    const auto stream = device.create_stream();
    stream->write_span(table, bytes.data());
    stream->synchronize();
    return table;
}

} // namespace convoy::portable
