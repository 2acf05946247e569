#pragma once

#include "cuda/gemm/depth.hpp"
#include "cuda/gemm/weight_gradient_params.hpp"
#include "cuda/runtime/aligned_image.hpp"

#include <convoy/ops/backward.hpp>

/// The parts that the convolutions' backward plans are made of.
namespace convoy::cuda {

/// Why these parts cannot run a backward op whose forward has that shape, or nothing.
std::optional<std::string> why_no_gradients(const Hardware& hardware, const Problem& problem, const GemmShape& forward);

/// The output's gradient, taken through the activation, with aligned pixels at an aligned address.
class AlignedGradient {
public:
    AlignedGradient(CudaPlan& plan, const Problem& problem);
    AlignedPixels get(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const;

private:
    AlignedImage image_;
    std::optional<std::size_t> forward_output_;
    Activation activation_;
};

/// The defaults are those of a `weight_gradient_kernel` for the forward's loader.
struct WeightGradientKernel {
    const void* function;
    int threads = gemm_threads, shared_bytes = gradient_shared_bytes;
    int steps = 1; ///< A block does the work of this many in `WeightGradientParams`.
    bool needs_patches = false;
};

class WeightGradient {
public:
    WeightGradient(CudaPlan& plan, DType dtype, const GemmShape& forward, const WeightGradientKernel& kernel);

    template <class Sources>
    void run(const Launch& launch, const Arguments& arguments, const PixelRows& gradient, const Sources& sources,
             const Tensor& output) const {
        WeightGradientParamsWith<Sources> params{params_, sources};
        params.gemm.gradient = gradient;
        params.gemm.sums = scratch_at<float>(arguments, sums_);
        multiply(launch, &params, params.gemm.sums, output);
    }

private:
    void multiply(const Launch& launch, const void* params, const float* sums, const Tensor& output) const;

    WeightGradientKernel kernel_;
    Tensor depth_vectors_, weight_vectors_;
    WeightGradientParams params_{};
    WeightGradientTotal total_{};
    std::int32_t blocks_ = 0;
    std::int64_t sums_ = 0;
};

/// Sums each channel over all the pixels.
class BiasGradient {
public:
    BiasGradient(CudaPlan& plan, const TensorDesc& gradient);
    void run(const Launch& launch, const Arguments& arguments, const PixelRows& gradient, const Tensor& output) const {
        run(launch, arguments, gradient, data_of(output), output.strides()[0]);
    }
    void run(const Launch& launch, const Arguments& arguments, const PixelRows& gradient, TypedData output,
             std::int64_t stride) const;

private:
    DType dtype_;
    ImageSize size_;
    std::int64_t sums_[2] = {};
};

} // namespace convoy::cuda
