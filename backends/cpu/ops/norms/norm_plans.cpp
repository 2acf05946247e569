#include "cpu/offers.hpp"

#include "cpu/runtime/general_plans.hpp"
#include "cpu/simd/norms.hpp"
#include "cpu/sparse/batch_plan.hpp"
#include "reference/norms/norm_builders.hpp"

namespace convoy::cpu {
namespace {

using namespace portable;

/// The gain and the bias as float32. `room` holds both, if they need converting.
simd::NormWork work_with_lists(const Inputs& inputs, std::int64_t channels, float* room) {
    const auto list = [&](std::size_t index, float* own_room) {
        ImageView view = channel_view_of(inputs[index]);
        view.column_stride = channels;
        return packed_pixels(*simd::kernels(), view, {}, {1, channels}, DType::float32, own_room);
    };
    return {.size = {0, channels}, .gains = list(1, room), .biases = list(2, room + channels)};
}

std::int64_t list_bytes(std::int64_t channels) { return 2 * channels * size_of(DType::float32); }

void activate_target(const simd::NormWork& work, const Activation& activation) {
    if (!activation.is_identity()) {
        simd::kernels()->map({.target = work.target, .size = work.size, .a = {work.target}, .activation = activation});
    }
}

const char* refusal_of_lists(const Problem& problem) {
    return std::ranges::count(problem.inputs, DType::float64, &TensorDesc::dtype) > 0 ? "float64"
                                                                                      : simd_refusal(problem);
}

class LayerNormPlan final : public BatchPlan {
public:
    LayerNormPlan(Device& device, const Problem& problem)
        : BatchPlan(device, problem), options_(problem.as<LayerNorm>().options()) {
        read_as_floats(problem, 0);
        keep_constant(problem, 1);
        keep_constant(problem, 2);
        reserve_thread_scratch(list_bytes(size().channels));
    }

private:
    void compute(const Batch& batch) const override {
        simd::NormWork work =
            work_with_lists({*this, batch.arguments}, size().channels, reinterpret_cast<float*>(batch.scratch));
        for (const Run& run : batch.runs) {
            preload(run, size().channels);
            work.target = run.target;
            work.source = batch.inputs[0].strip(run.first);
            work.size.pixels = run.count;
            norms_.normalise_pixels(work, options_.epsilon, options_.subtracts_mean);
            activate_target(work, options_.activation);
        }
    }

    LayerNormOptions options_;
    const simd::NormKernels& norms_ = *simd::kernels()->norms;
};

class GroupNormPlan final : public Plan {
public:
    GroupNormPlan(Device& device, const Problem& problem)
        : Plan(device, problem), builder_(device, problem), input_(problem, 0),
          size_(size_of_image(problem.inputs[0].shape)), stores_in_place_(is_float_image(problem.outputs[0])),
          strip_pixels_(std::max(strip_floats / size_.channels, 1)),
          operations_(2 * static_cast<double>(problem.inputs[0].elements())) {
        keep_constants(problem);
        reserve_scratch(builder_.scratch_bytes());
        input_.place_in_scratch(reserve_scratch(input_.scratch_bytes()));
        lists_ = reserve_scratch(list_bytes(size_.channels));
        strip_bytes_ = round_up(std::int64_t{strip_pixels_} * size_.channels * 4, scratch_alignment);
        strips_ = reserve_scratch(stores_in_place_ ? 0 : thread_budget_.size() * strip_bytes_);
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const Inputs inputs(*this, arguments);
        const WorkerGroup workers = thread_budget_.workers(operations_);
        if (input_.scratch_bytes() > 0) {
            workers.run([&](const Worker& worker) { input_.stage(kernels_, inputs[0], arguments, nullptr, worker); });
        }
        const FloatImage image = input_.image(inputs[0], arguments);
        workers.run(
            [&](const Worker& worker) { find_block_moments(image, builder_.block_moments(arguments), worker); });
        builder_.merge_blocks(arguments, [&](const MergeMomentsTask& task, std::int64_t count) {
            run_tasks(thread_budget_.at_most(count).workers(general_cost * static_cast<double>(count * task.parts)),
                      task, count, false);
        });
        const simd::NormWork lists = work_with_lists(inputs, size_.channels, scratch_at<float>(arguments, lists_));
        const NormFormula formula = builder_.bind(inputs, arguments);
        workers.run([&](const Worker& worker) { normalise(image, lists, formula, arguments, worker); });
    }

private:
    /// So many results stay in the first-level cache for their activation.
    static constexpr std::int32_t strip_floats = 2048;

