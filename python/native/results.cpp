#include "results.hpp"

#include <convoy/core/error.hpp>

#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace convoy::python {
namespace {

using Sides = std::array<float, 4>;
using Logits = nb::ndarray<const float, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using Canvas = nb::ndarray<bool, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

nb::tuple tuple_of(const Box& box) { return nb::make_tuple(box.left, box.top, box.right, box.bottom); }
Box box_of(const Sides& sides) { return {sides[0], sides[1], sides[2], sides[3]}; }

/// Of floats. Python makes an array of them only when it is asked to.
template <class Range> nb::bytes bytes_of(const Range& values) {
    return nb::bytes(values.data(), values.size() * sizeof(values[0]));
}

nb::object shapes_of(const Detection& object) {
    if (object.keypoints.empty() && !object.corners && !object.mask) {
        return nb::none();
    }
    nb::dict shapes;
    if (!object.keypoints.empty()) {
        shapes["_keypoints"] = bytes_of(object.keypoints);
    }
    if (object.corners) {
        shapes["_corners"] = bytes_of(*object.corners);
    }
    if (object.mask) {
        shapes["_grid"] =
            nb::make_tuple(tuple_of(object.mask->extent), object.mask->columns, bytes_of(object.mask->logits));
    }
    return shapes;
}

void draw_mask(const Sides& box, const Sides& extent, const Logits& logits, const Canvas& canvas) {
    const auto size = [](const auto& array, std::size_t axis) { return static_cast<std::int64_t>(array.shape(axis)); };
    const Mask mask = mask_of(
        {.box = box_of(box),
         .mask = MaskGrid{
             box_of(extent), size(logits, 1), size(logits, 0), {logits.data(), logits.data() + logits.size()}}});
    require(mask.pixels.empty() || (std::min(mask.left, mask.top) >= 0 && mask.left + mask.width <= size(canvas, 1) &&
                                    mask.top + mask.height <= size(canvas, 0)),
            "the mask does not lie in the frame");
    for (std::int64_t y = 0; y < mask.height && mask.width > 0; ++y) {
        std::copy_n(&mask.pixels[y * mask.width], mask.width, &canvas(mask.top + y, mask.left));
    }
}

/// A name need not be UTF-8.
std::vector<nb::bytes> names_of(const Model& model, const nb::bytes& path) {
    std::vector<nb::bytes> names;
    for (const std::string& name :
         path.size() == 0 ? model.class_names : read_class_names({path.c_str(), path.size()}, model.classes())) {
        names.push_back(bytes_of(name));
    }
    return names;
}

} // namespace

DetectionOptions detection_options(std::optional<float> threshold, std::optional<float> nms,
                                   std::optional<std::size_t> max_detections, std::vector<std::int64_t> classes) {
    require(threshold.value_or(0) >= 0 && nms.value_or(0) >= 0, "threshold and nms must be from 0 to 1, or None");
    return {.threshold = threshold.value_or(DetectionOptions::from_model),
            .nms = nms.value_or(DetectionOptions::from_model),
            .max_detections = max_detections,
            .classes = std::move(classes)};
}

nb::list rows_of(const std::vector<Detection>& objects) {
    nb::list rows;
    for (const Detection& object : objects) {
        rows.append(nb::make_tuple(object.class_index, object.score, tuple_of(object.box), shapes_of(object)));
    }
    return rows;
}

void bind_results(nb::module_& module) {
    module.def("draw_mask", draw_mask, WithoutGil());
    module.def("class_names", names_of);
    module.def("find_classes", [](const std::vector<std::string>& wanted, const std::vector<std::string>& names,
                                  std::int64_t classes) { return find_classes(wanted, names, classes); });
}

} // namespace convoy::python
