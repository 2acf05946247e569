#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/plans.hpp"
#include "reference/images/builders.hpp"

namespace convoy::cuda {

Enqueue plan_gemm_conv(Planner& plan, MmaKind policy) {
    const GemmShape shape = conv_shape(plan.problem.as<Conv2d>(), plan.problem.inputs);
    need_gemm(plan, policy, shape);
    return [layout = ConvLayout(plan.problem), work = PixelWork(plan), images = ConvImages(plan, shape),
            gemm = conv_gemm(plan, shape, policy)](const Run& run) {
        const ConvSources sources = images.get(run);
        gemm(run, sources, work.begin(run), layout.epilogue(run.inputs));
    };
}

} // namespace convoy::cuda
