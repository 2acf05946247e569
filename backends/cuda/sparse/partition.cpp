#include "cuda/sparse/partition.hpp"

#include <algorithm>
#include <utility>

namespace convoy::cuda {
namespace {

/// Larger cells read their masks and their halos in fewer vectors, and smaller ones divide the work more evenly.
void choose_cells(PixelPartition& p, int threads, std::int64_t most_blocks) {
    const std::int64_t fewest_cells = most_blocks * 64;
    const ImageSize& size = p.target.size;
    for (const auto& [segment_shift, cell_shift] : {std::pair{5, 2}, {4, 2}, {3, 2}, {3, 1}, {3, 0}}) {
        p.segment_shift = segment_shift;
        p.cell_shift = cell_shift;
        p.row_segments = Divisor(size.mask_words() * 32 >> segment_shift);
        p.bands = Divisor(divide_up(size.height, 1 << cell_shift));
        p.cells = static_cast<std::uint32_t>(size.images) * p.bands.value() * p.row_segments.value();
        // Narrower segments would need another pass.
        if (p.cells >= fewest_cells ||
            (segment_shift > 3 && (std::int64_t{p.cells} << cell_shift) * 2 > most_blocks * threads)) {
            break;
        }
    }
    const std::int64_t blocks = std::min<std::int64_t>(p.cells, most_blocks);
    const std::int64_t segments = divide_up<std::int64_t>(p.cells, blocks) << p.cell_shift;
    p.blocks = Divisor(blocks);
    p.owners = static_cast<std::int32_t>(std::min<std::int64_t>(segments, threads));
    p.passes = static_cast<std::int32_t>(divide_up<std::int64_t>(segments, threads));
}

void partition_sparse(PixelPartition& p, const Hardware& hardware, const PartitionRequest& request) {
    choose_cells(p, request.threads, hardware.multiprocessors * 1024 / request.threads);
    const auto reserve = [&](std::int32_t bytes) {
        return std::exchange(p.shared_bytes, p.shared_bytes + round_up(bytes, vector_bytes));
    };
    const std::int32_t listed = p.owners << p.segment_shift;
    p.segments_at = reserve(p.owners * 16);
    p.marks_at = reserve(p.owners * 4);
    p.list_at = reserve(listed * 2);

    constexpr std::int32_t step_bytes = sizeof(std::uint32_t);
    const std::int64_t values_bytes = std::int64_t{p.chunks.value()} * request.value_bytes;
    const std::int64_t pixel_bytes = values_bytes + step_bytes;
    const std::int32_t multiple = request.pixel_multiple;
    p.holds_values =
        p.shared_bytes + pixel_bytes * multiple <= request.constant_bytes + most_partition_bytes(request.threads);
    p.batch_pixels = std::clamp(static_cast<std::int32_t>(held_value_bytes / pixel_bytes) / multiple * multiple,
                                multiple, round_up(listed, multiple));
    p.steps_at = reserve(p.batch_pixels * step_bytes);
    p.values_at = reserve(p.holds_values ? static_cast<std::int32_t>(p.batch_pixels * values_bytes) : 0);

    const ImageView& view = p.target.view;
    const auto element_bytes = static_cast<std::int32_t>(size_of(view.dtype));
    // A narrow slice of wide pixels would fetch mostly other channels.
    if (request.prefetches && view.aligned && view.column_stride <= 4 * p.target.size.channels) {
        p.fetched = {static_cast<const char*>(view.data),
                     static_cast<std::int32_t>(view.column_stride * element_bytes)};
        p.fetched_bytes = round_up(p.target.size.channels * element_bytes, vector_bytes);
    }
}

void partition_dense(PixelPartition& p, const Hardware& hardware, const PartitionRequest& request) {
    const std::int64_t pixels = std::min(p.target.size.pixels(), max_pixels);
    const std::int32_t multiple = request.pixel_multiple;
    // Few enough blocks that the stride over the pixels cannot overflow.
    std::int64_t most_blocks = (1 << 24) / request.threads;
    p.batch_pixels = std::max(request.threads / p.chunks.value() / multiple, 1) * multiple;
    if (request.constant_bytes > 0) { // Staging them pays only in blocks that stay.
        most_blocks = std::int64_t{hardware.multiprocessors} * 2;
        const std::int64_t longest = std::int64_t{p.batch_pixels} * 8;
        const std::int64_t turns = divide_up(pixels, most_blocks * longest);
        p.batch_pixels = round_up(static_cast<std::int32_t>(divide_up(pixels, most_blocks * turns)), multiple);
    }
    p.blocks = Divisor(blocks_for(pixels, p.batch_pixels, most_blocks));
}

} // namespace

MaskedTarget::MaskedTarget(const PixelTarget& listed) : view(listed.view), size(listed.size) {
    if (listed.is_sparse()) {
        changes = {.output = listed.mask, .thresholds = listed.thresholds, .source_count = 1};
        changes.sources[0] = same_pixels(listed.dirty, size);
    }
}

PixelPartition partition_pixels(const Hardware& hardware, const MaskedTarget& target, const PartitionRequest& request) {
    PixelPartition partition{.target = target,
                             .numbering = PixelNumbering(target.size),
                             .chunks = Divisor(divide_up(target.size.channels, chunk_channels)),
                             .shared_bytes = request.constant_bytes};
    target.is_sparse() ? partition_sparse(partition, hardware, request) : partition_dense(partition, hardware, request);
    return partition;
}

} // namespace convoy::cuda
