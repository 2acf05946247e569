#include "cuda/sparse/pixel_work.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy::cuda {
namespace {

static_assert(sizeof(IndexSpan) == sizeof(Span));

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

} // namespace

std::optional<std::string> too_many_pixels(const TensorDesc& image) {
    if (size_of_image(image.shape).pixels() > max_pixels) {
        return text(image, " has more than ", max_pixels, " pixels");
    }
    return std::nullopt;
}

PixelTarget dense_target(const ImageView& view, const ImageSize& size) { return {view, size, PixelNumbering(size)}; }

ReachTables::ReachTables(Device& device, const Reach& reach, const Shape& input) {
    std::vector<Span> spans = reach.rows.spans;
    spans.insert(spans.end(), reach.columns.spans.begin(), reach.columns.spans.end());
    spans_ = upload_table(device, spans);
    const ImageSize size = size_of_image(input);
    reach_ = {.rows = device_axis(reach.rows, spans_.data<IndexSpan>(), size.height),
              .columns = device_axis(reach.columns, spans_.data<IndexSpan>() + reach.rows.spans.size(), size.width),
              .input_height = size.height,
              .input_words = size.mask_words()};
}

MaskWork::MaskWork(CudaPlan& plan, const Problem& problem) : size_(size_of_image(problem.outputs[0].shape)) {
    if (!problem.options.sparse) {
        return;
    }
    for (std::size_t input = 0; input < problem.inputs.size(); ++input) {
        const std::optional<Reach> reach = problem.op.reach(problem.inputs, input);
        reaches_.push_back(reach ? ReachTables(plan.device(), *reach, problem.inputs[input].shape) : ReachTables());
    }
    if (samples_changes(problem)) {
        sampled_.emplace(plan, problem);
    }
    dirty_ = plan.reserve_scratch(mask_desc(problem.outputs[0].shape).span_bytes());
}

MaskChanges MaskWork::gather(const Launch& launch, const Arguments& arguments) const {
    const Changes& changes = arguments.changes.value();
    MaskChanges masks{.output = changes.output.data<std::uint32_t>(),
                      .thresholds = changes.threshold.data<float>(),
                      .recomputed = changes.recomputed.data<std::int64_t>()};
    const std::uint32_t* readers = sampled_ ? sampled_->find(launch, arguments) : nullptr;
    for (const auto& [input, mask] : changes.inputs) {
        if (masks.source_count == MaskChanges::max_sources) {
            auto* dirty = scratch_at<std::uint32_t>(arguments, dirty_);
            launch_work_list(launch, PixelListParams{MaskStacks(masks, size_, 1), dirty});
            masks.sources[0] = same_pixels(dirty, size_);
            masks.source_count = 1;
        }
        masks.sources[masks.source_count++] = sampled_ && input == 0
                                                  ? same_pixels(readers, size_)
                                                  : MaskSource{mask.data<std::uint32_t>(), reaches_[input].get()};
    }
    return masks;
}

MaskedTarget MaskWork::begin(const Launch& launch, const Arguments& arguments) const {
    return {view_of(arguments.outputs[0]), size_, arguments.changes ? gather(launch, arguments) : MaskChanges{}};
}

PixelWork::PixelWork(CudaPlan& plan, const Problem& problem) : masks_(plan, problem) {
    if (problem.options.sparse) {
        const std::int64_t words = mask_desc(problem.outputs[0].shape).elements();
        block_counts_ = plan.reserve_scratch(divide_up<std::int64_t>(words, PixelListParams::threads) * 4);
        list_ = plan.reserve_scratch(masks_.size_.pixels() * 4);
        list_length_ = plan.reserve_scratch(4);
    }
}

PixelTarget PixelWork::begin(const Launch& launch, const Arguments& arguments) const {
    PixelTarget target = dense_target(view_of(arguments.outputs[0]), masks_.size_);
    if (!arguments.changes) {
        return target;
    }
    const PixelListParams params{.words = MaskStacks(masks_.gather(launch, arguments), masks_.size_, 1),
                                 .dirty = scratch_at<std::uint32_t>(arguments, masks_.dirty_),
                                 .block_counts = scratch_at<std::int32_t>(arguments, block_counts_),
                                 .list = scratch_at<std::int32_t>(arguments, list_),
                                 .list_length = scratch_at<std::int32_t>(arguments, list_length_)};
    launch_work_list(launch, params);

    target.list = params.list;
    target.list_length = params.list_length;
    target.dirty = params.dirty;
    target.mask = params.words.changes.output;
    target.thresholds = params.words.changes.thresholds;
    return target;
}

template <int Side>
TileListing<Side>::TileListing(CudaPlan& plan, const Problem& problem, std::int32_t most_unlisted)
    : masks_(plan, problem) {
    using List = TileList<Side>;
    const ImageSize size = size_of_image(problem.outputs[0].shape);
    const ImageSize tiles{size.images, 1, divide_up(size.height, Side), divide_up(size.width, Side)};
    List& list = params_.list;
    list = {size, PixelNumbering(tiles), static_cast<std::int32_t>(tiles.pixels())};
    if (!problem.options.sparse || list.count <= most_unlisted) {
        return;
    }
    prepare_tile_list<Side>();
    params_.stacks = MaskStacks({}, size, Side);
    const std::int32_t block_stacks = round_up(divide_up(params_.stacks.count, max_sublists), List::round_stacks);
    list.sublists = divide_up(params_.stacks.count, block_stacks);
    list.sublist_capacity = block_stacks * List::stack_tiles;
    tiles_ = plan.reserve_scratch(std::int64_t{sizeof(DirtyTile<Side>)} * list.sublists * list.sublist_capacity);
    lengths_ = plan.reserve_scratch(std::int64_t{sizeof(std::int32_t)} * list.sublists);
}

template <int Side>
TileListParams<Side> TileListing<Side>::begin(const Launch& launch, const Arguments& arguments) const {
    TileListParams<Side> params = params_;
    params.stacks.changes = masks_.begin(launch, arguments).changes;
    if (arguments.changes && params.list.sublists > 0) {
        params.list.tiles = scratch_at<DirtyTile<Side>>(arguments, tiles_);
        params.list.lengths = scratch_at<std::int32_t>(arguments, lengths_);
        launch_work_list(launch, params);
    }
    return params;
}

template class TileListing<4>;
template class TileListing<8>;

} // namespace convoy::cuda
