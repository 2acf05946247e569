#include "io/file.hpp"

#include <convoy/net/npy.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

namespace convoy {
namespace {

using net::File;

static_assert(std::endian::native == std::endian::little);
constexpr std::string_view magic = "\x93NUMPY";
constexpr std::uint32_t max_header_bytes = 1 << 16;
constexpr std::size_t written_header_bytes = 256;

/// The header's dictionary, without spaces and with one kind of quote, and the bytes that follow it.
std::pair<std::string, std::int64_t> read_dictionary(File& file) {
    const std::int64_t size = file.size();
    std::array<char, 8> start{};
    if (file.read_some(start.data(), start.size()) < 8 || std::string_view(start.data(), magic.size()) != magic) {
        file.refuse("is not a .npy file");
    }
    const int version = static_cast<unsigned char>(start[6]);
    if (version < 1 || version > 3) {
        file.refuse("has .npy version ", version, ", and versions 1 to 3 are supported");
    }
    const std::int64_t length_bytes = version == 1 ? 2 : 4;
    std::uint32_t length = 0;
    file.read(&length, length_bytes);
    if (length > max_header_bytes) {
        file.refuse("has a header of ", length, " bytes, over the limit of ", max_header_bytes);
    }
    std::string dictionary(length, ' ');
    file.read(dictionary.data(), length);
    std::erase(dictionary, ' ');
    std::replace(dictionary.begin(), dictionary.end(), '"', '\'');
    return {dictionary, size - 8 - length_bytes - length};
}

std::string_view field(const File& file, std::string_view dictionary, std::string_view key, const char* ends) {
    const std::string label = text("'", key, "':");
    const std::size_t start = dictionary.find(label);
    const std::size_t end = start == dictionary.npos ? start : dictionary.find_first_of(ends, start);
    if (end == dictionary.npos) {
        file.refuse("has no '", key, "' in its header");
    }
    return dictionary.substr(start + label.size(), end - start - label.size());
}

Shape parse_shape(const File& file, std::string_view tuple) {
    Shape shape;
    bool valid = tuple.starts_with('(');
    const char* const end = tuple.data() + tuple.size();
    for (const char* at = tuple.data() + 1; valid && at < end;) {
        const auto [stop, error] = std::from_chars(at, end, shape.emplace_back());
        valid = error == std::errc{} && (stop == end || *stop == ',');
        at = stop == end ? end : stop + 1;
    }
    if (!valid) {
        file.refuse("has a malformed shape, ", net::quoted(tuple));
    }
    return shape;
}

/// Leaves the file at its first value.
Shape read_header(File& file) {
    const auto [dictionary, data_bytes] = read_dictionary(file);
    if (std::string type(field(file, dictionary, "descr", ",}")); type != "'<f4'") {
        std::erase(type, '\'');
        file.refuse("holds values of type ", net::quoted(type), "; save them as float32 ('<f4')");
    }
    if (field(file, dictionary, "fortran_order", ",}") != "False") {
        file.refuse("is in Fortran order; save numpy.ascontiguousarray of it");
    }
    Shape shape = parse_shape(file, field(file, dictionary, "shape", ")"));
    std::int64_t bytes = 0;
    try {
        bytes = element_count(shape) * size_of(DType::float32);
    } catch (const Error& error) {
        file.refuse(error.what());
    }
    if (bytes != data_bytes) {
        file.refuse("has ", data_bytes, " bytes of values, and its shape ", to_string(shape), " needs ", bytes);
    }
    return shape;
}

/// Of one length for every shape, so that it can be rewritten as the file grows.
void write_header(File& file, const Shape& shape) {
    std::string header = text(magic, '\1', '\0', static_cast<char>(written_header_bytes - 10), '\0',
                              "{'descr': '<f4', 'fortran_order': False, 'shape': (");
    for (const std::int64_t size : shape) {
        header += text(size, ", ");
    }
    header += "), }";
    header.resize(written_header_bytes, ' ');
    header.back() = '\n';
    file.write(header.data(), written_header_bytes);
}

HostTensor read_values(File& file, Shape shape) {
    HostTensor values(DType::float32, std::move(shape));
    file.read(values.data(), values.desc().span_bytes());
    return values;
}

std::int64_t write_values(File& file, const HostTensor& values) {
    const HostTensor floats = values.converted(DType::float32);
    file.write(floats.data(), floats.desc().span_bytes());
    return floats.desc().span_bytes();
}

} // namespace

HostTensor read_npy(const std::string& path) {
    File file(path);
    return read_values(file, read_header(file));
}

void write_npy(const std::string& path, const HostTensor& values) {
    require(bool(values), path, ": the tensor to write is unset");
    detail::FileReplacement replacement(path);
    File file(path, replacement);
    write_header(file, values.shape());
    write_values(file, values);
    replacement.commit();
}

struct NpyReader::Impl {
    File file;
    Shape shape = read_header(file);
    std::int64_t frames_read = 0;
};

NpyReader::NpyReader(const std::string& path) : impl_(new Impl{File(path)}) {
    if (impl_->shape.empty()) {
        impl_->file.refuse("holds a single number, not frames");
    }
}
NpyReader::NpyReader(NpyReader&&) noexcept = default;
NpyReader& NpyReader::operator=(NpyReader&&) noexcept = default;
NpyReader::~NpyReader() = default;

const Shape& NpyReader::shape() const { return impl_->shape; }

HostTensor NpyReader::next() {
    if (impl_->frames_read == impl_->shape[0]) {
        return {};
    }
    ++impl_->frames_read;
    Shape frame = impl_->shape;
    frame[0] = 1;
    return read_values(impl_->file, std::move(frame));
}

struct NpyWriter::Impl {
    explicit Impl(const std::string& path) : replacement(path), file(path, replacement) {}

    detail::FileReplacement replacement;
    File file;
    Shape shape = {0};
    bool started = false;
    std::int64_t end = written_header_bytes;
};

NpyWriter::NpyWriter(const std::string& path) : impl_(std::make_unique<Impl>(path)) {
    write_header(impl_->file, impl_->shape);
    if (!impl_->replacement.keeps_content()) {
        impl_->replacement.commit();
    }
}
NpyWriter::NpyWriter(NpyWriter&&) noexcept = default;
NpyWriter& NpyWriter::operator=(NpyWriter&&) noexcept = default;
NpyWriter::~NpyWriter() = default;

void NpyWriter::append(const HostTensor& frames) {
    auto& [replacement, file, shape, started, end] = *impl_;
    require(bool(frames), file.path(), ": the tensor to write is unset");
    Shape grown = frames.shape().empty() ? Shape{1} : frames.shape();
    require(!started || std::equal(shape.begin() + 1, shape.end(), grown.begin() + 1, grown.end()), file.path(),
            ": cannot stack ", to_string(grown), " on ", to_string(shape));
    grown[0] += shape[0];
    file.seek(end);
    try {
        end += write_values(file, frames);
    } catch (const Error&) {
        file.truncate(end); // A full disk leaves part of a frame.
        throw;
    }
    shape = grown;
    started = true;
    file.seek(0);
    write_header(file, shape);
    replacement.commit();
}

} // namespace convoy
