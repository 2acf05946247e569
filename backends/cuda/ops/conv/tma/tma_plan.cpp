#include "cuda/offers.hpp"

#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/gemm/gemm.hpp"
#include "cuda/ops/conv/tma/tma_tiling.hpp"
#include "cuda/ops/conv/tma/window_map.hpp"
#include "reference/conv/upsampled_builder.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy::cuda {
namespace {

TmaKernels tma_kernels([[maybe_unused]] DType dtype) {
#ifdef CONVOY_WITH_HOPPER
    require_kernel_type(dtype == DType::float16 || dtype == DType::bfloat16, dtype);
    return dtype == DType::float16 ? float16_tma_kernels() : bfloat16_tma_kernels();
#else
    return {};
#endif
}

PixelRows rows_of(const Tensor& image) {
    return {image.data<const char>(), static_cast<std::int32_t>(image.desc().pixel_stride() * size_of(image.dtype()))};
}

bool is_upsampled(const Problem& problem) {
    return !std::ranges::all_of(upsampling_of(problem), &Upsampling::is_identity);
}

/// All but their addresses.
std::vector<TmaSource> describe_sources(const Problem& problem, const GemmShape& shape) {
    std::vector<TmaSource> sources;
    for (const auto [rows, columns] : upsampling_of(problem)) {
        const std::int32_t height = shape.window.rows.input / rows, width = shape.window.columns.input / columns;
        sources.push_back(
            {.channels = shape.source_channels[sources.size()],
             .row_repeats = Divisor(rows),
             .column_repeats = Divisor(columns),
             .height = height,
             .width = width,
             .changes_size = sources.empty() || sources.back().height != height || sources.back().width != width});
    }
    return sources;
}

class TmaConvPlan final : public CudaPlan {
public:
    /// `conv` is the problem as a plain convolution.
    TmaConvPlan(Device& device, const Problem& problem, const Problem& conv, GemmShape shape)
        : CudaPlan(device, problem), layout_(conv), shape_(std::move(shape)), work_(*this, problem),
          images_(*this, Descs(problem.inputs).first(layout_.operands.images)),
          sources_(describe_sources(problem, shape_)), always_gathers_(is_upsampled(problem)),
          launch_(choose_tma_launch(hardware_of(device), conv, shape_, tma_kernels(problem.inputs[0].dtype),
                                    always_gathers_)),
          weights_(*this, problem, shape_, order_depth(shape_, problem.inputs[0].dtype, DepthOrder::source_steps),
                   {.deals_filters = true, .tile_filters = launch_.kernel.filters}) {
        for (std::size_t image = 0; image < layout_.operands.images; ++image) {
            keep_constant(problem, image);
        }
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        constexpr std::int32_t always = max_pixels + 1;
        const ConvSources sources = images_.sources(launch, layout_.window, inputs, 0, arguments);
        TmaConvParams params{.target = work_.begin(launch, arguments),
                             .output = rows_of(arguments.outputs[0]),
                             .residual = layout_.operands.residual ? rows_of(inputs[layout_.operands.residual_index()])
                                                                   : PixelRows{},
                             .activation = layout_.options.activation,
                             .residual_activation = layout_.options.residual_activation,
                             .window = layout_.window,
                             .tiling = launch_.tiling,
                             .weights_are_constant = weights_.are_constant(),
                             .gathers_below = launch_.gathers_below,
                             .source_count = static_cast<std::int32_t>(layout_.operands.images)};
        std::tie(params.weights, params.biases) = weights_.get(launch, inputs, arguments);
        for (int index = 0; index < params.source_count; ++index) {
            TmaSource& source = params.sources[index] = sources_[index];
            source.rows = sources.images[index];
            if (always_gathers_ || reinterpret_cast<std::uintptr_t>(source.rows.data) % vector_bytes != 0) {
                params.gathers_below = always;
            } else {
                params.maps[index] = window_map(source, shape_.images, layout_.window, launch_.tiling);
            }
        }
        start_kernel(launch, launch_.kernel.function, launch_.blocks, tma_threads, launch_.shared_bytes, &params);
    }

    ConvLayout layout_;
    GemmShape shape_;
    PixelWork work_;
    ConvImages images_;
    std::vector<TmaSource> sources_;
    bool always_gathers_; ///< The TMA unit cannot repeat pixels.
    TmaLaunch launch_;
    TiledWeights weights_;
};

std::optional<std::string> why_not_tma(const Problem& problem, const GemmShape& shape) {
    const ConvLayout layout(problem);
    if (problem.inputs[0].dtype == DType::float32) {
        return "needs a 16-bit type";
    }
    if (shape.groups > 1 || std::ssize(shape.source_channels) > tma_max_sources ||
        std::ranges::min(shape.source_channels) == 0) {
        return text("has groups, an empty image, or more than ", tma_max_sources, " images");
    }
    if (!fits_window_map(shape.window)) {
        return "the window, its stride or its padding is too large";
    }
    if (!has_register_form(layout.options.activation.kind) ||
        !is_piecewise_linear(layout.options.residual_activation.kind)) {
        return "lacks the activation";
    }
    const TensorDesc& output = problem.outputs[0];
    const std::size_t residual = layout.operands.residual_index();
    if (!has_aligned_pixels(output) ||
        (layout.operands.residual && (problem.constants[residual] || !has_aligned_pixels(problem.inputs[residual])))) {
        return "needs an output and a residual whose pixels are a multiple of 16 bytes apart";
    }
    return std::nullopt;
}

} // namespace

Offer offer_tma_conv(Device& device, const Problem& problem) {
    const Problem conv = as_convolution(problem);
    GemmShape shape = conv_shape(conv.as<Conv2d>(), conv.inputs);
    if (const auto reason = why_no_gemm(MmaKind::warpgroup, hardware_of(device), conv, shape)) {
        return Offer::decline(*reason);
    }
    if (const auto reason = why_not_tma(conv, shape)) {
        return Offer::decline(*reason);
    }
    if (is_upsampled(problem) && shape.window.rows.taps * shape.window.columns.taps > 1) {
        return Offer::decline("it upsamples only for a window of one tap");
    }
    return std::make_shared<TmaConvPlan>(device, problem, conv, std::move(shape));
}

} // namespace convoy::cuda
