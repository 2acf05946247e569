#include "cuda/ops/deform/slab_plans.hpp"

#include "cuda/gemm/depth.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace convoy::cuda {
namespace {

/// Lists each `run` indices in the order of their sources. Runs that fill a sector then keep both the packing's loads
/// and its stores together.
MapAxis tiled_axis(const std::vector<std::int64_t>& sources, Digit within, std::int64_t tile_stride, std::int64_t run) {
    std::vector<std::int64_t> runs(std::ssize(sources) / run);
    std::iota(runs.begin(), runs.end(), 0);
    std::ranges::stable_sort(runs, {}, [&](std::int64_t index) { return sources[index * run]; });
    MapAxis axis;
    for (const std::int64_t first : runs) {
        for (std::int64_t index = first * run; index < (first + 1) * run; ++index) {
            axis.push_back(
                {sources[index], index % within.size * within.target_stride + index / within.size * tile_stride});
        }
    }
    return axis;
}

/// In vectors. Placing a slab's sample costs about as much as sampling and multiplying one vector.
std::int32_t cheapest_slab(std::int32_t run_vectors) {
    const auto cost = [&](std::int32_t vectors) { return divide_up(run_vectors, vectors) * (vectors + 1); };
    return std::min({1, 2, 4, step_vectors}, [&](std::int32_t a, std::int32_t b) { return cost(a) < cost(b); });
}

} // namespace

Slabs slabs_of(const Planner& plan, const DeformLayout& layout) {
    const std::int32_t weight_channels = layout.samples.aggregates ? layout.input.channels : layout.group_inputs;
    const std::int32_t run = std::gcd(layout.samples.group_channels, weight_channels);
    const auto values = static_cast<std::int32_t>(vector_bytes / size_of(plan.dtype));
    const std::int32_t run_vectors = divide_up(run, values);
    // Padding takes a copy of the whole image, which a sparse run is to avoid. An aggregation reads no slabs of it.
    const std::int32_t vectors =
        plan.is_sparse || layout.samples.aggregates ? std::gcd(run_vectors, step_vectors) : cheapest_slab(run_vectors);
    const std::int32_t per_run = divide_up(run_vectors, vectors);
    const Divisor per_weight_group(std::int64_t{weight_channels} / run * per_run), taps(layout.samples.taps);
    return {.shift = std::countr_zero(static_cast<unsigned>(vectors)),
            .count = layout.input.channels / run * per_run,
            .run_channels = run,
            .vector_values = values,
            .per_run = Divisor(per_run),
            .per_offset_group = Divisor(std::int64_t{layout.samples.group_channels} / run * per_run),
            .per_weight_group = per_weight_group,
            .taps = taps,
            .inner = plan.is_exact ? per_weight_group : taps,
            .taps_outermost = plan.is_exact};
}

void need_slabs(const Planner& plan, const DeformLayout& layout) {
    need(plan.dtype != DType::float64, "a type up to float32");
    need(layout.input.pixels() > 0 && layout.input.channels > 0 && layout.output.channels > 0, "some values");
    need_addressable_fields(plan, layout);
    const Slabs slabs = slabs_of(plan, layout);
    const double vectors = 1.0 * slabs.count * slabs.vectors();
    const auto inputs = static_cast<double>(layout.input.pixels());
    const auto outputs = static_cast<double>(layout.output.pixels());
    need(std::max(inputs, outputs) <= max_pixels && inputs * vectors <= 0x1p32 &&
             vectors * layout.samples.taps <= 0x1p22 &&
             outputs / 64 * layout.groups * divide_up(layout.group_filters, 16) <= 0x1p30,
         "fewer pixels, taps or channels");
}

void need_arithmetic(const Planner& plan, MmaKind kind, std::int64_t terms) {
    if (kind == MmaKind::fma) {
        need(plan.dtype == DType::float32, "float32, since the samples would be rounded");
    } else if (kind == MmaKind::split) {
        // Each product may be off by 2^-17, which fast mode's bound allows only in a long sum.
        constexpr int least_terms = 64;
        need(!plan.is_exact && plan.dtype == DType::float32 && terms >= least_terms && plan.hardware.architecture >= 80,
             "sm_80, fast mode, and float32 sums of at least ", least_terms, " terms");
    } else {
        plan.need_tensor_cores();
    }
}

MmaKind best_arithmetic(const Planner& plan, std::int64_t terms) {
    for (const MmaKind kind : {MmaKind::warp, MmaKind::split}) {
        if (is_met([&] { need_arithmetic(plan, kind, terms); })) {
            return kind;
        }
    }
    need_arithmetic(plan, MmaKind::fma, terms);
    return MmaKind::fma;
}

