#include "import/onnx/heads/selection.hpp"

#include "import/onnx/node_order.hpp"
#include "vision/box_lists.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace convoy::net::onnx {
namespace {

bool is_any(const NodeProto& node, std::initializer_list<std::string_view> ops) {
    return std::ranges::count(ops, node.op) > 0;
}

/// Rotated boxes are suppressed through the upper triangle of a matrix of overlaps.
bool suppresses(const NodeProto& node) { return is_any(node, {"NonMaxSuppression", "Trilu"}); }

class CandidateFinder {
public:
    CandidateFinder(const GraphProto& graph, TensorSource& source)
        : graph_(graph), source_(source), nodes_(needed_nodes(graph)) {
        for (const NodeProto* node : nodes_) {
            for (const std::string_view output : node->outputs) {
                makers_[output] = node;
            }
        }
        makers_.erase("");
    }

    std::optional<Candidates> find() {
        const auto chooses = [](const NodeProto* node) {
            return is_any(*node, {"TopK", "NonZero", "NonMaxSuppression"});
        };
        if (std::ranges::none_of(nodes_, chooses)) {
            return std::nullopt;
        }
        for (const auto recognise : {&CandidateFinder::as_yolo_list, &CandidateFinder::as_suppression}) {
            for (const NodeProto* node : nodes_) {
                if (std::optional<Candidates> found = (this->*recognise)(*node)) {
                    const Nodes choice = nodes_from(*node);
                    return std::ranges::any_of(choice, chooses) ? completed(*found, choice) : std::nullopt;
                }
            }
        }
        return std::nullopt;
    }

private:
    using Nodes = std::vector<const NodeProto*>;

    const NodeProto* maker(std::string_view name) const {
        const auto found = makers_.find(name);
        return found == makers_.end() ? nullptr : found->second;
    }

    /// The node that makes an input, if it is such an op. Casts between them are passed over.
    const NodeProto* maker(const NodeProto* node, std::size_t input, std::string_view op) const {
        const auto step = [&](const NodeProto* from, std::size_t index) {
            return from && index < from->inputs.size() ? maker(from->inputs[index]) : nullptr;
        };
        const NodeProto* found = step(node, input);
        found = found && found->op == "Cast" ? step(found, 0) : found;
        return found && found->op == op ? found : nullptr;
    }

    /// The tensor whose values this one has, in another type or with other axes.
    std::string_view root_of(std::string_view name) const {
        for (const NodeProto* node = maker(name);
             node && !node->inputs.empty() && is_any(*node, {"Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze"});
             node = maker(name)) {
            name = node->inputs[0];
        }
        return name;
    }

    /// Unset unless the file stores that input, as a single number.
    std::optional<double> number_at(const NodeProto& node, std::size_t input) const {
        const std::string_view name = input < node.inputs.size() ? root_of(node.inputs[input]) : "";
        std::optional<TensorProto> tensor;
        if (const NodeProto* stored = maker(name); stored && stored->op == "Constant" && !stored->attributes.empty()) {
            const AttributeProto& value = stored->attributes[0];
            if (value.reals.size() + value.integers.size() == 1) {
                return value.reals.empty() ? double(value.integers[0]) : value.reals[0];
            }
            tensor = value.name == "value" ? std::optional(parse_tensor(value.bytes)) : std::nullopt;
        } else if (const auto found = std::ranges::find(graph_.initializers, name, &TensorProto::name);
                   !name.empty() && found != graph_.initializers.end()) {
            tensor = *found;
        }
        if (!tensor || std::ranges::any_of(tensor->shape, [](std::int64_t size) { return size != 1; })) {
            return std::nullopt;
        }
        return source_.read(*tensor).constant.get(0);
    }

    /// That node and all that follow from it, in order.
    Nodes nodes_from(const NodeProto& first) const {
        Nodes later;
        std::unordered_set<const NodeProto*> seen;
        const auto follows = [&](std::string_view input) { return seen.contains(maker(input)); };
        for (const NodeProto* node : nodes_) {
            if (node == &first || std::ranges::any_of(node->inputs, follows) ||
                std::ranges::any_of(node->captured, follows)) {
                later.push_back(node);
                seen.insert(node);
            }
        }
        return later;
    }

    /// Sides around each cell's centre, times its stride, then the probabilities, and then any extras.
    std::optional<Candidates> as_yolo_list(const NodeProto& node) const {
        const NodeProto* sides = maker(maker(&node, 0, "Mul"), 0, "Concat");
        if (node.op != "Concat" || node.outputs.empty() || sides == nullptr || maker(&node, 1, "Sigmoid") == nullptr) {
            return std::nullopt;
        }
        const bool has_corners = maker(sides, 0, "Sub") && maker(sides, 1, "Add");
        const bool has_centre = (maker(sides, 0, "Div") || maker(sides, 0, "Mul")) && maker(sides, 1, "Sub");
        const bool is_rotated = maker(sides, 0, "Add") && maker(sides, 1, "Add");
        if (!has_corners && !has_centre && !is_rotated) {
            return std::nullopt;
        }
        Candidates found{
            node.outputs[0], node.inputs[0], node.inputs[1], {node.inputs.begin() + 2, node.inputs.end()}, has_corners};
        // Some exports append the extras in a second step.
        for (const NodeProto* next : nodes_) {
            if (next->op == "Concat" && !next->inputs.empty() && next->inputs[0] == found.name) {
                found.extras.insert(found.extras.end(), next->inputs.begin() + 1, next->inputs.end());
            }
        }
        return found;
    }

