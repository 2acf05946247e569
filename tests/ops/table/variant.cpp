#include "ops/table/variant.hpp"

#include <convoy/core/error.hpp>
#include <convoy/core/half.hpp>

#include <algorithm>
#include <array>
#include <numeric>

namespace convoy::cases {
namespace {

template <class Enum> std::size_t index_of(Enum value) { return static_cast<std::size_t>(value); }

TensorDesc reversed(TensorDesc desc) {
    std::ranges::reverse(desc.shape);
    std::ranges::reverse(desc.strides);
    return desc;
}

TensorDesc drawn_layout(DType dtype, const Shape& shape, std::size_t tensor) {
    Random random(text(shape_name(shape), ' ', tensor));
    std::vector<std::size_t> inner_to_outer(shape.size());
    std::iota(inner_to_outer.begin(), inner_to_outer.end(), 0);
    random.shuffle(inner_to_outer);
    if (shape.size() == 4 && random.chance(0.7)) {
        inner_to_outer = {1, 3, 2, 0};
    }
    TensorDesc desc{dtype, shape, Shape(shape.size())};
    std::int64_t stride = random.chance(0.1) ? 2 : 1;
    for (const std::size_t axis : inner_to_outer) {
        desc.strides[axis] = stride;
        stride = stride * shape[axis] + (random.chance(0.3) ? random.integer(1, 9) : 0);
    }
    return desc;
}

Placement place(Layout layout, DType dtype, const Shape& shape, std::size_t tensor, std::int64_t alignment) {
    if (layout == Layout::drawn) {
        return {drawn_layout(dtype, shape, tensor)};
    }
    if (layout == Layout::mixed) {
        layout = static_cast<Layout>((tensor + 1) % index_of(Layout::mixed));
    }
    const bool image = shape.size() == 4;
    if (layout == Layout::nchw || shape.empty() || (!image && layout < Layout::nchw)) {
        return {TensorDesc::contiguous(dtype, shape)};
    }
    if (layout < Layout::nchw) {
        return {TensorDesc::channels_last(dtype, shape, layout == Layout::padded ? alignment : 1)};
    }
    if (layout == Layout::transposed) {
        return {shape.size() == 1 ? TensorDesc{dtype, shape, {2}}
                                  : reversed(TensorDesc::contiguous(dtype, {shape.rbegin(), shape.rend()}))};
    }
    const std::int64_t vector = 16 / size_of(dtype);
    Shape wider = shape;
    std::int64_t& inner = image ? wider[1] : wider.back();
    inner = layout == Layout::odd_slice ? (inner + 2) | 1 : (inner / vector + 2) * vector;
    const TensorDesc parent = image ? TensorDesc::channels_last(dtype, wider) : TensorDesc::contiguous(dtype, wider);
    return {{dtype, shape, parent.strides}, layout == Layout::aligned_slice ? vector : 1};
}

} // namespace

const char* name_of(Precision precision) {
    return std::array{"f32", "tf32", "f16", "bf16", "f64"}[index_of(precision)];
}

const char* name_of(Layout layout) {
    return std::array{"nhwc",      "padded",     "nchw",  "aligned-slice", "misaligned-slice",
                      "odd-slice", "transposed", "mixed", "drawn"}[index_of(layout)];
}

DType dtype_of(Precision precision) {
    using enum DType;
    return std::array{float32, float32, float16, bfloat16, float64}[index_of(precision)];
}

bool Variant::is_constant(const CaseInput& input) const {
    return input.role != Role::data && !input.always_operand && parameters <= Parameters::float32_constants;
}

DType Variant::value_type(const CaseInput& input) const {
    const DType dtype = dtype_of(precision);
    const bool widened = input.role == Role::bias && data == Data::reals && size_of(dtype) == 2;
    return input.dtype.value_or(widened ? DType::float32 : dtype);
}

std::vector<Placement> Variant::place_inputs(const Case& tested) const {
    const bool in_float32 = parameters == Parameters::float32_constants || parameters == Parameters::float32_operands;
    std::vector<Placement> placements;
    for (const CaseInput& input : tested.inputs) {
        const bool is_parameter = input.role != Role::data;
        DType dtype = value_type(input);
        if (is_parameter && in_float32 && !input.dtype && (dtype != DType::float64 || data != Data::reals)) {
            dtype = DType::float32;
        }
        const bool laid_out = !is_parameter || parameters == Parameters::laid_out_operands;
        placements.push_back(
            place(laid_out ? input_layout : Layout::nchw, dtype, input.shape, placements.size(), pixel_alignment));
    }
    return placements;
}

std::vector<Placement> Variant::place_outputs(const Case& tested) const {
    std::vector<Placement> placements;
    for (const TensorDesc& output : tested.op->outputs(descs_of(place_inputs(tested)))) {
        placements.push_back(place(output_layout, tested.output_dtype.value_or(output.dtype), output.shape,
                                   tested.inputs.size() + placements.size(), pixel_alignment));
    }
    return placements;
}

std::vector<std::string> Variant::features() const {
    return {name_of(precision),
            mode == Mode::exact ? "exact" : "fast",
            sparse ? "sparse" : "dense",
            std::array{"reals", "integers", "specials"}[index_of(data)],
            std::string("in:") + name_of(input_layout),
            std::string("out:") + name_of(output_layout),
            std::array{"constants", "f32-constants", "operands", "f32-operands",
                       "laid-out-operands"}[index_of(parameters)]};
}

std::string Variant::name() const {
    std::string joined;
    for (const std::string& feature : features()) {
        joined += (joined.empty() ? "" : " ") + feature;
    }
    return joined;
}

std::vector<TensorDesc> descs_of(const std::vector<Placement>& placements) {
    std::vector<TensorDesc> descs(placements.size());
    std::ranges::transform(placements, descs.begin(), &Placement::desc);
    return descs;
}

double rounded(DType dtype, double value) {
    switch (dtype) {
    case DType::float32: return static_cast<float>(value);
    case DType::float16: return to_float(to_float16(static_cast<float>(value)));
    case DType::bfloat16: return to_float(to_bfloat16(static_cast<float>(value)));
    default: return value;
    }
}

double epsilon_of(DType dtype) {
    switch (dtype) {
    case DType::float32: return 0x1p-23;
    case DType::float16: return 0x1p-10;
    case DType::bfloat16: return 0x1p-7;
    default: return 0x1p-52;
    }
}

} // namespace convoy::cases
