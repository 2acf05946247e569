#include "models.hpp"

#include "tensors.hpp"

#include <cmath>

using namespace convoy;
using namespace convoy::capi;

namespace {

const Graph& graph_of(const convoy_model* model) { return required(model, "model").network.model().graph; }

convoy_shape port_shape(const Graph& graph, const std::vector<Port>& ports, std::size_t index, const char* role) {
    require(index < ports.size(), "the model has no ", role, ' ', index);
    return shape_of(graph.shape(ports[index].value));
}

void adjust(InputFormat& format, const convoy_model_options& given) {
    format.channel_order =
        chosen(given.channel_order, {format.channel_order, ChannelOrder::rgb, ChannelOrder::bgr}, "channel order");
    format.fit =
        chosen(given.fit, {format.fit, Fit::stretch, Fit::letterbox, Fit::letterbox_top_left, Fit::crop}, "fit");
    using enum Resizing;
    format.resizing =
        chosen(given.resizing, {format.resizing, darknet, opencv, pillow_bilinear, pillow_bicubic}, "resizing");
    require(given.crop_fraction >= 0 && given.crop_fraction <= 1, "`crop_fraction` cannot be ", given.crop_fraction);
    format.crop_fraction = given.crop_fraction > 0 ? given.crop_fraction : format.crop_fraction;
    require(given.scale >= 0 && std::isfinite(given.scale), "`scale` cannot be ", given.scale);
    format.scale = given.scale > 0 ? given.scale : format.scale;

    const auto is_set = [](float value) { return value != 0; };
    const auto is_finite = [](float value) { return std::isfinite(value); };
    if (std::ranges::any_of(given.mean, is_set)) {
        require(std::ranges::all_of(given.mean, is_finite), "each `mean` must be finite");
        std::ranges::copy(given.mean, format.mean.begin());
    }
    if (std::ranges::any_of(given.deviation, is_set)) {
        require(std::ranges::all_of(given.deviation, is_finite) && std::ranges::min(given.deviation) > 0,
                "each `deviation` must be finite and above zero");
        std::ranges::copy(given.deviation, format.deviation.begin());
    }
}

Model read_model(const char* path, const convoy_model_options& given) {
    using enum Decoder;
    Model model = load_model(&required(path, "path"),
                             {.weights = given.weights != nullptr ? given.weights : "",
                              .width = given.width,
                              .height = given.height,
                              .decoder = chosen(given.decoder, {automatic, none, yolov5, yolov8, yolox}, "decoder")});
    adjust(model.input, given);
    return model;
}

} // namespace

convoy_status convoy_model_load(const convoy_device* device, const char* path, const convoy_model_options* options,
                                convoy_model** model) {
    return guarded([&] {
        convoy_model*& result = cleared(model, "model");
        required(device, "device");
        const convoy_model_options given =
            read_options(options, "convoy_model_options", &convoy_model_options::deviation);
        using enum Precision;
        const NetworkOptions how{chosen(given.precision, {f32, tf32, f16, bf16}, "precision"),
                                 given.exact != 0 ? Mode::exact : Mode::fast};
        Network network(device->device, read_model(path, given), how);
        result = new convoy_model{std::move(network)};
    });
}

void convoy_model_release(convoy_model* model) { delete model; }

size_t convoy_model_input_count(const convoy_model* model) { return model ? graph_of(model).inputs().size() : 0; }
size_t convoy_model_output_count(const convoy_model* model) { return model ? graph_of(model).outputs().size() : 0; }

convoy_status convoy_model_input_shape(const convoy_model* model, size_t input, convoy_shape* shape) {
    return guarded(
        [&] { required(shape, "shape") = port_shape(graph_of(model), graph_of(model).inputs(), input, "input"); });
}

convoy_status convoy_model_output_shape(const convoy_model* model, size_t output, convoy_shape* shape) {
    return guarded(
        [&] { required(shape, "shape") = port_shape(graph_of(model), graph_of(model).outputs(), output, "output"); });
}
