#pragma once

#include "ops/table/case.hpp"

/// The ways in which one case can run.
namespace convoy::cases {

enum class Precision { f32, tf32, f16, bf16, f64 };

/// For tensors that are not images, the first three are contiguous and the next two have gaps after the last axis.
enum class Layout {
    nhwc,
    padded, ///< NHWC, each pixel padded to `Variant::pixel_alignment`.
    nchw,
    aligned_slice,    ///< Channels of a wider NHWC image, each pixel on a multiple of 16 bytes.
    misaligned_slice, ///< The same strides, starting one element later: only the address shows it.
    odd_slice,        ///< Pixels an odd number of elements apart.
    transposed,       ///< The axes lie in memory in reverse order.
    mixed,            ///< Each tensor has another of the above.
    drawn,            ///< Each tensor has its own random order of axes and gaps. Most images are NHWC.
};

/// How weights and biases reach the op.
enum class Parameters { constants, float32_constants, operands, float32_operands, laid_out_operands };

const char* name_of(Precision precision);
const char* name_of(Layout layout);
DType dtype_of(Precision precision);

/// A tensor's desc, and the elements by which it starts past an aligned address.
struct Placement {
    TensorDesc desc;
    std::int64_t offset = 0;
};

struct Variant {
    Precision precision = Precision::f32;
    Mode mode = Mode::fast;
    bool sparse = false;
    Data data = Data::reals;
    Layout input_layout = Layout::padded;
    Layout output_layout = Layout::padded;
    Parameters parameters = Parameters::constants;
    std::int64_t pixel_alignment = 16; ///< Of `Layout::padded`, in bytes.

    PlanOptions options() const { return {mode, precision == Precision::tf32, sparse}; }
    bool is_constant(const CaseInput& input) const;
    /// The type whose values the input takes. It may be stored in a wider one.
    DType value_type(const CaseInput& input) const;
    std::vector<Placement> place_inputs(const Case& tested) const;
    std::vector<Placement> place_outputs(const Case& tested) const;
    /// A word or two for each choice.
    std::vector<std::string> features() const;
    std::string name() const;
};

std::vector<TensorDesc> descs_of(const std::vector<Placement>& placements);

/// The value as it reads back from that type.
double rounded(DType dtype, double value);
/// The distance from 1 to the type's next value.
double epsilon_of(DType dtype);

} // namespace convoy::cases
