#pragma once

#include "cuda/gemm/gemm_params.hpp"
#include "cuda/packed_weights.hpp"
#include "cuda/pixel_work.hpp"

namespace convoy::cuda {

struct GemmShape {
    Window window;
    std::int32_t groups = 1, group_filters = 1;
    /// The input's channels, as runs that no piece of the depth crosses. A piece's `source` indexes this.
    std::vector<std::int32_t> source_channels;
    /// Where the weight and the bias stand among the op's inputs.
    std::size_t weight = 0;
    std::optional<std::size_t> bias;
};

/// Why the engine cannot run this problem, whose first input is the image, or nothing.
std::optional<std::string> why_no_gemm(GemmEngine engine, const Hardware& hardware, const Problem& problem,
                                       const GemmShape& shape);

/// The part of a plan that runs an implicit GEMM: it orders the depth, chooses the tile, packs the weights and finds
/// the dirty pixels. The plan supplies the kernels of its loader, and the loader's sources.
class Gemm {
public:
    Gemm(CudaPlan& plan, const Problem& problem, const GemmShape& shape, GemmEngine engine, const GemmKernels& kernels);

    /// Fills in `params.gemm` and starts the work.
    template <class Sources>
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments, const ConvEpilogue& epilogue,
             GemmParamsWith<Sources>& params) const {
        params.gemm = bind(launch, inputs, arguments, epilogue);
        multiply(launch, params.gemm, &params);
    }

private:
    GemmParams bind(const Launch& launch, const Inputs& inputs, const Arguments& arguments,
                    const ConvEpilogue& epilogue) const;
    void multiply(const Launch& launch, const GemmParams& gemm, const void* params) const;

    PixelWork work_;
    GemmParams params_{};
    Tensor depth_pieces_;
    PackedWeights weights_;
    std::int64_t biases_offset_ = 0;
    std::optional<std::int64_t> sums_;
    const void* kernel_ = nullptr;
    int blocks_ = 0, shared_bytes_ = 0;
};

} // namespace convoy::cuda
