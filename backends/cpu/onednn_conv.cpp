#include "cpu/onednn_conv.hpp"

#include "common/recipes.hpp"
#include "cpu/simd/kernels.hpp"

#include <algorithm>

#ifdef CONVOY_WITH_ONEDNN
#include <convoy/core/error.hpp>

#include <omp.h>
#include <oneapi/dnnl/dnnl.hpp>
#endif

namespace convoy::cpu {

using namespace portable;

// Its other runtimes would start threads of their own.
#if defined(CONVOY_WITH_ONEDNN) && DNNL_CPU_RUNTIME == DNNL_RUNTIME_OMP

namespace {

using Memory = dnnl::memory;
using Convolution = dnnl::convolution_forward;
constexpr auto f32 = Memory::data_type::f32;

/// oneDNN's other activations, plain ReLU among them, do not promise to pass NaN on.
bool fuses(const Activation& activation) {
    return activation.kind == ActivationKind::leaky_relu && activation.alpha != 0;
}

bool is_packed_float_image(const TensorDesc& desc) {
    return desc.dtype == DType::float32 && desc.is_channels_last() &&
           desc.span_bytes() == desc.elements() * size_of(desc.dtype);
}

const char* refusal(const Problem& problem, const ConvLayout& layout) {
    if (problem.options.sparse || problem.options.mode != Mode::fast) {
        return "dense and fast only";
    }
    const Conv2dOperands& operands = layout.operands;
    if (operands.images != 1 || !is_packed_float_image(problem.inputs[0]) ||
        !is_packed_float_image(problem.outputs[0])) {
        return "needs one channels-last float32 image without gaps";
    }
    if (!problem.constants[operands.weight_index()] || (operands.bias && !problem.constants[operands.bias_index()])) {
        return "needs constant weights";
    }
    // Its generated code holds offsets in 32 bits.
    const auto is_large = [](const TensorDesc& desc) { return desc.span_bytes() > INT32_MAX; };
    if (std::ranges::any_of(problem.inputs, is_large) || is_large(problem.outputs[0])) {
        return "a tensor is too large";
    }
    return nullptr;
}

Memory::desc weight_desc(const Problem& problem, const ConvLayout& layout, bool plain) {
    const Shape& shape = problem.inputs[layout.operands.weight_index()].shape;
    if (layout.groups == 1) {
        return {shape, f32, plain ? Memory::format_tag::oihw : Memory::format_tag::any};
    }
    return {{layout.groups, layout.group_filters, shape[1], shape[2], shape[3]},
            f32,
            plain ? Memory::format_tag::goihw : Memory::format_tag::any};
}

struct TensorDescs {
    Memory::desc input, weight, bias, output;
};

TensorDescs descs_of(const Problem& problem, const ConvLayout& layout) {
    return {{problem.inputs[0].shape, f32, Memory::format_tag::nhwc},
            weight_desc(problem, layout, false),
            {{problem.outputs[0].shape[1]}, f32, Memory::format_tag::x},
            {problem.outputs[0].shape, f32, Memory::format_tag::nhwc}};
}

/// Its reference code is slow, and its matrix products, batched ones included, split their sums by the number of
/// threads.
bool is_direct(const Convolution::primitive_desc& description) {
    return std::string_view(description.impl_info_str()).starts_with("jit");
}

/// The last implementation, if none is direct.
Convolution::primitive_desc first_direct(Convolution::primitive_desc description) {
    while (!is_direct(description) && description.next_impl()) {
    }
    return description;
}

Convolution::primitive_desc describe(const TensorDescs& tensors, const ConvLayout& layout, const dnnl::engine& engine) {
    dnnl::post_ops after;
    if (const Activation& activation = layout.options.activation; fuses(activation)) {
#if DNNL_VERSION_MAJOR >= 3
        after.append_eltwise(dnnl::algorithm::eltwise_relu, activation.alpha, 0);
#else
        after.append_eltwise(1, dnnl::algorithm::eltwise_relu, activation.alpha, 0);
#endif
    }
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(after);
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);

