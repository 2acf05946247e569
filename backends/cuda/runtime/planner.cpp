#include "cuda/runtime/planner.hpp"

#include "cuda/runtime/cuda_device.hpp"

namespace convoy::cuda {

class CudaPlan final : public Plan {
public:
    CudaPlan(const Planner& planner, Enqueue enqueue)
        : Plan(planner.device, planner.problem), tables_(planner.tables_), enqueue_(std::move(enqueue)) {
        reserve_scratch(planner.scratch_bytes_);
        for (std::size_t input = 0; input < planner.is_packed_.size(); ++input) {
            if (!planner.is_packed_[input]) {
                keep_constant(planner.problem, input);
            }
        }
    }

    void execute(Stream& stream, const Arguments& arguments) const override { execute(stream, arguments, {}); }

    void execute(Stream& stream, const Arguments& arguments, Sharing sharing) const {
        const auto& gpu = static_cast<const CudaDevice&>(device());
        require(scratch_bytes() == 0 ||
                    reinterpret_cast<std::uintptr_t>(arguments.scratch.data()) % scratch_alignment == 0,
                op_name(), ": the scratch's address is no multiple of ", scratch_alignment);
        const DeviceScope scope(gpu.index());
        enqueue_({{native(stream), gpu.hardware(), sharing}, {*this, arguments}, arguments});
    }

private:
    std::vector<Tensor> tables_;
    Enqueue enqueue_;
};

bool is_built_in(const Plan& plan) { return dynamic_cast<const CudaPlan*>(&plan) != nullptr; }

void execute_beside_others(const Plan& plan, Stream& stream, const Arguments& arguments, Sharing sharing) {
    is_built_in(plan) ? static_cast<const CudaPlan&>(plan).execute(stream, arguments, sharing)
                      : plan.execute(stream, arguments);
}

Planner::Planner(Device& gpu, const Problem& asked)
    : device(gpu), problem(asked), hardware(CudaDevice::of(gpu).hardware()), dtype(asked.inputs.at(0).dtype),
      is_sparse(asked.options.sparse), is_exact(asked.options.mode == Mode::exact), in_double(needs_double(asked)),
      is_packed_(asked.inputs.size()) {}

void Planner::need_tensor_cores() const {
    need(!is_exact && dtype != DType::float64, "fast mode, and no float64");
    need(dtype != DType::float32 || problem.options.allow_tf32, "a 16-bit type, or TF32");
    need(dtype == DType::float16 || hardware.architecture >= 80, "sm_80 for this type");
}

std::vector<Kernel> kernels_on(int gpu_index) {
    std::vector<Kernel> kernels;
    for (const KernelRow& row : kernel_table()) {
        kernels.push_back({row.op, row.name, [gpu_index, row](Device& device, const Problem& problem) -> Offer {
                               const DeviceScope scope(gpu_index);
                               const BesideCapture beside_capture;
                               try {
                                   Planner planner(device, problem);
                                   return std::make_shared<CudaPlan>(planner, row.plan(planner));
                               } catch (const Refusal& refusal) {
                                   return Offer::decline(refusal.reason);
                               }
                           }});
    }
    return kernels;
}

} // namespace convoy::cuda
