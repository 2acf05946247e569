#pragma once

#include "cuda/ops/involution/tile_params.hpp"

#include <optional>

namespace convoy::cuda {

enum class TileJob { forward, fused_forward, input_gradient, kernel_gradient };

struct TileProblem {
    TileJob job;
    InvolutionShape shape;
    DType dtype;
    bool on_tensor_cores;
    bool planar;       ///< Whether the images are NCHW, which only steers the choice of tiles.
    ImageView weights; ///< Its strides. Either its channels or its columns are adjacent.
    std::int32_t hidden_channels = 0;
    bool sparse = false;
};

/// Whether the tile kernels can move a kernel tensor with these strides.
bool has_runs(const ImageView& weights, const InvolutionShape& shape);

/// A choice of tiles, with its kernel.
struct Tiling {
    TileParams params; ///< All but the tensors, for the caller to complete with `bind`.
    KernelFunction<TileParams> kernel;
    Grid grid;
};

/// Nothing when no tile fits in shared memory.
std::optional<Tiling> choose_tiles(const Hardware& hardware, const TileProblem& problem);

void bind(PixelBox& box, const ImageView& view);

} // namespace convoy::cuda
