#include "cli/input/named_input.hpp"

#include "cli/output/console.hpp"
#include "video/io.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy::cli {
namespace {

bool is_npy(const std::string& source) { return video::extension_of(source) == ".npy"; }

Shape one_frame_of(Shape shape) {
    if (!shape.empty()) {
        shape[0] = 1;
    }
    return shape;
}

} // namespace

Content next_picture(video::Source& source) {
    std::optional<video::RawPicture> picture = source.next();
    return {picture ? std::make_shared<const video::RawPicture>(std::move(*picture)) : nullptr};
}

NamedInput::NamedInput(std::string source, const Shape& shape) : source_(std::move(source)), shape_(shape) {
    if (!is_npy(source_)) {
        require(source_ != "-", "--input cannot read standard input");
        require(shape.size() == 4 && shape[0] == 1 && (shape[1] == 1 || shape[1] == 3), "--input: ", source_,
                " cannot feed a tensor of shape ", to_string(shape), "; use an .npy file");
        pictures_ = video::open_source(source_);
    } else if (const Shape stored = tensors_.emplace(source_).shape(); stored == shape) {
        held_.tensor = read_npy(source_);
    } else if (one_frame_of(stored) != shape) {
        fail(ErrorKind::bad_file, source_, ": its shape is ", to_string(stored), ", and the input takes ",
             to_string(shape));
    }
}

void NamedInput::rewind() {
    pictures_.reset();
    tensors_.reset();
    held_ = {};
}

Content NamedInput::next() {
    if (!pictures_ && !tensors_) {
        *this = NamedInput(source_, shape_);
    }
    if (held_) {
        return held_;
    }
    Content content = tensors_ ? Content{.tensor = tensors_->next()} : next_picture(*pictures_);
    if (!content) {
        fail(ErrorKind::bad_file, source_, ": has fewer frames than the stream that it goes with");
    }
    if (pictures_ && pictures_->info().still) {
        held_ = content;
    }
    return content;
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
        inputs.emplace_back(named->second, model.graph.shape(port.value));
    }
    return inputs;
}

} // namespace convoy::cli
