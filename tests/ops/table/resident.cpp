#include "ops/table/resident.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace convoy::cases {
namespace {

constexpr std::int64_t period = 8191;

Tensor allocate(Device& device, const Placement& placement) {
    const std::int64_t skipped = placement.offset * size_of(placement.desc.dtype);
    return {device.allocate(skipped + placement.desc.span_bytes()), placement.desc, skipped};
}

Tensor flat(const Tensor& tensor) {
    const std::int64_t count = tensor.desc().span_bytes() / size_of(tensor.dtype());
    return {tensor.buffer(), TensorDesc::contiguous(tensor.dtype(), {count}), tensor.byte_offset()};
}

/// The contiguous position of the element at an offset, or -1 in a gap.
std::int64_t position_at(const TensorDesc& desc, std::int64_t offset) {
    const Shape steps = TensorDesc::contiguous(desc.dtype, desc.shape).strides;
    Shape strides = desc.strides;
    std::int64_t position = 0;
    for (std::size_t left = desc.rank(); left > 0; --left) {
        const auto axis = std::ranges::max_element(strides) - strides.begin();
        const std::int64_t index = std::min(offset / strides[axis], desc.shape[axis] - 1);
        position += index * steps[axis];
        offset -= index * strides[axis];
        strides[axis] = -1;
    }
    return offset == 0 ? position : -1;
}

double mean_magnitude(const HostTensor& values) {
    const double poison = poison_value(values.dtype());
    double sum = 0;
    double count = 0;
    for (std::int64_t index = 0, total = values.elements(); index < total; ++index) {
        if (const double value = values.get(index); value != poison && std::isfinite(value)) {
            sum += std::abs(value);
            ++count;
        }
    }
    return sum / std::max(count, 1.0);
}

} // namespace

HostTensor repeating_values(DType dtype, std::int64_t count, const Fill& fill, bool whole, Random& random) {
    HostTensor values(dtype, {count});
    for (std::int64_t index = 0; index < std::min(count, period); ++index) {
        values.set(index, fill(random, whole));
    }
    auto* bytes = static_cast<std::byte*>(values.data());
    for (std::int64_t done = period; done < count; done *= 2) {
        std::memcpy(bytes + done * size_of(dtype), bytes, std::min(done, count - done) * size_of(dtype));
    }
    return values;
}

Tensor poisoned(Stream& stream, const Placement& placement) {
    Tensor tensor = allocate(stream.device(), placement);
    stream.fill_span(tensor, poison_byte);
    return tensor;
}

std::optional<Call> prepare_with(std::string_view kernel, const Op& op, const std::vector<Input>& inputs,
                                 const std::vector<Tensor>& outputs, PlanOptions options,
                                 std::optional<Changes> changes) {
    options.sparse = changes.has_value();
    Call call{.arguments = {.outputs = outputs, .changes = std::move(changes)}};
    std::vector<Operand> operands;
    for (const Input& input : inputs) {
        const Tensor* tensor = std::get_if<Tensor>(&input);
        operands.push_back(tensor != nullptr ? Operand(tensor->desc()) : Operand(std::get<HostTensor>(input)));
        call.arguments.inputs.push_back(tensor != nullptr ? *tensor : Tensor());
    }
    std::vector<TensorDesc> descs(outputs.size());
    std::ranges::transform(outputs, descs.begin(), &Tensor::desc);
    Device& device = outputs[0].device();
    try {
        call.plan = device.plan(op, operands, descs, options, kernel);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::unsupported || kernel.empty()) {
            throw;
        }
        return std::nullopt;
    }
    if (const std::int64_t bytes = call.plan->scratch_bytes()) {
        call.arguments.scratch = device.empty(TensorDesc::contiguous(DType::uint8, {bytes}));
    }
    return call;
}

bool has_exact_mode(const Device& device) { return !device.name().starts_with("vulkan"); }

