#include <convoy/net/preprocess.hpp>

#include "vision/placement.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/functions.hpp>

#include <algorithm>
#include <functional>

namespace convoy {
namespace {

TensorDesc samples_desc(const std::uint8_t* samples, const Shape& shape, std::int64_t pixel_bytes,
                        std::int64_t row_bytes) {
    require(pixel_bytes >= 1 && pixel_bytes <= max_extent, "a plane's samples cannot be ", pixel_bytes, " bytes apart");
    const std::int64_t least = (shape[3] - 1) * pixel_bytes + shape[1];
    require(samples != nullptr && (row_bytes == 0 || row_bytes >= least),
            "the picture has no pixels, or rows shorter than its width");
    return {DType::uint8, shape, {0, 1, row_bytes > 0 ? row_bytes : shape[3] * pixel_bytes, pixel_bytes}};
}

bool has_no_gaps(const TensorDesc& samples) {
    return samples.is_channels_last() && samples.span_bytes() == samples.elements();
}

/// A synchronous device can read the caller's memory.
bool reads_in_place(const Stream& stream) { return stream.device().is_synchronous(); }

} // namespace

Preprocessor::Preprocessor(const InputFormat& format) : format_(format) {}

void Preprocessor::enqueue(Stream& stream, const RgbView& picture, const Tensor& target) {
    place_picture(format_, picture.width, picture.height);
    const HostPlane pixels{picture.pixels,
                           samples_desc(picture.pixels, {1, 3, picture.height, picture.width}, 3, picture.row_bytes)};
    enqueue(stream, {&pixels, 1}, {.is_bgr = picture.order == ChannelOrder::bgr}, target);
}

void Preprocessor::enqueue(Stream& stream, const YuvView& picture, const Tensor& target) {
    place_picture(format_, picture.width, picture.height);
    detail::check_coding(picture.coding);
    std::vector<HostPlane> planes;
    const auto add = [&](const YuvView::Plane& plane, std::int64_t width, std::int64_t height) {
        planes.push_back(
            {plane.samples, samples_desc(plane.samples, {1, 1, height, width}, plane.sample_bytes, plane.row_bytes)});
    };
    add(picture.y, picture.width, picture.height);
    if (picture.u.samples != nullptr || picture.v.samples != nullptr) {
        for (const YuvView::Plane& plane : {picture.u, picture.v}) {
            add(plane, picture.coding.chroma_width(picture.width), picture.coding.chroma_height(picture.height));
        }
    }
    enqueue(stream, planes, {picture.coding}, target);
}

void Preprocessor::enqueue(Stream& stream, std::span<const HostPlane> planes, const Colours& colours,
                           const Tensor& target) {
    require(format_.channels == 1 || format_.channels == 3, "a picture cannot feed a network of ", format_.channels,
            " input channels");
    const Shape shape = {1, format_.channels, format_.height, format_.width};
    require(target && target.shape() == shape, "a picture becomes ", to_string(shape), ", not ", target.desc());
    const TensorDesc& first = planes[0].desc;
    if (target.dtype() == DType::uint8 && !colours.yuv &&
        colours.is_bgr == (format_.channel_order == ChannelOrder::bgr) && first.shape == shape && has_no_gaps(first) &&
        has_no_gaps(target.desc())) {
        if (const Placement place = place_picture(format_, shape[3], shape[2]);
            place.width == shape[3] && place.height == shape[2]) {
            stream.write_span(target, planes[0].samples);
            return;
        }
    }
    std::vector<TensorDesc> descs;
    std::int64_t bytes = 0;
    for (const HostPlane& plane : planes) {
        bytes += descs.emplace_back(plane.desc).span_bytes();
    }
    descs.push_back(target.desc());

    const bool planned = descs == descs_ && colours == colours_;
    if (!planned) {
        stream.synchronize(); // The last picture may still need what is freed here.
        descs_.clear();
        samples_ = reads_in_place(stream) ? nullptr : stream.device().allocate(bytes);
    }
    upload(stream, planes);
    call_.arguments.outputs = {target};
    if (!planned) {
        plan(colours);
        descs_ = std::move(descs);
        colours_ = colours;
    }
    stream.enqueue(call_);
}

/// Planes that touch or overlap in the host's memory go as one.
void Preprocessor::upload(Stream& stream, std::span<const HostPlane> planes) {
    constexpr std::less_equal<const std::uint8_t*> not_after;
    call_.arguments.inputs.clear();
    if (reads_in_place(stream)) {
        for (const auto& [samples, desc] : planes) {
            call_.arguments.inputs.emplace_back(
                stream.device().borrow(const_cast<std::uint8_t*>(samples), desc.span_bytes()), desc);
        }
        return;
    }
    std::int64_t offset = 0;
    for (auto plane = planes.begin(); plane != planes.end();) {
        const std::uint8_t* const first = plane->samples;
        std::int64_t bytes = 0;
        for (; plane != planes.end() && not_after(first, plane->samples) && not_after(plane->samples, first + bytes);
             ++plane) {
            call_.arguments.inputs.emplace_back(samples_, plane->desc, offset + (plane->samples - first));
            bytes = std::max(bytes, plane->samples - first + plane->desc.span_bytes());
        }
        stream.write_span({samples_, TensorDesc::contiguous(DType::uint8, {bytes}), offset}, first);
        offset += bytes;
    }
}

void Preprocessor::plan(const Colours& colours) {
    const std::vector<Tensor>& planes = call_.arguments.inputs;
    const auto [gains, offsets] = net::normalisation_of(format_);
    const bool keeps_samples = call_.arguments.outputs[0].dtype() == DType::uint8;
    PreprocessOptions options{.yuv = colours.yuv,
                              .width = format_.width,
                              .height = format_.height,
                              .place = place_picture(format_, planes[0].shape()[3], planes[0].shape()[2]),
                              .channels = format_.channels == 1                        ? PixelChannels::grey
                                          : format_.channel_order == ChannelOrder::rgb ? PixelChannels::rgb
                                                                                       : PixelChannels::bgr,
                              .gains = gains,
                              .offsets = offsets,
                              .fill = keeps_samples ? std::clamp(format_.fill, 0.0F, 255.0F) : format_.fill,
                              .resizing = format_.resizing,
                              .reads_bgr = colours.is_bgr,
                              .keeps_samples = keeps_samples};
    if (options.place.width == planes[0].shape()[3] && options.place.height == planes[0].shape()[2] &&
        format_.channels == 3) {
        options.resizing = Resizing::opencv; // All leave such a picture as it is, and this is the quickest.
    }
    const auto in_mode = [&](Mode mode) {
        return prepare(Preprocess(options), {planes.begin(), planes.end()}, call_.arguments.outputs, std::nullopt,
                       {.mode = mode});
    };
    try {
        call_ = in_mode(Mode::exact);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::unsupported) {
            throw;
        }
        call_ = in_mode(Mode::fast); // A device without exact mode still takes pictures.
    }
}

} // namespace convoy
