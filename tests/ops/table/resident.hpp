#pragma once

#include "ops/table/findings.hpp"
#include "ops/table/variant.hpp"

#include <convoy/ops/functions.hpp>

/// Cases at sizes where the host cannot afford to touch every element: for the suite "large" and the benchmarks.
namespace convoy::cases {

/// `count` values that repeat with a prime period, so that no stride of a tensor lines up with it.
HostTensor repeating_values(DType dtype, std::int64_t count, const Fill& fill, bool whole, Random& random);

/// A new tensor whose span, gaps included, is poisoned.
Tensor poisoned(Stream& stream, const Placement& placement);

/// Like `prepare`, with the kernel named, or the device's choice for an empty name. Nothing when that kernel declines.
std::optional<Call> prepare_with(std::string_view kernel, const Op& op, const std::vector<Input>& inputs,
                                 const std::vector<Tensor>& outputs, PlanOptions options,
                                 std::optional<Changes> changes = std::nullopt);

bool has_exact_mode(const Device& device);
/// What other kernels are compared with: exact mode, or the general kernel on a device without it.
Call prepare_reference(const Op& op, const std::vector<Input>& inputs, const std::vector<Tensor>& outputs);

/// A case's inputs: constants on the host, and the rest on the stream's device.
std::vector<Input> resident_inputs(Stream& stream, const Case& tested, const Variant& variant);
std::vector<Tensor> poisoned_outputs(Stream& stream, const Case& tested, const Variant& variant);

/// A tensor's span, gaps included, as a flat array.
HostTensor span_of(Stream& stream, const Tensor& tensor);

/// Compares two spans of a tensor laid out as `desc`, from the element at offset `first`. They may differ by
/// `tolerance` times the sum of the expected value's magnitude and the mean magnitude.
void compare_spans(const HostTensor& found, const HostTensor& expected, const TensorDesc& desc, Findings& findings,
                   double tolerance = 0, std::int64_t first = 0);

/// The same for two tensors of one layout, in stretches that are spread from their first element to their last.
void compare_samples(Stream& stream, const Tensor& found, const Tensor& expected, double tolerance, int stretches,
                     Findings& findings);

} // namespace convoy::cases
