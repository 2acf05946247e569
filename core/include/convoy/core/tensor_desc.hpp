#pragma once

#include <convoy/core/dtype.hpp>

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace convoy {

/// Sizes or strides, outermost first. Images are always indexed [N, C, H, W]; the strides set the layout.
using Shape = std::vector<std::int64_t>;

inline constexpr std::size_t max_rank = 8;
inline constexpr std::int64_t max_elements = std::int64_t{1} << 48;

/// Throws on a negative size, more than `max_rank` axes or more than `max_elements`.
std::int64_t element_count(const Shape& shape);
std::string to_string(const Shape& shape);

/// A tensor without its memory. Strides count elements and are never negative.
struct TensorDesc {
    DType dtype = DType::float32;
    Shape shape;
    Shape strides;

    static TensorDesc contiguous(DType dtype, Shape shape);
    /// NHWC memory order. Each pixel's stride is rounded up to a multiple of `pixel_alignment` bytes.
    static TensorDesc channels_last(DType dtype, Shape shape, std::int64_t pixel_alignment = 1);

    std::size_t rank() const { return shape.size(); }
    std::int64_t elements() const { return element_count(shape); }
    /// Bytes from the first element to the end of the last.
    std::int64_t span_bytes() const;

    bool is_contiguous() const;
    /// An image whose channels are adjacent and whose pixels, over all rows and images, are `pixel_stride()` apart.
    /// Channel slices of such an image qualify.
    bool is_channels_last() const;
    std::int64_t pixel_stride() const;
    /// False when two indices may share an element, as after a broadcast.
    bool is_writable() const;

    bool operator==(const TensorDesc&) const = default;
};

std::ostream& operator<<(std::ostream& out, const TensorDesc& desc);

} // namespace convoy
