#pragma once

#include "ops/table/case.hpp"

#include <convoy/core/tensor.hpp>

/// For tests that call ops as a user does, on the test device.
namespace convoy::cases {

using Values = std::vector<double>;

/// The values repeat to fill it.
Tensor tensor_of(const Shape& shape, const Values& values, DType dtype = DType::float32);
Values values_of(const Tensor& tensor);
Values drawn(const Shape& shape, Random& random, double limit = 1);

/// Compares every element of every gradient with a central difference of `sum(gradient * forward)`.
void check_differences(const Case& tested);
/// The call must throw an error that starts with the first part, an op's name, and holds the others.
void check_error(const std::function<void()>& call, std::initializer_list<const char*> parts);

} // namespace convoy::cases
