#include <convoy/net/profile.hpp>

#include "import/weights_hash.hpp"

#include <convoy/core/error.hpp>

#include <iomanip>

// Profiles store the result, so any change here needs a new version of their format.
namespace convoy {
namespace {

/// Grids and sizes enter a graph by arithmetic, and change with the input's size. Of arithmetic's constants, only
/// those with one value for each channel of an image are learned.
bool is_learned(const Graph& graph, const Node& node, const HostTensor& constant) {
    if (!node.traits().elementwise) {
        return node.op() != nullptr;
    }
    const Shape output = graph.shape(node.outputs[0]);
    const Shape& shape = constant.shape();
    return output.size() == 4 && output[1] > 2 && shape.size() >= 3 && shape.end()[-3] == output[1] &&
           constant.elements() == output[1];
}

/// For a graph that no file describes.
std::uint64_t hash_of_constants(const Graph& graph) {
    std::uint64_t sum = 0;
    for (const Node& node : graph.nodes()) {
        for (const Value input : node.inputs) {
            if (const HostTensor constant = graph.constant_of(input); constant && is_learned(graph, node, constant)) {
                sum += net::weights_hash(constant);
            }
        }
    }
    return sum;
}

} // namespace

std::string fingerprint(const Model& model) {
    const std::uint64_t hash = model.weights_hash ? *model.weights_hash : hash_of_constants(model.graph);
    return text(std::setbase(16), std::setw(16), std::setfill('0'), hash);
}

} // namespace convoy
