#pragma once

#include "cuda/gemm/tiled_weights.hpp"
#include "cuda/sparse/pixel_work.hpp"

namespace convoy::cuda {

/// Why the MMA policy cannot run this problem, whose first input is the image, or nothing.
std::optional<std::string> why_no_gemm(MmaKind policy, const Hardware& hardware, const Problem& problem,
                                       const GemmShape& shape);

/// The fastest MMA policy for a convolution that can run it, `direct` aside.
MmaKind best_mma_kind(const Hardware& hardware, const Problem& problem, const GemmShape& shape);

/// With a target that has a size and no memory.
PixelTiles pixel_tiles(const GemmShape& shape, bool sparse);

/// The part of a plan that runs an implicit GEMM: it orders the depth, chooses the tile and packs the weights.
/// The plan supplies the kernels of its loader, and the loader's sources.
class Gemm {
public:
    Gemm(CudaPlan& plan, const Problem& problem, const GemmShape& shape, MmaKind policy, const GemmKernels& kernels);

    /// Fills in `params.gemm` and starts the work. The target may have fewer images than were planned for.
    template <class Sources>
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments, const PixelTarget& target,
             const ConvEpilogue& epilogue, GemmParamsWith<Sources>& params) const {
        params.gemm = bind(launch, inputs, arguments);
        params.gemm.tiles.target = target;
        params.gemm.epilogue = epilogue;
        multiply(launch, params.gemm, &params);
    }

private:
    GemmParams bind(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const;
    void multiply(const Launch& launch, const GemmParams& gemm, const void* params) const;

    GemmParams params_{};
    Tensor depth_vectors_;
    TiledWeights weights_;
    std::optional<std::int64_t> sums_;
    const void* kernel_ = nullptr;
    int blocks_ = 0, threads_ = 0, shared_bytes_ = 0;
};

} // namespace convoy::cuda