    const auto& [rows, columns] = layout.window;
    const auto make = [&](const auto&... description) {
#if DNNL_VERSION_MAJOR >= 3
        return first_direct({engine, description..., attributes});
#else
        // The search reads this again, through a pointer.
        const Convolution::desc operation(description...);
        return first_direct({operation, attributes, engine});
#endif
    };
    // oneDNN counts dilation from zero.
    return make(dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct, tensors.input, tensors.weight,
                tensors.bias, tensors.output, Memory::dims{rows.stride, columns.stride},
                Memory::dims{rows.dilation - 1, columns.dilation - 1}, Memory::dims{rows.padding, columns.padding},
                Memory::dims{rows.padding_after, columns.padding_after});
}

class OneDnnPlan final : public Plan {
public:
    OneDnnPlan(Device& device, const Problem& problem, dnnl::engine engine,
               const Convolution::primitive_desc& description)
        : Plan(device, problem), layout_(problem), engine_(std::move(engine)), description_(description),
          convolution_(description), weights_(description.weights_desc(), engine_),
          biases_(description.bias_desc(), engine_) {
        const Conv2dOperands& operands = layout_.operands;
        const HostTensor weight = problem.constants[operands.weight_index()].converted(DType::float32);
        Memory plain(weight_desc(problem, layout_, true), engine_, weight.data());
        dnnl::stream stream(engine_);
        dnnl::reorder(plain, weights_).execute(stream, plain, weights_);
        stream.wait();

        const HostTensor bias = operands.bias ? problem.constants[operands.bias_index()].converted(DType::float32)
                                              : HostTensor(DType::float32, {problem.outputs[0].shape[1]});
        std::ranges::copy(bias.floats(), static_cast<float*>(biases_.get_data_handle()));
        keep_constant(problem, 0);
        if (operands.residual) {
            keep_constant(problem, operands.residual_index());
        }
        reserve_scratch(static_cast<std::int64_t>(description.scratchpad_desc().get_size()));
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        try {
            if (omp_get_max_threads() == threads_) {
                convolve(convolution_, {description_.scratchpad_desc(), engine_, arguments.scratch.data()}, arguments);
            } else {
                // A primitive keeps the number of threads that it was made with. oneDNN caches those for other numbers.
                const auto description = describe({description_.src_desc(), description_.weights_desc(),
                                                   description_.bias_desc(), description_.dst_desc()},
                                                  layout_, engine_);
                convolve(Convolution(description), {description.scratchpad_desc(), engine_}, arguments);
            }
        } catch (const dnnl::error& error) {
            fail(ErrorKind::device_failure, "conv2d: oneDNN: ", error.what());
        }
        ConvEpilogue rest = layout_.epilogue({*this, arguments});
        if (fuses(rest.activation)) {
            rest.activation = {};
        }
        if (!rest.activation.is_identity() || layout_.operands.residual) {
            finish(rest, arguments.outputs[0]);
        }
    }

private:
    void convolve(const Convolution& convolution, const Memory& scratch, const Arguments& arguments) const {
        dnnl::stream stream(engine_);
        convolution.execute(stream, {{DNNL_ARG_SRC, {description_.src_desc(), engine_, input(arguments, 0).data()}},
                                     {DNNL_ARG_WEIGHTS, weights_},
                                     {DNNL_ARG_BIAS, biases_},
                                     {DNNL_ARG_DST, {description_.dst_desc(), engine_, arguments.outputs[0].data()}},
                                     {DNNL_ARG_SCRATCHPAD, scratch}});
        stream.wait();
    }

    static void finish(const ConvEpilogue& epilogue, const Tensor& output) {
        const ImageView view = view_of(output);
        const ImageSize size = size_of_image(output.shape());
#pragma omp parallel for collapse(3)
        for (std::int32_t image = 0; image < size.images; ++image) {
            for (std::int32_t row = 0; row < size.height; ++row) {
                for (std::int32_t column = 0; column < size.width; ++column) {
                    for (std::int32_t chunk = 0; chunk * chunk_channels < size.channels; ++chunk) {
                        const ChannelRange range = chunk_range(chunk, size.channels);
                        Chunk<float> sums = load_chunk<float>(view, {image, row, column}, range);
                        epilogue.apply(sums, {image, row, column}, range);
                        store_chunk(view, {image, row, column}, range, sums);
                    }
                }
            }
        }
    }

    int threads_ = omp_get_max_threads();
    ConvLayout layout_;
    dnnl::engine engine_;
    Convolution::primitive_desc description_;
    Convolution convolution_;
    Memory weights_, biases_;
};

} // namespace

Offer offer_onednn_conv(Device& device, const Problem& problem) {
    const ConvLayout layout(problem);
    if (const char* reason = refusal(problem, layout)) {
        return Offer::decline(reason);
    }
    try {
        const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
        const auto description = describe(descs_of(problem, layout), layout, engine);
        if (!is_direct(description)) {
            return Offer::decline("it has no direct kernel for this");
        }
        return std::make_shared<OneDnnPlan>(device, problem, engine, description);
    } catch (const dnnl::error& error) {
        return Offer::decline(error.what());
    }
}

#else

Offer offer_onednn_conv(Device& /*device*/, const Problem& /*problem*/) {
    return Offer::decline("this build has no oneDNN on OpenMP");
}

#endif

Offer offer_onednn_conv_where_faster(Device& device, const Problem& problem) {
    const ConvLayout layout(problem);
    const ImageSize output = size_of_image(problem.outputs[0].shape);
    const std::int64_t weights = problem.inputs[layout.operands.weight_index()].elements();
    // Convoy's kernel shares out pixels, a tile at a time. oneDNN can also share out filters.
    const bool few_pixels = output.pixels() < simd::tile_pixels && weights >= 1 << 16;
    return few_pixels ? offer_onednn_conv(device, problem) : Offer::decline("no faster at this size");
}

} // namespace convoy::cpu
