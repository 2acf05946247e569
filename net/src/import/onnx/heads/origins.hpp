#pragma once

#include "graph/elements.hpp"

#include <cmath>
#include <map>
#include <optional>
#include <set>

namespace convoy::net::onnx {

/// How one number is made from the layers before it, by arithmetic and by moving values.
struct Origin {
    std::set<Element> sources; ///< The layers' outputs that it follows from. None for a constant.
    Value last_step;           ///< The last layer or arithmetic on its way.
    double low = -HUGE_VAL;
    double high = HUGE_VAL;
    double at_rest = 0; ///< What it is while all sources are zero, which shows the grid in a box.
    bool has_sigmoid = false;
    bool has_exp = false;
    bool has_square = false;

    bool is_probability() const { return low >= 0 && high <= 1 && low < high; }
    /// It is a layer's output as it stands.
    bool is_raw() const { return sources.size() == 1 && sources.begin()->first == last_step.index; }
    bool shares_a_source(const Origin& other) const;
    /// The same layers and the same last step make both, as they do any two of a detector's classes.
    bool is_made_like(const Origin& other) const;
    bool has_the_layers_of(const Origin& other) const;
};

/// Follows single numbers back through a graph that is not yet fused.
class OriginFinder {
public:
    explicit OriginFinder(const Graph& graph);

    Origin find(Value value, Shape index);

private:
    Origin follow(Value value, Shape index);
    /// Nothing if the node is a layer.
    std::optional<Origin> made_by(const Node& node, Shape index);
    std::optional<Origin> moved_by(const Node& node, Shape index);
    void spend(std::size_t steps);

    const Graph& graph_;
    std::vector<const Node*> producers_;
    std::map<Element, Origin> visited_; ///< By the current `find`.
    std::size_t depth_ = 0;
    std::size_t steps_ = 0;
};

} // namespace convoy::net::onnx
