#include "import/darknet/heads.hpp"

#include "io/file.hpp"

#include <numeric>

namespace convoy::net::darknet {
namespace {

constexpr std::int64_t max_anchors = 1024;

std::vector<Anchor> read_anchors(const Section& section, double width_unit, double height_unit) {
    const std::int64_t count = section.integer("num", 1, 1, max_anchors);
    std::vector<std::int64_t> used(count);
    std::iota(used.begin(), used.end(), 0);
    if (section.has("mask") && section.kind() != "region") {
        used = section.integers("mask", 0, count - 1);
    }
    const std::vector<double> sizes = section.numbers("anchors");
    std::vector<Anchor> anchors;
    for (const std::int64_t index : used) {
        if (2 * index + 1 >= std::ssize(sizes)) {
            section.refuse("anchors", "uses anchor ", index, ", but anchors holds only ", sizes.size(), " numbers");
        }
        anchors.push_back({static_cast<float>(sizes[2 * index] * width_unit),
                           static_cast<float>(sizes[2 * index + 1] * height_unit)});
    }
    return anchors;
}

std::optional<float> read_suppression_exponent(const Section& section) {
    constexpr double usual = 0.6;
    const std::string kind = section.word("nms_kind", "default");
    if (kind == "greedynms" || kind == "diounms") {
        return static_cast<float>(kind == "diounms" ? section.number("beta_nms", usual) : usual);
    }
    if (kind != "default") {
        fail(ErrorKind::unsupported, section.where("nms_kind"), "unknown or unsupported nms_kind ", quoted(kind));
    }
    return std::nullopt;
}

} // namespace

void add_head(Model& model, const Section& section, const std::string& name, Value value) {
    const Shape shape = model.graph.shape(value);
    Head head{.output = model.graph.outputs().size(), .classes = section.integer("classes", 20, 1, max_extent)};
    if (section.kind() == "region") {
        head.kind = HeadKind::region;
        head.softmax = section.flag("softmax");
        head.anchors = read_anchors(section, double(model.input.width) / double(shape[3]),
                                    double(model.input.height) / double(shape[2]));
        model.suppression_exponent.reset();
    } else {
        head.kind = section.kind() == "Gaussian_yolo" ? HeadKind::gaussian_yolo
                    : section.flag("new_coords")      ? HeadKind::yolo_new_coords
                                                      : HeadKind::yolo;
        head.scale_xy = static_cast<float>(section.number("scale_x_y", 1));
        head.anchors = read_anchors(section, 1, 1);
        model.suppression_exponent = read_suppression_exponent(section);
    }

    const std::int64_t needed =
        std::ssize(head.anchors) * (head.classes + (head.kind == HeadKind::gaussian_yolo ? 9 : 5));
    if (shape[1] != needed) {
        section.refuse("", "has ", head.anchors.size(), " anchors and ", head.classes,
                       " classes, so the layer before it needs filters=", needed, ", not ", shape[1]);
    }
    if (!model.heads.empty() && model.classes() != head.classes) {
        section.refuse("classes", "has ", head.classes, " classes, and an earlier head has ", model.classes());
    }
    model.graph.output(name, value);
    model.heads.push_back(std::move(head));
}

} // namespace convoy::net::darknet
