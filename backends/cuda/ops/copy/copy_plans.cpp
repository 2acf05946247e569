#include "cuda/offers.hpp"

#include "cuda/general/general_kernels.hpp"
#include "cuda/general/packed_copy_task.hpp"
#include "cuda/runtime/aligned_image.hpp"
#include "cuda/runtime/cuda_device.hpp"
#include "cuda/sparse/pixel_work.hpp"

namespace convoy::cuda {
namespace {

class PackedCopyPlan final : public CudaPlan {
public:
    PackedCopyPlan(Device& device, const Problem& problem)
        : CudaPlan(device, problem), bytes_(problem.outputs[0].span_bytes()) {
        keep_constants(problem);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        PackedCopyTask task{inputs[0].data<std::uint8_t>(), arguments.outputs[0].data<std::uint8_t>(), bytes_};
        const auto addresses =
            reinterpret_cast<std::uintptr_t>(task.source) | reinterpret_cast<std::uintptr_t>(task.target);
        task.aligned = addresses % PackedCopyTask::vector_bytes == 0;
        launch_tasks<float>(launch, task, divide_up(bytes_, PackedCopyTask::vector_bytes));
    }

    std::int64_t bytes_;
};

class UnpackingPlan final : public CudaPlan {
public:
    UnpackingPlan(Device& device, const Problem& problem) : CudaPlan(device, problem) { keep_constants(problem); }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        copy_image(launch, numbered_view(inputs[0]), view_of(arguments.outputs[0]), size_of_image(inputs[0].shape()));
    }
};

} // namespace

Offer offer_packed_copy(Device& device, const Problem& problem) {
    if (problem.options.sparse) {
        return Offer::decline("dense only");
    }
    const TensorDesc& input = problem.inputs[0];
    const TensorDesc& output = problem.outputs[0];
    bool alike = input.dtype == output.dtype && input.shape == output.shape;
    for (std::size_t axis = 0; alike && axis < input.rank(); ++axis) {
        alike = input.shape[axis] == 1 || input.strides[axis] == output.strides[axis];
    }
    if (!alike || output.span_bytes() != output.elements() * size_of(output.dtype)) {
        return Offer::decline("the types or layouts differ, or have gaps");
    }
    return std::make_shared<PackedCopyPlan>(device, problem);
}

Offer offer_unpacking(Device& device, const Problem& problem) {
    if (problem.options.sparse || !problem.op.runs_sparse(problem.inputs) || needs_double(problem)) {
        return Offer::decline("only dense copies of images, and no float64");
    }
    const TensorDesc& input = problem.inputs[0];
    const TensorDesc& output = problem.outputs[0];
    const bool is_packed = output.is_channels_last() && output.pixel_stride() == output.shape[1];
    if (!has_aligned_pixels(input) || too_many_pixels(input) || !(is_packed || output.is_contiguous()) ||
        (output.dtype != input.dtype && output.dtype != DType::float32)) {
        return Offer::decline("needs aligned pixels, and an output without gaps, of their type or float32");
    }
    return std::make_shared<UnpackingPlan>(device, problem);
}

} // namespace convoy::cuda
