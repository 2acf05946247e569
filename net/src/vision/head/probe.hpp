#pragma once

#include "graph/elements.hpp"
#include "graph/program.hpp"

#include <map>
#include <set>

namespace convoy::net {

/// Computes single numbers of a program on the host, from made-up numbers in some of its values. That shows what its
/// last nodes do, however an exporter spelled them.
class Probe {
public:
    using IsSource = std::function<bool(const Node&)>;
    /// The number at an index of a source.
    using Numbers = std::function<double(Value source, const Shape& index)>;

    /// Going back, it stops at the outputs of the nodes that `is_source`.
    Probe(const Program& program, IsSource is_source);

    /// Forgets all earlier numbers and sources.
    void set_numbers(Numbers numbers);
    /// NaN if it takes too many steps, or a node that is not simple arithmetic.
    double at(Value value, const Shape& index);

    /// The sources' numbers that were read since `set_numbers`.
    const std::set<Element>& sources() const { return sources_; }
    /// Every constant that was ever read.
    const std::set<std::size_t>& constants() const { return constants_; }

private:
    double made_by(const Node& node, const Shape& index);
    double along(const Node& node, Shape index, std::size_t axis, const std::function<double(double)>& term);
    double convolved(const Node& node, Shape index);

    const Program& program_;
    IsSource is_source_;
    Numbers numbers_;
    std::vector<const Node*> producers_;
    std::map<Element, double> known_;
    std::set<Element> sources_;
    std::set<std::size_t> constants_;
    std::size_t depth_ = 0;
    std::size_t steps_ = 0;
};

} // namespace convoy::net
