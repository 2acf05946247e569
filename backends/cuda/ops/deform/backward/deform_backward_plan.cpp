#include "cuda/gemm/gradients.hpp"
#include "cuda/ops/deform/backward/batch_parts.hpp"

namespace convoy::cuda {
namespace {

/// Which outputs take the gradients of the offset and the mask.
struct FieldOutputs {
    FieldOutputs(const Planner& plan, const DeformLayout& layout)
        : offset(gradient_output(plan, layout.offset_index)), mask(gradient_output(plan, layout.mask_index)) {}

    bool any() const { return offset || mask; }
    FieldGradients views(const Run& run) const {
        return {offset ? view_of(run.output(*offset)) : ImageView(), mask ? view_of(run.output(*mask)) : ImageView()};
    }

    std::optional<std::size_t> offset, mask;
};

/// What the parts of the batch may take, beside the copies of the image and of the output's gradient. All of it stays
/// under three times the image, unless that would leave parts too small to fill a GPU.
std::int64_t parts_budget(const Planner& plan, const DeformLayout& layout, std::int64_t other_bytes) {
    constexpr std::int64_t least = std::int64_t{64} << 20;
    const std::int64_t image = layout.input.pixels() * layout.input.channels * size_of(plan.dtype);
    return std::max(3 * image - other_bytes - aligned_bytes(plan.dtype, layout.output) * 9 / 8, least);
}

KernelFunction<SampleGradientParams> sample_kernel_for(DType dtype, Arithmetic arithmetic) {
    if constexpr (hopper_is_built) {
        if (arithmetic.by_warpgroups && arithmetic.kind != MmaKind::fma) {
            return warpgroup_sample_gradient_kernel(dtype, arithmetic.kind);
        }
    }
    return sample_gradient_kernel(dtype, arithmetic.kind);
}

KernelFunction<WeightSumParams> weight_kernel_for(DType dtype, Arithmetic arithmetic, int tile_filters) {
    if constexpr (hopper_is_built) {
        if (arithmetic.by_warpgroups && arithmetic.kind == MmaKind::split) {
            return warpgroup_weight_sum_kernel(tile_filters);
        }
    }
    return weight_sum_kernel(dtype, arithmetic.kind, tile_filters);
}

OutputGradientRows gradient_rows(const DeformLayout& layout, DType dtype) {
    return {{}, PixelNumbering(layout.output), static_cast<std::int32_t>(layout.group_filters * size_of(dtype))};
}

/// The part of a plan that makes the samples' gradients, and from them those of the offset and the mask.
class SampleGradients {
public:
    SampleGradients(Planner& plan, const DeformLayout& layout, const Slabs& slabs, bool stores_columns,
                    bool by_warpgroups)
        : fields_(plan, layout), column_bytes_(stores_columns ? slabs.vectors() * vector_bytes : 0),
          sum_bytes_(fields_.any() && slabs.per_offset_group.value() > 1 ? sizeof(FieldSums) : 0),
          kind_(best_arithmetic(plan, layout.group_filters)),
          kernel_(sample_kernel_for(plan.dtype, {kind_, by_warpgroups})),
          params_{.source = {{}, {}, slabs},
                  .bands = BandOrder(layout.output),
                  .gradients = gradient_rows(layout, plan.dtype),
                  .filter_steps = divide_up(layout.group_filters, slabs.vector_values * step_vectors),
                  .stages = 1,
                  .group_panels = Divisor(divide_up(slabs.depth_vectors() * slabs.vector_values, panel_values))},
          weights_(transposed_weights(plan, layout)) {
        const auto resident = [&] {
            return prepare_kernel(plan.hardware, kernel_, gemm_threads, params_.shared_bytes(kind_));
        };
        const int with_one = resident();
        need(with_one > 0, "more shared memory");
        params_.stages = 2;
        params_.stages = resident() < with_one ? 1 : 2;
        resident_ = with_one * plan.hardware.multiprocessors;
    }

    std::int64_t slab_bytes() const { return column_bytes_ + sum_bytes_; }
    std::int64_t sample_bytes() const { return sum_bytes_; }

    void operator()(const Run& run, const BatchParts& parts, const SampledSlabs& source,
                    const PixelRows& gradient) const {
        Params p = params_;
        char* space = parts.space(run);
        p.source = source;
        p.gradients.rows = gradient;
        p.weights = weights_.get(run);
        p.columns = column_bytes_ > 0 ? reinterpret_cast<uint4*>(space) : nullptr;
        p.sums = sum_bytes_ > 0 ? reinterpret_cast<FieldSums*>(space + parts.slab_samples() * column_bytes_) : nullptr;
        p.fields = fields_.views(run);
        parts.for_each(run, source.sampled, [&](const BatchPart& part) {
            start(run, kernel_, divide(p, part), p);
            if (p.sums != nullptr) {
                launch_field_totals(run, p, p.sums + parts.slab_samples());
            }
            const auto vectors = static_cast<std::uint32_t>(source.slabs.vectors());
            return SlabImage{space, vectors, vectors * source.slabs.taps.value() * part.pitch};
        });
    }

private:
    using Params = SampleGradientParams;

