#include "boundary.hpp"
#include "ops.hpp"
#include "tensors.hpp"

using namespace convoy;
using namespace convoy::capi;

struct convoy_plan {
    std::shared_ptr<const Plan> plan;
    std::uint64_t constants = 0;
};

namespace {

bool has_bit(std::uint64_t bits, std::size_t index) { return index < 64 && (bits >> index & 1U) != 0; }

std::span<const DLTensor> list_of(const DLTensor* tensors, std::size_t count, const char* name) {
    return {&required(tensors, name), count};
}

std::vector<TensorDesc> descs_of(std::span<const DLTensor> tensors) {
    std::vector<TensorDesc> descs(tensors.size());
    std::ranges::transform(tensors, descs.begin(), desc_of);
    return descs;
}

HostTensor constant_of(const DLTensor& tensor, std::size_t index) {
    const TensorDesc desc = desc_of(tensor);
    require(is_on_host(tensor) && desc.is_contiguous(), "input ", index,
            " is a constant, so it must be contiguous in the host's memory");
    HostTensor values(desc.dtype, desc.shape);
    std::copy_n(static_cast<const std::byte*>(address_of(tensor)), desc.span_bytes(),
                static_cast<std::byte*>(values.data()));
    return values;
}

} // namespace

convoy_status convoy_op_output_shape(const convoy_op* op, const DLTensor* inputs, size_t input_count, size_t output,
                                     convoy_shape* shape) {
    return guarded([&] {
        const std::unique_ptr<Op> made = make_op(op);
        const std::vector<TensorDesc> outputs = made->outputs(descs_of(list_of(inputs, input_count, "inputs")));
        require(output < outputs.size(), made->name(), ": has no output ", output);
        required(shape, "shape") = shape_of(outputs[output].shape);
    });
}

convoy_status convoy_plan_create(const convoy_device* device, const convoy_op* op, const DLTensor* inputs,
                                 size_t input_count, const DLTensor* outputs, size_t output_count,
                                 const convoy_plan_options* options, convoy_plan** plan) {
    return guarded([&] {
        convoy_plan*& result = cleared(plan, "plan");
        required(device, "device");
        require_addresses(*device->device);
        const convoy_plan_options given =
            read_options(options, "convoy_plan_options", &convoy_plan_options::allow_tf32);
        require(input_count >= 64 || given.constants >> input_count == 0, "`constants` has a bit beyond the ",
                input_count, " inputs");
        std::vector<Operand> operands;
        for (const DLTensor& input : list_of(inputs, input_count, "inputs")) {
            const std::size_t index = operands.size();
            operands.push_back(has_bit(given.constants, index) ? Operand(constant_of(input, index))
                                                               : Operand(desc_of(input)));
        }
        auto made = device->device->plan(*make_op(op), operands, descs_of(list_of(outputs, output_count, "outputs")),
                                         {given.exact != 0 ? Mode::exact : Mode::fast, given.allow_tf32 != 0});
        result = new convoy_plan{std::move(made), given.constants};
    });
}

void convoy_plan_release(convoy_plan* plan) { delete plan; }

size_t convoy_plan_scratch_bytes(const convoy_plan* plan) {
    return plan == nullptr || plan->plan->scratch_bytes() == 0 ? 0 : plan->plan->scratch_bytes() + scratch_alignment;
}

convoy_status convoy_plan_run(const convoy_plan* plan, const DLTensor* inputs, size_t input_count,
                              const DLTensor* outputs, size_t output_count, void* scratch, size_t scratch_bytes,
                              void* native_stream) {
    return guarded([&] {
        required(plan, "plan");
        Device& device = plan->plan->device();
        Arguments arguments;
        for (const DLTensor& input : list_of(inputs, input_count, "inputs")) {
            const bool is_constant = has_bit(plan->constants, arguments.inputs.size());
            arguments.inputs.push_back(is_constant ? Tensor() : borrowed(device, input));
        }
        for (const DLTensor& output : list_of(outputs, output_count, "outputs")) {
            arguments.outputs.push_back(borrowed(device, output));
        }
        if (const std::int64_t bytes = plan->plan->scratch_bytes()) {
            require(scratch != nullptr && scratch_bytes >= convoy_plan_scratch_bytes(plan), plan->plan->op_name(),
                    ": needs ", convoy_plan_scratch_bytes(plan), " bytes of scratch");
            std::align(scratch_alignment, bytes, scratch, scratch_bytes);
            arguments.scratch = Tensor(device.borrow(scratch, bytes), TensorDesc::contiguous(DType::uint8, {bytes}));
        }
        device.borrow_stream(native_stream)->enqueue(*plan->plan, arguments);
    });
}
