#include "cuda/sparse/pixel_work.hpp"

#include "reference/deform/deform_builders.hpp"

#include <algorithm>

namespace convoy::cuda {
namespace {

/// Whether the spans are one window that slides by `axis.stride` and is cut off at the image's borders.
bool slides(const DeviceAxis& axis, const std::vector<Span>& spans, std::int64_t inputs) {
    std::int64_t origin = axis.origin;
    for (const Span& span : spans) {
        const auto taps_before = [&](std::int64_t limit) {
            return std::min<std::int64_t>(
                axis.taps, divide_up<std::int64_t>(std::max<std::int64_t>(limit - origin, 0), axis.step));
        };
        const std::int64_t skipped = taps_before(0);
        if (span.count != taps_before(inputs) - skipped ||
            (span.count > 0 && span.first != origin + skipped * axis.step)) {
            return false;
        }
        origin += axis.stride;
    }
    return true;
}

DeviceAxis device_axis(const AxisReach& reach, const IndexSpan* table, std::int64_t inputs) {
    const auto widest = std::ranges::max_element(reach.spans, {}, &Span::count);
    DeviceAxis axis{.spans = table, .step = reach.step, .taps = widest->count};
    for (axis.stride = std::int64_t{axis.taps - 1} * axis.step < 32 ? 2 : 0; axis.stride > 0; --axis.stride) {
        axis.origin = widest->first - static_cast<std::int32_t>(widest - reach.spans.begin()) * axis.stride;
        if (slides(axis, reach.spans, inputs)) {
            break;
        }
    }
    return axis;
}

bool doubles_inputs(const AxisReach& reach) {
    return std::ranges::all_of(reach.spans, [&](const Span& span) {
        return span.count == 1 && span.first == (&span - reach.spans.data()) / 2;
    });
}

ReachForm form_of(const Reach& reach, const DeviceAxis& rows, const DeviceAxis& columns, const ImageSize& input) {
    const auto is_centred = [&](std::int32_t taps, std::int32_t stride) {
        return std::ssize(reach.rows.spans) == divide_up(input.height, stride) &&
               std::ssize(reach.columns.spans) == divide_up(input.width, stride) &&
               std::ranges::all_of(std::array{rows, columns}, [&](const DeviceAxis& axis) {
                   return axis.stride == stride && axis.taps == taps && axis.origin == -(taps / 2) &&
                          (taps == 1 || axis.step == 1);
               });
    };
    if (rows.stride != 0 && columns.stride != 0) {
        return is_centred(1, 1)   ? ReachForm::same
               : is_centred(3, 1) ? ReachForm::neighbours
               : is_centred(3, 2) ? ReachForm::halved
                                  : ReachForm::sliding;
    }
    return doubles_inputs(reach.rows) && doubles_inputs(reach.columns) ? ReachForm::doubled : ReachForm::table;
}

} // namespace

DeviceReach device_reach(Planner& plan, const Reach& reach, const Shape& input) {
    static_assert(sizeof(IndexSpan) == sizeof(Span));
    std::vector<Span> spans = reach.rows.spans;
    spans.insert(spans.end(), reach.columns.spans.begin(), reach.columns.spans.end());
    const auto* table = reinterpret_cast<const IndexSpan*>(plan.upload(spans));
    const ImageSize size = size_of_image(input);
    const DeviceAxis rows = device_axis(reach.rows, table, size.height);
    const DeviceAxis columns = device_axis(reach.columns, table + reach.rows.spans.size(), size.width);
    return {rows, columns, size.height, size.mask_words(), form_of(reach, rows, columns, size)};
}

MaskWork::MaskWork(Planner& plan) : size_(size_of_image(plan.problem.outputs[0].shape)) {
    if (!plan.is_sparse) {
        return;
    }
    const Problem& problem = plan.problem;
    for (std::size_t input = 0; input < problem.inputs.size(); ++input) {
        const std::optional<Reach> reach = problem.op.reach(problem.inputs, input);
        reaches_.push_back(reach ? device_reach(plan, *reach, problem.inputs[input].shape) : DeviceReach());
    }
    sampled_ = samples_changes(problem) ? plan_sampled_readers(plan) : nullptr;
    dirty_ = plan.reserve<std::uint32_t>(mask_desc(problem.outputs[0].shape).elements());
}

MaskedTarget MaskWork::begin(const Run& run) const {
    MaskedTarget target(view_of(run.output()), size_, {});
    if (const std::optional<Changes>& changes = run.arguments.changes) {
        MaskChanges& masks = target.changes = mask_changes_of(*changes);
        const std::uint32_t* readers = sampled_ ? sampled_(run) : nullptr;
        for (const auto& [input, mask] : changes->inputs) {
            if (masks.source_count == MaskChanges::max_sources) {
                launch_work_list(run, PixelListParams{MaskStacks(masks, size_, 1), run.at(dirty_)});
                masks.sources[0] = same_pixels(run.at(dirty_), size_);
                masks.source_count = 1;
            }
            masks.sources[masks.source_count++] = sampled_ && input == 0
                                                      ? same_pixels(readers, size_)
                                                      : MaskSource{mask.data<std::uint32_t>(), reaches_[input]};
        }
    }
    return target;
}

PixelWork::PixelWork(Planner& plan) : masks_(plan) {
    if (plan.is_sparse) {
        const std::int64_t words = mask_desc(plan.problem.outputs[0].shape).elements();
        block_counts_ = plan.reserve<std::int32_t>(blocks_for(words, PixelListParams::threads));
        list_ = plan.reserve<std::int32_t>(masks_.size_.pixels());
        list_length_ = plan.reserve<std::int32_t>(1);
    }
}

PixelTarget PixelWork::begin(const Run& run) const {
    const auto [view, size, changes] = masks_.begin(run);
    if (!run.arguments.changes) {
        return dense_target(view, size);
    }
    const PixelListParams p{MaskStacks(changes, size, 1), run.at(masks_.dirty_), run.at(block_counts_), run.at(list_),
                            run.at(list_length_)};
    launch_work_list(run, p);
    return {view, size, PixelNumbering(size), p.list, p.list_length, p.dirty, changes.output, changes.thresholds};
}

template <int Side> TileListing<Side>::TileListing(Planner& plan, std::int32_t most_unlisted) : masks_(plan) {
    using List = TileList<Side>;
    const ImageSize size = size_of_image(plan.problem.outputs[0].shape), tiles = tile_grid(size, Side, Side);
    List& list = params_.list = {size, PixelNumbering(tiles), static_cast<std::int32_t>(tiles.pixels())};
    if (!plan.is_sparse || list.count <= most_unlisted) {
        return;
    }
    prepare_tile_list<Side>();
    params_.stacks = MaskStacks({}, size, Side);
    const std::int32_t block_stacks = round_up(divide_up(params_.stacks.count, max_sublists), List::round_stacks);
    list.sublists = divide_up(params_.stacks.count, block_stacks);
    list.sublist_capacity = block_stacks * List::stack_tiles;
    tiles_ = plan.reserve<DirtyTile<Side>>(std::int64_t{list.sublists} * list.sublist_capacity);
    lengths_ = plan.reserve<std::int32_t>(list.sublists);
}

template <int Side> TileListParams<Side> TileListing<Side>::begin(const Run& run) const {
    TileListParams<Side> params = params_;
    params.stacks.changes = masks_.begin(run).changes;
    if (run.arguments.changes && params.list.sublists > 0) {
        params.list.tiles = run.at(tiles_);
        params.list.lengths = run.at(lengths_);
        launch_work_list(run, params);
    }
    return params;
}

template class TileListing<4>;
template class TileListing<8>;

} // namespace convoy::cuda
