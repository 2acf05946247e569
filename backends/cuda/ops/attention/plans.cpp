#include "cuda/offers.hpp"

#include "cuda/general/general_plans.hpp"
#include "cuda/ops/attention/kernels.hpp"
#include "reference/attention/attention_builder.hpp"

#include <algorithm>

namespace convoy::cuda {
namespace {

class AttentionPlan final : public CudaPlan {
public:
    static Offer offer(Device& device, const Problem& problem, AttentionKernel (*choose)(const AttentionTask&)) {
        if (std::ranges::count(problem.inputs, DType::float64, &TensorDesc::dtype) > 0) {
            return Offer::decline("float64");
        }
        const AttentionBuilder builder(device, problem);
        const AttentionTask& task = builder.geometry();
        const AttentionKernel kernel = choose(task);
        if (kernel.function == nullptr) {
            return Offer::decline("a head has too many channels");
        }
        const std::int64_t blocks = task.all_heads() * divide_up(task.queries, kernel.tile_queries) *
                                    divide_up(task.value_channels, kernel.tile_channels);
        if (blocks > INT32_MAX) {
            return Offer::decline("too many tiles for one grid");
        }
        if (prepare_kernel(hardware_of(device), kernel.function, attention_threads, kernel.shared_bytes) == 0) {
            return Offer::decline("too little shared memory");
        }
        return std::make_shared<AttentionPlan>(device, problem, kernel, static_cast<unsigned>(blocks));
    }

    AttentionPlan(Device& device, const Problem& problem, const AttentionKernel& kernel, unsigned blocks)
        : CudaPlan(device, problem), builder_(device, problem), kernel_(kernel), blocks_(blocks) {
        keep_constants(problem);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        const AttentionTask task = builder_.bind(inputs, arguments);
        start_kernel(launch, kernel_.function, blocks_, attention_threads, kernel_.shared_bytes, &task);
    }

    AttentionBuilder builder_;
    AttentionKernel kernel_;
    unsigned blocks_;
};

} // namespace

Offer offer_mma_attention(Device& device, const Problem& problem) {
    const DType dtype = problem.inputs[0].dtype;
    if (problem.options.mode == Mode::exact || (dtype == DType::float32 && !problem.options.allow_tf32)) {
        return Offer::decline("fast mode in float16, bfloat16 or TF32 only");
    }
    if (dtype != DType::float16 && hardware_of(device).architecture < 80) {
        return Offer::decline("bfloat16 and TF32 need sm_80");
    }
    return AttentionPlan::offer(device, problem, mma_attention_kernel);
}

Offer offer_fma_attention(Device& device, const Problem& problem) {
    return AttentionPlan::offer(device, problem, fma_attention_kernel);
}

Offer offer_general_attention(Device& device, const Problem& problem) {
    return TaskPlan<AttentionBuilder>::offer(device, problem);
}

} // namespace convoy::cuda
