#include "cpu/ops/conv/shared_sums.hpp"

#include "cpu/sparse/pixel_lists.hpp"

namespace convoy::cpu {

using namespace portable;

std::optional<SharedSums> SharedSums::of(const ConvLayout& layout, const FilterBlocks& filters,
                                         std::span<const LineList::Image> images, std::int32_t batch_pixels,
                                         Mode mode) {
    const auto keeps_pixels = [](const WindowAxis& axis) {
        return axis.taps == 1 && axis.stride == 1 && axis.output == axis.input;
    };
    // The others' weights are adjacent only beside the first image or the last, and exact mode starts with the first.
    const auto saved = [](const LineList::Image& image) { return image.factors.is_identity() ? 0 : image.channels; };
    const std::size_t image = mode == Mode::fast && saved(images.back()) > saved(images[0]) ? images.size() - 1 : 0;
    constexpr std::int32_t least_channels = 16;
    if (!keeps_pixels(layout.window.rows) || !keeps_pixels(layout.window.columns) || layout.groups != 1 ||
        saved(images[image]) < least_channels) {
        return std::nullopt;
    }
    return SharedSums(layout, filters, image, images[image].factors, batch_pixels);
}

SharedSums::SharedSums(const ConvLayout& layout, const FilterBlocks& filters, std::size_t image, Upsampling factors,
                       std::int32_t batch_pixels)
    : image_(image), factors_(factors), height_(layout.window.rows.input / factors.rows),
      width_(layout.window.columns.input / factors.columns), filters_(layout.group_filters),
      batch_pixels_(batch_pixels), table_row_(std::int64_t(layout.operands.images + image) * batch_pixels),
      slots_(width_ + 2 * batch_pixels_),
      sums_offset_(round_up((width_ + 1) * std::int64_t{sizeof(Made)}, scratch_alignment)) {
    for (const simd::FilterBlock& block : filters.blocks()) {
        const std::span<const simd::Segment> all = block.border_segments;
        const auto shared = std::ranges::count(all, table_row_, &simd::Segment::table_row);
        const std::int64_t front_segments = image == 0 ? shared : std::ssize(all) - shared;
        simd::FilterBlock front = block, back = block;
        front.border_segments = all.first(front_segments);
        back.border_segments = all.subspan(front_segments);
        for (const simd::Segment& segment : front.border_segments) {
            back.weights += segment.length * block.vectors * simd::kernels()->lanes;
        }
        shared_.push_back(image == 0 ? front : back);
        own_.push_back(image == 0 ? back : front);
    }
}

void SharedSums::run(const PackedConv& conv, const Batch& batch, std::byte* scratch, const float** table,
                     PackedConv::Lists lists, const LineList& lines) const {
    auto* made = reinterpret_cast<Made*>(scratch);
    std::int64_t& count = made[width_].number;
    if (!batch.foreseen) {
        std::fill_n(made, width_ + 1, Made{-1, 0});
    }
    const simd::Strip ring{reinterpret_cast<float*>(scratch + sums_offset_), filters_};
    std::array<float*, BatchPlan::most_batch_pixels> fresh;
    std::array<const float*, BatchPlan::most_batch_pixels> starts;
    const float** sources = table + table_row_;
    // Older sums could lose their slot to this batch.
    const std::int64_t oldest = count + batch_pixels_ - slots_;
    std::int32_t listed = 0, position = 0;
    for (const Run& run : batch.runs) {
        const Pixel first = factors_.source(run.first);
        const std::int64_t line = std::int64_t{first.image} * height_ + first.row;
        const std::int32_t end = position + run.count;
        std::int32_t readers = factors_.columns - run.first.column % factors_.columns;
        for (Made* cell = made + first.column; position < end; ++cell, readers = factors_.columns) {
            if (cell->line != line || cell->number < oldest) {
                *cell = {line, count++};
                sources[listed] = sources[position];
                fresh[listed++] = ring[cell->number % slots_];
            }
            const std::int32_t next = std::min(position + readers, end);
            std::fill(starts.data() + position, starts.data() + next, ring[cell->number % slots_]);
            position = next;
        }
    }
    const auto steps = [](std::int32_t pixels, std::span<const simd::FilterBlock> blocks) {
        return divide_up(pixels, simd::tile_pixels) * std::ssize(blocks) * std::ssize(blocks[0].border_segments);
    };
    simd::Preloads preloads = lines.over(std::max<std::int64_t>(steps(listed, shared_) + steps(position, own_), 1));
    if (listed > 0) {
        fill_last_tile(sources, listed);
        fill_last_tile(fresh.data(), listed);
        conv.run(batch.arguments,
                 {.pixels = listed,
                  .kinds = lists.kinds,
                  .table = table,
                  .targets = fresh.data(),
                  .is_first = lists.is_first},
                 preloads.take(steps(listed, shared_)), {.blocks = shared_, .finishes = false});
    }
    fill_last_tile(starts.data(), position);
    conv.run(batch.arguments, lists, preloads, {.blocks = own_, .starts = starts.data()});
}

} // namespace convoy::cpu
