#include "import/onnx/heads/picture_conventions.hpp"

#include "vision/placement.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <charconv>

namespace convoy::net::onnx {
namespace {

/// Those of text such as "[480, 640]". It is empty unless each could be an image's side.
Shape sides_in(std::string_view list) {
    Shape sides;
    for (std::size_t at = 0; (at = list.find_first_not_of("[(, )]", at)) != std::string_view::npos;) {
        std::int64_t side = 0;
        at = std::from_chars(list.data() + at, list.data() + list.size(), side).ptr - list.data();
        if (side < 1 || side > max_extent) {
            return {};
        }
        sides.push_back(side);
    }
    return sides;
}

} // namespace

PictureConventions::PictureConventions(const ModelProto& proto, std::string_view bytes) : bytes_(bytes) {
    const std::map<std::string_view, std::string_view> entries(proto.metadata.begin(), proto.metadata.end());
    const auto stated = [&](std::string_view key) { return entries.contains(key) ? entries.at(key) : ""; };
    const std::string_view task = stated("task");
    classifies_ = task == "classify";
    // RT-DETR's pictures are stretched.
    letterboxes_ =
        (task == "detect" || task == "pose" || task == "segment" || task == "obb") && stated("head") != "RTDETRDecoder";
    if (const Shape sides = sides_in(stated("imgsz")); sides.size() == 1 || sides.size() == 2) {
        imgsz_ = {.width = sides.back(), .height = sides.front()};
    }
    if (const Shape strides = sides_in(stated("stride")); !strides.empty()) {
        stride_ = std::ranges::max(strides);
    }
    const auto first = std::ranges::find_if(proto.graph.inputs, [&](const PortProto& port) {
        return std::ranges::count(proto.graph.initializers, port.name, &TensorProto::name) == 0;
    });
    if (first != proto.graph.inputs.end() && first->shape && first->shape->size() == 4) {
        const Shape& shape = *first->shape;
        const std::size_t rows = shape[1] > 4 && shape[3] >= 1 && shape[3] <= 4 ? 1 : 2;
        if (shape[rows] > 0 && shape[rows + 1] > 0) {
            fixed_ = {.width = shape[rows + 1], .height = shape[rows]};
        }
    }
}

bool PictureConventions::replaces_size(const LoadOptions& options) const {
    return fixed_ && ((options.width > 0 && options.width != fixed_->width) ||
                      (options.height > 0 && options.height != fixed_->height));
}

void PictureConventions::refuse_size(const LoadOptions& options) const {
    fail(ErrorKind::invalid_argument, "its boxes are made for the size that it was exported at, ", fixed_.value().width,
         'x', fixed_.value().height,
         imgsz_ ? text(", and need imgsz=(", padded(options.height), ", ", padded(options.width), ") or dynamic=True")
                : "");
}

std::int64_t PictureConventions::padded(std::int64_t side) const {
    const std::int64_t multiple = letterboxes_ ? stride_ : 1;
    return (std::min(side, max_extent) + multiple - 1) / multiple * multiple;
}

LoadOptions PictureConventions::with_size(LoadOptions options) const {
    if (!imgsz_) {
        return options;
    }
    if (letterboxes_ && replaces_size(options) && options.end_at.empty()) {
        refuse_size(options);
    }
    require(fixed_ || !options.end_at.empty() ||
                (padded(options.width) == options.width && padded(options.height) == options.height),
            "each side must be a multiple of its stride, ", stride_, ", as in ", padded(options.width), 'x',
            padded(options.height));
    Size size = *imgsz_;
    if (letterboxes_ && options.open_width > 0 && options.open_height > 0) {
        const Placement scaled = scaled_to_fit(options.open_width, options.open_height, size.width, size.height);
        size = {scaled.width, scaled.height};
    }
    options.open_width = padded(size.width);
    options.open_height = padded(size.height);
    return options;
}

void PictureConventions::apply(Model& model, const LoadOptions& options) const {
    InputFormat& format = model.input;
    // A grid that is built in has as many cells when the sides are swapped, so nothing else would fail.
    if (!model.heads.empty() && model.heads[0].kind != HeadKind::yolox && replaces_size(options) &&
        format.width * format.height == fixed_.value().width * fixed_.value().height) {
        refuse_size(options);
    }
    format.resizing = Resizing::opencv;
    if (letterboxes_ && format.fit == Fit::stretch) {
        format.fit = Fit::letterbox;
        format.fill = 114;
    }
    if (letterboxes_ && imgsz_ && !fixed_ && options.width == 0) {
        format.fit_width = imgsz_->width;
        format.fit_height = imgsz_->height;
    }
    if (!classifies_ && (format.width == 0 || !model.is_classifier())) {
        return;
    }
    // PyTorch's newer exporter records the class of each node's module.
    const bool is_timm = !classifies_ && bytes_.find("timm.models.") != std::string_view::npos;
    format.resizing = is_timm ? Resizing::pillow_bicubic : Resizing::pillow_bilinear;
    if (format.width == format.height) {
        // Smaller inputs are digits, faces and thumbnails, which are used whole.
        constexpr std::int64_t least_imagenet_side = 160;
        format.fit = Fit::crop;
        format.crop_fraction = !classifies_ && format.channels == 3 && format.width >= least_imagenet_side ? 0.875 : 1;
    }
}

} // namespace convoy::net::onnx
