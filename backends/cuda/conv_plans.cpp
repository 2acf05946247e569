#include "cuda/conv_plans.hpp"

#include "common/recipes.hpp"
#include "cuda/depthwise.hpp"
#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/gemm/gemm.hpp"
#include "cuda/general_kernels.hpp"

namespace convoy::cuda {
namespace {

/// Keeps the constants that are not packed.
void keep_images(CudaPlan& plan, const Problem& problem, const Conv2dOperands& operands) {
    for (std::size_t image = 0; image < operands.images; ++image) {
        plan.keep_constant(problem, image);
    }
    if (operands.residual) {
        plan.keep_constant(problem, operands.residual_index());
    }
}

class DepthwisePlan final : public CudaPlan {
public:
    DepthwisePlan(Device& device, const Problem& problem)
        : CudaPlan(device, problem), layout_(problem), work_(*this, problem),
          padded_channels_(round_up(layout_.groups, chunk_channels)) {
        keep_images(*this, problem, layout_.operands);
        const DepthwisePacking shape{.dtype = problem.inputs[0].dtype,
                                     .channels = layout_.groups,
                                     .padded_channels = padded_channels_,
                                     .row_taps = layout_.window.rows.taps,
                                     .column_taps = layout_.window.columns.taps};
        const auto pack = [shape](const Launch& launch, const Tensor& weight, const Tensor& bias, void* packed) {
            DepthwisePacking packing = shape;
            packing.weight = view_of(weight);
            packing.bias = bias ? channel_view_of(bias) : ImageView();
            packing.packed = packed;
            launch_tasks<float>(launch, packing, packing.count());
        };
        weights_ = {*this, problem, layout_.operands.weight_index(), bias_index_of(layout_.operands), shape.count() * 4,
                    pack};
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        const auto* packed = reinterpret_cast<const float*>(weights_.get(launch, inputs, arguments));
        launch_depthwise(launch,
                         {view_of(inputs[0]), packed, padded_channels_, layout_.window, layout_.epilogue(inputs)},
                         work_.begin(launch, arguments));
    }

    ConvLayout layout_;
    PixelWork work_;
    std::int32_t padded_channels_;
    PackedWeights weights_;
};

class GemmConvPlan final : public CudaPlan {
public:
    GemmConvPlan(Device& device, const Problem& problem, GemmEngine engine)
        : CudaPlan(device, problem), layout_(problem), work_(*this, problem),
          images_(*this, Descs(problem.inputs).first(layout_.operands.images)),
          gemm_(*this, problem, conv_shape(problem.as<Conv2d>(), problem.inputs), engine,
                conv_kernels(engine, problem.inputs[0].dtype)) {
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

Offer offer_depthwise(Device& device, const Problem& problem) {
    const ConvLayout layout(problem);
    if (layout.group_inputs != 1 || layout.group_filters != 1 || layout.operands.images != 1) {
        return Offer::decline("not one filter for each channel of one image");
    }
    if (needs_double(problem)) {
        return Offer::decline("no float64");
    }
    if (const auto reason = too_many_pixels(problem.outputs[0])) {
        return Offer::decline(*reason);
    }
    return std::make_shared<DepthwisePlan>(device, problem);
}

Offer offer_gemm_conv(GemmEngine engine, Device& device, const Problem& problem) {
    if (const auto reason =
            why_no_gemm(engine, hardware_of(device), problem, conv_shape(problem.as<Conv2d>(), problem.inputs))) {
        return Offer::decline(*reason);
    }
    return std::make_shared<GemmConvPlan>(device, problem, engine);
}

} // namespace convoy::cuda