    /// With a row for each value of the depth.
    PackedWeights transposed_weights(Planner& plan, const DeformLayout& layout) const {
        const Slabs& slabs = params_.source.slabs;
        const WeightTiles tiles =
            weight_tiles(plan, layout, kind_, panel_values, depth_sources(plan, layout, slabs, panel_values),
                         filter_sources(plan, layout, slabs.vector_values * step_vectors));
        return {plan, tiles.bytes, {tiles.map}};
    }

    /// Shares a part's panels among each tile's blocks, so that the last wave of blocks ends soonest.
    Grid divide(Params& p, const BatchPart& part) const {
        const Slabs& slabs = p.source.slabs;
        const std::int32_t slab_values = slabs.taps.value() * slabs.vectors() * slabs.vector_values;
        const auto panel_of = [&](std::int32_t slab, std::int32_t value) {
            const std::int32_t within = slabs.per_weight_group.split(slab);
            return slab * p.group_panels.value() + (within * slab_values + value) / panel_values;
        };
        p.part = part;
        p.first_panel = panel_of(part.first_slab, 0);
        p.end_panel = panel_of(part.first_slab + part.slabs - 1, slab_values - 1) + 1;
        const std::int32_t panels = p.end_panel - p.first_panel;
        const std::int64_t tiles = divide_up(part.images * p.bands.image_pixels().value(), tile_pixels);
        std::int64_t least = INT64_MAX;
        for (std::int32_t blocks = 1; blocks <= std::min(panels, 64); ++blocks) {
            const std::int32_t each = divide_up(panels, blocks);
            const std::int64_t cost = divide_up<std::int64_t>(tiles * blocks, resident_) * (each + 1);
            if (cost < least) {
                least = cost;
                p.block_panels = each;
            }
        }
        p.tile_blocks = Divisor(divide_up(panels, p.block_panels));
        return {dim3(tiles * p.tile_blocks.value()), gemm_threads, p.shared_bytes(kind_)};
    }

    FieldOutputs fields_;
    std::int64_t column_bytes_, sum_bytes_; ///< For each sample and slab.
    MmaKind kind_;
    KernelFunction<Params> kernel_;
    Params params_;
    PackedWeights weights_;
    std::int32_t resident_;
};

/// The part of a plan that makes the weight's gradient.
class WeightSums {
public:
    WeightSums(const Planner& plan, const DeformLayout& layout, const Slabs& slabs, bool by_warpgroups) {
        const MmaKind kind = best_arithmetic(plan, layout.output.pixels());
        int filters = layout.group_filters > 64 ? 128 : 64;
        const auto try_fit = [&] {
            kernel_ = weight_kernel_for(plan.dtype, {kind, by_warpgroups}, filters);
            return fit_loop(plan, reinterpret_cast<const void*>(kernel_), slabs,
                            {2 * right_bytes(kind, filters) + Params::staging_bytes(kind, filters)});
        };
        LoopFit fit = try_fit();
        if (fit.resident_blocks == 0) {
            filters = 64;
            fit = try_fit();
        }
        need(fit.resident_blocks > 0, "more shared memory");
        const auto pixels = static_cast<std::int32_t>(layout.output.pixels());
        const std::int32_t value_tiles = divide_up(slabs.depth_vectors() * slabs.vector_values, +Params::tile_values);
        const std::int32_t filter_tiles = divide_up(layout.group_filters, filters);
        const std::int32_t tiles = value_tiles * filter_tiles * layout.groups;
        const std::int32_t splits = choose_splits(tiles, pixels, fit.resident_blocks * plan.hardware.multiprocessors);
        params_ = {.bands = BandOrder(layout.output),
                   .gradients = gradient_rows(layout, plan.dtype),
                   .pixels = pixels,
                   .split_pixels = round_up((pixels - 1) / splits + 1, tile_pixels / 2),
                   .group_filters = layout.group_filters,
                   .sample_stages = fit.sample_stages,
                   .value_tiles = Divisor(value_tiles),
                   .filter_tiles = Divisor(filter_tiles),
                   .groups = Divisor(layout.groups)};
        splits_ = (pixels - 1) / params_.split_pixels + 1;
        grid_ = {dim3(tiles * splits_), gemm_threads, fit.shared_bytes};
    }

    std::int64_t space_bytes() const { return splits_ * params_.split_values() * std::int64_t{sizeof(float)}; }

