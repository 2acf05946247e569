#include "import/onnx/term.hpp"

#include <convoy/core/tensor.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::net::onnx {

bool Term::is_integer() const { return held_as(type) == DType::int64; }

std::span<std::int64_t> Term::integers() const {
    require(constant && constant.dtype() == DType::int64, "expected integers, not ", constant.desc());
    return {static_cast<std::int64_t*>(constant.data()), static_cast<std::size_t>(constant.elements())};
}

std::int64_t stored_bytes(ElementType type) {
    using enum ElementType;
    switch (type) {
    case uint8:
    case int8:
    case boolean: return 1;
    case uint16:
    case int16:
    case float16:
    case bfloat16: return 2;
    case float32:
    case int32:
    case uint32: return 4;
    case int64:
    case uint64:
    case float64: return 8;
    }
    unsupported("element type ", static_cast<int>(type), ", which is no integer of 8 bits or float of 16 bits or more");
}

DType held_as(ElementType type) {
    using enum ElementType;
    stored_bytes(type);
    return type == float64                                          ? DType::float64
           : type == float32 || type == float16 || type == bfloat16 ? DType::float32
                                                                    : DType::int64;
}

std::pair<std::int64_t, std::int64_t> integer_limits(ElementType type) {
    using enum ElementType;
    const std::int64_t most = INT64_MAX >> (64 - 8 * stored_bytes(type));
    switch (type) {
    case boolean: return {0, 1};
    case uint8:
    case uint16:
    case uint32: return {0, 2 * most + 1};
    case uint64: return {0, most};
    default: return {-most - 1, most};
    }
}

Term constant_term(HostTensor values, ElementType type) {
    Shape shape = values.shape();
    return {std::move(shape), type, std::move(values)};
}

Term scalar(double value, ElementType type) {
    Term result = constant_term(HostTensor(held_as(type), {}), type);
    store(result, 0, value);
    return result;
}

Term integer_list(const Shape& values) {
    Term result = constant_term(HostTensor(DType::int64, {std::ssize(values)}), ElementType::int64);
    std::ranges::copy(values, result.integers().begin());
    return result;
}

void store(const Term& constant, std::int64_t index, std::int64_t value) {
    using enum ElementType;
    auto* integers = static_cast<std::int64_t*>(constant.constant.data());
    switch (constant.type) {
    case boolean: integers[index] = value != 0 ? 1 : 0; break;
    case uint8: integers[index] = value & 0xff; break;
    case int8: integers[index] = ((value & 0xff) ^ 0x80) - 0x80; break;
    case uint16: integers[index] = value & 0xffff; break;
    case int16: integers[index] = static_cast<std::int16_t>(value); break;
    case uint32: integers[index] = value & 0xffffffff; break;
    case int32: integers[index] = static_cast<std::int32_t>(value); break;
    case uint64: require_63_bits(value >= 0); [[fallthrough]];
    case int64: integers[index] = value; break;
    default: store(constant, index, static_cast<double>(value));
    }
}

void store(const Term& constant, std::int64_t index, double value) {
    using enum ElementType;
    switch (constant.type) {
    case float16:
    case bfloat16:
    case float32:
    case float64: constant.constant.set(index, value); break;
    case boolean: store(constant, index, std::int64_t{value != 0}); break;
    default:
        stored_bytes(constant.type);
        require_63_bits(constant.type != uint64 || std::isnan(value) || value < 0x1p63);
        const double bounded = std::isnan(value) ? 0 : std::clamp(value, -0x1p63, std::nextafter(0x1p63, 0));
        store(constant, index, static_cast<std::int64_t>(bounded));
    }
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
    Shape shape = a.size() >= b.size() ? a : b;
    const Shape& shorter = a.size() >= b.size() ? b : a;
    auto size = shape.end() - std::ssize(shorter);
    for (const std::int64_t other : shorter) {
        if (other != 1 && *size != 1 && other != *size) {
            fail(ErrorKind::invalid_argument, to_string(a), " and ", to_string(b), " do not broadcast");
        }
        *size = other == 1 ? *size : other;
        ++size;
    }
    return shape;
}

Walk Walk::broadcasting(const Shape& source, const Shape& shape) {
    return {shape, broadcast(TensorDesc::contiguous(DType::float32, source), shape).strides};
}

} // namespace convoy::net::onnx
