#pragma once

#include "cuda/gemm/gemm.hpp"
#include "cuda/gemm/weight_gradient_params.hpp"

#include <convoy/ops/backward.hpp>

/// The parts that the convolutions' backward plans are made of.
namespace convoy::cuda {

/// Declines unless these parts can run a backward op whose forward has that shape.
void need_gradients(const Planner& plan, const GemmShape& forward);

/// Which output is the gradient of one of the problem's inputs. Nothing when it is not wanted.
inline std::optional<std::size_t> gradient_output(const Planner& plan, std::optional<std::size_t> input) {
    return input ? plan.problem.as<Backward>().gradient_index(*input - Backward::input_index(0)) : std::nullopt;
}

/// Reads the output's gradient, which has been taken through the activation and has an aligned address.
using GradientStep = std::function<void(const Run&, const AlignedPixels& gradient)>;

/// Runs the steps in turn, and then sums the gradient of the input `bias` if that is wanted.
Enqueue plan_gradients(Planner& plan, std::vector<GradientStep> steps, std::optional<std::size_t> bias);

class WeightGradient {
public:
    /// `kernel` is a `weight_gradient_kernel` for the forward's loader.
    WeightGradient(Planner& plan, const GemmShape& forward, const void* kernel);

    template <class Sources>
    void operator()(const Run& run, const PixelRows& gradient, const Sources& sources, const Tensor& output) const {
        WeightGradientParamsWith<Sources> params{params_, sources};
        params.gemm.gradient = gradient;
        params.gemm.sums = run.at(sums_);
        multiply(run, &params, output);
    }

private:
    void multiply(const Run& run, const void* params, const Tensor& output) const;

    const void* kernel_;
    Grid grid_;
    WeightGradientParams params_{};
    WeightGradientTotal total_{};
    Scratch<float> sums_;
};

/// Sums each channel of an image over all its pixels. The totals are `stride` apart.
using ChannelTotals = std::function<void(const Run&, const PixelRows& image, TypedData totals, std::int64_t stride)>;
ChannelTotals plan_channel_totals(Planner& plan, DType dtype, const ImageSize& size);

} // namespace convoy::cuda
