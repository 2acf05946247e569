#include "cuda/ops/conv/conv_plans.hpp"

#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/gemm/gemm.hpp"
#include "reference/images/builders.hpp"

namespace convoy::cuda {
namespace {

class GemmConvPlan final : public CudaPlan {
public:
    GemmConvPlan(Device& device, const Problem& problem, MmaKind policy)
        : CudaPlan(device, problem), layout_(problem), work_(*this, problem),
          images_(*this, Descs(problem.inputs).first(layout_.operands.images)),
          gemm_(*this, problem, conv_shape(problem.as<Conv2d>(), problem.inputs), policy,
                conv_kernels(policy, problem.inputs[0].dtype)) {
        keep_images(*this, problem, layout_.operands);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        GemmParamsWith<ConvSources> params{.sources = images_.sources(launch, layout_.window, inputs, 0, arguments)};
        gemm_.run(launch, inputs, arguments, work_.begin(launch, arguments), layout_.epilogue(inputs), params);
    }

    ConvLayout layout_;
    PixelWork work_;
    ConvImages images_;
    Gemm gemm_;
};

} // namespace

void keep_images(CudaPlan& plan, const Problem& problem, const Conv2dOperands& operands) {
    for (std::size_t image = 0; image < operands.images; ++image) {
        plan.keep_constant(problem, image);
    }
    if (operands.residual) {
        plan.keep_constant(problem, operands.residual_index());
    }
}

Offer offer_gemm_conv(MmaKind policy, Device& device, const Problem& problem) {
    if (const auto reason =
            why_no_gemm(policy, hardware_of(device), problem, conv_shape(problem.as<Conv2d>(), problem.inputs))) {
        return Offer::decline(*reason);
    }
    return std::make_shared<GemmConvPlan>(device, problem, policy);
}

} // namespace convoy::cuda
