#include "cuda/general/general_kernels.hpp"
#include "cuda/plans.hpp"
#include "cuda/runtime/aligned_image.hpp"

#include <convoy/ops/preprocess.hpp>

namespace convoy::cuda {
namespace {

bool has_no_gaps(const TensorDesc& tensor) { return tensor.span_bytes() == tensor.elements() * size_of(tensor.dtype); }

} // namespace

Enqueue plan_packed_copy(Planner& plan) {
    const TensorDesc &input = plan.problem.inputs[0], &output = plan.problem.outputs[0];
    bool alike = input.dtype == output.dtype && input.shape == output.shape;
    for (std::size_t axis = 0; alike && axis < input.rank(); ++axis) {
        alike = input.shape[axis] == 1 || input.strides[axis] == output.strides[axis];
    }
    need(!plan.is_sparse && alike && has_no_gaps(output), "a dense call, with one type and one layout without gaps");
    return [bytes = output.span_bytes()](const Run& run) {
        PackedCopyTask task{run.inputs[0].data<std::uint8_t>(), run.output().data<std::uint8_t>(), bytes};
        const auto addresses =
            reinterpret_cast<std::uintptr_t>(task.source) | reinterpret_cast<std::uintptr_t>(task.target);
        task.aligned = addresses % vector_bytes == 0;
        launch_tasks<float>(run, task, divide_up<std::int64_t>(bytes, vector_bytes));
    };
}

Enqueue plan_unpacking(Planner& plan) {
    const TensorDesc &input = plan.problem.inputs[0], &output = plan.problem.outputs[0];
    need(!plan.is_sparse && plan.problem.op.runs_sparse(plan.problem.inputs) && !plan.in_double,
         "a dense copy of an image, and no float64");
    const bool is_packed = output.is_channels_last() && output.pixel_stride() == output.shape[1];
    need(has_aligned_pixels(input) && (is_packed || output.is_contiguous()) &&
             (output.dtype == input.dtype || output.dtype == DType::float32),
         "aligned pixels, and an output without gaps, of their type or float32");
    need_countable_pixels(input);
    return [](const Run& run) {
        copy_image(run, numbered_view(run.inputs[0]), view_of(run.output()), size_of_image(run.inputs[0].shape()));
    };
}

Enqueue plan_picture_copy(Planner& plan) {
    const PreprocessOptions& options = plan.problem.as<Preprocess>().options();
    const TensorDesc &input = plan.problem.inputs[0], &output = plan.problem.outputs[0];
    const auto [left, top, width, height] = options.place;
    need(options.keeps_samples && !options.yuv && options.reads_bgr == (options.channels == PixelChannels::bgr) &&
             input.shape == output.shape && left == 0 && top == 0 && width == options.width && height == options.height,
         "samples that stay as they are");
    need(input.is_channels_last() && output.is_channels_last() && has_no_gaps(input) && has_no_gaps(output),
         "pictures without gaps");
    return [bytes = input.span_bytes()](const Run& run) {
        check(cudaMemcpyAsync(run.output().data(), run.inputs[0].data(), bytes, cudaMemcpyDeviceToDevice, run.stream),
              "copy a picture");
    };
}

} // namespace convoy::cuda
