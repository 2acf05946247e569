#include "cuda/offers.hpp"
#include "cuda/runtime/cuda_device.hpp"

#include <convoy/ops/preprocess.hpp>

namespace convoy::cuda {
namespace {

class PictureCopyPlan final : public CudaPlan {
public:
    PictureCopyPlan(Device& device, const Problem& problem) : CudaPlan(device, problem) { keep_constants(problem); }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        cuda::check(cudaMemcpyAsync(arguments.outputs[0].data(), inputs[0].data(), inputs[0].desc().elements(),
                                    cudaMemcpyDeviceToDevice, launch.stream),
                    "copying a picture");
    }
};

bool has_no_gaps(const TensorDesc& image) { return image.is_channels_last() && image.span_bytes() == image.elements(); }

} // namespace

Offer offer_picture_copy(Device& device, const Problem& problem) {
    const PreprocessOptions& options = problem.as<Preprocess>().options();
    const TensorDesc &input = problem.inputs[0], &output = problem.outputs[0];
    const auto [left, top, width, height] = options.place;
    if (!options.keeps_samples || options.yuv || options.reads_bgr != (options.channels == PixelChannels::bgr) ||
        input.shape != output.shape || left != 0 || top != 0 || width != options.width || height != options.height) {
        return Offer::decline("the samples change");
    }
    if (!has_no_gaps(input) || !has_no_gaps(output)) {
        return Offer::decline("the pictures have gaps");
    }
    return std::make_shared<PictureCopyPlan>(device, problem);
}

} // namespace convoy::cuda
