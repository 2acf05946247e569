#pragma once

#include "import/onnx/layer_weights.hpp"
#include "import/onnx/lower/lowering.hpp"

#include <convoy/ops/attention.hpp>

namespace convoy::net::onnx {

/// Matrices in row-major order, each in the last two axes of `x`.
struct Matrices {
    Term x;
    Shape batch; ///< A shape for the other axes of `x`,
    Shape whole; ///< and what that broadcasts to.
};

/// The `whole` of each has as many matrices. Keys and values have a row for each token, as queries do.
struct AttentionOperands {
    Matrices query, key, value;
    std::vector<Matrices> biases;
    AttentionOptions options;
};

/// The same values with no ties to an image, so that reshapes and transpositions of it are only views.
Term as_plain_view(const Term& x);

/// Adds the op, and gives a view of its output as the values' whole batch, then queries, then channels. In memory a
/// query's heads lie side by side, which is how the next layer reads them.
Term attend(Builder& b, const AttentionOperands& operands);

/// Finds attention that is written out, looking back from its second product.
class AttentionFinder {
public:
    AttentionFinder(Builder& builder, const Terms& terms, std::int64_t opset)
        : builder_(builder), terms_(terms), opset_(opset) {}

    /// Call it for each node, once `terms` has its outputs. Where the node ends an attention, this gives the same
    /// output from one op. The written-out steps stay in the graph, and run only if something else reads them.
    Term fused(const NodeProto& node);

private:
    class Search;

    Builder& builder_;
    const Terms& terms_;
    std::int64_t opset_;
    std::unordered_map<std::string_view, const NodeProto*> producers_;
};

} // namespace convoy::net::onnx