    /// The graph must end in a selection of the very boxes that it suppresses, with no second stage.
    std::optional<Candidates> as_suppression(const NodeProto& node) const {
        if (node.op != "NonMaxSuppression" || node.inputs.size() < 2 || node.outputs.empty() ||
            std::ranges::count(nodes_, node.op, &NodeProto::op) > 1) {
            return std::nullopt;
        }
        bool gathers_boxes = false;
        for (const NodeProto* later : nodes_from(node)) {
            if (later->op.starts_with("Gather") && !later->inputs.empty()) {
                gathers_boxes |= root_of(later->inputs[0]) == root_of(node.inputs[0]);
            } else if (later != &node && !is_any(*later, {"Cast", "Concat", "Flatten", "Identity", "Reshape", "Shape",
                                                          "Slice", "Squeeze", "Transpose", "Unsqueeze"})) {
                return std::nullopt;
            }
        }
        const bool has_centre = std::ranges::any_of(node.attributes, [](const AttributeProto& attribute) {
            return attribute.name == "center_point_box" && attribute.integers == Shape{1};
        });
        return gathers_boxes ? std::optional(Candidates{.name = node.outputs[0],
                                                        .boxes = node.inputs[0],
                                                        .scores = node.inputs[1],
                                                        .has_corners = !has_centre,
                                                        .is_plain_suppression = true})
                             : std::nullopt;
    }

    std::optional<Candidates> completed(Candidates found, const Nodes& choice) const {
        for (const PortProto& output : graph_.outputs) {
            if (!found.is_plain_suppression && std::ranges::count(choice, maker(output.name)) == 0) {
                found.other_outputs.push_back(output.name);
            }
        }
        const auto best_class = std::ranges::find(choice, "ArgMax", &NodeProto::op);
        const auto suppression = std::ranges::find_if(choice, [](const NodeProto* node) { return suppresses(*node); });
        found.best_class_only = best_class != choice.end();
        found.choice = found.is_plain_suppression ? DetectionDefaults() : yolov8_defaults;
        if (suppression == choice.end()) {
            found.choice.nms = 0;
        } else {
            read_suppression(**suppression, found.choice);
            // Classes are kept apart by moving each one's boxes aside.
            found.choice.suppresses_across_classes =
                found.best_class_only && std::ranges::count(nodes_from(**best_class), *suppression) == 0;
        }
        for (auto node = choice.begin(); node != suppression; ++node) {
            if (is_any(**node, {"Greater", "GreaterOrEqual"})) {
                raise_threshold(number_at(**node, 1), found.choice);
            } else if ((*node)->op == "TopK" && suppression == choice.end()) {
                set_count(number_at(**node, 1), found.choice);
            }
        }
        return found;
    }

    void read_suppression(const NodeProto& suppression, DetectionDefaults& choice) const {
        std::optional<double> overlap = number_at(suppression, 3);
        raise_threshold(number_at(suppression, 4), choice);
        for (const NodeProto* node : nodes_from(suppression)) {
            if (!overlap && suppression.op == "Trilu" && is_any(*node, {"Greater", "GreaterOrEqual", "Less"})) {
                overlap = number_at(*node, 1);
            } else if (node->op == "Slice" && number_at(*node, 1) == 0.0 && number_at(*node, 3).value_or(0) == 0) {
                set_count(number_at(*node, 2), choice);
                break;
            }
        }
        if (overlap >= 0.0 && overlap <= 1.0) { // In the file, zero drops whatever touches.
            choice.nms = std::max(static_cast<float>(*overlap), std::numeric_limits<float>::min());
        }
    }

    /// A lower one only lets the file's user choose later, as with any other model.
    static void raise_threshold(std::optional<double> score, DetectionDefaults& choice) {
        if (score > choice.threshold && score < 1.0) {
            choice.threshold = static_cast<float>(*score);
        }
    }

    static void set_count(std::optional<double> count, DetectionDefaults& choice) {
        if (count >= 1.0 && count <= double(std::numeric_limits<std::int32_t>::max())) {
            choice.max_detections = static_cast<std::size_t>(*count);
        }
    }

    const GraphProto& graph_;
    TensorSource& source_;
    Nodes nodes_;
    std::unordered_map<std::string_view, const NodeProto*> makers_;
};

} // namespace

std::vector<std::string_view> Candidates::parts() const {
    std::vector<std::string_view> names = {boxes, scores};
    names.insert(names.end(), extras.begin(), extras.end());
    return names;
}

Term Candidates::joined(Builder& b, std::vector<Term> values) const {
    const Term box = is_plain_suppression && values[0].rank() == 3 ? b.transpose(values[0], {0, 2, 1}) : values[0];
    if (box.rank() != 3 || box.shape[1] != box_fields) {
        unsupported("it chooses among boxes of the shape ", to_string(box.shape), ", not [N, 4, cells]");
    }
    values[0] = box;
    if (has_corners) {
        const Term first = b.slice(box, {1, 0, 2}), last = b.slice(box, {1, 2, 2});
        values[0] = b.times(b.plus(first, last), 0.5);
        values.insert(values.begin() + 1, b.minus(last, first));
    }
    return b.concat(values, 1);
}

std::optional<Candidates> find_candidates(const GraphProto& graph, TensorSource& source) {
    return CandidateFinder(graph, source).find();
}

} // namespace convoy::net::onnx
