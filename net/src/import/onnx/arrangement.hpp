#pragma once

#include <convoy/net/graph.hpp>
#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/shuffle2d.hpp>

#include <optional>

namespace convoy::net::onnx {

/// Axis i of a transposition's result is axis `order[i]` of its input.
using Order = std::vector<std::size_t>;

/// Where the elements of a chain of reshapes, transpositions and slices lie in the image that it started from. That
/// tells when a whole chain is one op that keeps change masks, or is nothing at all.
///
/// It lists the elements in row-major order, so a reshape leaves it as it is, and its methods take the current shape.
class Arrangement {
public:
    /// The image as it is.
    Arrangement(Value image, const Shape& shape);

    Value image() const { return image_; }

    // These give nothing when the result has no such description.
    std::optional<Arrangement> transposed(const Shape& shape, const Order& order) const;
    std::optional<Arrangement> sliced(const Shape& shape, const SliceView& slice) const;

    // What makes a tensor of rank 4 from the image, if an op of that kind does.
    std::optional<SliceView> as_channel_range(const Shape& shape) const;
    std::optional<Shuffle2dOptions> as_shuffle(const Shape& shape) const;
    std::optional<Resample2dOptions> as_resampling(const Shape& shape) const;
    /// The transposition that gives the image back.
    std::optional<Order> undoing(const Shape& shape) const;

private:
    /// A digit of the row-major index, and its weight in the image's.
    struct Run {
        std::int64_t size, stride;
        bool operator==(const Run&) const = default;
    };
    /// Outermost first. None has a size of 1, and no two neighbours could be one.
    using Runs = std::vector<Run>;

    static Runs joined(const std::vector<Runs>& parts);
    static std::int64_t offset_in(const Runs& runs, std::int64_t index);
    static bool steps_by(const Runs& runs, std::int64_t stride);
    std::optional<std::vector<Runs>> by_axis(const Shape& shape) const;
    std::int64_t plane() const { return image_shape_[2] * image_shape_[3]; }

    Value image_;
    Shape image_shape_;
    std::int64_t offset_ = 0;
    Runs runs_;
};

} // namespace convoy::net::onnx
