#include "fuzz/fuzzer/onnx_mutator.hpp"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <vector>

namespace convoy::fuzz {
namespace {

using Wire = protozero::pbf_wire_type;

/// The messages of onnx.proto, and what else a field's bytes can be.
enum class Kind { model, graph, node, attribute, tensor, port, type, tensor_type, shape, plain, name, other };

Kind kind_of(Kind parent, std::uint32_t number) {
    using enum Kind;
    struct Row {
        Kind parent;
        std::uint32_t number;
        Kind kind;
    };
    static constexpr Row rows[] = {
        {model, 7, graph},       {model, 8, plain}, {model, 14, plain},     {graph, 1, node},    {graph, 5, tensor},
        {graph, 11, port},       {graph, 12, port}, {node, 1, name},        {node, 2, name},     {node, 5, attribute},
        {attribute, 5, tensor},  {tensor, 8, name}, {attribute, 6, graph},  {tensor, 13, plain}, {port, 1, name},
        {tensor_type, 2, shape}, {port, 2, type},   {type, 1, tensor_type}, {shape, 1, plain}};
    for (const Row& row : rows) {
        if (row.parent == parent && row.number == number) {
            return row.kind;
        }
    }
    return other;
}

struct Field {
    std::uint32_t number = 0;
    Wire wire = Wire::length_delimited;
    Kind kind = Kind::other;
    std::int64_t integer = 0;
    float real = 0;
    std::string bytes;
    std::vector<Field> fields;

    bool is_message() const { return kind < Kind::name; }
};

Field parsed(std::string_view bytes, Kind kind, std::uint32_t number = 0) {
    Field message{.number = number, .kind = kind};
    for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
        const std::uint32_t tag = reader.tag();
        if (reader.wire_type() == Wire::varint) {
            message.fields.push_back({tag, Wire::varint, Kind::other, reader.get_int64()});
        } else if (reader.wire_type() == Wire::fixed32) {
            message.fields.push_back({tag, Wire::fixed32, Kind::other, 0, reader.get_float()});
        } else if (reader.wire_type() == Wire::fixed64) {
            reader.skip();
        } else if (kind == Kind::tensor && tag == 4) { // Unpacked, each value is a field to change.
            for (const float value : reader.get_packed_float()) {
                message.fields.push_back({tag, Wire::fixed32, Kind::other, 0, value});
            }
        } else if (kind == Kind::tensor && (tag == 5 || tag == 7)) {
            for (const std::int64_t value : reader.get_packed_int64()) {
                message.fields.push_back({tag, Wire::varint, Kind::other, value});
            }
        } else {
            const Field field{.number = tag, .kind = kind_of(kind, tag), .bytes = reader.get_string()};
            message.fields.push_back(field.is_message() ? parsed(field.bytes, field.kind, tag) : field);
        }
    }
    return message;
}

std::string written(const Field& message) {
    std::string bytes;
    protozero::pbf_writer writer(bytes);
    for (const Field& field : message.fields) {
        if (field.wire == Wire::varint) {
            writer.add_int64(field.number, field.integer);
        } else if (field.wire == Wire::fixed32) {
            writer.add_float(field.number, field.real);
        } else {
            writer.add_string(field.number, field.is_message() ? written(field) : field.bytes);
        }
    }
    return bytes;
}

/// Calls `action` with each field below the message, and with that field's parent.
template <class Action> void each_field(Field& message, const Action& action) {
    for (Field& field : message.fields) {
        action(message, field);
        each_field(field, action);
    }
}

Field* child(Field* message, std::uint32_t number) {
    for (std::size_t index = 0; message != nullptr && index < message->fields.size(); ++index) {
        if (message->fields[index].number == number) {
            return &message->fields[index];
        }
    }
    return nullptr;
}

class Mutator {
public:
    std::string mutated(std::string_view bytes, unsigned seed) {
        random_.seed(seed);
        Field model = parsed(bytes, Kind::model);
        remember(models_, model);
        if (below(6) == 0) {
            chain(model, models_[below(models_.size())]);
        }
        for (std::size_t count = 1 + below(2) * below(3); count > 0; --count) {
            change(model);
        }
        return written(model);
    }

private:
    std::size_t below(std::size_t count) { return random_() % count; }

