#include "bindings.hpp"

#include <convoy/net/network.hpp>

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace convoy::python {
namespace {

std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::vector<std::pair<std::string, Shape>> shapes_of(const Graph& graph, const std::vector<Port>& ports) {
    std::vector<std::pair<std::string, Shape>> shapes;
    shapes.reserve(ports.size());
    for (const Port& port : ports) {
        shapes.emplace_back(port.name, graph.shape(port.value));
    }
    return shapes;
}

Model load(const nb::bytes& path, const nb::bytes& weights, std::array<std::int64_t, 2> size,
           std::array<std::int64_t, 2> picture, std::map<std::string, Shape> input_shapes,
           std::vector<std::string> end_at, Decoder decoder) {
    const std::string name = text_of(path);
    const LoadOptions options{.weights = text_of(weights),
                              .width = size[0],
                              .height = size[1],
                              .open_width = picture[0],
                              .open_height = picture[1],
                              .input_shapes = std::move(input_shapes),
                              .end_at = std::move(end_at),
                              .decoder = decoder};
    const nb::gil_scoped_release unlocked;
    return load_model(name, options);
}

Network make_network(Device& device, const Model& model, std::string_view precision, bool exact, bool native_outputs,
                     bool channels_last_outputs, bool outputs_in_place) {
    return {device.shared_from_this(),
            model,
            {.precision = parse_precision(precision),
             .mode = exact ? Mode::exact : Mode::fast,
             .native_inputs = true,
             .native_outputs = native_outputs,
             .channels_last_outputs = channels_last_outputs,
             .outputs_in_place = outputs_in_place}};
}

} // namespace

void bind_network(nb::module_& module) {
    nb::enum_<Decoder>(module, "Decoder")
        .value("auto", Decoder::automatic)
        .value("none", Decoder::none)
        .value("yolov5", Decoder::yolov5)
        .value("yolov8", Decoder::yolov8)
        .value("yolox", Decoder::yolox);
    nb::enum_<ChannelOrder>(module, "ChannelOrder").value("rgb", ChannelOrder::rgb).value("bgr", ChannelOrder::bgr);
    nb::enum_<Fit>(module, "Fit")
        .value("stretch", Fit::stretch)
        .value("letterbox", Fit::letterbox)
        .value("letterbox_top_left", Fit::letterbox_top_left)
        .value("crop", Fit::crop);
    nb::enum_<Resizing>(module, "Resizing")
        .value("darknet", Resizing::darknet)
        .value("opencv", Resizing::opencv)
        .value("pillow_bilinear", Resizing::pillow_bilinear)
        .value("pillow_bicubic", Resizing::pillow_bicubic);

    nb::class_<InputFormat>(module, "InputFormat")
        .def_rw("channel_order", &InputFormat::channel_order)
        .def_rw("scale", &InputFormat::scale)
        .def_rw("mean", &InputFormat::mean)
        .def_rw("deviation", &InputFormat::deviation)
        .def_rw("fit", &InputFormat::fit)
        .def_rw("crop_fraction", &InputFormat::crop_fraction)
        .def_rw("resizing", &InputFormat::resizing)
        .def_rw("fill", &InputFormat::fill)
        .def_ro("fit_width", &InputFormat::fit_width);
    nb::class_<Model>(module, "Model")
        .def_rw("input", &Model::input)
        .def_prop_ro("classes", &Model::classes)
        .def_prop_ro("inputs", [](const Model& model) { return shapes_of(model.graph, model.graph.inputs()); })
        .def_prop_ro("outputs", [](const Model& model) { return shapes_of(model.graph, model.graph.outputs()); });
    module.def("load_model", load);

    nb::class_<Network>(module, "Network"); // NOLINT(bugprone-unused-raii)
    module.def("make_network", make_network, WithoutGil());
}

} // namespace convoy::python
