#include "import/onnx/heads/heads.hpp"

#include "import/name_lists.hpp"
#include "import/onnx/heads/list_fields.hpp"
#include "io/file.hpp"
#include "vision/box_lists.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy::net::onnx {
namespace {

std::string_view entry(const Entries& metadata, std::string_view key) {
    const auto found = std::ranges::find(metadata, key, &Entries::value_type::first);
    return found == metadata.end() ? std::string_view() : found->second;
}

/// Empty unless the entry is a Python list or dictionary. ONNX lets a file hold anything under any key.
std::vector<std::string> list_in(const Entries& metadata, std::string_view key) {
    try {
        return entry(metadata, key).empty() ? std::vector<std::string>() : names_in_literal(entry(metadata, key));
    } catch (const Error&) {
        return {};
    }
}

/// How many fields lie between a box and its classes.
std::int64_t objectness_fields(Decoder family) { return family == Decoder::yolov8 ? 0 : 1; }

/// An output, and which of its axes is taken to hold the boxes.
struct List : ListFields {
    std::size_t output = 0;
};

class HeadFinder {
public:
    HeadFinder(Model& model, const Entries& metadata)
        : model_(model), task_(entry(metadata, "task")), names_(std::ssize(model.class_names)),
          keypoint_shape_(list_in(metadata, "kpt_shape")), origins_(model.graph) {}

    void find() {
        const bool is_stated = task_ == "detect" || task_ == "pose" || task_ == "segment" || task_ == "obb";
        const std::vector<List> lists =
            lists_of([&](std::int64_t boxes) { return is_stated || has_usual_length(boxes); });
        if (const auto list = std::ranges::find_if(lists, has_scores); list != lists.end()) {
            if (!list->is_rotated || list->last_is_radians) {
                decide(*list);
            }
            return;
        }
        for (const List& list : lists) {
            // Over a smaller input a pyramid has so few cells that any output may have their number.
            if (!has_usual_length(list.boxes) || std::min(model_.input.width, model_.input.height) < coarsest_cell) {
                continue;
            }
            if (task_ == "detect" && names_ == list.after_box) {
                require_pixels(list);
                return set_head(list, Decoder::yolov8, names_);
            }
            if (list.has_grid || list.box_is_apart) {
                require_pixels(list);
                refuse(list, "the graph does not keep its scores from 0 to 1");
            }
        }
    }

    void apply(Decoder decoder) {
        const std::int64_t objectness = objectness_fields(decoder);
        std::vector<List> lists = lists_of([](std::int64_t /*boxes*/) { return true; });
        std::erase_if(lists, [&](const List& list) {
            return list.after_box <= objectness ||
                   (decoder == Decoder::yolox && !is_decoded_yolox(list) && !is_cell_count(list.boxes));
        });
        if (lists.empty()) {
            fail(ErrorKind::unsupported, "no output has the layout that the decoder reads; the first is ",
                 to_string(model_.graph.shape(model_.graph.outputs()[0].value)));
        }
        const List& list = *std::ranges::max_element(lists, {}, [&](const List& each) {
            return std::tuple(has_scores(each), has_usual_length(each.boxes),
                              each.fields_first == (decoder == Decoder::yolov8));
        });
        if (list.has_grid) {
            require_pixels(list);
        }
        require_not_contradicted(list, objectness);
        std::int64_t classes = list.after_box - objectness;
        if (names_ >= 1 && names_ <= classes) {
            classes = names_;
        } else {
            classes -= mask_weights() < classes ? mask_weights() : 0;
            classes = list.scores > objectness ? std::min(classes, list.scores - objectness) : classes;
        }
        set_head(list, decoder, classes);
    }

    /// For a graph that was cut before it chose among its boxes.
    void follow(const Candidates& candidates, Decoder decoder) {
        apply(decoder == Decoder::automatic ? Decoder::yolov8 : decoder);
        const Value list = model_.graph.outputs()[0].value;
        if (candidates.is_plain_suppression && decoder == Decoder::automatic &&
            !ListFields(origins_, list, model_.graph.shape(list), true).x_is_first) {
            fail(ErrorKind::unsupported, "the graph does not show that the boxes of its NonMaxSuppression are in "
                                         "pixels, with x before y. If they are, give --decoder yolov8");
        }
        model_.detection = candidates.choice;
        model_.heads[0].best_class_only = candidates.best_class_only;
    }

private:
    static constexpr std::int64_t usual_anchors = 3;
    static constexpr std::int64_t coarsest_cell = 32;

    static bool has_scores(const List& list) { return list.scores > 0 && list.box_is_apart; }
    static bool is_decoded_yolox(const List& list) { return list.has_grid || list.coding == BoxCoding::exponential; }

    bool is_cell_count(std::int64_t boxes) const { return !pyramid_strides(model_.input, boxes).empty(); }
    bool has_usual_length(std::int64_t boxes) const {
        return is_cell_count(boxes) || (boxes % usual_anchors == 0 && is_cell_count(boxes / usual_anchors));
    }

