#include "vulkan/ops/packed_weight.hpp"

#include "reference/weights/weight_cache.hpp"

namespace convoy::vulkan {

PackedWeight::PackedWeight(VulkanPlan& plan, const Problem& problem, std::size_t input, const WeightLayout& layout)
    : input_(input), rounding_(layout.rounding), storage_(layout.storage), block_filters_(layout.block_filters),
      group_filters_(size_of_image(problem.inputs[input].shape).images / layout.groups),
      depth_(std::ssize(layout.terms)), count_(depth_ * layout.groups * round_up(group_filters_, block_filters_)),
      terms_(upload_table(plan.device(), layout.terms)), packer_(plan.pipeline({"pack_weights"})) {
    const TensorDesc packed = TensorDesc::contiguous(storage_, {count_});
    const HostTensor& values = problem.constants[input];
    for (std::size_t other = 0; other < problem.inputs.size(); ++other) {
        if (other != input) {
            plan.keep_constant(problem, other);
        }
    }
    if (!values) {
        scratch_offset_ = plan.reserve_scratch(packed.span_bytes());
        return;
    }
    WeightKey key("terms");
    key.add(rounding_, storage_, layout.groups, block_filters_).add_table(layout.terms).add_values(values);
    const auto pack_now = [&](void* target) {
        const Tensor weight = plan.device().upload(values);
        Commands commands;
        pack(commands, weight, target);
        gpu_of(plan.device()).queue.run(commands);
    };
    constant_ = {find_or_pack(plan.device(), std::move(key), packed.span_bytes(), pack_now), packed};
}

void PackedWeight::pack(Commands& commands, const Tensor& weight, const void* packed) const {
    commands.dispatch(packer_, grid_of(count_))
        << count_ << packed << storage_ << terms_.data() << view_of(weight) << rounding_ << depth_ << block_filters_
        << divide_up(group_filters_, block_filters_) << group_filters_ << weight.shape()[3];
}

const void* PackedWeight::address(Commands& commands, const Arguments& arguments) const {
    if (constant_) {
        return constant_.data();
    }
    const void* packed = scratch_at<std::byte>(arguments, scratch_offset_);
    pack(commands, arguments.inputs[input_], packed);
    return packed;
}

} // namespace convoy::vulkan
