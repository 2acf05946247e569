#pragma once

#include <convoy/core/device.hpp>
#include <convoy/ops/conv2d.hpp>
#include <convoy/ops/elementwise.hpp>
#include <convoy/ops/pool2d.hpp>

#include <variant>

namespace convoy {

/// A tensor that each run reads, or a constant that the plan packs.
using Input = std::variant<Tensor, HostTensor>;

/// Plans an op for these tensors, on the outputs' device, and gives it scratch of its own.
/// The call is sparse when it has `changes`.
Call prepare(const Op& op, const std::vector<Input>& inputs, std::vector<Tensor> outputs,
             std::optional<Changes> changes = std::nullopt, PlanOptions options = {});

/// Plans, allocates the outputs, runs on the device's default stream, and waits. So do the functions below.
/// For work that repeats, `prepare` once and enqueue the call.
std::vector<Tensor> evaluate(const Op& op, const std::vector<Input>& inputs, const PlanOptions& options = {});

/// `bias` may be unset.
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {}, const Conv2dOptions& options = {},
              const PlanOptions& plan = {});
/// `conv2d(concat(images), ...)`, without building the concatenation.
Tensor cat_conv2d(const std::vector<Tensor>& images, const Tensor& weight, const Tensor& bias = {},
                  const Conv2dOptions& options = {}, const PlanOptions& plan = {});
Tensor pool2d(const Tensor& input, const Pool2dOptions& options = {}, const PlanOptions& plan = {});
Tensor upsample2d(const Tensor& input, Size2d factor);
Tensor concat(const std::vector<Tensor>& images);
Tensor binary(BinaryKind kind, const Tensor& a, const Tensor& b, const PlanOptions& plan = {});
Tensor activate(const Tensor& input, Activation activation, const PlanOptions& plan = {});
/// A copy with the type and layout of `desc`.
Tensor convert(const Tensor& input, const TensorDesc& desc);

} // namespace convoy
