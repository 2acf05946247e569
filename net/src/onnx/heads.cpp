#include "onnx/heads.hpp"

#include "box_lists.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy::net::onnx {
namespace {

/// Whether the boxes are in pixels already, which shows in a constant grid that the graph adds to them.
bool adds_a_grid(const Graph& graph) {
    return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
        const auto is_grid = [&](Value value) {
            const Shape shape = graph.shape(value);
            return graph.constant_of(value) && shape.size() >= 2 && shape.back() == 2 && element_count(shape) > 2;
        };
        return node.op<Binary>() != nullptr && std::ranges::any_of(node.inputs, is_grid);
    });
}

std::optional<HeadKind> guess_kind(const Model& model, const Shape& shape, bool has_grid) {
    constexpr std::int64_t anchors = 3;
    const auto is_cell_count = [&](std::int64_t count) { return !pyramid_strides(model.input, count).empty(); };
    if (is_cell_count(shape[2]) && shape[1] > 4) {
        return HeadKind::yolov8;
    }
    const bool has_anchors = shape[1] % anchors == 0 && is_cell_count(shape[1] / anchors);
    if (shape[2] <= 5 || !(has_anchors || is_cell_count(shape[1]))) {
        return std::nullopt;
    }
    if (has_grid) {
        return HeadKind::yolov5;
    }
    return has_anchors ? std::nullopt : std::optional(HeadKind::yolox);
}

/// The fields that follow a box's classes: a segmenter's weights of its prototype masks, or key points.
std::int64_t classes_among(std::int64_t fields, const Model& model, const Entries& metadata) {
    // Ultralytics lists its classes as a Python dictionary, numbered from zero.
    if (const auto names = std::ranges::find(metadata, "names", &Entries::value_type::first); names != metadata.end()) {
        std::int64_t count = 0;
        for (std::size_t at = 0; count <= fields; ++count) {
            at = names->second.find(count == 0 ? "{0: " : text(", ", count, ": "), at);
            if (at == std::string_view::npos) {
                break;
            }
        }
        if (count >= 1 && count <= fields) {
            return count;
        }
    }
    const std::vector<Port>& outputs = model.graph.outputs();
    const Shape masks = model.graph.shape(outputs.back().value);
    const bool has_masks = outputs.size() == 2 && masks.size() == 4 && masks[1] < fields &&
                           masks[2] * 4 == model.input.height && masks[3] * 4 == model.input.width;
    return has_masks ? fields - masks[1] : fields;
}

} // namespace

void find_head(Model& model, Decoder decoder, const Entries& metadata) {
    // Rotated boxes have the same layout, and would be misread as upright ones.
    if (decoder == Decoder::automatic && std::ranges::count(metadata, Entries::value_type("task", "obb")) > 0) {
        return;
    }
    const std::vector<Port>& outputs = model.graph.outputs();
    const bool has_grid = adds_a_grid(model.graph);
    for (std::size_t index = 0; decoder != Decoder::none && model.input.width > 0 && index < outputs.size(); ++index) {
        const Shape shape = model.graph.shape(outputs[index].value);
        if (shape.size() != 3) {
            continue;
        }
        const std::optional<HeadKind> kind = decoder == Decoder::yolov5   ? HeadKind::yolov5
                                             : decoder == Decoder::yolov8 ? HeadKind::yolov8
                                             : decoder == Decoder::yolox  ? HeadKind::yolox
                                                                          : guess_kind(model, shape, has_grid);
        const std::int64_t fields = kind == HeadKind::yolov8 ? shape[1] - 4 : shape[2] - 5;
        if (!kind || fields < 1 || (kind == HeadKind::yolox && pyramid_strides(model.input, shape[1]).empty())) {
            continue;
        }
        model.heads = {{*kind, index, classes_among(fields, model, metadata)}};
        model.input.fit = Fit::letterbox;
        model.input.fill = 114;
        if (kind == HeadKind::yolox) {
            model.input.fit = Fit::letterbox_top_left;
            model.input.channel_order = ChannelOrder::bgr;
            model.input.scale = 1;
        }
        return;
    }
    if (decoder != Decoder::automatic && decoder != Decoder::none) {
        fail(ErrorKind::unsupported, "no output has the layout that the decoder reads; the first is ",
             to_string(model.graph.shape(outputs[0].value)));
    }
}

} // namespace convoy::net::onnx
