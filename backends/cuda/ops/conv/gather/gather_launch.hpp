#pragma once

// What the plans of a convolution and of a separable one share.

#include "cuda/gemm/tiled_weights.hpp"
#include "cuda/ops/conv/gather/gather_params.hpp"
#include "cuda/sparse/pixel_work.hpp"
#include "reference/conv/upsampled_formula.hpp"

namespace convoy::cuda::gather {

struct Epilogue {
    Activation activation, residual_activation;
    std::optional<std::size_t> residual; ///< Among the op's inputs.
};

/// Fills in what follows from the output and the window, and declines what the kernel cannot take.
Params start_params(const Planner& plan, const Window& window, const Epilogue& epilogue, int warp_filters);

/// Appends a source, and returns an entry for each tap, whose offset counts pixels.
std::vector<DepthEntry> add_source(Params& p, const TensorDesc& image, const Window& window, Upsampling upsampling);

/// The filters are permuted so that a lane ends with `run_filters` adjacent ones. `depth` has whole rounds.
std::vector<WeightMap> weight_maps(const Planner& plan, const Params& p, const GemmShape& shape,
                                   std::span<const WeightVector> depth);

/// Places the tables at the end of the shared memory, and returns the bytes that are left before them. `batch_pixels`
/// gets the most that the warps and the tables allow.
int lay_out_tables(Params& p, const Hardware& hardware);

/// The part of a plan that starts the kernel.
class GatherLaunch {
public:
    GatherLaunch(Planner& plan, Params fixed, KernelFunction<Params> kernel, const Epilogue& epilogue,
                 const std::vector<DepthEntry>& depth, const std::vector<WeightMap>& weights);

    void operator()(const Run& run, const PixelRows* sources) const;

private:
    Params fixed_;
    KernelFunction<Params> kernel_;
    std::optional<std::size_t> residual_;
    PackedWeights weights_;
    MaskWork masks_;
};

} // namespace convoy::cuda::gather
