#include "onnx/selection.hpp"

#include "onnx/node_order.hpp"

#include <unordered_map>

namespace convoy::net::onnx {
namespace {

class CandidateFinder {
public:
    std::optional<Candidates> find(const GraphProto& graph) {
        for (const NodeProto* node : needed_nodes(graph)) {
            std::optional<Candidates> origin = as_candidates(*node);
            for (const std::string_view input : node->inputs) {
                if (const auto found = origins_.find(input); !origin && found != origins_.end()) {
                    origin = found->second;
                }
            }
            if (origin && (node->op == "TopK" || node->op == "NonZero" || node->op == "NonMaxSuppression")) {
                return origin;
            }
            for (const std::string_view output : node->outputs) {
                makers_[output] = node;
                if (origin && !output.empty()) {
                    origins_[output] = *origin;
                }
            }
        }
        return std::nullopt;
    }

private:
    /// The node that makes an input, if it is such an op. Casts between them are passed over.
    const NodeProto* maker(const NodeProto* node, std::size_t input, std::string_view op) const {
        const auto step = [&](const NodeProto* from, std::size_t index) -> const NodeProto* {
            const auto found = from && index < from->inputs.size() ? makers_.find(from->inputs[index]) : makers_.end();
            return found == makers_.end() ? nullptr : found->second;
        };
        const NodeProto* found = step(node, input);
        found = found && found->op == "Cast" ? step(found, 0) : found;
        return found && found->op == op ? found : nullptr;
    }

    /// Sides around each cell's centre, times its stride, and then the probabilities.
    std::optional<Candidates> as_candidates(const NodeProto& node) const {
        const NodeProto* sides = maker(maker(&node, 0, "Mul"), 0, "Concat");
        if (node.op != "Concat" || sides == nullptr || maker(&node, 1, "Sigmoid") == nullptr) {
            return std::nullopt;
        }
        const bool has_corners = maker(sides, 0, "Sub") && maker(sides, 1, "Add");
        const bool has_centre = (maker(sides, 0, "Div") || maker(sides, 0, "Mul")) && maker(sides, 1, "Sub");
        if (!has_corners && !has_centre) {
            return std::nullopt;
        }
        return Candidates{node.outputs[0], node.inputs[0], node.inputs[1], has_corners};
    }

    std::unordered_map<std::string_view, const NodeProto*> makers_;
    std::unordered_map<std::string_view, Candidates> origins_;
};

} // namespace

Term Candidates::joined(Builder& b, const Term& box_values, const Term& score_values) const {
    if (box_values.rank() != 3 || box_values.shape[1] != 4) {
        unsupported("it chooses among boxes of the shape ", to_string(box_values.shape), ", not [N, 4, cells]");
    }
    if (!has_corners) {
        return b.concat({box_values, score_values}, 1);
    }
    const Term first = b.slice(box_values, {1, 0, 2}), last = b.slice(box_values, {1, 2, 2});
    return b.concat({b.times(b.plus(first, last), 0.5), b.minus(last, first), score_values}, 1);
}

std::optional<Candidates> find_candidates(const GraphProto& graph) { return CandidateFinder().find(graph); }

} // namespace convoy::net::onnx
