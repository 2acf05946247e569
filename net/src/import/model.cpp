#include <convoy/net/model.hpp>

#include "import/darknet/reader.hpp"
#include "import/name_lists.hpp"
#include "import/onnx/reader.hpp"
#include "io/file.hpp"

#include <algorithm>
#include <cmath>

namespace convoy {
namespace {

/// Where the extension starts, with its dot; the path's length if it has none.
std::size_t extension_start(const std::string& path) {
    const std::size_t last = path.find_last_of("./");
    return last != std::string::npos && path[last] == '.' ? last : path.size();
}

std::string lower_case_extension(const std::string& path) {
    std::string extension = path.substr(extension_start(path));
    for (char& letter : extension) {
        letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
    return extension;
}

void trim_lines(std::vector<std::string>& names) {
    for (std::string& name : names) {
        name.erase(name.find_last_not_of(" \t") + 1);
        name.erase(0, name.find_first_not_of(" \t"));
    }
    // A blank line between names keeps its number, as in Darknet.
    while (!names.empty() && names.back().empty()) {
        names.pop_back();
    }
}

} // namespace

float InputFormat::range() const {
    float widest = 0;
    for (std::int64_t channel = 0; channel < std::clamp<std::int64_t>(channels, 1, 3); ++channel) {
        widest = std::max(widest, std::abs(deviation[channel]));
    }
    return std::abs(255 * scale) / widest;
}

std::optional<std::size_t> InputFormat::row_axis_in(const Shape& output) const {
    if ((output.size() != 3 && output.size() != 4) || width == 0 || height == 0 || element_count(output) == 0) {
        return std::nullopt;
    }
    // As a share of what rounding and unpadded layers may explain.
    const auto misfit = [&](std::size_t axis) {
        const double expected = double(output[axis]) * double(width) / double(height);
        const bool is_one_pixel = output[axis] * output[axis + 1] == 1;
        return is_one_pixel ? HUGE_VAL : std::abs(double(output[axis + 1]) - expected) / (1 + 0.1 * expected);
    };
    constexpr std::int64_t usual_channels = 4;
    const std::size_t last = output.size() - 2;
    const std::size_t axis = std::min(output[1], output[2]) > usual_channels && misfit(1) < misfit(last) ? 1 : last;
    return misfit(axis) <= 1 ? std::optional(axis) : std::nullopt;
}

bool Model::is_classifier() const {
    if (!heads.empty() || graph.outputs().size() != 1) {
        return false;
    }
    const Shape shape = graph.shape(graph.outputs()[0].value);
    return shape.size() >= 2 && element_count(shape) == shape[0] * shape[1];
}

std::int64_t Model::classes() const {
    if (!heads.empty()) {
        return heads.back().classes;
    }
    return is_classifier() ? graph.shape(graph.outputs()[0].value)[1] : 0;
}

std::string default_weights_path(const std::string& model_path) {
    return model_path.substr(0, extension_start(model_path)) + ".weights";
}

Model load_model(const std::string& path, const LoadOptions& options) {
    const std::string extension = lower_case_extension(path);
    if (extension == ".cfg") {
        require(options.decoder == Decoder::automatic, path, ": a Darknet model names its own heads");
        require(options.end_at.empty(), path, ": only an ONNX model has tensors to name as outputs");
        return net::darknet::read_model(path, options);
    }
    if (extension == ".onnx") {
        return net::onnx::read_model(path, options);
    }
    fail(ErrorKind::unsupported, path, ": a model must be an .onnx or a Darknet .cfg file",
         extension == ".weights" ? ", and this is its weights"
         : extension == ".pt"    ? "; export it to ONNX first, as with `yolo export model=FILE format=onnx`"
                                 : "");
}

std::vector<std::string> read_class_names(const std::string& path, std::int64_t classes) {
    std::vector<std::string> names = net::read_lines(path);
    const std::string extension = lower_case_extension(path);
    try {
        if (std::optional<std::vector<std::string>> listed = net::names_in_bare_list(names)) {
            names = std::move(*listed);
        } else if (extension == ".yaml" || extension == ".yml" || std::ranges::any_of(names, net::is_names_key)) {
            names = net::names_in_yaml(names);
        } else {
            trim_lines(names);
        }
    } catch (const Error& error) {
        fail(error.kind(), path, ": ", error.what());
    }
    if (classes > 0 && std::ssize(names) != classes) {
        fail(ErrorKind::bad_file, path, ": has ", names.size(), " names but the model has ", classes, " classes");
    }
    return names;
}

} // namespace convoy
