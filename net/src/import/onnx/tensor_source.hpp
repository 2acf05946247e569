#pragma once

#include "graph/budget.hpp"
#include "import/onnx/term.hpp"

#include <set>
#include <string>

namespace convoy::net::onnx {

/// Of the values that one model reads from other files.
inline constexpr std::int64_t max_external_bytes = std::int64_t{16} << 30;
/// Tensors may share bytes there. This is how far they may add up past the sizes of those files.
inline constexpr std::int64_t max_shared_bytes = budget(1 << 28);

/// Reads stored tensors, from the model's file or from files in its folder.
class TensorSource {
public:
    explicit TensorSource(std::string model_path) : model_path_(std::move(model_path)) {}

    Term read(const TensorProto& tensor);
    std::int64_t elements_read() const { return elements_read_; }
    const std::set<std::string>& files_read() const { return files_read_; }

private:
    HostTensor stored_form(const TensorProto& tensor, std::int64_t bytes);
    HostTensor read_external(const TensorProto& tensor, std::int64_t bytes);

    std::string model_path_;
    std::set<std::string> files_read_;
    std::int64_t elements_read_ = 0;
    std::int64_t external_bytes_ = 0;
    std::int64_t file_bytes_ = 0; ///< Of `files_read_`.
};

} // namespace convoy::net::onnx
