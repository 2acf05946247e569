#include "tensors.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy::capi {
namespace {

static_assert(CONVOY_MAX_RANK == max_rank);

DType dtype_of(DLDataType given) {
    for (const auto& [code, dtype] : {std::pair(kDLFloat, DType::float32), std::pair(kDLFloat, DType::float16),
                                      std::pair(kDLBfloat, DType::bfloat16), std::pair(kDLFloat, DType::float64)}) {
        if (given.code == code && given.bits == 8 * size_of(dtype) && given.lanes == 1) {
            return dtype;
        }
    }
    fail(ErrorKind::invalid_argument, "a tensor must hold floats of 16, 32 or 64 bits, not DLPack type ",
         int{given.code}, " with ", int{given.bits}, " bits and ", given.lanes, " lanes");
}

bool is_on(const DLTensor& tensor, DLDevice location) {
    if (location.device_type == kDLCPU) {
        return is_on_host(tensor);
    }
    const DLDevice place = tensor.device;
    return place.device_type == kDLCUDAManaged ||
           (place.device_type == kDLCUDA && place.device_id == location.device_id);
}

} // namespace

DLDevice location_of(const Device& device) {
    const std::string& name = device.name();
    const std::size_t colon = name.find(':');
    const int index = colon == std::string::npos ? 0 : std::stoi(name.substr(colon + 1));
    const std::string backend = name.substr(0, colon);
    return {backend == "cpu"      ? kDLCPU
            : backend == "cuda"   ? kDLCUDA
            : backend == "vulkan" ? kDLVulkan
                                  : kDLExtDev,
            index};
}

void require_addresses(const Device& device) {
    const DLDevice location = location_of(device);
    if (location.device_type != kDLCPU && location.device_type != kDLCUDA) {
        fail(ErrorKind::unsupported, device.name(), " shares no memory with the caller; only the CPU and CUDA do");
    }
}

TensorDesc desc_of(const DLTensor& tensor) {
    require(tensor.ndim >= 0 && tensor.ndim <= CONVOY_MAX_RANK, "a tensor has up to ", max_rank, " axes, not ",
            tensor.ndim);
    require(tensor.ndim == 0 || tensor.shape != nullptr, "a tensor's shape is null");
    TensorDesc desc = TensorDesc::contiguous(dtype_of(tensor.dtype), Shape(tensor.shape, tensor.shape + tensor.ndim));
    for (int axis = 0; axis < tensor.ndim && tensor.strides != nullptr; ++axis) {
        // Producers differ in the stride that they give an axis of size 1.
        if (desc.shape[axis] > 1) {
            require(tensor.strides[axis] >= 0, "axis ", axis, " of a tensor runs backwards; pass a copy");
            desc.strides[axis] = tensor.strides[axis];
        }
    }
    return desc;
}

bool is_on_host(const DLTensor& tensor) {
    return tensor.device.device_type == kDLCPU || tensor.device.device_type == kDLCUDAHost;
}

void* address_of(const DLTensor& tensor) {
    if (tensor.data == nullptr) {
        const TensorDesc desc = desc_of(tensor);
        require(desc.elements() == 0, "the data of ", desc, " is null");
        return nullptr;
    }
    return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
}

Tensor borrowed(Device& device, const DLTensor& tensor) {
    require_addresses(device);
    const TensorDesc desc = desc_of(tensor);
    require(is_on(tensor, location_of(device)), desc, " is on device ", tensor.device.device_id, " of DLPack type ",
            static_cast<int>(tensor.device.device_type), ", not on ", device.name());
    return {device.borrow(address_of(tensor), desc.span_bytes()), desc};
}

convoy_shape shape_of(const Shape& shape) {
    convoy_shape result{std::ssize(shape)};
    std::ranges::copy(shape, result.sizes);
    return result;
}

} // namespace convoy::capi
