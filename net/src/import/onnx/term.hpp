#pragma once

#include "graph/program.hpp"
#include "import/onnx/arrangement.hpp"
#include "import/onnx/proto.hpp"

#include <convoy/core/error.hpp>

namespace convoy::net::onnx {

/// One of the model's tensors: a constant that is known at load, or a value of the graph. At run time every type is
/// held as floating values, so booleans are 0 and 1.
struct Term {
    Shape shape;
    ElementType type = ElementType::float32;
    /// Int64 for all integers and booleans, and float32 for the 16-bit types too.
    HostTensor constant;
    Value value;
    /// Set when the value only rearranges an earlier image.
    std::optional<Arrangement> arrangement;
    /// The value is a view of something else, and not an image that can carry a change mask.
    bool is_view = false;

    explicit operator bool() const { return constant || value; }
    std::size_t rank() const { return shape.size(); }
    std::int64_t elements() const { return element_count(shape); }
    bool is_image() const { return value && rank() == 4 && !is_view; }
    bool is_integer() const;
    /// A constant's values, which must be of an integer type.
    std::span<std::int64_t> integers() const;
};

template <class... Parts> [[noreturn]] void unsupported(const Parts&... parts) {
    fail(ErrorKind::unsupported, parts...);
}

/// A uint64 is held as an int64, so it must be under 2^63.
inline void require_63_bits(bool fits) {
    if (!fits) {
        unsupported("integers of 2^63 or more");
    }
}

/// An element's size in a file. Throws for a type that is not supported.
std::int64_t stored_bytes(ElementType type);
/// The type that holds a constant.
DType held_as(ElementType type);
/// The least and the greatest value of an integer or boolean type, as far as int64 holds them.
std::pair<std::int64_t, std::int64_t> integer_limits(ElementType type);

Term constant_term(HostTensor values, ElementType type);
Term scalar(double value, ElementType type = ElementType::float32);
Term integer_list(const Shape& values);

/// Writes one element of a constant, wrapping an integer as a cast does. The 16-bit floats keep float32's bits.
void store(const Term& constant, std::int64_t index, std::int64_t value);
void store(const Term& constant, std::int64_t index, double value);

/// The shape that both broadcast to.
Shape broadcast_shape(const Shape& a, const Shape& b);

/// Steps through a shape in row-major order, keeping an offset by other strides.
class Walk {
public:
    Walk(Shape shape, Shape strides) : shape_(std::move(shape)), strides_(std::move(strides)), at_(shape_.size()) {}
    /// Over the elements of a contiguous `source` that is broadcast to `shape`.
    static Walk broadcasting(const Shape& source, const Shape& shape);

    /// The current offset, after which it moves on.
    std::int64_t next() {
        const std::int64_t current = offset_;
        for (std::size_t axis = shape_.size(); axis-- > 0;) {
            offset_ += strides_[axis];
            if (++at_[axis] < shape_[axis]) {
                break;
            }
            offset_ -= strides_[axis] * std::exchange(at_[axis], 0);
        }
        return current;
    }

private:
    Shape shape_, strides_, at_;
    std::int64_t offset_ = 0;
};

} // namespace convoy::net::onnx