std::vector<std::int64_t> depth_sources(const Planner& plan, const DeformLayout& layout, const Slabs& slabs, int unit) {
    const WeightOrder order = filters_as_given(plan.problem.inputs[layout.weight_index.value()]);
    std::vector<std::int64_t> sources;
    for (std::int32_t value = 0; value < round_up(slabs.depth_vectors() * slabs.vector_values, unit); ++value) {
        const WeightVector vector =
            slabs.weight_vector(value / slabs.vector_values, layout.samples.window.columns.taps);
        const std::int32_t within = value % slabs.vector_values;
        sources.push_back(within < vector.count ? order.depth_offset(vector, within) : MapEntry::padding);
    }
    return sources;
}

std::vector<std::int64_t> filter_sources(const Planner& plan, const DeformLayout& layout, int unit) {
    std::vector<std::int64_t> sources(round_up(layout.group_filters, unit), MapEntry::padding);
    for (std::int32_t filter = 0; filter < layout.group_filters; ++filter) {
        sources[filter] = filter * plan.problem.inputs[layout.weight_index.value()].strides[0];
    }
    return sources;
}

WeightTiles weight_tiles(const Planner& plan, const DeformLayout& layout, MmaKind kind, int tile_rows,
                         const std::vector<std::int64_t>& rows, const std::vector<std::int64_t>& columns) {
    const std::int64_t value_bytes = size_of(plan.dtype), step_values = step_bytes / value_bytes;
    const std::int64_t tile_values = right_bytes(kind, tile_rows) / value_bytes;
    const std::int64_t band_values = std::ssize(columns) / step_values * tile_values;
    const std::size_t weight = layout.weight_index.value();
    const MapEntry group{layout.group_filters * plan.problem.inputs[weight].strides[0],
                         std::ssize(rows) / tile_rows * band_values};
    return {{.input = weight,
             .format = {.dtype = plan.dtype,
                        .rounds_to_tf32 = plan.dtype == DType::float32 && kind == MmaKind::warp,
                        .pads_with_minus_zero = true,
                        .swizzles = true},
             .rows = repeated_axis(tiled_axis(rows, {tile_rows, step_values}, band_values, 1), layout.groups, group),
             .columns = repeated_axis(tiled_axis(columns, {step_values, 1}, tile_values, step_values / 4),
                                      layout.groups, {0, 0}),
             .groups = layout.groups,
             .bracket_bytes = kind == MmaKind::split ? tile_rows * step_bytes : 0},
            layout.groups * group.target * value_bytes};
}

SlabSource::SlabSource(Planner& plan, const DeformLayout& layout)
    : layout_(layout), slabs_(slabs_of(plan, layout)), copy_(plan.reserve(scratch_bytes())) {
    const TensorDesc& image = plan.problem.inputs[layout.image_index];
    // Narrow slabs would each fill a small part of the cache lines that they take up.
    const bool is_worth_copying = !plan.is_sparse && slabs_.vectors() < 4 && slabs_.count > 1;
    suits_ = has_aligned_pixels(image) && !slabs_.are_padded() && !is_worth_copying &&
             layout.input.pixels() * (image.pixel_stride() / slabs_.vector_values) <= std::int64_t{1} << 32;
}

std::int64_t SlabSource::scratch_bytes() const {
    return layout_.input.pixels() * slabs_.count * slabs_.vectors() * vector_bytes;
}

SampledSlabs SlabSource::get(const Run& run) const {
    const Tensor& image = run.inputs[layout_.image_index];
    const ImageView view = view_of(image);
    const SampledImage sampled = sampled_image({}, layout_.field(run.inputs));
    const auto vectors = static_cast<std::uint32_t>(slabs_.vectors());
    if (suits_ && view.aligned) {
        const auto pixel_vectors = static_cast<std::uint32_t>(rows_of(image).pixel_bytes / vector_bytes);
        return {sampled, {static_cast<char*>(view.data), pixel_vectors, vectors}, slabs_};
    }
    const SlabImage copy{run.at(copy_), vectors, static_cast<std::uint32_t>(layout_.input.pixels() * vectors)};
    launch_slab_copy(run, view, layout_.input, slabs_, copy);
    return {sampled, copy, slabs_};
}

LoopFit fit_loop(const Planner& plan, const void* kernel, const Slabs& slabs, const LoopNeeds& needs) {
    LoopFit best;
    // A second stage saves a barrier in each turn, which is not worth a resident block.
    for (int stages = needs.least_stages; stages <= 2; ++stages) {
        const int bytes =
            std::max(needs.other_bytes + stages * needs.sample_tiles * sample_tile_bytes + placed_bytes(slabs),
                     needs.least_bytes);
        const int resident = prepare_kernel(plan.hardware, kernel, gemm_threads, bytes);
        if (resident >= best.resident_blocks) {
            best = {stages, bytes, resident};
        }
    }
    return best;
}

} // namespace convoy::cuda
