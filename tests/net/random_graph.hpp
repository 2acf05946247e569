#pragma once

#include <convoy/net/graph.hpp>

namespace convoy::testing {

enum class NodeKinds {
    all,
    masked, ///< Only those that pass change masks on, so that a sparse run keeps nothing but its layers' outputs.
};

/// A graph of one or two images with odd sizes, branches, groups, dilation, gates and several outputs.
Graph random_graph(unsigned seed, NodeKinds kinds = NodeKinds::all);

} // namespace convoy::testing