    void operator()(const Run& run, char* space, const SampledSlabs& source, const PixelRows& gradient,
                    const Tensor& output) const {
        Params p = params_;
        p.source = source;
        p.gradients.rows = gradient;
        p.sums = reinterpret_cast<float*>(space);
        start(run, kernel_, grid_, p);
        launch_weight_totals(run, p, view_of(output));
    }

private:
    using Params = WeightSumParams;

    /// So that the last wave of blocks ends soonest. Each block's sums take scratch, so there are at most five waves.
    static std::int32_t choose_splits(std::int64_t tiles, std::int64_t pixels, std::int64_t resident) {
        constexpr std::int64_t pixels_for_a_store = 192;
        const auto cost = [&](std::int64_t splits) {
            return divide_up(tiles * splits, resident) * (divide_up(pixels, splits) + pixels_for_a_store);
        };
        std::int64_t best = 1;
        for (std::int64_t waves = 1; waves <= 5; ++waves) {
            const std::int64_t splits = std::max<std::int64_t>(waves * resident / tiles, 1);
            best = cost(splits) * 17 < cost(best) * 16 ? splits : best;
        }
        return static_cast<std::int32_t>(best);
    }

    KernelFunction<Params> kernel_;
    Params params_;
    std::int32_t splits_;
    Grid grid_;
};

} // namespace

Enqueue plan_deform_backward(Planner& plan, bool by_warpgroups) {
    need(!by_warpgroups || plan.hardware.hopper, "Hopper");
    const DeformLayout layout(plan.problem);
    need(!plan.is_exact, "fast mode, since it sums in an order of its own");
    need_slabs(plan, layout);
    const SlabSource source(plan, layout);
    const auto image = gradient_output(plan, layout.image_index), weight = gradient_output(plan, layout.weight_index);
    std::optional<SampleGradients> samples;
    std::optional<WeightSums> sums;
    if (image || FieldOutputs(plan, layout).any()) {
        samples.emplace(plan, layout, source.slabs(), image.has_value(), by_warpgroups);
    }
    if (weight) {
        sums.emplace(plan, layout, source.slabs(), by_warpgroups);
    }
    const std::int64_t weight_bytes = plan.problem.inputs[*layout.weight_index].elements() * size_of(plan.dtype);
    const BatchParts parts(plan, layout,
                           {.budget = parts_budget(plan, layout, source.scratch_bytes() + 2 * weight_bytes),
                            .slab_bytes = samples ? samples->slab_bytes() : 0,
                            .sample_bytes = samples ? samples->sample_bytes() : 0,
                            .least_space = sums ? sums->space_bytes() : 0,
                            .image_output = image});
    const GradientStep step = [=](const Run& run, const AlignedPixels& gradient) {
        const SampledSlabs sampled = source.get(run);
        if (sums) {
            (*sums)(run, parts.space(run), sampled, gradient.rows, run.output(*weight));
        }
        if (samples) {
            (*samples)(run, parts, sampled, gradient.rows);
        }
    };
    return plan_gradients(plan, {step}, layout.bias_index);
}

Enqueue plan_aggregate_backward(Planner& plan) {
    const DeformLayout layout(plan.problem);
    need(!plan.is_exact, "fast mode, since it sums in an order of its own");
    need_subwarps(layout, plan.dtype);
    const FieldOutputs fields(plan, layout);
    const auto sampled_of = plan_sampled_image(plan, layout);
    const BatchParts parts(plan, layout,
                           {.budget = parts_budget(plan, layout, aligned_bytes(plan.dtype, layout.input)),
                            .image_output = gradient_output(plan, layout.image_index)});
    const auto vectors = static_cast<std::uint32_t>(slabs_of(plan, layout).vectors());
    const GradientStep step = [=, dtype = plan.dtype](const Run& run, const AlignedPixels& gradient) {
        const SampledImage sampled = sampled_of(run);
        if (fields.any()) {
            launch_offset_gradient(run,
                                   {sampled, sample_subwarps(layout, dtype, true), gradient.rows,
                                    layout.offset_channels, fields.views(run)},
                                   dtype);
        }
        // All of a pixel's samples have the output's gradient.
        parts.for_each(run, sampled, [&](const BatchPart& part) {
            const std::int64_t pixel = std::int64_t{part.first_image} * layout.output.height * layout.output.width;
            return SlabImage{static_cast<char*>(gradient.view.data) + pixel * gradient.rows.pixel_bytes +
                                 std::int64_t{part.first_slab} * vectors * vector_bytes,
                             static_cast<std::uint32_t>(gradient.rows.pixel_bytes / vector_bytes), vectors};
        });
    };
    return plan_gradients(plan, {step}, std::nullopt);
}

} // namespace convoy::cuda
