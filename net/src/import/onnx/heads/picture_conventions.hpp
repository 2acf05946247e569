#pragma once

#include "import/onnx/proto.hpp"

#include <convoy/net/model.hpp>

#include <optional>

namespace convoy::net::onnx {

/// What a file shows of how its library prepares pictures.
class PictureConventions {
public:
    /// It refers to `bytes`, which are the whole file.
    PictureConventions(const ModelProto& proto, std::string_view bytes);

    /// The options with the size that the library would choose. A size that the export cannot take is an error.
    LoadOptions with_size(LoadOptions options) const;
    /// Whether the options replace a size that the file states.
    bool replaces_size(const LoadOptions& options) const;
    /// Sets the fit and the resizing of a model whose head has been found.
    void apply(Model& model, const LoadOptions& options) const;

private:
    struct Size {
        std::int64_t width = 0, height = 0;
    };

    [[noreturn]] void refuse_size(const LoadOptions& options) const;
    /// Up to the next side that the model can take.
    std::int64_t padded(std::int64_t side) const;

    std::string_view bytes_;
    std::optional<Size> fixed_; ///< Of the first input.
    // From Ultralytics' metadata.
    bool classifies_ = false;
    bool letterboxes_ = false;
    std::optional<Size> imgsz_;
    std::int64_t stride_ = 1;
};

} // namespace convoy::net::onnx
