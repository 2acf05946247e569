#include "import/onnx/tensor_source.hpp"

#include "io/file.hpp"

#include <convoy/core/half.hpp>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>

namespace convoy::net::onnx {
namespace {

namespace fs = std::filesystem;

std::optional<std::string_view> entry_of(const TensorProto& tensor, std::string_view key) {
    const auto found = std::ranges::find(tensor.external, key, &Entries::value_type::first);
    return found == tensor.external.end() ? std::nullopt : std::optional(found->second);
}

std::int64_t number_of(const TensorProto& tensor, std::string_view key, std::int64_t value) {
    if (const std::optional<std::string_view> digits = entry_of(tensor, key)) {
        const char* end = digits->data() + digits->size();
        const std::from_chars_result result = std::from_chars(digits->data(), end, value);
        require(result.ec == std::errc() && result.ptr == end && value >= 0, "its external ", key, " is ",
                net::quoted(*digits));
    }
    return value;
}

/// The file that a location names, once its links are followed.
std::string resolve_inside_folder(const std::string& model_path, std::string_view location) {
    const std::string shown = "its external data " + net::quoted(location);
    require(!location.empty() && location.find('\0') == std::string_view::npos, shown, " is not a file's name");
    const fs::path relative = fs::path(location).lexically_normal();
    require(relative.is_relative() && *relative.begin() != "..", shown, " is outside the model's folder");

    std::error_code error;
    const fs::path folder = fs::canonical(fs::absolute(model_path, error).parent_path(), error);
    const fs::path file = error ? fs::path() : fs::canonical(folder / relative, error);
    require(!error, shown, " cannot be opened: ", error.message());
    require(std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end(), shown,
            " is a link to outside the model's folder");
    require(fs::is_regular_file(file, error), shown, " is not a regular file");
    return file.string();
}

/// Room for a tensor's bytes. Values that are held as they are stored land in their final place.
HostTensor room_for(const TensorProto& tensor, std::int64_t bytes) {
    const DType held = held_as(tensor.type);
    return size_of(held) == stored_bytes(tensor.type) ? HostTensor(held, tensor.shape)
                                                      : HostTensor(DType::uint8, {bytes});
}

Term widened(const TensorProto& tensor, const HostTensor& stored) {
    Term result = constant_term(HostTensor(held_as(tensor.type), tensor.shape), tensor.type);
    const std::int64_t width = stored_bytes(tensor.type);
    auto* floats = static_cast<float*>(result.constant.data());
    for (std::int64_t index = 0, count = result.elements(); index < count; ++index) {
        std::int64_t bits = 0;
        std::memcpy(&bits, static_cast<const char*>(stored.data()) + index * width, width);
        if (tensor.type == ElementType::float16) {
            floats[index] = to_float(Float16{static_cast<std::uint16_t>(bits)});
        } else if (tensor.type == ElementType::bfloat16) {
            floats[index] = to_float(BFloat16{static_cast<std::uint16_t>(bits)});
        } else {
            store(result, index, bits);
        }
    }
    return result;
}

} // namespace

Term TensorSource::read(const TensorProto& tensor) {
    try {
        const std::int64_t count = element_count(tensor.shape);
        const HostTensor stored = stored_form(tensor, count * stored_bytes(tensor.type));
        elements_read_ += count;
        Term result = stored.dtype() == DType::uint8 ? widened(tensor, stored) : constant_term(stored, tensor.type);
        require_63_bits(tensor.type != ElementType::uint64 || count == 0 || std::ranges::min(result.integers()) >= 0);
        return result;
    } catch (const Error& error) {
        fail(error.kind(), "tensor ", net::quoted(tensor.name), ": ", error.what());
    }
}

HostTensor TensorSource::stored_form(const TensorProto& tensor, std::int64_t bytes) {
    if (tensor.is_external) {
        return read_external(tensor, bytes);
    }
    const std::vector<char> listed =
        tensor.raw ? std::vector<char>() : listed_values(tensor, stored_bytes(tensor.type));
    const std::string_view data = tensor.raw.value_or(std::string_view(listed.data(), listed.size()));
    require(std::ssize(data) == bytes, "it has ", data.size(), " bytes of data, and its shape ",
            to_string(tensor.shape), " needs ", bytes);
    HostTensor stored = room_for(tensor, bytes);
    std::ranges::copy(data, static_cast<char*>(stored.data()));
    return stored;
}

HostTensor TensorSource::read_external(const TensorProto& tensor, std::int64_t bytes) {
    const std::string_view location = entry_of(tensor, "location").value_or("");
    File file(resolve_inside_folder(model_path_, location));
    if (files_read_.insert(file.path()).second) {
        file_bytes_ += std::min(file.size(), max_external_bytes);
    }
    const std::int64_t offset = number_of(tensor, "offset", 0);
    const std::int64_t length = number_of(tensor, "length", bytes);
    require(length == bytes, "it has ", length, " bytes of external data, and its shape ", to_string(tensor.shape),
            " needs ", bytes);
    require(offset <= file.size() - bytes, "its external data ", net::quoted(location), " is cut short: ", file.size(),
            " bytes cannot hold ", bytes, " from offset ", offset);
    external_bytes_ += bytes;
    require(external_bytes_ <= max_external_bytes, "the model is too large: it has over ", max_external_bytes >> 30,
            " GiB of external data");
    require(external_bytes_ <= file_bytes_ + max_shared_bytes, "the model is too large: its tensors share over ",
            max_shared_bytes, " bytes of external data");
    HostTensor stored = room_for(tensor, bytes);
    file.seek(offset);
    file.read(stored.data(), bytes);
    return stored;
}

} // namespace convoy::net::onnx