Call prepare_reference(const Op& op, const std::vector<Input>& inputs, const std::vector<Tensor>& outputs) {
    if (has_exact_mode(outputs[0].device())) {
        return prepare(op, inputs, outputs, std::nullopt, {Mode::exact});
    }
    const std::optional<Call> general = prepare_with("general", op, inputs, outputs, {});
    return general ? *general : prepare(op, inputs, outputs); // Which says why it is refused.
}

std::vector<Input> resident_inputs(Stream& stream, const Case& tested, const Variant& variant) {
    Random random(tested.name);
    std::vector<Input> inputs;
    for (const Placement& placement : variant.place_inputs(tested)) {
        const CaseInput& input = tested.inputs[inputs.size()];
        const auto draw = [&](std::int64_t count) {
            return repeating_values(placement.desc.dtype, count, input.fill, variant.data != Data::reals, random);
        };
        if (variant.is_constant(input)) {
            inputs.emplace_back(draw(placement.desc.elements()).reshaped(input.shape));
            continue;
        }
        const Tensor span = flat(std::get<Tensor>(inputs.emplace_back(allocate(stream.device(), placement))));
        const std::int64_t total = span.shape()[0];
        const HostTensor piece = draw(std::min(total, 256 * period));
        for (std::int64_t first = 0; first < total; first += piece.elements()) {
            stream.write_span(span.slice(0, first, std::min(piece.elements(), total - first)), piece.data());
        }
    }
    return inputs;
}

std::vector<Tensor> poisoned_outputs(Stream& stream, const Case& tested, const Variant& variant) {
    std::vector<Tensor> outputs;
    for (const Placement& placement : variant.place_outputs(tested)) {
        outputs.push_back(poisoned(stream, placement));
    }
    return outputs;
}

HostTensor span_of(Stream& stream, const Tensor& tensor) { return stream.read(flat(tensor)); }

void compare_spans(const HostTensor& found, const HostTensor& expected, const TensorDesc& desc, Findings& findings,
                   double tolerance, std::int64_t first) {
    if (std::memcmp(found.data(), expected.data(), expected.desc().span_bytes()) == 0) {
        return;
    }
    constexpr std::int64_t most_counted = 100'000;
    const double mean = tolerance > 0 ? mean_magnitude(expected) : 0;
    for (std::int64_t index = 0, wrong = 0, total = expected.elements(); index < total; ++index) {
        const double value = found.get(index);
        const double right = expected.get(index);
        if (same_bits(value, right) || std::abs(value - right) <= tolerance * (std::abs(right) + mean)) {
            continue;
        }
        if (++wrong > most_counted) {
            findings.note(text("stopped counting at offset ", first + index));
            return;
        }
        const auto details = [&] { return text("is ", digits(value), ", not ", digits(right)); };
        if (const std::int64_t position = position_at(desc, first + index); position >= 0) {
            findings.count(fault_of(value, desc.dtype), desc.shape, position, details);
        } else {
            findings.count("writes in gaps", {desc.span_bytes() / size_of(desc.dtype)}, first + index, details);
        }
    }
}

void compare_samples(Stream& stream, const Tensor& found, const Tensor& expected, double tolerance, int stretches,
                     Findings& findings) {
    const std::int64_t total = flat(found).shape()[0];
    const bool whole = total <= std::int64_t{stretches} * 4096;
    const std::int64_t length = whole ? total : 4096;
    for (int stretch = 0; stretch < (whole ? 1 : stretches); ++stretch) {
        const std::int64_t first = (total - length) * stretch / std::max(stretches - 1, 1);
        const HostTensor right = stream.read(flat(expected).slice(0, first, length));
        if (first == 0 && length > 0 && right.get(0) == poison_value(right.dtype())) {
            findings.note("the reference was never written");
        }
        compare_spans(stream.read(flat(found).slice(0, first, length)), right, found.desc(), findings, tolerance,
                      first);
    }
}

} // namespace convoy::cases