    template <class Wanted> std::vector<List> lists_of(Wanted is_wanted) {
        std::vector<List> lists;
        const std::vector<Port>& outputs = model_.graph.outputs();
        for (std::size_t output = 0; output < outputs.size() && model_.input.width > 0; ++output) {
            const Shape shape = model_.graph.shape(outputs[output].value);
            for (const bool fields_first : {true, false}) {
                if (shape.size() == 3 && element_count(shape) > 0 && shape[fields_first ? 1 : 2] > box_fields &&
                    is_wanted(shape[fields_first ? 2 : 1])) {
                    lists.push_back({{origins_, outputs[output].value, shape, fields_first}, output});
                }
            }
        }
        return lists;
    }

    /// A segmenter's second output. Unless the metadata tells the task, its maps have a quarter of the input's size.
    std::optional<std::size_t> prototypes() const {
        const std::vector<Port>& outputs = model_.graph.outputs();
        for (std::size_t output = 0; outputs.size() == 2 && output < 2; ++output) {
            const Shape maps = model_.graph.shape(outputs[output].value);
            if (maps.size() == 4 &&
                (task_ == "segment" || (maps[2] * 4 == model_.input.height && maps[3] * 4 == model_.input.width))) {
                return output;
            }
        }
        return std::nullopt;
    }

    /// A segmenter's boxes end in a weight for each of its prototypes.
    std::int64_t mask_weights() const {
        const std::optional<std::size_t> output = prototypes();
        return output ? model_.graph.shape(model_.graph.outputs()[*output].value)[1] : 0;
    }

    std::string describe(const List& list) const {
        const Port& port = model_.graph.outputs()[list.output];
        return text("its output ", net::quoted(port.name), ' ', to_string(model_.graph.shape(port.value)),
                    " looks like a detector's boxes, but ");
    }

    template <class... Parts> [[noreturn]] void refuse(const List& list, const Parts&... cause) const {
        fail(ErrorKind::unsupported, describe(list), cause...,
             ". Name how to read it with --decoder: yolov8, yolov5, yolox, or none to get the tensor");
    }

    void require_pixels(const List& list) const {
        if (list.coding == BoxCoding::corners || list.coding == BoxCoding::not_pixels) {
            fail(ErrorKind::unsupported, describe(list), "no decoder reads boxes that are ",
                 list.coding == BoxCoding::corners ? "corners" : "not in pixels", ". --decoder none gives the tensor");
        }
    }

    /// A named decoder overrules the graph or the metadata, but not both.
    void require_not_contradicted(const List& list, std::int64_t objectness) const {
        const std::optional<Decoder> shown = has_scores(list) ? family_of(list) : std::nullopt;
        if (shown && objectness_fields(*shown) != objectness && names_ >= 1 &&
            names_ == list.scores - objectness_fields(*shown)) {
            fail(ErrorKind::invalid_argument, describe(list), "the graph and the metadata both show ", names_,
                 " classes and ", objectness == 0 ? "an" : "no",
                 " objectness, which that decoder would misread. Leave out --decoder");
        }
    }

    /// The family that the graph shows, if it shows one. An objectness is a probability like any class, so it shows
    /// only in how the box is coded, or in being made apart from the classes.
    std::optional<Decoder> family_of(const List& list) const {
        if (list.first_is_one) {
            return Decoder::yolov5;
        }
        const bool has_anchors = !is_cell_count(list.boxes) && has_usual_length(list.boxes);
        const bool suits_objectness = list.first_is_apart || !list.fields_first;
        switch (list.coding) {
        case BoxCoding::raw:
            // Without a layer of its own for the objectness, these may as well be another family's raw distances.
            return list.first_is_apart || (list.first_is_with_box && !list.fields_first) ? std::optional(Decoder::yolox)
                                                                                         : std::nullopt;
        case BoxCoding::distances: return list.first_is_apart ? std::nullopt : std::optional(Decoder::yolov8);
        case BoxCoding::offsets:
            if (!has_anchors && suits_objectness) {
                return Decoder::yolox;
            }
            break;
        case BoxCoding::squared:
            if (suits_objectness) {
                return Decoder::yolov5;
            }
            break;
        default: break;
        }
        return has_anchors ? std::optional(Decoder::yolov5) : std::nullopt;
    }

    /// The family that the number of names implies, or else YOLOv8's where nothing hints at an objectness.
    std::optional<Decoder> family_by_default(const List& list) const {
        const bool is_raw = list.coding == BoxCoding::raw;
        if (names_ == list.scores) {
            return !is_raw || !task_.empty() ? std::optional(Decoder::yolov8) : std::nullopt;
        }
        if (names_ >= 1 && names_ == list.scores - 1 && !list.fields_first) {
            return is_raw || list.coding == BoxCoding::offsets ? Decoder::yolox : Decoder::yolov5;
        }
        const bool is_plain =
            list.coding == BoxCoding::other && !list.first_is_apart && (list.fields_first || !list.has_grid);
        return is_plain || (list.scores == 1 && !is_raw) ? std::optional(Decoder::yolov8) : std::nullopt;
    }

