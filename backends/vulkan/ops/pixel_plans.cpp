// The pixel formulas of backends/reference. Each has a shader that runs on shaders/sparse/pixel_driver.glsl, and an
// operator that gives it its parameters.

#include "reference/conv/separable_builder.hpp"
#include "reference/conv/upsampled_builder.hpp"
#include "reference/elementwise/pointwise_builders.hpp"
#include "reference/images/builders.hpp"
#include "reference/involution/involution_builders.hpp"
#include "reference/norms/norm_builders.hpp"
#include "reference/pictures/picture_conv_builder.hpp"
#include "vulkan/ops/pixel_work.hpp"
#include "vulkan/ops/plans.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/resample2d.hpp>

namespace convoy::vulkan {
namespace {

/// Views the weight with its filters as the channels, so that one load reads four filters.
ImageView by_filters(ImageView weight) {
    std::swap(weight.image_stride, weight.channel_stride);
    return weight;
}

void operator<<(Commands& commands, const ConvFormula& formula) {
    commands << formula.window << by_filters(formula.weight) << formula.bias << formula.group_inputs
             << formula.group_filters << formula.epilogue << formula.input;
}

void operator<<(Commands& commands, const PoolFormula& formula) {
    commands << formula.input << formula.window << formula.takes_maximum << formula.counts_padding;
}

void operator<<(Commands& commands, const ResampleFormula& formula) {
    commands << formula.input;
    for (const ResampleFormula::Axis& axis : {formula.rows, formula.columns}) {
        commands << axis.indices << axis.weights << axis.taps;
    }
    commands << formula.fill;
}

void operator<<(Commands& commands, const ShuffleFormula& formula) {
    commands << formula.input << formula.offsets << formula.input_block << formula.output_block;
}

void operator<<(Commands& commands, const ConcatFormula& formula) { commands << formula.input; }

void operator<<(Commands& commands, const ElementwiseFormula& formula) {
    commands << formula.a << formula.b << ImageView() << formula.kind << formula.activation;
}

void operator<<(Commands& commands, const PointwiseFormula& formula) {
    commands << formula.a << formula.b << formula.c << formula.kind;
}

void operator<<(Commands& commands, const PictureConvFormula& formula) {
    commands << formula.picture << by_filters(formula.weight) << formula.bias << formula.window << formula.channels;
    for (const float* values : {formula.gains, formula.offsets}) {
        commands << values[0] << values[1] << values[2];
    }
    commands << formula.activation;
}

void operator<<(Commands& commands, const NormFormula& formula) {
    commands << formula.input << formula.means << formula.scales << formula.gain << formula.bias << formula.activation;
}

void operator<<(Commands& commands, const AggregateFormula& formula) {
    commands << formula.input << formula.field.layout.window << formula.field;
}

void operator<<(Commands& commands, const DeformConvFormula& formula) {
    commands << formula.input << formula.field.layout.window << formula.field << by_filters(formula.filters.weight)
             << formula.bias << formula.filters.group_inputs << formula.filters.group_filters << formula.activation;
}

void operator<<(Commands& commands, const InvolutionFormula& formula) {
    commands << formula.input << formula.bias << formula.shape.window << formula.shape.group_channels
             << formula.kernel.image << formula.kernel.group_stride << formula.kernel.tap_row_stride;
}

void operator<<(Commands& commands, const FusedInvolutionFormula& formula) {
    const KernelGenerator& kernel = formula.kernel;
    commands << formula.input << formula.bias << formula.shape.window << formula.shape.group_channels << kernel.hidden
             << 0 << 0 << kernel.weight << kernel.bias << kernel.hidden_channels;
}

/// Up to 32 threads share a pixel, each with a quad of its channels.
struct Lanes : Sharing {
    explicit Lanes(std::int64_t channels) {
        const auto quads = static_cast<std::int32_t>(divide_up<std::int64_t>(channels, 4));
        blocks = divide_up(quads, 32);
        count = divide_up(quads, blocks);
        pixels = group_threads / count;
    }

