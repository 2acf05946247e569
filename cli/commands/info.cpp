#include "cli/model.hpp"
#include "cli/output/console.hpp"
#include "cli/output/reports.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy::cli {
namespace {

std::string megabytes(std::int64_t bytes) { return decimal(static_cast<double>(bytes) / (1 << 20), 1) + " MiB"; }

std::string list_backends(std::string_view chosen) {
    std::vector<Row> rows;
    for (const Backend& backend : builtin_backends()) {
        const BackendStatus status = probe(backend);
        for (const std::shared_ptr<Device>& device : status.devices) {
            rows.push_back({device->name(), device->description() + (device->name() == chosen ? " (chosen)" : "")});
        }
        if (status.devices.empty()) {
            rows.push_back({status.name, "missing: " + status.why_missing});
        }
    }
    return table("ll", rows);
}

std::string list_layers(const Network& network) {
    std::vector<Row> rows = {{"layer", "op", "output", "MFLOPs"}};
    for (const Layer& layer : network.layers()) {
        rows.push_back(
            {layer.name, layer.op, to_string(layer.shape), decimal(static_cast<double>(layer.flops) / 1e6, 2)});
    }
    return table("lllr", rows);
}

std::string describe_extras(const Head& head) {
    switch (head.extras) {
    case Extras::keypoints: return text(", with ", counted(head.extra_fields / head.keypoint_fields, "key point"));
    case Extras::mask_weights: return ", with masks";
    case Extras::angle: return ", with rotated boxes";
    case Extras::none: break;
    }
    return {};
}

std::string summarise(const Options& options, const Network& network) {
    const Model& model = network.model();
    const std::string classes = text(" of ", model.classes(), " classes");
    std::vector<Row> rows = {{"model", options.model + (has_weights(options) ? "" : " (no weights found)")},
                             {"kind", !model.heads.empty()      ? "detector" + classes + describe_extras(model.heads[0])
                                      : model.is_classifier()   ? "classifier" + classes
                                      : model.is_image_to_image ? "image to image"
                                                                : "tensors in, tensors out"},
                             {"planned for", describe(network)}};
    for (const auto& [role, ports] :
         {std::pair("input ", &model.graph.inputs()), {"output ", &model.graph.outputs()}}) {
        for (std::size_t index = 0; index < ports->size(); ++index) {
            const Port& port = (*ports)[index];
            rows.push_back({text(role, index), text(to_string(model.graph.shape(port.value)), " ", port.name)});
        }
    }
    const MemoryUse memory = network.memory();
    rows.push_back({"layers", text(network.layers().size(), ", after fusion")});
    if (const auto resting = std::ranges::count_if(network.layers(), &Layer::is_replaced_by_detector)) {
        rows.push_back({"head", text("decoded from its last convolutions, in place of ", resting, " of those layers")});
    }
    rows.push_back({"arithmetic", decimal(static_cast<double>(network.flops()) / 1e9, 3) + " GFLOPs for each frame"});
    rows.push_back({"weights", megabytes(memory.weights)});
    rows.push_back({"dense stream", megabytes(memory.dense_runner)});
    rows.push_back({"sparse stream",
                    text(megabytes(memory.sparse_runner), " of state, ",
                         decimal(double(memory.sparse_runner) / double(memory.kept_activations), 2), " times the ",
                         megabytes(memory.kept_activations), " of activations that it has to keep")});
    return table("ll", rows);
}

} // namespace

void info_command(const Options& options) {
    std::shared_ptr<Device> device;
    try {
        device = open_backend(options.backend);
    } catch (const Error&) {
        // The list is most wanted when the choice fails.
        print(list_backends(""));
        throw;
    }
    std::string report = list_backends(device->name());
    if (!options.model.empty()) {
        const Network network = load_network_for(device, options, {}, MissingWeights::draw_at_random);
        report += text('\n', list_layers(network), '\n', summarise(options, network));
    }
    print(report);
}

} // namespace convoy::cli
