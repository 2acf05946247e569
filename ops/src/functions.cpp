#include <convoy/ops/functions.hpp>

#include <convoy/core/error.hpp>
#include <convoy/ops/concat.hpp>
#include <convoy/ops/resample2d.hpp>

namespace convoy {
namespace {

void run_and_wait(const Call& call) {
    const auto stream = call.plan->device().borrow_stream(nullptr);
    stream->enqueue(call);
    stream->synchronize();
}

Operand operand_of(const Op& op, const Input& input) {
    require(std::visit([](const auto& tensor) { return static_cast<bool>(tensor); }, input), op.name(),
            ": an input is unset");
    const auto* tensor = std::get_if<Tensor>(&input);
    return tensor != nullptr ? Operand(tensor->desc()) : Operand(std::get<HostTensor>(input));
}

} // namespace

Call prepare(const Op& op, const std::vector<Input>& inputs, std::vector<Tensor> outputs,
             std::optional<Changes> changes, PlanOptions options) {
    require(!outputs.empty() && outputs[0], op.name(), ": needs an output");
    Device& device = outputs[0].device();
    options.sparse = changes.has_value();
    Call call{.arguments = {.outputs = std::move(outputs), .changes = std::move(changes)}};

    std::vector<Operand> operands;
    for (const Input& input : inputs) {
        operands.push_back(operand_of(op, input));
        call.arguments.inputs.push_back(operands.back().constant ? Tensor() : std::get<Tensor>(input));
    }
    std::vector<TensorDesc> output_descs;
    for (const Tensor& output : call.arguments.outputs) {
        output_descs.push_back(output.desc());
    }
    call.plan = device.plan(op, operands, std::move(output_descs), options);
    if (const std::int64_t bytes = call.plan->scratch_bytes()) {
        call.arguments.scratch = device.empty(TensorDesc::contiguous(DType::uint8, {bytes}));
    }
    call.plan->check(call.arguments);
    return call;
}

std::vector<Tensor> evaluate(const Op& op, const std::vector<Input>& inputs, const PlanOptions& options) {
    Device* device = nullptr;
    std::vector<TensorDesc> descs;
    for (const Input& input : inputs) {
        descs.push_back(operand_of(op, input).desc);
        if (device == nullptr && std::holds_alternative<Tensor>(input)) {
            device = &std::get<Tensor>(input).device();
        }
    }
    if (device == nullptr) {
        fail(ErrorKind::invalid_argument, op.name(), ": needs an input that is on a device");
    }
    std::vector<Tensor> outputs;
    for (const TensorDesc& desc : op.outputs(descs)) {
        outputs.push_back(device->empty(desc));
    }
    run_and_wait(prepare(op, inputs, outputs, std::nullopt, options));
    return outputs;
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Conv2dOptions& options,
              const PlanOptions& plan) {
    std::vector<Input> inputs{input, weight};
    if (bias) {
        inputs.emplace_back(bias);
    }
    return evaluate(Conv2d(options, {.bias = static_cast<bool>(bias)}), inputs, plan)[0];
}

Tensor pool2d(const Tensor& input, const Pool2dOptions& options, const PlanOptions& plan) {
    return evaluate(Pool2d(options), {input}, plan)[0];
}

Tensor upsample2d(const Tensor& input, Size2d factor) {
    return evaluate(Resample2d::upsample(input.shape(), factor), {input})[0];
}

Tensor concat(const std::vector<Tensor>& images) { return evaluate(Concat(), {images.begin(), images.end()})[0]; }

Tensor binary(BinaryKind kind, const Tensor& a, const Tensor& b, const PlanOptions& plan) {
    return evaluate(Binary(kind), {a, b}, plan)[0];
}

Tensor activate(const Tensor& input, Activation activation, const PlanOptions& plan) {
    return evaluate(Activate(activation), {input}, plan)[0];
}

Tensor convert(const Tensor& input, const TensorDesc& desc) {
    Tensor output = input.device().empty(desc);
    run_and_wait(prepare(Copy(), {input}, {output}));
    return output;
}

} // namespace convoy
