#include "cli/named_input.hpp"

#include "cli/console.hpp"
#include "media/io.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/preprocess.hpp>

#include <algorithm>

namespace convoy::cli {
namespace {

bool is_npy(const std::string& source) { return media::extension_of(source) == ".npy"; }

Shape one_frame_of(Shape shape) {
    if (!shape.empty()) {
        shape[0] = 1;
    }
    return shape;
}

} // namespace

NamedInput::NamedInput(std::string source, const Shape& shape, const InputFormat& first_format)
    : source_(std::move(source)), format_(first_format) {
    if (!is_npy(source_)) {
        require(source_ != "-", "--input cannot read standard input");
        require(shape.size() == 4, "--input: ", source_, " cannot feed a tensor of shape ", to_string(shape),
                "; use an .npy file");
        format_.channels = shape[1];
        format_.height = shape[2];
        format_.width = shape[3];
        pictures_ = media::open_source(source_);
    } else if (const Shape stored = tensors_.emplace(source_).shape(); stored == shape) {
        held_.tensor = read_npy(source_);
    } else if (one_frame_of(stored) != shape) {
        fail(ErrorKind::bad_file, source_, ": its shape is ", to_string(stored), ", and the input takes ",
             to_string(shape));
    }
}

Upload NamedInput::next() {
    if (held_.tensor) {
        return held_;
    }
    Upload upload;
    if (tensors_) {
        upload.tensor = tensors_->next();
    } else if (const std::optional<media::Picture> picture = pictures_->next()) {
        upload = {preprocess({picture->rgb.data(), picture->width, picture->height}, format_), Layout::nhwc};
        held_ = pictures_->info().still ? upload : Upload();
    }
    if (!upload.tensor) {
        fail(ErrorKind::bad_file, source_, ": has fewer frames than the stream that it goes with");
    }
    return upload;
}

std::vector<std::string> NamedInput::files() const {
    std::vector<std::string> files = pictures_ ? pictures_->info().files : std::vector<std::string>();
    files.push_back(source_);
    return files;
}

void suggest_named_shapes(const Options& options, LoadOptions& load) {
    for (const auto& [name, source] : options.named_inputs) {
        if (is_npy(source)) {
            load.input_shapes[name] = one_frame_of(NpyReader(source).shape());
        }
    }
}

std::vector<NamedInput> open_named_inputs(const Model& model, const Options& options) {
    const auto ports = std::span(model.graph.inputs()).subspan(1);
    for (const auto& [name, source] : options.named_inputs) {
        require(std::ranges::count(ports, name, &Port::name) > 0, "--input: the model has no input '", name,
                "' after its first; convoy info lists them");
    }
    std::vector<NamedInput> inputs;
    for (const Port& port : ports) {
        const auto named = options.named_inputs.find(port.name);
        require(named != options.named_inputs.end(), "the model has several inputs; feed the next with --input '",
                printable(port.name), "=FILE'");
        inputs.emplace_back(named->second, model.graph.shape(port.value), model.input);
    }
    return inputs;
}

} // namespace convoy::cli
