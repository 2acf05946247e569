#pragma once

#include "import/onnx/proto.hpp"
#include "import/onnx/term.hpp"
#include "import/weights_hash.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

namespace convoy::net::onnx {

using Terms = std::unordered_map<std::string_view, Term>;

/// Sums the hashes of the stored tensors that the layers' constants come from. What is folded from them may follow the
/// input's size, or a release's rounding. Profiles store the sum, so any change here needs a new version of their
/// format.
class LayerWeights {
public:
    /// In the graph's order, once `terms` has the node's inputs.
    void add(const NodeProto& node, const Terms& terms) {
        const auto is_known = [&](std::string_view name) { return name.empty() || constant_in(terms, name); };
        if (!node.inputs.empty() && std::ranges::all_of(node.inputs, is_known)) {
            for (const std::string_view output : node.outputs) {
                folded_by_[output] = &node;
            }
        }
        // Exporters store other ops' constants, such as grids, for one size of input.
        constexpr std::array<std::string_view, 7> layers = {
            "BatchNormalization", "Conv", "ConvTranspose", "DeformConv", "Einsum", "Gemm", "MatMul"};
        if (std::ranges::count(layers, node.op) > 0) {
            add_sources(node.inputs, terms);
        }
    }

    std::uint64_t hash() const { return sum_; }

private:
    static const Term* constant_in(const Terms& terms, std::string_view name) {
        const auto found = terms.find(name);
        return !name.empty() && found != terms.end() && found->second.constant ? &found->second : nullptr;
    }

    void add_sources(std::vector<std::string_view> pending, const Terms& terms) {
        while (!pending.empty()) {
            const std::string_view name = pending.back();
            pending.pop_back();
            const Term* term = constant_in(terms, name);
            if (term == nullptr || !seen_.insert(name).second) {
                continue;
            }
            if (const auto folded = folded_by_.find(name); folded != folded_by_.end()) {
                std::ranges::copy(folded->second->inputs, std::back_inserter(pending));
            } else if (!term->is_integer()) {
                sum_ += weights_hash(term->constant);
            }
        }
    }

    std::unordered_map<std::string_view, const NodeProto*> folded_by_;
    std::unordered_set<std::string_view> seen_;
    std::uint64_t sum_ = 0;
};

} // namespace convoy::net::onnx
