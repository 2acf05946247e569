#include <convoy/ops/decode_boxes.hpp>

#include "activation_checks.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

#include <algorithm>

namespace convoy {
namespace {

/// Float32 holds every class number up to here.
constexpr std::int64_t most_classes = std::int64_t{1} << 24;

bool is_extent(std::int64_t size) { return size >= 1 && size <= max_extent; }

} // namespace

std::int64_t detail::pyramid_cells(std::int64_t width, std::int64_t height, const Shape& strides) {
    std::int64_t cells = 0;
    for (const std::int64_t stride : strides) {
        cells += element_count({(width + stride - 1) / stride, (height + stride - 1) / stride});
    }
    return cells;
}

std::int64_t DecodeBoxes::first_class() const {
    // A Gaussian head has a sigma after each of x, y, w and h.
    return options().kind == HeadKind::gaussian_yolo ? 9 : options().kind == HeadKind::yolov8 ? 4 : 5;
}

std::int64_t DecodeBoxes::boxes_in(const TensorDesc& head) const {
    return reads_list() ? head.shape[options().kind == HeadKind::yolov8 ? 2 : 1]
                        : std::ssize(options().anchors) * head.shape[2] * head.shape[3];
}

std::vector<TensorDesc> DecodeBoxes::outputs(Descs inputs) const {
    const DecodeBoxesOptions& chosen = options();
    require_input_count(op_name, inputs, 2);
    const TensorDesc& head = inputs[0];
    require_floating(op_name, head);
    require(chosen.classes >= 1 && chosen.classes <= most_classes, op_name, ": there must be from 1 to ", most_classes,
            " classes, not ", chosen.classes);
    require(is_extent(chosen.width) && is_extent(chosen.height) && chosen.capacity >= 1, op_name,
            ": the input's size and the capacity must be positive");
    require(chosen.extra_fields == 0 || (reads_list() && is_extent(chosen.extra_fields)), op_name,
            ": this head cannot have ", chosen.extra_fields, " extra fields");
    const std::int64_t fields = first_class() + chosen.classes + chosen.extra_fields;
    if (reads_list()) {
        require(head.rank() == 3 && head.shape[chosen.kind == HeadKind::yolov8 ? 1 : 2] >= fields, op_name, ": ", head,
                " is no list of boxes of ", chosen.classes, " classes and ", chosen.extra_fields, " extra fields");
    } else {
        require(head.rank() == 4 && !chosen.anchors.empty() && head.shape[1] == fields * std::ssize(chosen.anchors),
                op_name, ": ", head, " does not hold ", chosen.anchors.size(), " boxes of ", chosen.classes,
                " classes for each cell");
    }
    require(chosen.kind != HeadKind::yolox ||
                (std::ranges::all_of(chosen.strides, is_extent) &&
                 detail::pyramid_cells(chosen.width, chosen.height, chosen.strides) == boxes_in(head)),
            op_name, ": ", boxes_in(head), " boxes are no pyramid of grids over ", chosen.width, 'x', chosen.height);
    const std::int64_t images = head.shape[0];
    require(inputs[1].dtype == DType::float32 && inputs[1].shape == Shape{images}, op_name,
            ": the thresholds are float32 [", images, "], not ", inputs[1]);
    return {TensorDesc::contiguous(head.dtype == DType::float64 ? DType::float64 : DType::float32,
                                   {images, chosen.capacity, row_length + chosen.extra_fields}),
            TensorDesc::contiguous(DType::int64, {images})};
}

void DecodeBoxes::check_options(Descs inputs, const PlanOptions& options) const {
    require_reproducible(op_name, ActivationKind::exp, inputs[0].dtype, options);
}

} // namespace convoy
