#include "cli/model.hpp"

#include "cli/output/console.hpp"
#include "video/io.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>

#include <algorithm>

#include <unistd.h>

namespace convoy::cli {
namespace {

bool is_onnx(const Options& options) { return video::extension_of(options.model) == ".onnx"; }

/// A network that halves its maps and joins them again takes only multiples of its largest stride.
Model load_at_a_size_that_fits(const std::string& path, LoadOptions load) {
    constexpr std::int64_t usual_stride = 32;
    try {
        return load_model(path, load);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::bad_file ||
            (load.open_width % usual_stride == 0 && load.open_height % usual_stride == 0)) {
            throw;
        }
    }
    for (std::int64_t* side : {&load.open_width, &load.open_height}) {
        *side = (*side + usual_stride - 1) / usual_stride * usual_stride;
    }
    return load_model(path, load);
}

/// Whether some picture would have to shrink further for the size that the first one gave the model.
bool is_too_small(const InputFormat& format, std::span<Input> inputs) {
    InputFormat whole = format;
    whole.width = format.fit_width;
    whole.height = format.fit_height;
    return std::ranges::any_of(inputs, [&](Input& input) {
        return std::ranges::any_of(input.sample_sizes(), [&](const auto& size) {
            const Placement place = place_picture(whole, size.first, size.second);
            return place.width > format.width || place.height > format.height;
        });
    });
}

/// A live input may be long in coming, so only a model that needs a picture's size waits for one.
Model load_at_the_first_pictures_size(const std::string& path, LoadOptions load, std::span<Input> inputs) {
    for (Input& input : inputs) {
        if (input.info().live && inputs.size() > 1) {
            try {
                return load_model(path, load);
            } catch (const Error&) {
                // Any other fault shows again below.
            }
        }
        if (input.offer_picture_size(load)) {
            break;
        }
    }
    return load_at_a_size_that_fits(path, load);
}

} // namespace

std::shared_ptr<Device> open_backend(const std::string& choice) {
    const auto [device, fallback_reason] = choose_device(choice);
    if (!fallback_reason.empty()) {
        tell(text("running on ", device->name(), ", since the GPU failed (", fallback_reason, ")"));
    }
    return device;
}

bool has_weights(const Options& options) {
    return is_onnx(options) || !options.load.weights.empty() ||
           access(default_weights_path(options.model).c_str(), F_OK) == 0;
}

Network load_network_for(std::shared_ptr<Device> device, const Options& options, std::span<Input> inputs,
                         MissingWeights missing) {
    return network_for(std::move(device), load_model_for(options, inputs, missing), options);
}

Network network_for(std::shared_ptr<Device> device, Model model, const Options& options) {
    NetworkOptions settings = options.network;
    // Boxes are decoded on the device, from any layout.
    settings.outputs_in_place = !model.heads.empty() && options.tensors.empty();
    return {std::move(device), std::move(model), settings};
}

Model load_model_for(const Options& options, std::span<Input> inputs, MissingWeights missing) {
    LoadOptions load = options.load;
    for (const Input& input : inputs) {
        input.suggest_size(load);
    }
    if (missing == MissingWeights::draw_at_random && !has_weights(options)) {
        load.random_weights_seed = 1;
    }
    suggest_named_shapes(options, load);
    Model model = load_at_the_first_pictures_size(options.model, load,
                                                  is_onnx(options) && load.width == 0 ? inputs : std::span<Input>());
    if (model.input.fit_width > 0 && is_too_small(model.input, inputs)) {
        model = load_model(options.model, load);
    }
    for (const auto& change : options.preprocessing) {
        change(model.input);
    }
    for (Input& input : inputs) {
        input.connect(model);
    }
    return model;
}

} // namespace convoy::cli
