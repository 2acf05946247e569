#include "import/onnx/proto.hpp"

#include "io/file.hpp"

#include <protozero/pbf_reader.hpp>

#include <algorithm>
#include <bit>

namespace convoy::net::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are read in the file's byte order");

using Wire = protozero::pbf_wire_type;

template <class... Parts> [[noreturn]] void refuse(const Parts&... parts) { fail(ErrorKind::bad_file, parts...); }

/// The current field of a message. Protozero trusts its caller about wire types, so each getter checks that.
class Field {
public:
    explicit Field(std::string_view message) : reader_(message.data(), message.size()) {}

    bool next() {
        if (std::exchange(unread_, true)) {
            reader_.skip();
        }
        return reader_.next();
    }
    std::uint32_t number() const { return reader_.tag(); }

    std::int64_t integer() { return take(Wire::varint).get_int64(); }
    std::int32_t enumerator() { return take(Wire::varint).get_int32(); }
    std::string_view bytes() {
        const protozero::data_view view = take(Wire::length_delimited).get_view();
        return {view.data(), view.size()};
    }

    // A repeated number may be packed or not. These call `action` with the bits of each.

    template <class Action> void each_integer(const Action& action) {
        if (reader_.wire_type() == Wire::varint) {
            return action(integer());
        }
        for (const std::int64_t value : take(Wire::length_delimited).get_packed_int64()) {
            action(value);
        }
    }
    template <class Action> void each_fixed32(const Action& action) {
        if (reader_.wire_type() == Wire::fixed32) {
            return action(take(Wire::fixed32).get_fixed32());
        }
        for (const std::uint32_t bits : take(Wire::length_delimited).get_packed_fixed32()) {
            action(bits);
        }
    }
    template <class Action> void each_fixed64(const Action& action) {
        if (reader_.wire_type() == Wire::fixed64) {
            return action(take(Wire::fixed64).get_fixed64());
        }
        for (const std::uint64_t bits : take(Wire::length_delimited).get_packed_fixed64()) {
            action(bits);
        }
    }

private:
    protozero::pbf_reader& take(Wire wire) {
        if (reader_.wire_type() != wire) {
            refuse("is damaged or is not an ONNX model: field ", number(), " of a message has the wrong type");
        }
        unread_ = false;
        return reader_;
    }

    protozero::pbf_reader reader_;
    bool unread_ = false;
};

/// Field numbers are those of onnx.proto.
class Parser {
public:
    ModelProto model(std::string_view message) {
        ModelProto result;
        bool has_graph = false;
        for (Field field(message); field.next();) {
            if (field.number() == 7) {
                read_graph(field.bytes(), result.graph);
                has_graph = true;
            } else if (field.number() == 8) {
                read_opset(field.bytes(), result);
            } else if (field.number() == 14) {
                append(result.metadata, entry(field.bytes()), "metadata entries");
            }
        }
        if (!has_graph) {
            refuse("is cut short or is not an ONNX model: it has no graph");
        }
        if (result.opset == 0) {
            refuse("is cut short or damaged: it names no opset");
        }
        return result;
    }

    TensorProto tensor(std::string_view message) {
        TensorProto result{.message = message};
        for (Field field(message); field.next();) {
            switch (field.number()) {
            case 1: field.each_integer([&](std::int64_t size) { append(result.shape, size, "axes"); }); break;
            case 2: result.type = ElementType{field.enumerator()}; break;
            case 8: result.name = field.bytes(); break;
            case 9: result.raw = field.bytes(); break;
            case 13: append(result.external, entry(field.bytes()), "external-data entries"); break;
            case 14: result.is_external = field.integer() == 1; break;
            default: break;
            }
        }
        return result;
    }

private:
    /// An entry can take two bytes of the file and a hundred of memory, hence the limits.
    template <class T>
    void append(std::vector<T>& list, T item, const char* what, std::size_t limit = max_list_length) {
        if (list.size() >= limit) {
            refuse("is too large: it has over ", limit, ' ', what);
        }
        if (++entries_ > max_list_entries) {
            refuse("is too large: its lists have over ", max_list_entries, " entries in all");
        }
        list.push_back(std::move(item));
    }

    /// The last field of that number, which holds text or a message.
    static std::optional<std::string_view> member(std::string_view message, std::uint32_t number) {
        std::optional<std::string_view> found;
        for (Field field(message); field.next();) {
            found = field.number() == number ? field.bytes() : found;
        }
        return found;
    }

    static std::int64_t integer_member(std::string_view message, std::uint32_t number, std::int64_t value) {
        for (Field field(message); field.next();) {
            value = field.number() == number ? field.integer() : value;
        }
        return value;
    }

    static Entries::value_type entry(std::string_view message) {
        return {member(message, 1).value_or(""), member(message, 2).value_or("")};
    }

    static void read_opset(std::string_view message, ModelProto& model) {
        if (const std::string_view domain = member(message, 1).value_or(""); domain.empty() || domain == "ai.onnx") {
            model.opset = std::max(model.opset, integer_member(message, 2, 0));
        } else if (domain == own_domain) {
            model.own_opset = std::max(model.own_opset, integer_member(message, 2, 0));
        }
    }

    void read_graph(std::string_view message, GraphProto& graph) {
        for (Field field(message); field.next();) {
            switch (field.number()) {
            case 1: append(graph.nodes, node(field.bytes()), "nodes", max_nodes); break;
            case 5: append(graph.initializers, tensor(field.bytes()), "initializers"); break;
            case 11: append(graph.inputs, port(field.bytes()), "inputs"); break;
            case 12: append(graph.outputs, port(field.bytes()), "outputs"); break;
            case 15: fail(ErrorKind::unsupported, "sparse initializers are not supported");
            default: break;
            }
        }
    }

