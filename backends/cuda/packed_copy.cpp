#include "cuda/packed_copy.hpp"

#include "cuda/cuda_device.hpp"
#include "cuda/general_kernels.hpp"
#include "cuda/packed_copy_task.hpp"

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
        task.aligned = addresses % PackedCopyTask::piece_bytes == 0;
        launch_tasks<float>(launch, task, divide_up(bytes_, PackedCopyTask::piece_bytes));
    }

    std::int64_t bytes_;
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

} // namespace convoy::cuda
