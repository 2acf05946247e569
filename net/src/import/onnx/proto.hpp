#pragma once

#include <convoy/core/tensor_desc.hpp>

#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

/// The parts of ONNX's messages that the reader uses. Every view points into the file's bytes.
namespace convoy::net::onnx {

inline constexpr std::int64_t max_file_bytes = (std::int64_t{1} << 31) - 1; ///< Protobuf's own limit.
inline constexpr std::size_t max_nodes = 1 << 16;
/// Of a graph's initializers, inputs or outputs, a node's inputs or outputs, and so on.
inline constexpr std::size_t max_list_length = 1 << 18;
/// Of all such lists together.
inline constexpr std::size_t max_list_entries = 1 << 21;
inline constexpr int max_graph_depth = 8;

/// The domain of the ops that ONNX lacks.
inline constexpr std::string_view own_domain = "ai.convoy";

/// By ONNX's numbers. Files may hold others.
enum class ElementType : std::int32_t {
    float32 = 1,
    uint8 = 2,
    int8 = 3,
    uint16 = 4,
    int16 = 5,
    int32 = 6,
    int64 = 7,
    boolean = 9,
    float16 = 10,
    float64 = 11,
    uint32 = 12,
    uint64 = 13,
    bfloat16 = 16,
};

using Entries = std::vector<std::pair<std::string_view, std::string_view>>;

struct TensorProto {
    std::string_view name;
    ElementType type{};
    Shape shape;
    std::optional<std::string_view> raw;
    bool is_external = false;
    Entries external;
    std::string_view message; ///< For `listed_values`.
};

struct GraphProto;

struct AttributeProto {
    enum class Type { real = 1, integer = 2, word = 3, tensor = 4, graph = 5, reals = 6, integers = 7 };

    std::string_view name;
    Type type{};
    std::string_view bytes; ///< A word, or the message of a tensor.
    std::shared_ptr<const GraphProto> graph;
    std::vector<float> reals;
    std::vector<std::int64_t> integers;
};

struct NodeProto {
    std::string_view name, op, domain;
    std::vector<std::string_view> inputs, outputs; ///< An empty name is an optional one left out.
    std::vector<AttributeProto> attributes;
    std::vector<std::string_view> captured; ///< What the graphs among its attributes read from outside them.
};

struct PortProto {
    static constexpr std::int64_t open_size = -1;

    std::string_view name;
    ElementType type{};         ///< Zero unless it is a tensor.
    std::optional<Shape> shape; ///< May hold `open_size`.
};

struct GraphProto {
    std::vector<NodeProto> nodes;
    std::vector<TensorProto> initializers;
    std::vector<PortProto> inputs, outputs;

    /// Of its initializers, its inputs and its nodes' outputs.
    std::vector<std::string_view> defined_names() const;
};

struct ModelProto {
    std::int64_t opset = 0;     ///< The highest that it imports of the standard domain.
    std::int64_t own_opset = 0; ///< The same of `own_domain`.
    GraphProto graph;
    Entries metadata;
};

// These throw `bad_file`.

ModelProto parse_model(std::string_view bytes);
TensorProto parse_tensor(std::string_view bytes);
/// The values of a tensor that has no raw data, as the little-endian bytes that it would hold.
std::vector<char> listed_values(const TensorProto& tensor, std::int64_t element_bytes);

} // namespace convoy::net::onnx
