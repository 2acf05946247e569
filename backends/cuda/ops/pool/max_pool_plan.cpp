#include "cuda/offers.hpp"

#include "cuda/general/general_plans.hpp"
#include "cuda/ops/pool/max_pool.hpp"
#include "cuda/sparse/packed_pixels.hpp"
#include "reference/images/builders.hpp"

#include <convoy/ops/pool2d.hpp>

namespace convoy::cuda {
namespace {

class MaxPoolPlan final : public CudaPlan {
public:
    MaxPoolPlan(Device& device, const Problem& problem)
        : CudaPlan(device, problem), builder_(device, problem), work_(*this, problem) {
        keep_constants(problem);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        PoolFormula pool = builder_.bind(inputs);
        const MaskedTarget target = work_.begin(launch, arguments);
        if (!pool.input.aligned) {
            launch_pixels<float>(launch, pool, target, false);
            return;
        }
        pool.input = numbered_view(inputs[0]);
        start_packed(launch, max_pool_kernel(pool.input.dtype),
                     MaxPoolParams{packed_partition(launch, target, arguments, 0), pool});
    }

    PoolBuilder builder_;
    MaskWork work_;
};

} // namespace

Offer offer_max_pool(Device& device, const Problem& problem) {
    const auto& op = problem.as<Pool2d>();
    if (op.options().kind != PoolKind::max || problem.options.mode == Mode::exact || needs_double(problem)) {
        return Offer::decline("only the maximum, in fast mode, and no float64");
    }
    if (!are_packed(problem) ||
        !prepare_packed_kernel(hardware_of(device), max_pool_kernel(problem.inputs[0].dtype), 0)) {
        return Offer::decline("needs channels-last images, and an input with aligned pixels");
    }
    return std::make_shared<MaxPoolPlan>(device, problem);
}

} // namespace convoy::cuda
