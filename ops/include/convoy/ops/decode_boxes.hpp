#pragma once

#include <convoy/core/op.hpp>
#include <convoy/ops/box_coding.hpp>

namespace convoy {

struct DecodeBoxesOptions {
    HeadKind kind = HeadKind::yolo;
    std::int64_t classes = 0;
    /// Of the network's input, in whose pixels the boxes are.
    std::int64_t width = 0;
    std::int64_t height = 0;
    /// For Darknet's kinds: one for each box of a cell.
    std::vector<Anchor> anchors;
    float scale_xy = 1;
    /// Whether a region's classes go through softmax.
    bool softmax = false;
    /// For `yolox`: the pixels on a side of each grid's cells, in the order of the list.
    Shape strides;
    /// Rows for each image.
    std::int64_t capacity = 256;
    /// A box is a candidate only for the first of its classes with the highest finite score.
    bool best_class_only = false;
    /// For a list: how many of the fields after the classes are copied to the end of each row.
    std::int64_t extra_fields = 0;
};

/// Lists the candidates in a detector's head: each class of each finite box whose finite score is above a threshold.
/// It has no sparse form.
///
/// The inputs are the head's tensor and float32 [N] thresholds, none below zero. The first output is [N, capacity,
/// 6 + extra_fields], in float32 unless the head is float64: the class, the score, the box's left, top, right and
/// bottom, and the extra fields. Its rows go by anchor, cell and class, and those past the last candidate are zero. The
/// second is int64 [N]: how many candidates there are, which may be more than fit.
class DecodeBoxes final : public OpWith<DecodeBoxesOptions> {
public:
    static constexpr const char* op_name = "decode_boxes";
    static constexpr std::int64_t row_length = 6; ///< Without the extra fields.
    using OpWith::OpWith;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& options) const override;

    /// Whether the head is a list of boxes, and not an image.
    bool reads_list() const { return options().kind >= HeadKind::yolov5; }
    /// The fields of a box before its classes.
    std::int64_t first_class() const;
    /// In each image of a head that `outputs` accepts.
    std::int64_t boxes_in(const TensorDesc& head) const;
};

namespace detail {

/// The cells of square grids, with these strides, that each cover an image.
std::int64_t pyramid_cells(std::int64_t width, std::int64_t height, const Shape& strides);

} // namespace detail
} // namespace convoy
