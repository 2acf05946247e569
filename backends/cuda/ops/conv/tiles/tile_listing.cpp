#include "cuda/ops/conv/tiles/tile_listing.hpp"

namespace convoy::cuda {

TileListing::TileListing(CudaPlan& plan, const Problem& problem) : masks_(plan, problem) {
    const ImageSize size = size_of_image(problem.outputs[0].shape);
    const ImageSize tiles{size.images, 1, divide_up(size.height, tile_side), divide_up(size.width, tile_side)};
    params_.target = {.size = size, .numbering = PixelNumbering(tiles), .count = static_cast<int>(tiles.pixels())};
    if (!problem.options.sparse) {
        return;
    }
    const ImageSize stacks{size.images, 1, tiles.height, size.mask_words()};
    prepare_tile_list();
    params_.stacks = PixelNumbering(stacks);
    params_.stack_count = static_cast<std::int32_t>(stacks.pixels());

    const std::int32_t segment_stacks =
        round_up(divide_up(params_.stack_count, TileList::max_segments), TileListParams::round_stacks);
    TileList& list = params_.target.list;
    list.segments = divide_up(params_.stack_count, segment_stacks);
    list.segment_capacity = segment_stacks * TileListParams::stack_tiles;
    tiles_ = plan.reserve_scratch(std::int64_t{sizeof(DirtyTile)} * list.segments * list.segment_capacity);
    lengths_ = plan.reserve_scratch(std::int64_t{sizeof(std::int32_t)} * list.segments);
}

TileTarget TileListing::begin(const Launch& launch, const Arguments& arguments) const {
    TileListParams params = params_;
    params.target.view = view_of(arguments.outputs[0]);
    if (!arguments.changes) {
        return params.target;
    }
    params.changes = masks_.begin(launch, arguments).changes;
    params.target.list.tiles = scratch_at<DirtyTile>(arguments, tiles_);
    params.target.list.lengths = scratch_at<std::int32_t>(arguments, lengths_);
    params.target.mask = params.changes.output;
    launch_tile_list(launch, params);
    return params.target;
}

} // namespace convoy::cuda