    void find_block_moments(const FloatImage& image, const Moments& moments, const Worker& worker) const {
        const std::int64_t plane = std::int64_t{size_.height} * size_.width, blocks = builder_.blocks();
        const std::int64_t stride = size_.width > 1 ? image.column_stride : image.row_stride;
        for (auto [line, end] = worker.share_of(size_.images * blocks); line < end; ++line) {
            const std::int64_t first = line % blocks * GroupNorm::block;
            norms_.channel_moments({image.data + line / blocks * image.image_stride + first * stride, stride},
                                   {std::min(plane - first, GroupNorm::block), size_.channels},
                                   static_cast<float*>(moments.means.data) + line * size_.channels,
                                   static_cast<float*>(moments.spreads.data) + line * size_.channels);
        }
    }

    void normalise(const FloatImage& image, simd::NormWork work, const NormFormula& formula, const Arguments& arguments,
                   const Worker& worker) const {
        const ImageView output = view_of(arguments.outputs[0]);
        const std::int64_t in_row = divide_up(size_.width, strip_pixels_);
        for (auto [strip, end] = worker.share_of(in_row * size_.images * size_.height); strip < end; ++strip) {
            const std::int64_t line = strip / in_row;
            const Pixel first{static_cast<std::int32_t>(line / size_.height),
                              static_cast<std::int32_t>(line % size_.height),
                              static_cast<std::int32_t>(strip % in_row * strip_pixels_)};
            work.source = image.strip(first);
            work.size.pixels = std::min(strip_pixels_, size_.width - first.column);
            work.target =
                stores_in_place_
                    ? simd::Strip{static_cast<float*>(output.data) + output.offset(first), output.column_stride}
                    : simd::Strip{scratch_at<float>(arguments, strips_ + worker.index * strip_bytes_), size_.channels};
            const std::int64_t statistics = formula.means.offset(first);
            norms_.normalise_channels(work, static_cast<float*>(formula.means.data) + statistics,
                                      static_cast<float*>(formula.scales.data) + statistics);
            activate_target(work, formula.activation);
            if (!stores_in_place_) {
                kernels_.store(output, first, work.size, work.target);
            }
        }
    }

    const simd::Kernels& kernels_ = *simd::kernels();
    const simd::NormKernels& norms_ = *simd::kernels()->norms;
    NormBuilder builder_;
    StagedInput input_;
    ImageSize size_;
    bool stores_in_place_;
    std::int32_t strip_pixels_;
    double operations_;
    std::int64_t lists_ = 0, strips_ = 0, strip_bytes_ = 0; ///< In the scratch.
    ThreadBudget thread_budget_{device()};
};

} // namespace

Offer offer_simd_layer_norm(Device& device, const Problem& problem) {
    if (const char* reason = refusal_of_lists(problem)) {
        return Offer::decline(reason);
    }
    return std::make_shared<LayerNormPlan>(device, problem);
}

Offer offer_simd_group_norm(Device& device, const Problem& problem) {
    if (const char* reason = refusal_of_lists(problem)) {
        return Offer::decline(reason);
    }
    const TensorDesc& input = problem.inputs[0];
    if (is_float_image(input) && input.shape[2] > 1 && input.shape[3] > 1 &&
        input.strides[2] != input.shape[3] * input.strides[3]) {
        return Offer::decline("the rows have gaps between them");
    }
    return std::make_shared<GroupNormPlan>(device, problem);
}

Offer offer_general_norm(Device& device, const Problem& problem) {
    return std::make_shared<PixelPlan<NormBuilder>>(device, problem);
}

} // namespace convoy::cpu
