#pragma once

#include <convoy/convoy.h>
#include <convoy/core/device.hpp>

/// Between DLPack and Convoy.
namespace convoy::capi {

DLDevice location_of(const Device& device);
/// Throws unless the device's memory is known by addresses, which the caller can give and take.
void require_addresses(const Device& device);
TensorDesc desc_of(const DLTensor& tensor);
bool is_on_host(const DLTensor& tensor);
/// Of the first element.
void* address_of(const DLTensor& tensor);
/// Throws unless the tensor lies on that device.
Tensor borrowed(Device& device, const DLTensor& tensor);
convoy_shape shape_of(const Shape& shape);

} // namespace convoy::capi
