#pragma once

#include "reference/views/image_view.hpp"
#include "reference/views/strided_index.hpp"

#include <convoy/core/device.hpp>

#include <span>

/// From the core's tensors to the plain structs that kernels take. Nothing here that takes a `Tensor` allocates.
namespace convoy::portable {

/// The inputs of one run, with the constants that the plan keeps.
class Inputs {
public:
    Inputs(const Plan& plan, const Arguments& arguments) : plan_(plan), arguments_(arguments) {}
    const Tensor& operator[](std::size_t index) const { return plan_.input(arguments_, index); }

private:
    const Plan& plan_;
    const Arguments& arguments_;
};

ImageSize size_of_image(const Shape& shape);
/// Broadcasts: missing leading axes, and axes of size 1, get a stride of zero.
ImageView view_of(const Tensor& tensor);
/// A [C] as [1, C, 1, 1].
ImageView channel_view_of(const Tensor& tensor);
/// The first `count` inputs.
JoinedImages joined_view_of(const Inputs& inputs, std::size_t count);
inline TypedData data_of(const Tensor& tensor) { return {tensor.data(), tensor.dtype()}; }

template <class T> T* scratch_at(const Arguments& arguments, std::int64_t offset) {
    return reinterpret_cast<T*>(arguments.scratch.data<std::byte>() + offset);
}

/// Calls `start(task, count)` for each of a builder's tasks, each of which finishes before the next begins. A builder
/// has either `bind` and `count` for one task, or a `run(inputs, arguments, start)` of its own.
template <class Builder, class Start>
void start_tasks(const Builder& builder, const Inputs& inputs, const Arguments& arguments, const Start& start) {
    if constexpr (requires { builder.count(); }) {
        start(builder.bind(inputs, arguments), builder.count());
    } else {
        builder.run(inputs, arguments, start);
    }
}

/// The scratch that a builder's tasks use, from offset zero.
template <class Builder> std::int64_t scratch_bytes_of(const Builder& builder) {
    if constexpr (requires { builder.scratch_bytes(); }) {
        return builder.scratch_bytes();
    } else {
        return 0;
    }
}

/// Whether a kernel for it computes in double rather than float.
bool needs_double(const Problem& problem);

/// Copies plain values to the device, for a plan to keep. Unset when there are none.
Tensor upload_bytes(Device& device, std::span<const std::byte> bytes);
template <class T> Tensor upload_table(Device& device, const std::vector<T>& values) {
    return upload_bytes(device, std::as_bytes(std::span(values)));
}

} // namespace convoy::portable
