// Einstein sums, as transpositions and products of matrices.

#include "import/onnx/lower/lowering.hpp"

#include "io/file.hpp"

#include <algorithm>
#include <numeric>

namespace convoy::net::onnx {
namespace {

/// The axes of an ellipsis take the last of these, so that they line up as in broadcasting.
constexpr std::string_view ellipsis_labels = "01234567";
static_assert(ellipsis_labels.size() == max_rank);

/// A tensor with a letter for each axis.
struct Labelled {
    Term x;
    std::string labels;

    Shape sizes(const std::string& wanted) const {
        Shape shape;
        for (const char label : wanted) {
            shape.push_back(x.shape[labels.find(label)]);
        }
        return shape;
    }
};

bool holds(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

/// Those of `labels` that are among `others`, or else those that are not.
std::string chosen(std::string labels, const std::string& others, bool among) {
    std::erase_if(labels, [&](char label) { return holds(others, label) != among; });
    return labels;
}

std::string labels_of(std::string part, std::size_t ellipsis_axes) {
    const std::size_t dots = part.find("...");
    if (dots != std::string::npos) {
        part.erase(dots, 3);
    }
    const auto is_letter = [](char label) { return (label | 0x20) >= 'a' && (label | 0x20) <= 'z'; };
    require(std::ranges::all_of(part, is_letter), "its equation has the term ", net::quoted(part));
    if (std::ranges::any_of(part, [&](char label) { return part.find(label) != part.rfind(label); })) {
        unsupported("a diagonal");
    }
    return dots == std::string::npos ? part : part.insert(dots, ellipsis_labels.substr(max_rank - ellipsis_axes));
}

/// Sums over the axes that are not wanted, and puts the others in that order.
Labelled arranged(Builder& b, const Labelled& from, const std::string& wanted) {
    const std::string kept = chosen(from.labels, wanted, true);
    Axes summed;
    for (const char label : chosen(from.labels, wanted, false)) {
        summed.push_back(from.labels.find(label));
    }
    const Term rest =
        summed.empty() ? from.x : b.reshape(b.reduce(from.x, {ReduceKind::sum, summed}), from.sizes(kept));
    Order order;
    for (const char label : wanted) {
        order.push_back(kept.find(label));
    }
    return {b.transpose(rest, order), wanted};
}

Labelled contracted(Builder& b, const Labelled& left, const Labelled& right, const std::string& needed) {
    const std::string shared = chosen(left.labels, right.labels, true);
    const std::string batch = chosen(shared, needed, true), inner = chosen(shared, needed, false);
    const std::string rows = chosen(chosen(left.labels, shared, false), needed, true);
    const std::string columns = chosen(chosen(right.labels, shared, false), needed, true);
    const auto matrices = [&](const Labelled& from, const std::string& down, const std::string& across) {
        Shape shape = from.sizes(batch);
        shape.insert(shape.end(), {element_count(from.sizes(down)), element_count(from.sizes(across))});
        return b.reshape(arranged(b, from, batch + down + across).x, shape);
    };
    const Term y = matrix_product(b, matrices(left, rows, inner), matrices(right, inner, columns));
    Shape shape(y.shape.begin(), y.shape.end() - 2);
    std::ranges::copy(left.sizes(rows), std::back_inserter(shape));
    std::ranges::copy(right.sizes(columns), std::back_inserter(shape));
    return {b.reshape(y, shape), batch + rows + columns};
}

} // namespace

EinsumLabels einsum_labels(NodeReader& node) {
    constexpr std::size_t longest_equation = 256;
    std::string equation(node.word("equation"));
    require(equation.size() <= longest_equation, "its equation has over ", longest_equation, " characters");
    std::erase(equation, ' ');
    const std::size_t arrow = equation.find("->");
    const std::string sources = equation.substr(0, arrow) + ',';

    std::vector<std::string> operands;
    std::string all;
    for (std::size_t at = 0; at < sources.size(); at = sources.find(',', at) + 1) {
        const std::string part = sources.substr(at, sources.find(',', at) - at);
        const Term& x = node.input(operands.size());
        const std::string labels = labels_of(part, x.rank() - std::min(labels_of(part, 0).size(), x.rank()));
        require(labels.size() == x.rank(), "the term ", net::quoted(part), " does not suit ", to_string(x.shape));
        operands.push_back(labels);
        all += labels;
    }

    // Without an arrow, the result has the ellipsis and then each label that stands once, in their order.
    std::string wanted = chosen(std::string(ellipsis_labels), all, true);
    if (arrow != std::string::npos) {
        wanted = labels_of(equation.substr(arrow + 2), wanted.size());
        require(chosen(wanted, all, false).empty(), "its equation's result has a label that no input has");
    }
    for (char label = 'A'; arrow == std::string::npos && label <= 'z'; ++label) {
        wanted.append(std::ranges::count(all, label) == 1 ? 1 : 0, label);
    }
    return {operands, wanted};
}

Term einsum(Builder& b, NodeReader& node) {
    const auto [operands, wanted] = einsum_labels(node);
    Labelled result{node.input(0), operands[0]};
    for (auto next = operands.begin() + 1; next != operands.end(); ++next) {
        result = contracted(b, result, {node.input(next - operands.begin()), *next},
                            std::accumulate(next + 1, operands.end(), wanted));
    }
    return arranged(b, result, wanted).x;
}

} // namespace convoy::net::onnx
