#include <convoy/ops/decode_cells.hpp>

#include "activation_checks.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

namespace convoy::detail {
namespace {

/// The kernels number classes and count rows in float32, which holds every whole number up to here.
constexpr std::int64_t most_classes = std::int64_t{1} << 18;
constexpr std::int64_t most_cells = std::int64_t{1} << 24;

void require_levels(std::string_view op, std::size_t levels) {
    require(levels >= 1 && levels <= most_pyramid_levels, op, ": there must be from 1 to ", most_pyramid_levels,
            " levels, not ", levels);
}

/// `first` holds the first level's.
void require_classes(std::string_view op, const TensorDesc& classes, const TensorDesc& first,
                     const TensorDesc& thresholds) {
    require_image(op, classes);
    require(classes.shape[1] == first.shape[1] && classes.shape[1] <= most_classes, op,
            ": each level must have the same classes, at most ", most_classes, ", but they are ", first, " and ",
            classes);
    require(classes.shape[2] * classes.shape[3] <= most_cells, op, ": ", classes, " has more than 2^24 cells");
    require(thresholds.dtype == DType::float32 && thresholds.shape == Shape{classes.shape[0]}, op,
            ": the thresholds are float32 [", classes.shape[0], "], not ", thresholds);
}

void require_fields(const TensorDesc& fields, std::int64_t count, const TensorDesc& classes) {
    require_same_dtype(DecodeCells::op_name, fields, classes);
    require(fields.shape == Shape{classes.shape[0], count, classes.shape[2], classes.shape[3]}, DecodeCells::op_name,
            ": ", fields, " does not hold ", count, " fields for each cell of ", classes);
}

} // namespace

std::vector<TensorDesc> SelectCells::outputs(Descs inputs) const {
    require_levels(op_name, inputs.empty() ? 0 : inputs.size() - 1);
    std::vector<TensorDesc> masks;
    for (const TensorDesc& classes : inputs.first(inputs.size() - 1)) {
        require_classes(op_name, classes, inputs[0], inputs.back());
        masks.push_back(mask_desc(classes.shape));
    }
    return masks;
}

void SelectCells::check_options(Descs inputs, const PlanOptions& options) const {
    require_reproducible(op_name, ActivationKind::exp, inputs[0].dtype, options);
}

std::vector<TensorDesc> DecodeCells::outputs(Descs inputs) const {
    const DecodeCellsOptions& chosen = options();
    const std::size_t levels = chosen.strides.size();
    require_levels(op_name, levels);
    require(chosen.extras.size() % levels == 0 && !(chosen.rotated && chosen.extras.empty()), op_name,
            ": each level must have the same number of extra fields, and rotated boxes need one");
    require(chosen.bins >= 1 && chosen.bins <= max_extent && chosen.capacity >= 1, op_name,
            ": the bins and the capacity must be positive");
    require_input_count(op_name, inputs, 1 + levels * inputs_per_level());
    for (std::size_t first = 0; first + 1 < inputs.size(); first += inputs_per_level()) {
        const TensorDesc &mask = inputs[first], &classes = inputs[first + 1];
        require_classes(op_name, classes, inputs[1], inputs.back());
        require(mask.dtype == DType::uint32 && mask.shape == mask_desc(classes.shape).shape, op_name, ": ", mask,
                " is no mask of ", classes);
        require_fields(inputs[first + 2], 4 * chosen.bins, classes);
        if (!chosen.extras.empty()) {
            require_fields(inputs[first + 3], extra_fields(), classes);
        }
    }
    const std::int64_t images = inputs[0].shape[0];
    return {TensorDesc::contiguous(inputs[1].dtype == DType::float64 ? DType::float64 : DType::float32,
                                   {images, chosen.capacity, 6 + extra_fields()}),
            TensorDesc::contiguous(DType::int64, {images})};
}

void DecodeCells::check_options(Descs inputs, const PlanOptions& options) const {
    require_reproducible(op_name, ActivationKind::exp, inputs[1].dtype, options);
}

} // namespace convoy::detail
