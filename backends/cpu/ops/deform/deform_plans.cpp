#include "cpu/offers.hpp"

#include "cpu/gemm/filter_blocks.hpp"
#include "cpu/ops/deform/sampler.hpp"
#include "cpu/sparse/batch_plan.hpp"

#include <array>

namespace convoy::cpu {
namespace {

using namespace portable;
using simd::tile_pixels;

/// Reads the image, the offset and the mask as float images.
class SamplingPlan : public BatchPlan {
protected:
    SamplingPlan(Device& device, const Problem& problem)
        : BatchPlan(device, problem), layout_(problem), sampler_(layout_) {
        read_as_floats(problem, layout_.image_index);
        read_as_floats(problem, layout_.offset_index);
        if (layout_.mask_index && !layout_.samples.packed) {
            read_as_floats(problem, *layout_.mask_index);
        }
    }

    const DeformLayout& layout() const { return layout_; }
    const Sampler& sampler() const { return sampler_; }

    simd::SampleWork work_for(const Batch& batch, const Run& run) const {
        const FloatImage mask = layout_.mask_index ? batch.inputs[layout_.samples.packed ? 1 : 2] : FloatImage{};
        return sampler_.work({batch.inputs[0], batch.inputs[1], mask}, sampler_.sites(), run.first, run.count);
    }

private:
    DeformLayout layout_;
    Sampler sampler_;
};

class AggregatePlan final : public SamplingPlan {
public:
    AggregatePlan(Device& device, const Problem& problem) : SamplingPlan(device, problem) { reserve_thread_scratch(0); }

private:
    void compute(const Batch& batch) const override {
        for (const Run& run : batch.runs) {
            kernels().deform->aggregate(work_for(batch, run), run.target);
        }
    }
};

/// One pixel's samples are an image of the kernel's size, and this plain convolution of it gives the output pixel.
ConvLayout convolution_of_samples(const DeformLayout& layout, const TensorDesc& weight) {
    const Conv2d op({.groups = layout.groups});
    const auto samples =
        TensorDesc::channels_last(DType::float32, {1, layout.input.channels, layout.samples.window.rows.taps,
                                                   layout.samples.window.columns.taps});
    const std::vector inputs{samples, weight};
    return ConvLayout({.op = op, .inputs = inputs, .outputs = op.outputs(inputs)});
}

/// Samples a few pixels into a tile that stays in the cache, and hands that to the convolution's micro-kernel.
class DeformConvPlan final : public SamplingPlan {
public:
    DeformConvPlan(Device& device, const Problem& problem)
        : SamplingPlan(device, problem), precision_(problem.inputs[0].dtype),
          filters_(convolution_of_samples(layout(), problem.inputs[weight_index]), {samples_as_image()}, choose_batch(),
                   kernels()) {
        if (const HostTensor& weight = problem.constants[weight_index]) {
            packed_weights_ = filters_.constant_weights(device, weight, precision_);
        } else {
            weights_offset_ = reserve_scratch(filters_.weight_floats() * size_of(DType::float32));
        }
        if (const auto index = layout().bias_index) {
            keep_constant(problem, *index);
        }
        biases_offset_ = reserve_scratch(filters_.bias_floats() * size_of(DType::float32));
        reserve_thread_scratch(batch_pixels() * sampler().column_stride() * size_of(DType::float32));
    }

private:
    static constexpr std::size_t weight_index = DeformConv2dOperands::weight_index;

    FilterBlocks::Image samples_as_image() const {
        const std::int32_t channels = layout().input.channels;
        return {{nullptr, 0, std::int64_t{layout().samples.window.columns.taps} * channels, channels}, channels};
    }

    /// The tile shares the second-level cache with the weights and with the rows that it is sampled from.
    std::int32_t choose_batch() {
        constexpr std::int64_t tile_floats = 16 << 10;
        const std::int64_t tiles = tile_floats / sampler().column_stride() / tile_pixels;
        const std::int64_t least_tiles = sampler().column_stride() <= tile_floats ? 4 : 1;
        set_batch_pixels(static_cast<std::int32_t>(
            std::min<std::int64_t>(std::max(tiles, least_tiles) * tile_pixels, batch_pixels())));
        return batch_pixels();
    }

    float* weights(const Arguments& arguments) const {
        return packed_weights_ ? static_cast<float*>(packed_weights_->handle())
                               : scratch_at<float>(arguments, weights_offset_);
    }

    bool prepares() const override { return true; }
    void prepare(const Arguments& arguments, const Worker& worker) const override {
        if (!packed_weights_) {
            filters_.pack_weights(view_of(arguments.inputs[weight_index]), precision_, weights(arguments), worker);
        }
        const auto bias = layout().bias_index;
        filters_.pack_biases(bias ? channel_view_of(input(arguments, *bias)) : ImageView(),
                             scratch_at<float>(arguments, biases_offset_), worker);
    }

    void compute(const Batch& batch) const override {
        const simd::Strip tile{reinterpret_cast<float*>(batch.scratch), sampler().column_stride()};
        std::array<const float*, most_batch_pixels> sources;
        std::array<float*, most_batch_pixels> targets;
        std::int32_t pixels = 0;
        for (const Run& run : batch.runs) {
            kernels().deform->sample(work_for(batch, run), tile.from(pixels));
            for (std::int32_t pixel = 0; pixel < run.count; ++pixel, ++pixels) {
                sources[pixels] = tile[pixels];
                targets[pixels] = run.target[pixel];
            }
        }
        for (; pixels % tile_pixels != 0; ++pixels) {
            sources[pixels] = sources[pixels - 1];
            targets[pixels] = targets[pixels - 1];
        }

        const std::array<simd::TileKind, most_batch_pixels / tile_pixels> all_inner{};
        const auto convolve = filters_.is_depthwise() ? kernels().convolve_depthwise : kernels().convolve;
        convolve({.blocks = filters_.blocks(),
                  .weights = weights(batch.arguments),
                  .biases = scratch_at<float>(batch.arguments, biases_offset_),
                  .activation = layout().activation,
                  .tiles = pixels / tile_pixels,
                  .kinds = all_inner.data(),
                  .table = sources.data(),
                  .targets = targets.data()},
                 {});
    }

    DType precision_;
    FilterBlocks filters_;
    std::shared_ptr<Buffer> packed_weights_; ///< Null when each run packs them in the scratch.
    std::int64_t weights_offset_ = 0, biases_offset_ = 0;
};

template <class PlanType> Offer offer_sampling(Device& device, const Problem& problem) {
    for (const char* reason : {simd_refusal(problem), Sampler::refusal(problem)}) {
        if (reason != nullptr) {
            return Offer::decline(reason);
        }
    }
    return std::make_shared<PlanType>(device, problem);
}

} // namespace

Offer offer_simd_deform_conv(Device& device, const Problem& problem) {
    return offer_sampling<DeformConvPlan>(device, problem);
}

Offer offer_simd_aggregate(Device& device, const Problem& problem) {
    return offer_sampling<AggregatePlan>(device, problem);
}

} // namespace convoy::cpu