    std::int32_t count;
};

template <class Formula>
void dispatch(Commands& commands, const Pipeline& pipeline, const Target& target, const Formula& formula) {
    commands.dispatch(pipeline, target.grid) << target << Lanes(target.size.channels).count << formula;
}

template <class Builder> class PixelPlan final : public VulkanPlan {
public:
    PixelPlan(Device& device, const Problem& problem, const Shader& shader)
        : VulkanPlan(device, problem), builder_(device, problem), work_(*this, problem), pipeline_(pipeline(shader)) {
        keep_constants(problem);
    }

private:
    void write(Commands& commands, const Inputs& inputs, const Arguments& arguments) const override {
        const Target target = work_.begin(commands, inputs, arguments, Lanes(arguments.outputs[0].shape()[1]));
        dispatch(commands, pipeline_, target, builder_.bind(inputs));
    }

    Builder builder_;
    PixelWork work_;
    Pipeline pipeline_;
};

/// Finds the statistics, and then applies them.
class NormPlan final : public VulkanPlan {
public:
    static Offer offer(Device& device, const Problem& problem) {
        if (Lanes(problem.outputs[0].shape[1]).blocks > most_groups) {
            return Offer::decline("too many channels");
        }
        return std::make_shared<NormPlan>(device, problem);
    }

    NormPlan(Device& device, const Problem& problem)
        : VulkanPlan(device, problem), builder_(device, problem), formula_(pipeline({"norm"})) {
        const bool by_pixel = problem.op.name() == LayerNorm::op_name;
        moments_ = pipeline({"moments", {by_pixel ? 0 : 1}});
        merge_ = by_pixel ? Pipeline() : pipeline({"moments", {2}});
        reserve_scratch(builder_.scratch_bytes());
        work_.emplace(*this, problem);
        keep_constants(problem);
    }

private:
    static Commands& begin(Commands& commands, const Pipeline& pipeline, std::int64_t count, const Moments& output) {
        return commands.dispatch(pipeline, grid_of(count)) << count << output.means << output.spreads;
    }

    void start(Commands& commands, const PixelMomentsTask& task, std::int64_t count) const {
        begin(commands, moments_, count, task.output) << task.epsilon << task.input << task.size << task.subtracts_mean;
    }

    /// Each thread takes four channels here, not the reference kernel's chunk.
    void start(Commands& commands, const BlockMomentsTask& task, std::int64_t /*count*/) const {
        static_assert(BlockMomentsTask::block == 256, "as in shaders/norms/moments.comp");
        begin(commands, moments_, task.size.images * task.blocks * divide_up(task.size.channels, 4), task.output)
            << 0.0F << task.input << task.size << false << task.blocks;
    }

    void start(Commands& commands, const MergeMomentsTask& task, std::int64_t count) const {
        begin(commands, merge_, count, task.output)
            << task.epsilon << ImageView() << ImageSize() << false << task.parts << task.input.means
            << task.input.spreads << task.inner << task.part_values << task.values << task.copies;
    }

    void write(Commands& commands, const Inputs& inputs, const Arguments& arguments) const override {
        builder_.run(inputs, arguments, [&](const auto& task, std::int64_t count) { start(commands, task, count); });
        const Target target = work_.value().begin(commands, inputs, arguments, Lanes(arguments.outputs[0].shape()[1]));
        dispatch(commands, formula_, target, builder_.bind(inputs, arguments));
    }

    NormBuilder builder_;
    std::optional<PixelWork> work_; ///< Its scratch follows the builder's.
    Pipeline formula_, moments_, merge_;
};

/// An intermediate image in the call's scratch.
class ScratchImage {
public:
    ScratchImage(const TensorDesc& desc, std::int64_t offset)
        : view_{nullptr, desc.strides[0], desc.strides[1], desc.strides[2], desc.strides[3], desc.dtype},
          size_(size_of_image(desc.shape)), offset_(offset) {}

    static bool fits(const TensorDesc& desc) {
        return desc.span_bytes() <= INT32_MAX && Lanes(desc.shape[1]).blocks <= most_groups;
    }

