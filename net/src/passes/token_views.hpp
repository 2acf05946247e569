#pragma once

#include "graph/program.hpp"

namespace convoy::net {

/// Says that a value, of any rank, holds whole pixels of an image. One of its axes has their channels, and its other
/// axes count them, as tokens, in row-major order.
struct Tokens {
    std::size_t axis = 1;
    /// The image that the pixels come from.
    Value root;
    /// An image whose pixels are these tokens, one for one and in order. It may be unset.
    Value image;
    /// The nodes between the value and the last one that had all of the root's pixels in order.
    int moves = 0;
    /// One of those nodes copies, or leaves the tokens out of order.
    bool is_reordered = false;
};

/// Whether each pixel of its output follows from the same pixel of its first input, and from no other image.
bool maps_pixels(const Program& program, const Node& node);

/// Follows tokens through the nodes that only move values: views, concatenations, crops, and padding with zeros.
class TokenViews {
public:
    /// `nodes` must outlive this.
    TokenViews(const Program& program, const std::vector<Node>& nodes);

    const Node& producer(Value value) const { return *producers_[value.index]; }
    std::optional<Tokens> of(Value value) const;
    void set(Value value, const std::optional<Tokens>& tokens);
    /// What the node makes of its inputs' tokens, if it only moves them.
    std::optional<Tokens> after(const Node& node) const;
    /// Whether a table of so many tokens is within the limits, which it then counts against.
    bool can_gather(std::int64_t count);
    /// For each token the root's pixel, or `AxisSampling::outside` for one of zeros.
    std::vector<std::int32_t> pixels_of(Value value) const;

private:
    std::optional<Tokens> after_move(const Node& node, Tokens tokens) const;
    std::optional<Tokens> after_joining(const Node& node, std::size_t axis) const;
    std::int32_t pixel_at(Value value, std::int64_t element) const;

    const Program& program_;
    std::vector<const Node*> producers_;
    std::vector<std::optional<Tokens>> tokens_;
    std::int64_t gathered_ = 0;
};

} // namespace convoy::net
