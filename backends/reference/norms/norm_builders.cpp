#include "reference/norms/norm_builders.hpp"

namespace convoy::portable {

static_assert(PixelMomentsTask::partial_sums == LayerNorm::partial_sums);
static_assert(BlockMomentsTask::block == GroupNorm::block);

ImageView list_view_of(const Tensor& list) {
    ImageView view = channel_view_of(list);
    view.aligned = view.channel_stride == 1 && reinterpret_cast<std::uintptr_t>(view.data) % 16 == 0;
    return view;
}

NormBuilder::NormBuilder(Device& /*device*/, const Problem& problem)
    : size_(size_of_image(problem.inputs[0].shape)), dtype_(needs_double(problem) ? DType::float64 : DType::float32) {
    if (const auto* layer = dynamic_cast<const LayerNorm*>(&problem.op)) {
        epsilon_ = layer->options().epsilon;
        subtracts_mean_ = layer->options().subtracts_mean;
        activation_ = layer->options().activation;
        last_ = reserve(size_.pixels());
        return;
    }
    const GroupNormOptions& options = problem.as<GroupNorm>().options();
    groups_ = static_cast<std::int32_t>(options.groups);
    epsilon_ = options.epsilon;
    activation_ = options.activation;
    blocks_ = divide_up(std::int64_t{size_.height} * size_.width, GroupNorm::block);
    const std::int64_t channels = std::int64_t{size_.images} * size_.channels;
    of_blocks_ = reserve(channels * blocks_);
    of_channels_ = reserve(channels);
    last_ = reserve(channels);
}

NormBuilder::MomentOffsets NormBuilder::reserve(std::int64_t lines) {
    const std::int64_t bytes = round_up(lines * size_of(dtype_), scratch_alignment), first = scratch_bytes_;
    scratch_bytes_ += 2 * bytes;
    return {first, first + bytes};
}

Moments NormBuilder::moments(const Arguments& arguments, MomentOffsets offsets) const {
    return {{scratch_at<std::byte>(arguments, offsets.means), dtype_},
            {scratch_at<std::byte>(arguments, offsets.spreads), dtype_}};
}

NormFormula NormBuilder::bind(const Inputs& inputs, const Arguments& arguments) const {
    const auto view = [&](const TypedData& list) {
        return groups_ == 0 ? ImageView{list.data, std::int64_t{size_.height} * size_.width, 0, size_.width, 1, dtype_}
                            : ImageView{list.data, size_.channels, 1, 0, 0, dtype_, size_.channels % 4 == 0};
    };
    const Moments last = moments(arguments, last_);
    return {view_of(inputs[0]),      view(last.means),        view(last.spreads),
            list_view_of(inputs[1]), list_view_of(inputs[2]), activation_};
}

} // namespace convoy::portable
