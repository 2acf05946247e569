#include "cuda/offers.hpp"

#include "cuda/general/general_plans.hpp"
#include "cuda/general/warp_tasks.hpp"
#include "cuda/ops/norms/layer_norm.hpp"
#include "cuda/runtime/aligned_image.hpp"
#include "reference/norms/norm_builders.hpp"

#include <bit>

namespace convoy::cuda {
namespace {

bool is_fast_float(const Problem& problem) { return problem.options.mode == Mode::fast && !needs_double(problem); }

/// Finds the statistics, and then applies them.
class NormPlan final : public CudaPlan {
public:
    static Offer offer(Device& device, const Problem& problem, bool by_warps) {
        TensorDesc at_once = problem.outputs[0];
        at_once.shape[0] = problem.options.sparse ? at_once.shape[0] : 1;
        if (const auto reason = too_many_pixels(at_once)) {
            return Offer::decline(*reason);
        }
        return std::make_shared<NormPlan>(device, problem, by_warps);
    }

    NormPlan(Device& device, const Problem& problem, bool by_warps)
        : CudaPlan(device, problem), builder_(device, problem), by_warps_(by_warps), in_double_(needs_double(problem)),
          planar_(is_planar(problem.inputs[0]) || is_planar(problem.outputs[0])) {
        reserve_scratch(builder_.scratch_bytes());
        work_.emplace(*this, problem);
        keep_constants(problem);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        builder_.run(inputs, arguments, [&]<class Task>(const Task& task, std::int64_t count) {
            if constexpr (!std::is_same_v<Task, PixelMomentsTask>) {
                if (by_warps_) {
                    launch_warp_tasks(launch, task, count);
                    return;
                }
            }
            run_tasks(launch, task, count, in_double_);
        });
        const NormFormula formula = builder_.bind(inputs, arguments);
        const MaskedTarget target = work_.value().begin(launch, arguments);
        in_double_ ? launch_pixels<double>(launch, formula, target, planar_)
                   : launch_pixels<float>(launch, formula, target, planar_);
    }

    NormBuilder builder_;
    std::optional<MaskWork> work_; ///< Its scratch follows the builder's.
    bool by_warps_, in_double_, planar_;
};

class LayerNormPlan final : public CudaPlan {
public:
    LayerNormPlan(Device& device, const Problem& problem)
        : CudaPlan(device, problem), options_(problem.as<LayerNorm>().options()), work_(*this, problem) {
        keep_constants(problem);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        MaskedTarget target = work_.begin(launch, arguments);
        target.view = numbered_view(arguments.outputs[0]);
        const auto chunks = static_cast<std::uint32_t>(divide_up(target.size.channels, chunk_channels));
        const auto lanes =
            static_cast<int>(std::min(std::bit_ceil(divide_up<std::uint32_t>(chunks, held_chunks)), 32U));
        const int block_pixels = layer_norm_threads / lanes;
        LayerNormParams params{.partition =
                                   partition_pixels(launch.hardware, target, {layer_norm_threads, 1, 0, block_pixels}),
                               .input = numbered_view(inputs[0]),
                               .gain = list_view_of(inputs[1]),
                               .bias = list_view_of(inputs[2]),
                               .lane_shift = std::countr_zero(static_cast<unsigned>(lanes)),
                               .epsilon = options_.epsilon,
                               .subtracts_mean = options_.subtracts_mean,
                               .activation = options_.activation};
        fetch_ahead(params.partition);
        launch_layer_norm(launch, params);
    }

    LayerNormOptions options_;
    MaskWork work_;
};

} // namespace

Offer offer_warp_layer_norm(Device& device, const Problem& problem) {
    if (!is_fast_float(problem)) {
        return Offer::decline("fast and up to float32 only");
    }
    if (!has_numbered_pixels(problem.inputs[0]) || !has_numbered_pixels(problem.outputs[0]) ||
        too_many_pixels(problem.outputs[0])) {
        return Offer::decline("needs channels-last images");
    }
    return std::make_shared<LayerNormPlan>(device, problem);
}

Offer offer_warp_group_norm(Device& device, const Problem& problem) {
    return is_fast_float(problem) ? NormPlan::offer(device, problem, true)
                                  : Offer::decline("fast and up to float32 only");
}

Offer offer_general_norm(Device& device, const Problem& problem) { return NormPlan::offer(device, problem, false); }

} // namespace convoy::cuda