    NodeProto node(std::string_view message) {
        NodeProto result;
        for (Field field(message); field.next();) {
            switch (field.number()) {
            case 1: append(result.inputs, field.bytes(), "inputs to a node"); break;
            case 2: append(result.outputs, field.bytes(), "outputs of a node"); break;
            case 3: result.name = field.bytes(); break;
            case 4: result.op = field.bytes(); break;
            case 5: append(result.attributes, attribute(field.bytes()), "attributes on a node", 256); break;
            case 7: result.domain = field.bytes(); break;
            default: break;
            }
        }
        for (const AttributeProto& attribute : result.attributes) {
            if (attribute.graph) {
                capture(*attribute.graph, result.captured);
            }
        }
        return result;
    }

    std::shared_ptr<const GraphProto> nested_graph(std::string_view message) {
        if (++depth_ > max_graph_depth) {
            refuse("is too deep: its graphs nest over ", max_graph_depth, " times");
        }
        const auto graph = std::make_shared<GraphProto>();
        read_graph(message, *graph);
        --depth_;
        return graph;
    }

    void capture(const GraphProto& graph, std::vector<std::string_view>& captured) {
        std::vector<std::string_view> own = graph.defined_names();
        std::ranges::sort(own);
        const auto note = [&](std::string_view name) {
            if (!name.empty() && !std::ranges::binary_search(own, name)) {
                append(captured, name, "inputs to a nested graph");
            }
        };
        for (const NodeProto& inner : graph.nodes) {
            std::ranges::for_each(inner.inputs, note);
            std::ranges::for_each(inner.captured, note);
        }
        std::ranges::for_each(graph.outputs, note, &PortProto::name);
    }

    AttributeProto attribute(std::string_view message) {
        AttributeProto result;
        const char* const what = "numbers in an attribute";
        for (Field field(message); field.next();) {
            switch (field.number()) {
            case 1: result.name = field.bytes(); break;
            case 2:
            case 7:
                field.each_fixed32([&](auto bits) { append(result.reals, std::bit_cast<float>(bits), what); });
                break;
            case 3:
            case 8: field.each_integer([&](std::int64_t value) { append(result.integers, value, what); }); break;
            case 4:
            case 5: result.bytes = field.bytes(); break;
            case 6: result.graph = nested_graph(field.bytes()); break;
            case 20: result.type = AttributeProto::Type{field.enumerator()}; break;
            default: break;
            }
        }
        return result;
    }

    PortProto port(std::string_view message) {
        const std::string_view tensor_type = member(member(message, 2).value_or(""), 1).value_or("");
        PortProto result{member(message, 1).value_or(""), static_cast<ElementType>(integer_member(tensor_type, 1, 0))};
        if (const std::optional<std::string_view> shape = member(tensor_type, 2)) {
            Shape sizes;
            for (Field field(*shape); field.next();) {
                if (field.number() == 1) {
                    const std::int64_t size = integer_member(field.bytes(), 1, PortProto::open_size);
                    append(sizes, std::max(size, PortProto::open_size), "axes");
                }
            }
            result.shape = std::move(sizes);
        }
        return result;
    }

    std::size_t entries_ = 0;
    int depth_ = 0;
};

template <class Parse> auto guarded(const Parse& parse) {
    try {
        return parse();
    } catch (const protozero::end_of_buffer_exception&) {
        refuse("is cut short or is not an ONNX model: a field runs past its end");
    } catch (const protozero::exception& error) {
        refuse("is damaged or is not an ONNX model: ", error.what());
    }
}

} // namespace

std::vector<std::string_view> GraphProto::defined_names() const {
    std::vector<std::string_view> names;
    std::ranges::transform(initializers, std::back_inserter(names), &TensorProto::name);
    std::ranges::transform(inputs, std::back_inserter(names), &PortProto::name);
    for (const NodeProto& node : nodes) {
        names.insert(names.end(), node.outputs.begin(), node.outputs.end());
    }
    return names;
}

ModelProto parse_model(std::string_view bytes) {
    if (bytes.starts_with("version https://git-lfs")) {
        refuse("is a Git LFS pointer, not the model; fetch it with git lfs pull");
    }
    return guarded([&] { return Parser().model(bytes); });
}

TensorProto parse_tensor(std::string_view bytes) {
    return guarded([&] { return Parser().tensor(bytes); });
}

std::vector<char> listed_values(const TensorProto& tensor, std::int64_t element_bytes) {
    std::uint32_t number = 5;
    switch (tensor.type) {
    case ElementType::float32: number = 4; break;
    case ElementType::int64: number = 7; break;
    case ElementType::float64: number = 10; break;
    case ElementType::uint32:
    case ElementType::uint64: number = 11; break;
    default: break;
    }
    return guarded([&] {
        std::vector<char> bytes;
        const auto add = [&](std::uint64_t bits) {
            const auto* first = reinterpret_cast<const char*>(&bits);
            bytes.insert(bytes.end(), first, first + element_bytes);
        };
        for (Field field(tensor.message); field.next();) {
            if (field.number() == number) {
                number == 4    ? field.each_fixed32(add)
                : number == 10 ? field.each_fixed64(add)
                               : field.each_integer(add);
            }
        }
        return bytes;
    });
}

} // namespace convoy::net::onnx