    void remember(std::vector<Field>& pool, const Field& field) {
        constexpr std::size_t most = 512;
        (pool.size() < most ? pool.emplace_back() : pool[below(most)]) = field;
    }

    /// Small, or beside a power of two, where the limits are.
    std::int64_t some_integer() {
        constexpr int powers[] = {8, 12, 16, 20, 24, 24, 25, 31, 32, 34, 48, 62, 63};
        const std::uint64_t size =
            below(3) > 0 ? below(below(2) == 0 ? 5 : 20) : (1ULL << powers[below(std::size(powers))]) + below(3) - 1;
        return static_cast<std::int64_t>(below(5) == 0 ? -size : size);
    }

    float some_real() {
        constexpr float specials[] = {NAN, INFINITY, -INFINITY, 1e-30F, 3e38F, 0.5F, 1.5F};
        const auto whole = static_cast<float>(some_integer());
        return below(3) == 0 ? specials[below(std::size(specials))] : below(3) == 0 ? 1 / whole : whole;
    }

    void change(Field& model) {
        std::vector<std::pair<Field*, Field*>> all, numbers, names;
        each_field(model, [&](Field& parent, Field& field) {
            all.emplace_back(&parent, &field);
            const bool is_type = parent.kind == Kind::attribute && field.number == 20;
            if (field.wire != Wire::length_delimited && !is_type) {
                numbers.emplace_back(&parent, &field);
            } else if (field.kind == Kind::name) {
                names.emplace_back(&parent, &field);
            }
        });
        const auto& candidates = below(2) == 0 && !numbers.empty() ? numbers : all;
        if (candidates.empty()) {
            return;
        }
        const auto [parent, field] = candidates[below(candidates.size())];
        const auto position = parent->fields.begin() + (field - parent->fields.data());
        std::vector<Field>& peers = peers_[{parent->kind, field->number}];
        remember(peers, *field);
        const std::size_t choice = below(10);
        if (choice == 0) {
            parent->fields.erase(position);
        } else if (choice == 1 || (field->is_message() && choice < 6)) {
            parent->fields.insert(position, peers[below(peers.size())]);
        } else if (field->wire != Wire::length_delimited) {
            field->integer = some_integer();
            field->real = some_real();
        } else if (field->kind == Kind::name && choice < 9) {
            field->bytes = choice == 2 ? "" : names[below(names.size())].second->bytes;
        } else {
            *field = peers[below(peers.size())];
        }
    }

    /// The first input of `next` becomes the first output of `model`, whose outputs give way to those of `next`.
    void chain(Field& model, Field next) {
        Field *graph = child(&model, 7), *next_graph = child(&next, 7);
        const Field *output = child(child(graph, 12), 1), *input = child(child(next_graph, 11), 1);
        if (output == nullptr || input == nullptr) {
            return;
        }
        const std::string from = input->bytes, to = output->bytes;
        const auto suffix = static_cast<char>('A' + below(26));
        next_graph->fields.erase(std::ranges::find(next_graph->fields, 11U, &Field::number));
        each_field(*next_graph, [&](Field& /*parent*/, Field& field) {
            if (field.kind == Kind::name && !field.bytes.empty()) {
                field.bytes = field.bytes == from ? to : field.bytes + suffix;
            }
        });
        std::erase_if(graph->fields, [](const Field& field) { return field.number == 12; });
        graph->fields.insert(graph->fields.end(), next_graph->fields.begin(), next_graph->fields.end());
    }

    std::minstd_rand random_;
    std::vector<Field> models_;
    /// Fields of earlier models, by their place in the schema.
    std::map<std::pair<Kind, std::uint32_t>, std::vector<Field>> peers_;
};

} // namespace

std::string mutated_onnx(std::string_view model, unsigned seed) {
    static Mutator mutator;
    try {
        return mutator.mutated(model, seed);
    } catch (const protozero::exception&) {
        return {};
    }
}

} // namespace convoy::fuzz