    Target target(const Arguments& arguments) const {
        ImageView view = view_;
        view.data = scratch_at<std::byte>(arguments, offset_);
        return dense_target(view, size_, Lanes(size_.channels));
    }

private:
    ImageView view_;
    ImageSize size_;
    std::int64_t offset_;
};

/// Runs the three convolutions through scratch, and only the last one sparse. Networks on Vulkan do not fuse them.
class SeparablePlan final : public VulkanPlan {
public:
    static TensorDesc hidden_desc(const Problem& problem, const Shape& like) {
        const std::int64_t hidden = problem.inputs[problem.as<SeparableConv2d>().operands().depthwise_index()].shape[0];
        return TensorDesc::channels_last(problem.inputs[0].dtype, {like[0], hidden, like[2], like[3]}, 16);
    }

    static Offer offer(Device& device, const Problem& problem) {
        for (const Shape* like : {&problem.inputs[0].shape, &problem.outputs[0].shape}) {
            const TensorDesc hidden = hidden_desc(problem, *like);
            if (!ScratchImage::fits(hidden) || Lanes((*like)[1]).blocks > most_groups) {
                return Offer::decline(text("its hidden image, ", hidden, ", is too large"));
            }
        }
        return std::make_shared<SeparablePlan>(device, problem);
    }

    SeparablePlan(Device& device, const Problem& problem)
        : VulkanPlan(device, problem), builder_(device, problem), work_(*this, problem),
          general_(pipeline({"windows", {0}})), depthwise_(pipeline({"windows", {1}})),
          filtered_(reserve(hidden_desc(problem, problem.outputs[0].shape))) {
        if (problem.as<SeparableConv2d>().operands().expansion) {
            expanded_ = reserve(hidden_desc(problem, problem.inputs[0].shape));
        }
        keep_constants(problem);
    }

private:
    ScratchImage reserve(const TensorDesc& desc) { return {desc, reserve_scratch(desc.span_bytes())}; }

    void write(Commands& commands, const Inputs& inputs, const Arguments& arguments) const override {
        const SeparableFormula block = builder_.bind(inputs);
        ConvFormula stage{};
        stage.input.append(block.input, block.channels);
        const auto run = [&](const SeparableFormula::Stage& weights, const Target& target, const ConvEpilogue& end) {
            const bool filters = &weights == &block.depthwise;
            stage.weight = weights.weight;
            stage.bias = weights.bias;
            stage.window = filters ? block.window : Window{{target.size.height}, {target.size.width}};
            stage.group_inputs = stage.input.first_channel[1];
            stage.group_filters = target.size.channels;
            stage.epilogue = end;
            dispatch(commands, filters ? depthwise_ : general_, target, stage);
            stage.input = {};
            stage.input.append(target.image, target.size.channels);
        };
        if (expanded_) {
            run(block.expansion, expanded_->target(arguments), {block.expansion_activation});
        }
        run(block.depthwise, filtered_.target(arguments), {block.depthwise_activation});
        run(block.projection, work_.begin(commands, inputs, arguments, Lanes(arguments.outputs[0].shape()[1])),
            block.epilogue);
    }

    SeparableBuilder builder_;
    PixelWork work_;
    Pipeline general_, depthwise_;
    ScratchImage filtered_;
    std::optional<ScratchImage> expanded_;
};

/// Upsamples each whole image into scratch, and convolves from there. Networks on Vulkan do not fuse the two.
class UpsampledConvPlan final : public VulkanPlan {
public:
    static std::vector<TensorDesc> upsampled_descs(const Problem& problem) {
        std::vector<TensorDesc> descs = as_convolution(problem).inputs;
        descs.resize(upsampling_of(problem).size());
        for (TensorDesc& desc : descs) {
            desc = TensorDesc::channels_last(desc.dtype, desc.shape, 16);
        }
        return descs;
    }

    static Offer offer(Device& device, const Problem& problem) {
        if (!std::ranges::all_of(upsampled_descs(problem), ScratchImage::fits) ||
            Lanes(problem.outputs[0].shape[1]).blocks > most_groups) {
            return Offer::decline("an upsampled image or the output is too large");
        }
        return std::make_shared<UpsampledConvPlan>(device, problem);
    }

