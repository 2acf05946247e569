#include "vulkan/ops/pixel_work.hpp"
#include "vulkan/ops/plans.hpp"

#include <convoy/ops/detect_changes.hpp>

namespace convoy::vulkan {
namespace {

class SampleChangesPlan final : public VulkanPlan {
public:
    SampleChangesPlan(Device& device, const Problem& problem)
        : VulkanPlan(device, problem), size_(size_of_image(problem.outputs[0].shape)),
          growth_(device, problem.as<DetectChanges>().growth(problem.inputs), problem.inputs[0].shape),
          differing_(reserve_scratch(mask_desc(problem.outputs[0].shape).span_bytes())),
          pipeline_(pipeline({"sample_changes", {size_.channels}})) {
        keep_constants(problem);
    }

private:
    void write(Commands& commands, const Inputs& inputs, const Arguments& arguments) const override {
        const Changes& changes = arguments.changes.value();
        const Grid words{size_.images * grid_of(std::int64_t{size_.height} * size_.mask_words()).width};
        const void* given = arguments.inputs.size() > 1 ? inputs[1].data() : nullptr;
        for (const bool publishes : {false, true}) {
            commands.dispatch(pipeline_, words)
                << publishes << size_ << view_of(inputs[0]) << view_of(arguments.outputs[0]) << given
                << changes.output.data() << changes.threshold.data() << changes.recomputed.data();
            growth_.write(commands, scratch_at<std::byte>(arguments, differing_));
        }
    }

    ImageSize size_;
    ReachTables growth_;
    std::int64_t differing_;
    Pipeline pipeline_;
};

} // namespace

bool has_packed_samples(const TensorDesc& desc) {
    return (desc.shape[1] == 1 || desc.strides[1] == 1) && (desc.shape[3] == 1 || desc.strides[3] == desc.shape[1]);
}

Offer offer_sample_changes(Device& device, const Problem& problem) {
    if (!gpu_of(device).hardware.stores_bytes) {
        return Offer::decline("needs storageBuffer8BitAccess");
    }
    if (!has_packed_samples(problem.inputs[0]) || !has_packed_samples(problem.outputs[0])) {
        return Offer::decline("needs rows of adjacent samples");
    }
    return std::make_shared<SampleChangesPlan>(device, problem);
}

} // namespace convoy::vulkan
