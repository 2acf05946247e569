#include "arrays.hpp"

#include <convoy/core/error.hpp>

namespace convoy::python {
namespace {

constexpr std::string_view cuda_prefix = "cuda:";

nb::dlpack::dtype dlpack_type(DType dtype) {
    using enum nb::dlpack::dtype_code;
    const auto code = dtype == DType::bfloat16 ? Bfloat : is_floating(dtype) ? Float : UInt;
    return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_of(nb::dlpack::dtype given) {
    for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16, DType::float64, DType::uint8}) {
        if (given == dlpack_type(dtype)) {
            return dtype;
        }
    }
    fail(ErrorKind::invalid_argument, "an array must hold floats of 16, 32 or 64 bits, or a picture's uint8");
}

} // namespace

TensorDesc desc_of(const Array& array) {
    TensorDesc desc{dtype_of(array.dtype())};
    for (std::size_t axis = 0; axis < array.ndim(); ++axis) {
        desc.shape.push_back(array.shape_ptr()[axis]);
        desc.strides.push_back(array.shape(axis) > 1 ? array.stride(axis) : 1);
        require(desc.strides.back() >= 0, "axis ", axis, " of the array runs backwards; pass a copy");
    }
    return desc;
}

std::string device_of(const Array& array) {
    switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return "cpu";
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return text(cuda_prefix, array.device_id());
    default: fail(ErrorKind::unsupported, "the array is on a device of DLPack type ", array.device_type());
    }
}

RgbView picture_of(const Array& array) {
    const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
    require(shape.size() == 3 && shape[2] == 3 && array.size() > 0 && device_of(array) == "cpu",
            "a picture is uint8 [height, width, 3] in the host's memory, not ", to_string(shape), " on ",
            device_of(array));
    const std::int64_t row_bytes = shape[0] > 1 ? array.stride(0) : 3 * shape[1];
    require(row_bytes >= 3 * shape[1] && (shape[1] == 1 || array.stride(1) == 3) && std::abs(array.stride(2)) == 1,
            "a picture's rows must each be contiguous; pass a copy");
    const bool is_reversed = array.stride(2) < 0;
    return {static_cast<const std::uint8_t*>(array.data()) - (is_reversed ? 2 : 0), shape[1], shape[0], row_bytes,
            is_reversed ? ChannelOrder::bgr : ChannelOrder::rgb};
}

nb::ndarray<nb::array_api> array_of(const Tensor& tensor) {
    const std::string& device = tensor.device().name();
    const bool on_cuda = device.starts_with(cuda_prefix);
    if (!on_cuda && device != "cpu") {
        fail(ErrorKind::unsupported, "the memory of ", device, " has no DLPack form");
    }
    const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
    const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
    return {tensor.data(),
            shape.size(),
            shape.data(),
            owner,
            tensor.strides().data(),
            dlpack_type(tensor.dtype()),
            on_cuda ? nb::device::cuda::value : nb::device::cpu::value,
            on_cuda ? std::stoi(device.substr(cuda_prefix.size())) : 0};
}

} // namespace convoy::python
