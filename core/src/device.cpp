#include <convoy/core/device.hpp>

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace convoy {
namespace {

/// Spares every kernel the case of an empty batch.
class NothingToDo final : public Plan {
public:
    NothingToDo(Device& device, const Problem& problem) : Plan(device, problem) {}
    void execute(Stream& /*stream*/, const Arguments& /*arguments*/) const override {}
};

bool verbose() {
    const char* setting = std::getenv("CONVOY_VERBOSE");
    return setting != nullptr && *setting != '\0' && std::string_view(setting) != "0";
}

std::string describe(const Problem& problem) {
    std::string operands;
    for (const TensorDesc& input : problem.inputs) {
        operands += text(operands.empty() ? "" : ", ", input);
    }
    return text(problem.op.name(), '(', operands, ')', problem.options.sparse ? " sparse" : "",
                problem.options.mode == Mode::exact ? " exact" : "");
}

void check_problem(const Problem& problem) {
    const Op& op = problem.op;
    for (const TensorDesc& input : problem.inputs) {
        input.span_bytes();
    }
    const std::vector<TensorDesc> expected = op.outputs(problem.inputs);
    require(problem.outputs.size() == expected.size(), op.name(), ": has ", expected.size(), " outputs, not ",
            problem.outputs.size());
    for (std::size_t index = 0; index < expected.size(); ++index) {
        const TensorDesc& output = problem.outputs[index];
        output.span_bytes();
        const bool type_fits = op.converts() ? is_floating(output.dtype) : output.dtype == expected[index].dtype;
        require(type_fits && output.shape == expected[index].shape, op.name(), ": output ", index, " is ", output,
                " but the inputs give ", expected[index]);
        require(output.is_writable(), op.name(), ": the elements of output ", index, " overlap");
    }
    op.check_options(problem.inputs, problem.options);
    if (problem.options.sparse && !op.runs_sparse(problem.inputs)) {
        fail(ErrorKind::unsupported, describe(problem), ": the op has no sparse form for these inputs");
    }
}

} // namespace

std::shared_ptr<Buffer> Device::allocate(std::int64_t bytes) {
    require(bytes >= 0, "cannot allocate ", bytes, " bytes");
    const std::int64_t positive = std::max<std::int64_t>(bytes, 1);
    return std::make_shared<Buffer>(shared_from_this(),
                                    allocator_ ? allocate_from_host(positive) : allocate_memory(positive), bytes);
}

std::shared_ptr<void> Device::allocate_from_host(std::int64_t bytes) const {
    // Kernels may read to the end of an aligned vector.
    const std::int64_t spare = -bytes & (scratch_alignment - 1);
    std::shared_ptr<void> memory = bytes <= INT64_MAX - spare ? allocator_(bytes + spare) : nullptr;
    if (!memory) {
        fail(ErrorKind::out_of_memory, name_, ": the host's allocator refused ", bytes, " bytes");
    }
    require(reinterpret_cast<std::uintptr_t>(memory.get()) % scratch_alignment == 0, name_,
            ": the host's allocator gave an address that is no multiple of ", scratch_alignment);
    return memory;
}

std::shared_ptr<Buffer> Device::borrow(void* handle, std::int64_t bytes, const std::shared_ptr<void>& owner) {
    require(bytes == 0 || (bytes > 0 && handle != nullptr), "cannot borrow ", bytes, " bytes at ", handle);
    return std::make_shared<Buffer>(shared_from_this(), std::shared_ptr<void>(owner, handle), bytes);
}

Tensor Device::empty(const TensorDesc& desc) { return {allocate(desc.span_bytes()), desc}; }

Tensor Device::zeros(const TensorDesc& desc) {
    Tensor tensor = empty(desc);
    const auto stream = create_stream();
    stream->fill_span(tensor, 0);
    stream->synchronize();
    return tensor;
}

Tensor Device::upload(const HostTensor& values) {
    Tensor tensor = empty(values.desc());
    const auto stream = create_stream();
    stream->write(tensor, values);
    stream->synchronize();
    return tensor;
}

std::shared_ptr<const Plan> Device::plan(const Op& op, const std::vector<Operand>& inputs,
                                         std::vector<TensorDesc> outputs, const PlanOptions& options,
                                         std::string_view kernel) {
    Problem problem{.op = op, .outputs = std::move(outputs), .options = options};
    for (const Operand& input : inputs) {
        problem.inputs.push_back(input.desc);
        problem.constants.push_back(input.constant);
    }
    check_problem(problem);
    if (std::ranges::all_of(problem.outputs, [](const TensorDesc& output) { return output.elements() == 0; })) {
        auto plan = std::make_shared<NothingToDo>(*this, problem);
        plan->kernel_name_ = "empty";
        return plan;
    }
    return choose_kernel(problem, kernel);
}

std::shared_ptr<Plan> Device::choose_kernel(const Problem& problem, std::string_view wanted) {
    std::string refusals;
    for (const Kernel& kernel : kernels_) {
        if (kernel.op != problem.op.name() || (!wanted.empty() && kernel.name != wanted)) {
            continue;
        }
        Offer offer = kernel.offer(*this, problem);
        if (offer.plan) {
            offer.plan->kernel_name_ = kernel.name;
            if (verbose()) {
                std::fputs(text("convoy: ", name_, ": ", describe(problem), ": ", kernel.name, refusals, '\n').c_str(),
                           stderr);
            }
            return std::move(offer.plan);
        }
        refusals += text("; ", kernel.name, " declined: ", offer.refusal);
    }
    const bool unknown = !wanted.empty() && refusals.empty();
    fail(ErrorKind::unsupported, describe(problem), ": ", name_, " has no kernel ",
         unknown ? text("named '", wanted, "'") : "for it", refusals);
}

std::shared_ptr<const Recording> Device::record(std::vector<Call> calls) {
    for (const Call& call : calls) {
        require(call.plan != nullptr, "a recorded call has no plan");
        require(call.plan->device().name() == name_, call.plan->op_name(), ": planned on ", call.plan->device().name(),
                " but recorded on ", name_);
        call.plan->check(call.arguments);
    }
    return make_recording(std::move(calls));
}

std::shared_ptr<const Recording> Device::make_recording(std::vector<Call> checked_calls) {
    return std::make_shared<Recording>(shared_from_this(), std::move(checked_calls));
}

void Device::add_kernel(Kernel kernel) { kernels_.insert(kernels_.begin(), std::move(kernel)); }

} // namespace convoy