    void decide(const List& list) {
        require_pixels(list);
        const bool is_raw = list.coding == BoxCoding::raw;
        if (is_raw && !is_cell_count(list.boxes)) {
            refuse(list, "the graph does not decode them, and they are not one for each cell");
        }
        std::optional<Decoder> family = family_of(list);
        family = family ? family : family_by_default(list);
        if (!family || (family != Decoder::yolov8 && list.first_is_a_factor)) {
            refuse(list, "neither the graph nor the metadata shows whether the first score is an objectness");
        }
        const std::int64_t objectness = objectness_fields(*family);
        const std::int64_t fields = list.after_box - objectness;
        std::int64_t classes = list.scores - objectness;
        const bool is_named = names_ >= 1 && names_ <= fields;
        // Key points and mask weights may be probabilities too.
        if (is_named && names_ < classes && (task_ == "pose" || names_ + mask_weights() == fields)) {
            classes = names_;
        }
        if (classes < 1) {
            refuse(list, "no class follows its objectness");
        }
        if (is_named ? names_ != classes : names_ == list.after_box) {
            refuse(list, "the graph shows ", classes, " classes and the metadata names ", names_);
        }
        if (!is_named && mask_weights() < fields && classes + mask_weights() > fields) {
            refuse(list, "its last ", mask_weights(), " fields may be classes or the weights of masks");
        }
        if (fields - classes == 1 && mask_weights() != 1 && task_.empty() && !list.is_rotated) {
            refuse(list, "its last field is no score, and may be the angle of a rotated box");
        }
        set_head(list, *family, classes);
    }

    /// The last `count` fields stay unread if neither the metadata nor the graph shows what they are.
    void set_extras(Head& head, const List& list, std::int64_t count) {
        if (count == 0) {
            return;
        }
        if (count == mask_weights()) {
            head.extras = Extras::mask_weights;
            head.prototypes = prototypes().value();
        } else if (count == 1 && (task_ == "obb" || (list.is_rotated && list.last_is_radians))) {
            head.extras = Extras::angle;
        } else if (const std::int64_t fields = fields_of_keypoints(list, count)) {
            head.extras = Extras::keypoints;
            head.keypoint_fields = fields;
        }
        head.extra_fields = head.extras == Extras::none ? 0 : count;
    }

    std::int64_t fields_of_keypoints(const List& list, std::int64_t count) {
        if (keypoint_shape_.empty()) {
            return keypoint_fields(origins_, model_.graph.outputs()[list.output].value, list,
                                   box_fields + list.after_box - count);
        }
        for (const std::int64_t fields : {2, 3}) {
            if (count % fields == 0 && keypoint_shape_ == std::vector{text(count / fields), text(fields)}) {
                return fields;
            }
        }
        refuse(list, "the ", count, " fields after its classes are not the key points of the metadata's kpt_shape");
    }

    void set_head(const List& list, Decoder family, std::int64_t classes) {
        const bool is_yolov8 = family == Decoder::yolov8, is_yolox = family == Decoder::yolox;
        model_.heads = {{.kind = is_yolov8                             ? HeadKind::yolov8
                                 : is_yolox && !is_decoded_yolox(list) ? HeadKind::yolox
                                                                       : HeadKind::yolov5,
                         .output = list.output,
                         .classes = classes,
                         .transposed = list.fields_first != is_yolov8,
                         .has_bounded_scores = list.scores >= classes + objectness_fields(family),
                         .best_class_only = !is_yolox}};
        set_extras(model_.heads[0], list, list.after_box - objectness_fields(family) - classes);
        model_.detection = is_yolov8 ? yolov8_defaults : DetectionDefaults();
        model_.input.fit = is_yolox ? Fit::letterbox_top_left : Fit::letterbox;
        model_.input.fill = 114;
        if (is_yolox) {
            model_.input.channel_order = ChannelOrder::bgr;
            model_.input.scale = 1;
        }
    }

    Model& model_;
    std::string_view task_;
    std::int64_t names_; ///< Zero if the metadata has none.
    std::vector<std::string> keypoint_shape_;
    OriginFinder origins_;
};

} // namespace

void find_head(Model& model, Decoder decoder, const Entries& metadata, const std::optional<Candidates>& candidates) {
    model.class_names = list_in(metadata, "names");
    if (candidates && (model.input.width > 0 || decoder != Decoder::automatic)) {
        HeadFinder(model, metadata).follow(*candidates, decoder);
    } else if (decoder == Decoder::automatic) {
        HeadFinder(model, metadata).find();
    } else if (decoder != Decoder::none) {
        HeadFinder(model, metadata).apply(decoder);
    }
    if (std::ssize(model.class_names) != model.classes()) {
        model.class_names.clear();
    }
}

} // namespace convoy::net::onnx
