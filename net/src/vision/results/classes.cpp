#include "vision/results/classes.hpp"

#include "io/file.hpp"

#include <convoy/net/detection.hpp>
#include <convoy/ops/conv2d.hpp>
#include <convoy/ops/pool2d.hpp>
#include <convoy/ops/reduce.hpp>
#include <convoy/ops/softmax.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace convoy {
namespace {

/// Whether it only moves, clips, weighs or mixes its inputs, as an ensemble does with its members' probabilities.
bool keeps_probabilities(const Node& node) {
    using enum ActivationKind;
    const auto* activate = node.op<Activate>();
    const auto* binary = node.op<Binary>();
    const ActivationKind kind = activate != nullptr ? activate->activation().kind : exp;
    return node.op() == nullptr || node.op<Copy>() != nullptr || node.op()->traits().reduces || kind == clip ||
           kind == relu || kind == affine || (binary != nullptr && binary->kind() != BinaryKind::subtract);
}

/// An exponential stands for a softmax that is written out.
bool makes_probabilities(const Node& node) {
    using enum ActivationKind;
    const auto* activate = node.op<Activate>();
    const auto* conv = node.op<Conv2d>();
    const ActivationKind kind = activate != nullptr ? activate->activation().kind
                                : conv != nullptr   ? conv->options().activation.kind
                                                    : identity;
    return node.op<Softmax>() != nullptr || kind == sigmoid || kind == hard_sigmoid || kind == exp;
}

bool ends_in_probabilities(const Graph& graph) {
    std::vector<bool> holds_them(graph.value_count());
    const auto is_fit = [&](Value input) { return holds_them[input.index] || graph.constant_of(input); };
    for (const Node& node : graph.nodes()) {
        holds_them[node.outputs[0].index] =
            makes_probabilities(node) || (keeps_probabilities(node) && std::ranges::all_of(node.inputs, is_fit));
    }
    return holds_them[graph.outputs()[0].value.index];
}

} // namespace

void net::softmax(std::span<float> scores) {
    float highest = -HUGE_VALF;
    for (const float score : scores) {
        highest = std::fmax(highest, score);
    }
    double sum = 0;
    for (float& score : scores) {
        score = score == highest ? 1 : std::exp(score - highest);
        sum += std::isnan(score) ? 0 : score;
    }
    for (float& score : scores) {
        score = static_cast<float>(score / sum);
    }
}

std::vector<std::int64_t> find_classes(std::span<const std::string> wanted, std::span<const std::string> names,
                                       std::int64_t classes) {
    require(wanted.empty() || classes > 0, "the model has no classes to choose from");
    std::vector<std::int64_t> found;
    for (const std::string& word : wanted) {
        const std::size_t earlier = found.size();
        for (std::int64_t index = 0; index < std::min(std::ssize(names), classes); ++index) {
            if (names[index] == word) {
                found.push_back(index);
            }
        }
        if (found.size() == earlier) {
            std::int64_t number = -1;
            const char* end = std::from_chars(word.data(), word.data() + word.size(), number).ptr;
            require(end == word.data() + word.size() && number >= 0 && number < classes, "the model has no class ",
                    net::quoted(word), ": give a number from 0 to ", classes - 1,
                    names.empty() ? ", since it has no names" : ", or a name such as " + net::quoted(names[0]));
            found.push_back(number);
        }
    }
    return found;
}

HostTensor class_probabilities(const Model& model, const HostTensor& output) {
    require(model.is_classifier(), "the model is no classifier");
    const std::int64_t classes = model.classes();
    require(output.shape().size() >= 2 && output.shape()[1] == classes &&
                output.elements() == output.shape()[0] * classes,
            "the output ", output.desc(), " does not hold ", classes, " classes");
    if (ends_in_probabilities(model.graph)) {
        return output;
    }
    HostTensor probabilities(DType::float32, output.shape());
    std::ranges::copy(output.floats(), probabilities.floats().begin());
    for (std::int64_t first = 0; first < output.elements(); first += classes) {
        const std::span<float> scores = probabilities.floats().subspan(first, classes);
        if (classes == 1) {
            scores[0] = 1 / (1 + std::exp(-scores[0]));
        } else {
            net::softmax(scores);
        }
    }
    return probabilities;
}

std::vector<ClassScore> top_classes(const HostTensor& output, std::size_t count, std::int64_t image) {
    require(!output.shape().empty() && image >= 0 && image < output.shape()[0], "the output ", output.desc(),
            " has no image ", image);
    const std::int64_t classes = output.elements() / output.shape()[0];
    const std::span<const float> values = output.floats().subspan(image * classes, classes);
    std::vector<ClassScore> scores;
    for (std::int64_t index = 0; index < classes; ++index) {
        if (!std::isnan(values[index])) {
            scores.push_back({index, values[index]});
        }
    }
    std::ranges::stable_sort(scores, std::greater(), &ClassScore::score);
    scores.resize(std::min(count, scores.size()));
    return scores;
}

} // namespace convoy
