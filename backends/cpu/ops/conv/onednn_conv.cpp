#include "cpu/offers.hpp"

#include "cpu/simd/kernels.hpp"
#include "reference/images/builders.hpp"

#include <algorithm>

#ifdef CONVOY_WITH_ONEDNN
#include "cpu/runtime/workers.hpp"
#include "reference/deform/deform_formulas.hpp"

#include <convoy/core/error.hpp>

#include <omp.h>
#include <oneapi/dnnl/dnnl.hpp>
#endif

namespace convoy::cpu {

using namespace portable;

namespace {

/// Convoy's kernel shares out pixels, a tile at a time. This one can also share out filters.
bool has_few_pixels(const ImageSize& output) { return output.pixels() < simd::tile_pixels; }

} // namespace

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

/// Keeps oneDNN on the calling thread, whose OpenMP setting it reads, and then gives the thread its setting back.
class OneThread {
public:
    OneThread() { omp_set_num_threads(1); }
    ~OneThread() { omp_set_num_threads(previous_); }
    OneThread(const OneThread&) = delete;
    OneThread& operator=(const OneThread&) = delete;

private:
    int previous_ = omp_get_max_threads();
};

/// A part of the output that one thread computes, as a convolution of its own: some images, some rows of one image, or
/// some filters.
struct Piece {
    ImageSize size;
    Pixel first{};
    std::int32_t first_filter = 0;
};

/// It depends on the problem alone, and so the results do too.
std::vector<Piece> cut_into_pieces(const Problem& problem, const ConvLayout& layout) {
    const ImageSize whole = size_of_image(problem.outputs[0].shape);
    const bool by_filters = has_few_pixels(whole) && layout.groups == 1;
    const std::int64_t least_flops = by_filters ? 1 << 16 : 1 << 21; // Weights that are used once are slow to read.
    const auto count =
        static_cast<std::int32_t>(std::clamp<std::int64_t>(problem.op.flops(problem.inputs) / least_flops, 1, 32));
    ImageSize step = whole;
    if (by_filters) {
        step.channels = round_up(divide_up(whole.channels, count), 64);
    } else {
        step.images = divide_up(whole.images, count);
        step.height = divide_up(whole.height, divide_up(count, whole.images));
    }
    std::vector<Piece> pieces;
    for (std::int32_t image = 0; image < whole.images; image += step.images) {
        for (std::int32_t row = 0; row < whole.height; row += step.height) {
            for (std::int32_t filter = 0; filter < whole.channels; filter += step.channels) {
                pieces.push_back(
                    {{std::min(step.images, whole.images - image), std::min(step.channels, whole.channels - filter),
                      std::min(step.height, whole.height - row), whole.width},
                     {image, row, 0},
                     filter});
            }
        }
    }
    return pieces;
}

std::int32_t first_input_row(const Piece& piece, const WindowAxis& rows) {
    return std::max(tap_position(rows, piece.first.row, 0), 0);
}

/// The window over the input's rows from `first_input_row` on.
WindowAxis rows_of(const Piece& piece, WindowAxis rows) {
    if (piece.size.height < rows.output) {
        const std::int32_t top = tap_position(rows, piece.first.row, 0);
        const std::int32_t end = tap_position(rows, piece.first.row + piece.size.height - 1, rows.taps - 1) + 1;
        const std::int32_t inside = std::min(end, rows.input) - first_input_row(piece, rows);
        rows.padding = std::max(-top, 0);
        rows.padding_after = std::max(end - rows.input, 0);
        rows.input = inside;
    }
    return rows;
}

Memory::desc weight_desc(const Piece& piece, const ConvLayout& layout, bool plain) {
    Memory::dims shape = {piece.size.channels / layout.groups, layout.group_inputs, layout.window.rows.taps,
                          layout.window.columns.taps};
    if (layout.groups == 1) {
        return {shape, f32, plain ? Memory::format_tag::oihw : Memory::format_tag::any};
    }
    shape.insert(shape.begin(), layout.groups);
    return {shape, f32, plain ? Memory::format_tag::goihw : Memory::format_tag::any};
}

Memory::desc image_desc(const ImageSize& size) {
    return {{size.images, size.channels, size.height, size.width}, f32, Memory::format_tag::nhwc};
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

Convolution::primitive_desc describe(const Piece& piece, const ConvLayout& layout, const dnnl::engine& engine) {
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

    const WindowAxis rows = rows_of(piece, layout.window.rows);
    const WindowAxis& columns = layout.window.columns;
    const ImageSize input{piece.size.images, layout.groups * layout.group_inputs, rows.input, columns.input};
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
    return make(dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct, image_desc(input),
                weight_desc(piece, layout, false), Memory::desc({piece.size.channels}, f32, Memory::format_tag::x),
                image_desc(piece.size), Memory::dims{rows.stride, columns.stride},
                Memory::dims{rows.dilation - 1, columns.dilation - 1}, Memory::dims{rows.padding, columns.padding},
                Memory::dims{rows.padding_after, columns.padding_after});
}

struct DescribedPiece : Piece {
    Convolution::primitive_desc description;
};

/// None, unless oneDNN has a direct kernel for each.
std::vector<DescribedPiece> describe_all(const std::vector<Piece>& pieces, const ConvLayout& layout,
                                         const dnnl::engine& engine) {
    std::vector<DescribedPiece> described;
    for (const Piece& piece : pieces) {
        if (rows_of(piece, layout.window.rows).input <= 0) { // It reads padding alone.
            return {};
        }
        described.push_back({piece, describe(piece, layout, engine)});
        if (!is_direct(described.back().description)) {
            return {};
        }
    }
    return described;
}

/// Shares out the pieces among Convoy's threads, so that oneDNN starts none.
class OneDnnPlan final : public Plan {
public:
    OneDnnPlan(Device& device, const Problem& problem, dnnl::engine engine, const std::vector<DescribedPiece>& pieces)
        : Plan(device, problem), layout_(problem), engine_(std::move(engine)),
          thread_budget_(ThreadBudget(device).at_most(std::ssize(pieces))),
          operations_(static_cast<double>(problem.op.flops(problem.inputs))),
          by_filters_(pieces.back().first_filter > 0) {
        const Conv2dOperands& operands = layout_.operands;
        const HostTensor weight = problem.constants[operands.weight_index()].converted(DType::float32);
        const HostTensor bias = operands.bias ? problem.constants[operands.bias_index()].converted(DType::float32)
                                              : HostTensor(DType::float32, {problem.outputs[0].shape[1]});
        for (const DescribedPiece& piece : pieces) {
            const Memory biases(piece.description.bias_desc(), engine_);
            std::ranges::copy(bias.floats().subspan(piece.first_filter, piece.size.channels),
                              static_cast<float*>(biases.get_data_handle()));
            steps_.push_back({piece, Convolution(piece.description), packed_weights(piece, weight), biases});
            const auto bytes = static_cast<std::int64_t>(piece.description.scratchpad_desc().get_size());
            results_offset_ = std::max(results_offset_, round_up(bytes, scratch_alignment));
        }
        keep_constant(problem, 0);
        if (operands.residual) {
            keep_constant(problem, operands.residual_index());
        }
        const std::int64_t results = by_filters_ ? pieces[0].size.pixels() * pieces[0].size.channels : 1;
        worker_bytes_ = results_offset_ + round_up(results * size_of(DType::float32), scratch_alignment);
        reserve_scratch(thread_budget_.size() * worker_bytes_);
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        try {
            thread_budget_.workers(operations_).share_out(steps_.size(), [&](std::size_t index, const Worker& worker) {
                run(steps_[index], arguments, scratch_at<std::byte>(arguments, worker.index * worker_bytes_));
            });
        } catch (const dnnl::error& error) {
            fail(ErrorKind::device_failure, "conv2d: oneDNN: ", error.what());
        }
    }

private:
    struct Step : DescribedPiece {
        Convolution convolution;
        Memory weights, biases;
    };

    Memory packed_weights(const DescribedPiece& piece, const HostTensor& weight) const {
        for (const Step& step : steps_) {
            if (step.first_filter == piece.first_filter &&
                step.weights.get_desc() == piece.description.weights_desc()) {
                return step.weights;
            }
        }
        const std::int64_t skipped = piece.first_filter * (weight.desc().elements() / weight.shape()[0]);
        Memory plain(weight_desc(piece, layout_, true), engine_, static_cast<float*>(weight.data()) + skipped);
        Memory packed(piece.description.weights_desc(), engine_);
        dnnl::stream stream(engine_);
        dnnl::reorder(plain, packed).execute(stream, plain, packed);
        stream.wait();
        return packed;
    }

    void run(const Step& step, const Arguments& arguments, std::byte* scratch) const {
        const auto address = [](const ImageView& view, Pixel pixel) {
            return static_cast<float*>(view.data) + view.offset(pixel);
        };
        const ImageView output = view_of(arguments.outputs[0]);
        float* source =
            address(view_of(input(arguments, 0)), {step.first.image, first_input_row(step, layout_.window.rows), 0});
        // Some of a pixel's filters leave gaps in the output, which oneDNN cannot.
        float* sums = by_filters_ ? reinterpret_cast<float*>(scratch + results_offset_) : address(output, step.first);

        const OneThread one_thread;
        dnnl::stream stream(engine_);
        step.convolution.execute(stream,
                                 {{DNNL_ARG_SRC, {step.description.src_desc(), engine_, source}},
                                  {DNNL_ARG_WEIGHTS, step.weights},
                                  {DNNL_ARG_BIAS, step.biases},
                                  {DNNL_ARG_DST, {step.description.dst_desc(), engine_, sums}},
                                  {DNNL_ARG_SCRATCHPAD, {step.description.scratchpad_desc(), engine_, scratch}}});
        stream.wait();

        ConvEpilogue rest = layout_.epilogue({*this, arguments});
        if (fuses(rest.activation)) {
            rest.activation = {};
        }
        if (by_filters_ || !rest.activation.is_identity() || layout_.operands.residual) {
            finish(rest, step, sums, output);
        }
    }

    /// Takes a piece's sums, which have no gaps, through the epilogue to the output.
    static void finish(const ConvEpilogue& epilogue, const Piece& piece, const float* sums, const ImageView& output) {
        const ImageSize& size = piece.size;
        for (std::int64_t index = 0; index < size.pixels(); ++index, sums += size.channels) {
            const Pixel own = pixel_at(index, size.height, size.width);
            const Pixel pixel{piece.first.image + own.image, piece.first.row + own.row, own.column};
            for (std::int32_t chunk = 0; chunk * chunk_channels < size.channels; ++chunk) {
                ChannelRange range = chunk_range(chunk, size.channels);
                Chunk<float> values{};
                std::copy_n(sums + range.first, range.count, values.values);
                range.first += piece.first_filter;
                epilogue.apply(values, pixel, range);
                store_chunk(output, pixel, range, values);
            }
        }
    }

    ConvLayout layout_;
    dnnl::engine engine_;
    ThreadBudget thread_budget_;
    double operations_;
    bool by_filters_;
    std::vector<Step> steps_;
    std::int64_t results_offset_ = 0, worker_bytes_ = 0; ///< A worker's scratch starts with oneDNN's.
};

} // namespace

Offer offer_onednn_conv(Device& device, const Problem& problem) {
    const ConvLayout layout(problem);
    if (const char* reason = refusal(problem, layout)) {
        return Offer::decline(reason);
    }
    try {
        const OneThread one_thread;
        const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
        std::vector<DescribedPiece> pieces = describe_all(cut_into_pieces(problem, layout), layout, engine);
        if (pieces.empty()) {
            pieces = describe_all({{size_of_image(problem.outputs[0].shape)}}, layout, engine);
        }
        if (pieces.empty()) {
            return Offer::decline("it has no direct kernel for this");
        }
        return std::make_shared<OneDnnPlan>(device, problem, engine, pieces);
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
    return has_few_pixels(output) && weights >= 1 << 16 ? offer_onednn_conv(device, problem)
                                                        : Offer::decline("no faster at this size");
}

} // namespace convoy::cpu
