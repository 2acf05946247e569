#pragma once

#include <convoy/core/op.hpp>

/// The head of an anchor-free detector, such as YOLOv8, read from its last convolutions' outputs. Each level of its
/// pyramid is a grid of cells, and each cell has a box. Neither op has a sparse form.
namespace convoy::detail {

inline constexpr std::size_t most_pyramid_levels = 6;

struct SelectCellsOptions {
    /// Whether a class's score is the sigmoid of its channel, and not the channel itself.
    bool logits = true;
};

/// Marks the cells whose best class scores above a threshold. NaN is no score.
///
/// The inputs are each level's [N, classes, H, W], and float32 [N] thresholds, none below zero. The outputs are a
/// change mask for each level.
class SelectCells final : public OpWith<SelectCellsOptions> {
public:
    static constexpr const char* op_name = "select_cells";
    using OpWith::OpWith;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& options) const override;
};

/// How a key point's coordinate, a mask weight or an angle follows from its channel x in a cell:
/// `gain * (sigmoid ? sigmoid(x) : x) + per_column * column + per_row * row + offset`.
struct CellField {
    bool sigmoid = false;
    float gain = 1;
    float per_column = 0;
    float per_row = 0;
    float offset = 0;
};

struct DecodeCellsOptions {
    bool logits = true;
    /// Each marked cell gives a row for its best class, and not one for each class above the threshold.
    bool best_class_only = true;
    /// The channels for each side of a box. Several are logits over the distances 0, 1, 2 and so on; one is the
    /// distance.
    std::int64_t bins = 16;
    /// The first extra field is an angle, by which the box's centre turns about the cell's.
    bool rotated = false;
    /// For each level, the pixels on a side of its cells.
    std::vector<float> strides;
    /// For each level in turn, the same number.
    std::vector<CellField> extras;
    /// Rows for each image.
    std::int64_t capacity = 256;
};

/// Lists the candidates in the marked cells, and reads no other cell.
///
/// Each level's inputs are its mask, its classes, its [N, 4 * bins, H, W] of distances from a cell's centre to the
/// left, top, right and bottom, counted in cells, and its [N, extras, H, W] if there are extras. The thresholds come
/// last. The outputs are those of `DecodeBoxes`, in the order of level, cell and class. Boxes need not be finite.
///
/// Exact order: the bins' exponentials, and their products with the distances, are each added from bin 0 on.
class DecodeCells final : public OpWith<DecodeCellsOptions> {
public:
    static constexpr const char* op_name = "decode_cells";
    using OpWith::OpWith;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& options) const override;

    std::int64_t extra_fields() const { return std::ssize(options().extras) / std::ssize(options().strides); }
    std::size_t inputs_per_level() const { return options().extras.empty() ? 3 : 4; }
};

} // namespace convoy::detail
