#pragma once

#include "bindings.hpp"

#include <convoy/core/device.hpp>
#include <convoy/net/preprocess.hpp>

#include <nanobind/ndarray.h>

namespace convoy::python {

/// Anything with DLPack or the buffer protocol, where it lies.
using Array = nb::ndarray<nb::ro>;

TensorDesc desc_of(const Array& array);
/// "cpu" or "cuda:0", as devices are named.
std::string device_of(const Array& array);
/// A uint8 [height, width, 3] on the host, whose rows may have gaps and whose channels may run backwards.
RgbView picture_of(const Array& array);
/// A DLPack view of a floating tensor, which keeps its memory alive.
nb::ndarray<nb::array_api> array_of(const Tensor& tensor);

} // namespace convoy::python
