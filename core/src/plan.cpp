#include <convoy/core/plan.hpp>

#include <convoy/core/device.hpp>
#include <convoy/core/error.hpp>

namespace convoy {
namespace {

bool same_layout(const TensorDesc& a, const TensorDesc& b) {
    for (std::size_t axis = 0; axis < a.rank(); ++axis) {
        if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) {
            return a.elements() == 0;
        }
    }
    return true;
}

} // namespace

Plan::Plan(Device& device, const Problem& problem)
    : device_(device.shared_from_this()), op_name_(problem.op.name()), outputs_(problem.outputs),
      kept_(problem.inputs.size()) {
    for (std::size_t index = 0; index < problem.inputs.size(); ++index) {
        inputs_.push_back(problem.constants[index] ? std::nullopt : std::optional(problem.inputs[index]));
    }
    if (problem.options.sparse) {
        const Shape& image = outputs_[0].shape;
        ChangeDescs descs{.output = mask_desc(image),
                          .threshold = TensorDesc::contiguous(DType::float32, {image[0]}),
                          .recomputed = TensorDesc::contiguous(DType::int64, {image[0]})};
        for (std::size_t index = 0; index < inputs_.size(); ++index) {
            const bool masked = inputs_[index] && problem.op.reach(problem.inputs, index);
            descs.inputs.push_back(masked ? std::optional(mask_desc(problem.inputs[index].shape)) : std::nullopt);
        }
        changes_ = std::move(descs);
    }
}

void Plan::keep_constant(const Problem& problem, std::size_t index) {
    if (problem.constants[index]) {
        kept_[index] = device_->upload(problem.constants[index]);
    }
}

void Plan::keep_constants(const Problem& problem) {
    for (std::size_t index = 0; index < kept_.size(); ++index) {
        keep_constant(problem, index);
    }
}

std::int64_t Plan::reserve_scratch(std::int64_t bytes) {
    const std::int64_t offset = scratch_bytes_;
    scratch_bytes_ += (bytes + scratch_alignment - 1) / scratch_alignment * scratch_alignment;
    return offset;
}

void Plan::check_tensor(const Tensor& given, const TensorDesc& planned, const char* role, std::size_t index) const {
    require(static_cast<bool>(given), op_name_, ": ", role, ' ', index, " is unset");
    require(given.device().name() == device_->name(), op_name_, ": ", role, ' ', index, " is on ",
            given.device().name(), " but the op runs on ", device_->name());
    require(given.dtype() == planned.dtype && given.shape() == planned.shape, op_name_, ": ", role, ' ', index, " is ",
            given.desc(), " but the plan is for ", planned);
    if (!same_layout(given.desc(), planned)) {
        fail(ErrorKind::invalid_argument, op_name_, ": ", role, ' ', index, " has strides ", to_string(given.strides()),
             " but the plan is for ", to_string(planned.strides));
    }
}

void Plan::check_changes(const Changes& changes) const {
    if (!changes_) {
        fail(ErrorKind::invalid_argument, op_name_, ": a dense plan takes no changes");
    }
    check_tensor(changes.output, changes_->output, "the mask of output", 0);
    check_tensor(changes.threshold, changes_->threshold, "the threshold of output", 0);
    if (changes.recomputed) {
        check_tensor(changes.recomputed, changes_->recomputed, "the counter of output", 0);
    }
    for (const auto& [input, mask] : changes.inputs) {
        require(input < changes_->inputs.size(), op_name_, ": there is no input ", input, " to mask");
        const std::optional<TensorDesc>& planned = changes_->inputs[input];
        if (!planned) {
            fail(ErrorKind::invalid_argument, op_name_, ": input ", input, " takes no change mask");
        }
        check_tensor(mask, *planned, "the mask of input", input);
        require(mask.desc().elements() == 0 || mask.data() != changes.output.data(), op_name_,
                ": the output's mask is also the mask of input ", input);
    }
}

void Plan::check(const Arguments& arguments) const {
    require(arguments.inputs.size() == inputs_.size() && arguments.outputs.size() == outputs_.size(), op_name_,
            ": the plan is for ", inputs_.size(), " inputs and ", outputs_.size(), " outputs, not ",
            arguments.inputs.size(), " and ", arguments.outputs.size());
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
        if (const auto& planned = inputs_[index]) {
            check_tensor(arguments.inputs[index], *planned, "input", index);
        } else {
            require(!arguments.inputs[index], op_name_, ": input ", index,
                    " was planned as a constant; leave it unset");
        }
    }
    for (std::size_t index = 0; index < outputs_.size(); ++index) {
        const Tensor& output = arguments.outputs[index];
        check_tensor(output, outputs_[index], "output", index);
        for (const Tensor& input : arguments.inputs) {
            require(input.data() != output.data() || output.desc().elements() == 0 || input.desc().elements() == 0,
                    op_name_, ": output ", index, " is also an input, and ops do not run in place");
        }
    }
    if (scratch_bytes_ > 0) {
        const Tensor& scratch = arguments.scratch;
        require(scratch && scratch.device().name() == device_->name() &&
                    scratch.desc().span_bytes() >= scratch_bytes_ && scratch.byte_offset() % scratch_alignment == 0,
                op_name_, ": needs ", scratch_bytes_, " bytes of aligned scratch on ", device_->name());
    }
    if (arguments.changes) {
        check_changes(*arguments.changes);
    } else {
        require(!changes_, op_name_, ": a sparse plan needs changes");
    }
}

} // namespace convoy
