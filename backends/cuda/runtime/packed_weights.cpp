#include "cuda/runtime/packed_weights.hpp"

namespace convoy::cuda {

PackedWeights::PackedWeights(CudaPlan& plan, const Problem& problem, std::size_t weight,
                             std::optional<std::size_t> bias, std::int64_t bytes, Pack pack)
    : weight_(weight), bias_(bias), pack_(std::move(pack)) {
    if (problem.constants[weight] && (!bias || problem.constants[*bias])) {
        CudaDevice& device = CudaDevice::of(plan.device());
        constant_ = device.allocate(bytes);
        const Tensor weights = device.upload(problem.constants[weight]);
        const Tensor biases = bias ? device.upload(problem.constants[*bias]) : Tensor();
        device.run_now([&](const Launch& launch) { pack_(launch, weights, biases, constant_->handle()); });
        return;
    }
    plan.keep_constant(problem, weight);
    if (bias) {
        plan.keep_constant(problem, *bias);
    }
    scratch_ = plan.reserve_scratch(bytes);
}

const std::byte* PackedWeights::get(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const {
    if (constant_) {
        return static_cast<const std::byte*>(constant_->handle());
    }
    static const Tensor no_bias;
    auto* packed = scratch_at<std::byte>(arguments, scratch_);
    pack_(launch, inputs[weight_], bias_ ? inputs[*bias_] : no_bias, packed);
    return packed;
}

} // namespace convoy::cuda
