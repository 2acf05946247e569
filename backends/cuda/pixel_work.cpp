#include "cuda/pixel_work.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy::cuda {
namespace {

static_assert(sizeof(IndexSpan) == sizeof(Span));

/// Whether the spans are one window that slides by `reach.stride` and is cut off at the image's borders.
bool slides(const DeviceReach& reach, const std::vector<Span>& spans, std::int64_t input_width) {
    std::int64_t origin = reach.origin;
    for (const Span& span : spans) {
        const auto taps_before = [&](std::int64_t limit) {
            return std::min<std::int64_t>(
                reach.taps, divide_up<std::int64_t>(std::max<std::int64_t>(limit - origin, 0), reach.column_step));
        };
        const std::int64_t skipped = taps_before(0);
        if (span.count != taps_before(input_width) - skipped ||
            (span.count > 0 && span.first != origin + skipped * reach.column_step)) {
            return false;
        }
        origin += reach.stride;
    }
    return true;
}

void find_sliding_window(DeviceReach& reach, const std::vector<Span>& spans, std::int64_t input_width) {
    constexpr std::int32_t most_taps = 64; // Beyond, the table's word-wide tests are quicker.
    const auto widest = std::ranges::max_element(spans, {}, &Span::count);
    reach.taps = widest->count;
    for (reach.stride = reach.taps <= most_taps ? 2 : 0; reach.stride > 0; --reach.stride) {
        reach.origin = widest->first - static_cast<std::int32_t>(widest - spans.begin()) * reach.stride;
        if (slides(reach, spans, input_width)) {
            return;
        }
    }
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
    reach_ = {.rows = spans_.data<IndexSpan>(),
              .columns = spans_.data<IndexSpan>() + reach.rows.spans.size(),
              .row_step = reach.rows.step,
              .column_step = reach.columns.step,
              .input_height = size.height,
              .input_words = size.mask_words()};
    find_sliding_window(reach_, reach.columns.spans, size.width);
}

PixelWork::PixelWork(CudaPlan& plan, const Problem& problem) : size_(size_of_image(problem.outputs[0].shape)) {
    if (!problem.options.sparse) {
        return;
    }
    for (std::size_t input = 0; input < problem.inputs.size(); ++input) {
        const std::optional<Reach> reach = problem.op.reach(problem.inputs, input);
        reaches_.push_back(reach ? ReachTables(plan.device(), *reach, problem.inputs[input].shape) : ReachTables());
    }
    const std::int64_t words = mask_desc(problem.outputs[0].shape).elements();
    dirty_ = plan.reserve_scratch(words * 4);
    block_counts_ = plan.reserve_scratch(divide_up<std::int64_t>(words, DirtyListParams::threads) * 4);
    list_ = plan.reserve_scratch(size_.pixels() * 4);
    list_length_ = plan.reserve_scratch(4);
}

PixelTarget PixelWork::begin(const Launch& launch, const Arguments& arguments) const {
    PixelTarget target = dense_target(view_of(arguments.outputs[0]), size_);
    if (!arguments.changes) {
        return target;
    }
    const Changes& changes = *arguments.changes;
    DirtyListParams params{.is_last = false,
                           .words = size_.images * size_.height * size_.mask_words(),
                           .row_words = Divisor(size_.mask_words()),
                           .height = target.numbering.height,
                           .width = size_.width,
                           .thresholds = changes.threshold.data<float>(),
                           .recomputed = changes.recomputed.data<std::int64_t>(),
                           .output_mask = changes.output.data<std::uint32_t>(),
                           .dirty = scratch_at<std::uint32_t>(arguments, dirty_),
                           .block_counts = scratch_at<std::int32_t>(arguments, block_counts_),
                           .list = scratch_at<std::int32_t>(arguments, list_),
                           .list_length = scratch_at<std::int32_t>(arguments, list_length_)};
    for (const auto& [input, mask] : changes.inputs) {
        if (params.source_count == DirtyListParams::max_sources) {
            launch_dirty_list(launch, params);
            params.source_count = 0;
            params.continues = true;
        }
        params.sources[params.source_count++] = {mask.data<std::uint32_t>(), reaches_[input].get()};
    }
    params.is_last = true;
    launch_dirty_list(launch, params);

    target.list = params.list;
    target.list_length = params.list_length;
    target.mask = params.output_mask;
    target.thresholds = params.thresholds;
    return target;
}

} // namespace convoy::cuda
