#pragma once

#include "support/testing.hpp"

#include <convoy/net/model.hpp>

#include <protozero/pbf_writer.hpp>

#include <variant>

namespace convoy::testing {

/// Writes small ONNX files. Methods that make a tensor return its name.
class ModelWriter {
public:
    using Names = std::vector<std::string>;
    using Attributes = std::vector<std::pair<std::string, std::variant<int, float, std::string, Shape>>>;

    /// A size of -1 is left open.
    std::string input(const Shape& shape) {
        const std::string name = fresh_name("input");
        std::string sizes;
        for (const std::int64_t size : shape) {
            sizes += field(1, size < 0 ? field(2, "open") : field(1, size));
        }
        graph_ += field(11, field(1, name) + field(2, field(1, field(1, 1) + field(2, sizes))));
        return name;
    }

    void output(const std::string& name) { graph_ += field(12, field(1, name)); }

    /// `rest` holds the fields of its values.
    std::string tensor(const Shape& shape, int type, const std::string& rest) {
        const std::string name = fresh_name("tensor");
        graph_ += field(5, repeated(1, shape) + field(2, type) + field(8, name) + rest);
        return name;
    }
    std::string floats(const HostTensor& values) {
        return tensor(values.shape(), values.dtype() == DType::float16 ? 10 : 1, field(9, bytes_of(values)));
    }
    std::string number(float value) { return floats(HostTensor(Shape(), std::vector{value})); }
    std::string integers(const Shape& values) { return tensor({std::ssize(values)}, 7, repeated(7, values)); }
    std::string external(const Shape& shape, const std::string& location, const std::string& offset = "0") {
        const auto entry = [](const char* key, const std::string& value) {
            return field(13, field(1, key) + field(2, value));
        };
        return tensor(shape, 1, entry("location", location) + entry("offset", offset) + field(14, 1));
    }

    /// The op may start with a domain and a dot. The node has its output's name.
    std::string node(const std::string& op, const Names& inputs, const Attributes& attributes = {},
                     std::string name = "") {
        name = name.empty() ? fresh_name(op) : name;
        const std::size_t dot = op.rfind('.');
        std::string message =
            field(2, name) + field(4, op.substr(dot + 1)) + (dot < op.size() ? field(7, op.substr(0, dot)) : "");
        for (const std::string& input : inputs) {
            message += field(1, input);
        }
        for (const auto& [key, value] : attributes) {
            message += field(5, field(1, key) + std::visit([](const auto& held) { return attribute(held); }, value));
        }
        graph_ += field(1, message);
        return name;
    }

    std::string bytes(int opset = 18) const { return field(1, 8) + field(7, graph_) + field(8, field(2, opset)); }

    Model load(const LoadOptions& options = {}) const {
        return load_model(folder.write("model.onnx", bytes()).string(), options);
    }

    static std::string bytes_of(const HostTensor& values) {
        return {static_cast<const char*>(values.data()), static_cast<std::size_t>(values.desc().span_bytes())};
    }
    static std::string field(std::uint32_t number, const std::string& content) {
        std::string out;
        protozero::pbf_writer(out).add_string(number, content);
        return out;
    }
    static std::string field(std::uint32_t number, std::int64_t value) {
        std::string out;
        protozero::pbf_writer(out).add_int64(number, value);
        return out;
    }

    TemporaryFolder folder;

private:
    static std::string repeated(std::uint32_t number, const Shape& values) {
        std::string out;
        for (const std::int64_t value : values) {
            out += field(number, value);
        }
        return out;
    }

    static std::string attribute(int value) { return field(3, value) + field(20, 2); }
    static std::string attribute(const std::string& word) { return field(4, word) + field(20, 3); }
    static std::string attribute(const Shape& values) { return repeated(8, values) + field(20, 7); }
    static std::string attribute(float value) {
        std::string out;
        protozero::pbf_writer(out).add_float(2, value);
        return out + field(20, 1);
    }

    std::string fresh_name(const std::string& stem) { return stem + std::to_string(names_++); }

    std::string graph_;
    int names_ = 0;
};

} // namespace convoy::testing
