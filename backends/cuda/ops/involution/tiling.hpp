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
class Tiling {
public:
    /// Nothing when no tile fits in shared memory.
    static std::optional<Tiling> choose(const Hardware& hardware, const TileProblem& problem);

    /// All but the tensors, for the caller to complete with `bind`.
    const TileParams& params() const { return params_; }
    void start(const Launch& launch, const TileParams& params) const;

private:
    TileParams params_{};
    const void* kernel_ = nullptr;
    unsigned blocks_ = 0;
    int threads_ = 0, shared_bytes_ = 0;
};

void bind(PixelBox& box, const ImageView& view);

} // namespace convoy::cuda
