#include "passes/own_kernels.hpp"

#include <algorithm>

namespace convoy::net {

bool offers_own_kernel(const Device& device, std::string_view op, const PlanOptions& options) {
    return options.mode == Mode::fast && std::ranges::any_of(device.kernels(), [&](const Kernel& kernel) {
               return kernel.op == op && kernel.name != "general";
           });
}

bool has_own_kernel(const Program& program, const Node& node, Device& device, const Target& target,
                    const PlanOptions& options) {
    const Target own = target.with(program.dtype(node.outputs[0]));
    std::vector<Operand> inputs;
    for (const Value input : node.inputs) {
        const Shape& shape = program.shape(input);
        inputs.emplace_back(shape.size() == 4 ? own.image(shape) : TensorDesc::contiguous(DType::float32, shape));
    }
    const TensorDesc output = own.image(program.shape(node.outputs[0]));
    return device.plan(*node.op(), inputs, {output}, options)->kernel_name() != "general";
}

} // namespace convoy::net
