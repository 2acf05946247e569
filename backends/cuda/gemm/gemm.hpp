#pragma once

#include "cuda/gemm/tiled_weights.hpp"
#include "cuda/sparse/pixel_work.hpp"

namespace convoy::cuda {

/// Declines unless the MMA policy can run this problem, whose first input is the image.
void need_gemm(const Planner& plan, MmaKind policy, const GemmShape& shape);

/// The fastest MMA policy for a convolution that can run it.
MmaKind best_mma_kind(const Planner& plan, const GemmShape& shape);

/// Cuts the output into tiles of pixels. Each run fills in the target's addresses.
PixelTiles pixel_tiles(const GemmShape& shape, bool sparse);

/// The part of a plan that runs an implicit GEMM: it orders the depth, chooses the tile and packs the weights.
/// The plan supplies the kernels of its loader, and the loader's sources.
class Gemm {
public:
    Gemm(Planner& plan, const GemmShape& shape, MmaKind policy, const GemmKernels& kernels);

    /// The target may have fewer images than were planned for.
    template <class Sources>
    void operator()(const Run& run, const Sources& sources, const PixelTarget& target,
                    const ConvEpilogue& epilogue = {}) const {
        GemmParamsWith<Sources> params{params_, sources};
        params.gemm.tiles.target = target;
        params.gemm.epilogue = epilogue;
        multiply(run, params.gemm, &params);
    }

private:
    /// `params` is the kernel's whole argument, and `gemm` refers to its member, which this fills in.
    void multiply(const Run& run, GemmParams& gemm, const void* params) const;

    GemmParams params_{};
    std::optional<PackedWeights> weights_;
    std::optional<Scratch<float>> sums_;
    const void* kernel_;
    Grid grid_;
};

} // namespace convoy::cuda