    UpsampledConvPlan(Device& device, const Problem& problem)
        : VulkanPlan(device, problem), builder_(device, as_convolution(problem)), work_(*this, problem),
          resample_(pipeline({"spatial", {1}})), convolve_(pipeline({"windows", {0}})) {
        for (const TensorDesc& desc : upsampled_descs(problem)) {
            const Shape& shape = problem.inputs[images_.size()].shape;
            const auto op = Resample2d::upsample(shape, {desc.shape[2] / shape[2], desc.shape[3] / shape[3]});
            images_.emplace_back(ResampleBuilder(device, {op}), ScratchImage(desc, reserve_scratch(desc.span_bytes())));
        }
        keep_constants(problem);
    }

private:
    void write(Commands& commands, const Inputs& inputs, const Arguments& arguments) const override {
        ConvFormula conv = builder_.bind(inputs);
        conv.input = {};
        for (const auto& [builder, image] : images_) {
            ResampleFormula upsampling = builder.bind(inputs);
            upsampling.input = view_of(inputs[conv.input.count]);
            const Target upsampled = image.target(arguments);
            dispatch(commands, resample_, upsampled, upsampling);
            conv.input.append(upsampled.image, upsampled.size.channels);
        }
        const Target target = work_.begin(commands, inputs, arguments, Lanes(arguments.outputs[0].shape()[1]));
        dispatch(commands, convolve_, target, conv);
    }

    ConvBuilder builder_;
    PixelWork work_;
    Pipeline resample_, convolve_;
    std::vector<std::pair<ResampleBuilder, ScratchImage>> images_;
};

template <class Builder> Kernel row(const char* op, const char* name, const Shader& shader) {
    return {op, name, [shader](Device& device, const Problem& problem) -> Offer {
                if (!problem.op.runs_sparse(problem.inputs)) {
                    return Offer::decline("the output is not an image");
                }
                if (Lanes(problem.outputs[0].shape[1]).blocks > most_groups) {
                    return Offer::decline("too many channels");
                }
                return std::make_shared<PixelPlan<Builder>>(device, problem, shader);
            }};
}

Kernel depthwise_row() {
    Kernel kernel = row<ConvBuilder>("conv2d", "depthwise", {"windows", {1}});
    kernel.offer = [offer = std::move(kernel.offer)](Device& device, const Problem& problem) {
        const ConvLayout layout(problem);
        return layout.group_inputs == 1 && layout.group_filters == 1 && layout.operands.images == 1
                   ? offer(device, problem)
                   : Offer::decline("needs one image, and one filter for each channel");
    };
    return kernel;
}

} // namespace

std::vector<Kernel> pixel_kernels() {
    return {
        depthwise_row(),
        row<ConvBuilder>("conv2d", "general", {"windows", {0}}),
        {"separable_conv2d", "general", SeparablePlan::offer},
        {"upsampled_conv2d", "general", UpsampledConvPlan::offer},
        row<DeformConvBuilder>("deform_conv2d", "general", {"deformable", {0}}),
        row<AggregateBuilder>("deform_aggregate", "general", {"deformable", {1}}),
        row<InvolutionBuilder>("involution2d", "general", {"involution", {0}}),
        row<FusedInvolutionBuilder>("fused_involution2d", "general", {"involution", {1}}),
        row<PictureConvBuilder>("picture_conv2d", "general", {"picture_conv"}),
        {"layer_norm", "general", NormPlan::offer},
        {"group_norm", "general", NormPlan::offer},
        row<PoolBuilder>("pool2d", "general", {"spatial", {0}}),
        row<ResampleBuilder>("resample2d", "general", {"spatial", {1}}),
        row<ShuffleBuilder>("shuffle2d", "general", {"spatial", {2}}),
        row<ConcatBuilder>("concat", "general", {"spatial", {3}}),
        row<ElementwiseBuilder>("binary", "image", {"elementwise", {0}}),
        row<ElementwiseBuilder>("activate", "image", {"elementwise", {0}}),
        row<ElementwiseBuilder>("copy", "image", {"elementwise", {0}}),
        row<ElementwiseBuilder>("detect_changes", "general", {"elementwise", {0}}),
        row<PointwiseBuilder>("pointwise", "image", {"elementwise", {1}}),
    };
}

} // namespace convoy::vulkan
