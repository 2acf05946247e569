#include <convoy/ops/geometry.hpp>

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy {
namespace {

struct AxisRequest {
    const char* name;
    std::int64_t input, taps, stride, before, after, dilation;
};

WindowAxis make_axis(std::string_view op, const TensorDesc& image, const AxisRequest& axis, bool ceil_mode) {
    const auto require_range = [&](const char* what, std::int64_t value, std::int64_t least) {
        require(value >= least && value <= max_extent, op, ": the ", what, " along the ", axis.name, " is ", value,
                " but must be from ", least, " to ", max_extent);
    };
    require_range("kernel", axis.taps, 1);
    require_range("stride", axis.stride, 1);
    require_range("dilation", axis.dilation, 1);
    require_range("padding", axis.before, 0);
    require_range("padding", axis.after, 0);

    const std::int64_t extent = (axis.taps - 1) * axis.dilation + 1;
    const std::int64_t padded = axis.input + axis.before + axis.after;
    const std::int64_t room = padded - extent + (ceil_mode ? axis.stride - 1 : 0);
    require(room >= 0, op, ": a window of ", axis.name, ' ', extent, " does not fit ", image, ", whose padded ",
            axis.name, " is ", padded);
    std::int64_t output = room / axis.stride + 1;
    if (ceil_mode && (output - 1) * axis.stride >= axis.input + axis.before) {
        --output;
    }
    require_range("output", output, 1);
    const auto narrow = [](std::int64_t value) { return static_cast<std::int32_t>(value); };
    return {narrow(axis.input),    narrow(output),      narrow(axis.taps), narrow(axis.stride),
            narrow(axis.dilation), narrow(axis.before), narrow(axis.after)};
}

AxisReach axis_reach(const WindowAxis& axis) {
    AxisReach reach{.step = axis.dilation};
    reach.spans.reserve(axis.output);
    for (std::int32_t output = 0; output < axis.output; ++output) {
        const std::int32_t origin = output * axis.stride - axis.padding;
        const auto taps_before = [&](std::int32_t limit) {
            return std::min(axis.taps, (std::max(limit - origin, 0) + axis.dilation - 1) / axis.dilation);
        };
        const std::int32_t skipped = taps_before(0);
        const std::int32_t count = taps_before(axis.input) - skipped;
        reach.spans.push_back(count > 0 ? Span{origin + skipped * axis.dilation, count} : Span{});
    }
    return reach;
}

AxisReach pointwise_axis(std::int64_t input, std::int64_t output) {
    AxisReach reach;
    reach.spans.reserve(output);
    for (std::int32_t index = 0; index < output; ++index) {
        reach.spans.push_back({input == 1 ? 0 : index, 1});
    }
    return reach;
}

} // namespace

void require_input_count(std::string_view op, Descs inputs, std::size_t count) {
    require(inputs.size() == count, op, ": takes ", count, " inputs, not ", inputs.size());
}

void require_floating(std::string_view op, const TensorDesc& input) {
    require(is_floating(input.dtype), op, ": needs a floating type, not ", input);
}

void require_same_dtype(std::string_view op, const TensorDesc& a, const TensorDesc& b) {
    require(a.dtype == b.dtype, op, ": ", a, " and ", b, " differ in type");
}

void require_image(std::string_view op, const TensorDesc& input) {
    require_floating(op, input);
    require(input.rank() == 4, op, ": needs an [N, C, H, W] image, not ", input);
    const auto fits = [](std::int64_t size) { return size >= 1 && size <= max_extent; };
    require(input.shape[0] <= max_extent && std::all_of(input.shape.begin() + 1, input.shape.end(), fits), op,
            ": the channels, height and width of ", input, " must be from 1 to ", max_extent,
            ", as must its batch, or 0");
}

std::int64_t concatenated_channels(std::string_view op, Descs images) {
    require(!images.empty() && images.size() <= max_concatenated_inputs, op, ": takes 1 to ", max_concatenated_inputs,
            " images, not ", images.size());
    std::int64_t channels = 0;
    for (const TensorDesc& image : images) {
        require_image(op, image);
        require_same_dtype(op, images[0], image);
        const Shape& first = images[0].shape;
        require(image.shape == Shape{first[0], image.shape[1], first[2], first[3]}, op, ": ", images[0], " and ", image,
                " differ in more than their channels");
        channels += image.shape[1];
    }
    require(channels <= max_extent, op, ": ", channels, " channels are more than ", max_extent);
    return channels;
}

Window make_window(std::string_view op, const TensorDesc& image, Size2d kernel, Size2d stride, Padding2d padding,
                   Size2d dilation, bool ceil_mode) {
    require_image(op, image);
    const AxisRequest rows{"height",    image.shape[2], kernel.height,  stride.height,
                           padding.top, padding.bottom, dilation.height};
    const AxisRequest columns{"width",      image.shape[3], kernel.width,  stride.width,
                              padding.left, padding.right,  dilation.width};
    return {make_axis(op, image, rows, ceil_mode), make_axis(op, image, columns, ceil_mode)};
}

TensorDesc laid_out_like(const TensorDesc& like, Shape shape) {
    if (shape.size() == 4 && like.rank() == 4 && like.strides[1] == 1 && !like.is_contiguous()) {
        return TensorDesc::channels_last(like.dtype, std::move(shape));
    }
    return TensorDesc::contiguous(like.dtype, std::move(shape));
}

Reach window_reach(const Window& window) { return {axis_reach(window.rows), axis_reach(window.columns)}; }

Reach pointwise_reach(const Shape& input, const Shape& output) {
    return {pointwise_axis(input[2], output[2]), pointwise_axis(input[3], output[3])};
}

} // namespace convoy
