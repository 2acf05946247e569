#include "import/onnx/reader.hpp"

#include "import/onnx/heads/heads.hpp"
#include "import/onnx/heads/picture_conventions.hpp"
#include "import/onnx/heads/selection.hpp"
#include "import/onnx/layer_weights.hpp"
#include "import/onnx/lower/attention.hpp"
#include "import/onnx/lower/lowering.hpp"
#include "import/onnx/node_order.hpp"
#include "io/file.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace convoy::net::onnx {
namespace {

constexpr std::int64_t first_opset = 7;
constexpr std::int64_t last_opset = 29;
constexpr std::int64_t last_own_opset = 1;
constexpr std::size_t longest_name = 200;
constexpr std::size_t most_listed_refusals = 100;

const Lowering* lowering_of(const NodeProto& node) {
    static const std::vector<Lowering> all = [] {
        std::vector<Lowering> joined;
        for (const auto family :
             {layer_lowerings, arithmetic_lowerings, normalisation_lowerings, movement_lowerings, sampling_lowerings}) {
            std::ranges::copy(family(), std::back_inserter(joined));
        }
        return joined;
    }();
    const std::string_view domain = node.domain == "ai.onnx" ? "" : node.domain;
    const auto found =
        std::ranges::find_if(all, [&](const Lowering& row) { return row.op == node.op && row.domain == domain; });
    return found == all.end() ? nullptr : &*found;
}

bool is_choice(const NodeProto& node) { return node.op == "If" && (node.domain.empty() || node.domain == "ai.onnx"); }

/// "Conv" or "com.microsoft.FusedConv", fit for a message.
std::string op_of(const NodeProto& node) {
    const std::string shown = net::quoted(text(node.domain, node.domain.empty() ? "" : ".", node.op));
    return shown.substr(1, shown.size() - 2);
}

/// A name for the graph, which later messages show as it is.
std::string plain_name(std::string_view name) {
    std::string plain(name.substr(0, longest_name));
    std::ranges::replace_if(
        plain, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }, '?');
    return plain;
}

/// What a model has that cannot run, for one error that lists it all.
class Refusals {
public:
    void add(const NodeProto& node, const std::string& variant) {
        const auto key = std::pair(op_of(node), variant);
        if (entries_.size() < most_listed_refusals || entries_.contains(key)) {
            ++entries_.try_emplace(key, Entry{name_of(node)}).first->second.count;
        }
    }

    void throw_if_any() const {
        std::string list;
        for (const auto& [key, entry] : entries_) {
            list += text(list.empty() ? "" : "; ", key.first, " (node ", net::quoted(entry.first_node),
                         entry.count > 1 ? text(" and ", entry.count - 1, " more") : "", key.second.empty() ? "" : ": ",
                         key.second, ")");
        }
        if (!list.empty()) {
            unsupported("unsupported ops: ", list, entries_.size() == most_listed_refusals ? "; ..." : "");
        }
    }

private:
    struct Entry {
        std::string_view first_node;
        std::size_t count = 0;
    };
    std::map<std::pair<std::string, std::string>, Entry> entries_;
};

class GraphReader {
public:
    GraphReader(const ModelProto& model, const LoadOptions& options, TensorSource& source, Graph& graph)
        : model_(model), options_(options), graph_(graph), source_(source), builder_(graph, source_),
          nodes_(needed_nodes(model.graph)) {
        for (const TensorProto& tensor : model.graph.initializers) {
            initializers_.emplace(tensor.name, &tensor);
        }
    }

    /// With `candidates`, the first outputs are their parts, which become one.
    void read(const std::optional<Candidates>& candidates) {
        survey(model_.graph, nodes_);
        if (candidates) {
            leave_out_of_hash(*candidates);
        }
        try {
            add_inputs();
            std::ranges::for_each(nodes_, [&](const NodeProto* node) { add_node(*node); });
        } catch (const Error&) {
            refusals_.throw_if_any(); // Mending the other fault would not help.
            throw;
        }
        refusals_.throw_if_any();
        std::vector<Term> parts;
        if (candidates) {
            const std::string name = plain_name(candidates->name);
            builder_.set_name(name);
            for (const std::string_view part : candidates->parts()) {
                parts.push_back(term_named(part));
            }
            graph_.output(name, builder_.value_of(candidates->joined(builder_, parts)));
        }
        for (const PortProto& output : std::span(model_.graph.outputs).subspan(parts.size())) {
            graph_.output(plain_name(output.name), builder_.value_of(term_named(output.name)));
        }
    }

    std::uint64_t weights_hash() const { return weights_.hash(); }

private:
    /// The fingerprint that profiles store covers only the layers of such a model's boxes and scores.
    void leave_out_of_hash(const Candidates& candidates) {
        GraphProto cut = model_.graph;
        cut.outputs = {{candidates.boxes}, {candidates.scores}};
        unhashed_.insert(nodes_.begin(), nodes_.end());
        for (const NodeProto* node : needed_nodes(cut)) {
            unhashed_.erase(&model_.graph.nodes[node - cut.nodes.data()]);
        }
    }

    /// Unknown ops are listed before anything else can fail.
    void survey(const GraphProto& graph, const std::vector<const NodeProto*>& nodes) {
        for (const NodeProto* node : nodes) {
            if (lowering_of(*node) == nullptr && !is_choice(*node)) {
                refusals_.add(*node, "");
            }
            read_names_.insert(node->inputs.begin(), node->inputs.end());
            read_names_.insert(node->captured.begin(), node->captured.end());
        }
        for (const PortProto& output : graph.outputs) {
            read_names_.insert(output.name);
        }
        read_names_.erase("");
    }

    void add_inputs() {
        for (const PortProto& port : model_.graph.inputs) {
            if (initializers_.contains(port.name)) {
                continue;
            }
            try {
                builder_.set_name(plain_name(port.name));
                require(terms_.emplace(port.name, input_for(port)).second, "it is defined twice");
            } catch (const Error& error) {
                fail(error.kind(), "input ", net::quoted(port.name), ": ", error.what());
            }
        }
        for (const auto& [name, shape] : options_.input_shapes) {
            require(terms_.contains(name), "the model has no input ", net::quoted(name));
        }
    }

    /// TensorFlow's models take [N, H, W, C] and transpose it. Here they take what every model does.
    bool is_channels_last(const PortProto& port, const Shape& shape) const {
        const auto is_side = [](std::int64_t size) { return size == PortProto::open_size || size > 4; };
        const auto moves_channels = [&](const NodeProto* node) {
            if (node->op == "Reshape") { // It is enough for a single channel.
                return shape[3] == 1 && !node->inputs.empty() && node->inputs[0] == port.name;
            }
            return node->op == "Transpose" && !node->attributes.empty() &&
                   node->attributes[0].integers == Shape{0, 3, 1, 2};
        };
        return shape.size() == 4 && (shape[3] == 1 || shape[3] == 3 || shape[3] == 4) && is_side(shape[1]) &&
               is_side(shape[2]) && graph_.inputs().empty() &&
               !options_.input_shapes.contains(std::string(port.name)) && std::ranges::any_of(nodes_, moves_channels);
    }

    Term input_for(const PortProto& port) {
        if (port.type == ElementType{}) {
            unsupported("only tensors are supported");
        }
        const auto given = options_.input_shapes.find(std::string(port.name));
        const bool is_given = given != options_.input_shapes.end();
        Shape shape = port.shape.value_or(Shape(is_given ? given->second.size() : 4, PortProto::open_size));
        require(shape.size() <= max_rank, "it has over ", max_rank, " axes");
        const bool channels_last = is_channels_last(port, shape);
        if (channels_last) {
            shape = {shape[0], shape[3], shape[1], shape[2]};
        }
        if (is_given) {
            require(given->second.size() == shape.size(), "it has ", shape.size(), " axes, unlike ",
                    to_string(given->second));
            std::ranges::transform(shape, given->second, shape.begin(), [](std::int64_t own, std::int64_t size) {
                return own == PortProto::open_size ? size : own;
            });
        } else {
            settle(shape);
        }
        const Term input = builder_.input(shape, port.type);
        return channels_last ? builder_.transpose(input, {0, 2, 3, 1}) : input;
    }

    /// Fills in the sizes that the file leaves open, and applies those that the caller asks for.
    void settle(Shape& shape) const {
        const bool is_first = graph_.inputs().empty();
        const auto fill = [&](std::size_t axis, std::int64_t size) {
            shape[axis] = shape[axis] == PortProto::open_size && size > 0 ? size : shape[axis];
        };
        if (!shape.empty()) {
            fill(0, options_.batch);
            if (is_first && options_.batch != 1 && shape[0] != options_.batch) {
                unsupported("its batch is fixed at ", shape[0], ", so it cannot be ", options_.batch);
            }
        }
        if (shape.size() == 4) {
            fill(1, 3);
            for (const auto& [axis, wanted, fallback] : {std::tuple(2, options_.height, options_.open_height),
                                                         std::tuple(3, options_.width, options_.open_width)}) {
                if (wanted > 0 && is_first) {
                    shape[axis] = wanted;
                }
                fill(axis, wanted > 0 ? wanted : fallback);
            }
        }
        if (std::ranges::count(shape, PortProto::open_size) > 0) {
            unsupported("its shape ", to_string(shape),
                        " has open sizes, shown as -1, which neither an option nor an input has fixed");
        }
    }

    /// Unset when the node that makes it was refused.
    const Term& term_named(std::string_view name) {
        const auto [entry, is_new] = terms_.try_emplace(name);
        if (const auto stored = initializers_.find(name); is_new && stored != initializers_.end()) {
            entry->second = source_.read(*stored->second);
        }
        return entry->second;
    }

    void add_node(const NodeProto& node) {
        const Lowering* lowering = lowering_of(node);
        const std::string name = plain_name(name_of(node));
        try {
            std::vector<Term> inputs;
            for (const std::string_view input : node.inputs) {
                inputs.push_back((lowering == nullptr && !is_choice(node)) || input.empty() ? Term()
                                                                                            : term_named(input));
                if (!input.empty() && !inputs.back()) {
                    return;
                }
            }
            if (!unhashed_.contains(&node)) {
                weights_.add(node, terms_);
            }
            NodeReader reader(node, std::move(inputs), model_.opset);
            if (is_choice(node)) {
                keep_outputs(node, chosen_branch(node, reader.known(0, "condition")));
            } else if (lowering != nullptr) {
                builder_.set_name(name);
                const Term first = lowering->lower(builder_, reader);
                reader.refuse_unread();
                reader.more_outputs.insert(reader.more_outputs.begin(), first);
                keep_outputs(node, reader.more_outputs);
                if (Term fused = attention_.fused(node)) {
                    keep_outputs(node, {std::move(fused)});
                }
            }
        } catch (const Error& error) {
            std::string_view cause = error.what();
            cause.remove_prefix(cause.starts_with(name + ": ") ? name.size() + 2 : 0);
            if (error.kind() != ErrorKind::unsupported) {
                fail(error.kind(), "node ", net::quoted(name), " (", op_of(node), "): ", cause);
            }
            refusals_.add(node, std::string(cause));
        }
    }

    /// Exporters write an If where an op depends on a size that they left open.
    std::vector<Term> chosen_branch(const NodeProto& node, const Term& condition) {
        require(condition.elements() == 1, "its condition is not a single value");
        const std::string_view wanted = condition.constant.get(0) != 0 ? "then_branch" : "else_branch";
        const auto attribute = std::ranges::find(node.attributes, wanted, &AttributeProto::name);
        require(attribute != node.attributes.end() && attribute->graph, "its attribute ", wanted, " is missing");
        const GraphProto& branch = *attribute->graph;
        require(branch.inputs.empty() && branch.outputs.size() == node.outputs.size(), "its ", wanted,
                " has inputs, or another number of outputs");
        const std::vector<std::string_view> own_names = branch.defined_names();
        for (const std::string_view name : own_names) {
            require(name.empty() || (!terms_.contains(name) && !initializers_.contains(name)), "the tensor ",
                    net::quoted(name), " is defined twice");
        }
        const std::vector<const NodeProto*> nodes = needed_nodes(branch, node.captured);
        survey(branch, nodes);
        for (const TensorProto& tensor : branch.initializers) {
            terms_[tensor.name] = source_.read(tensor);
        }
        std::ranges::for_each(nodes, [&](const NodeProto* inner) { add_node(*inner); });
        std::vector<Term> outputs(branch.outputs.size());
        std::ranges::transform(branch.outputs, outputs.begin(),
                               [&](const PortProto& port) { return term_named(port.name); });
        std::ranges::for_each(own_names, [&](std::string_view name) { terms_.erase(name); });
        return outputs;
    }

    void keep_outputs(const NodeProto& node, const std::vector<Term>& outputs) {
        for (std::size_t index = 0; index < node.outputs.size(); ++index) {
            if (index < outputs.size()) {
                terms_[node.outputs[index]] = outputs[index];
            } else if (read_names_.contains(node.outputs[index])) {
                unsupported("output ", index);
            }
        }
    }

    const ModelProto& model_;
    const LoadOptions& options_;
    Graph& graph_;
    TensorSource& source_;
    Builder builder_;
    std::vector<const NodeProto*> nodes_;
    std::unordered_map<std::string_view, const TensorProto*> initializers_;
    Terms terms_;
    std::unordered_set<std::string_view> read_names_;
    Refusals refusals_;
    LayerWeights weights_;
    AttentionFinder attention_{builder_, terms_, model_.opset};
    std::unordered_set<const NodeProto*> unhashed_;
};

void replace_outputs(GraphProto& graph, const std::vector<std::string_view>& names) {
    const std::vector<std::string_view> defined = graph.defined_names();
    graph.outputs.clear();
    for (const std::string_view name : names) {
        require(!name.empty() && std::ranges::count(defined, name) > 0, "the model has no tensor ", net::quoted(name));
        graph.outputs.push_back({name});
    }
}

Model model_from(const std::string& path, ModelProto& proto, const LoadOptions& options) {
    if (proto.opset < first_opset || proto.opset > last_opset) {
        unsupported("its opset is ", proto.opset, ", and those from ", first_opset, " to ", last_opset,
                    " are supported");
    }
    if (proto.own_opset > last_own_opset) {
        unsupported("its version of ", own_domain, " is ", proto.own_opset, ", and this release reads up to ",
                    last_own_opset);
    }
    require(!proto.graph.outputs.empty(), "the graph has no output");
    TensorSource source(path);
    std::optional<Candidates> candidates;
    if (!options.end_at.empty()) {
        replace_outputs(proto.graph, {options.end_at.begin(), options.end_at.end()});
    } else if (options.decoder != Decoder::none && (candidates = find_candidates(proto.graph, source))) {
        std::vector<std::string_view> outputs = candidates->parts();
        std::ranges::copy(candidates->other_outputs, std::back_inserter(outputs));
        replace_outputs(proto.graph, outputs);
    }
    Model model;
    GraphReader reader(proto, options, source, model.graph);
    reader.read(candidates);
    model.weights_hash = reader.weights_hash();
    model.data_files.assign(source.files_read().begin(), source.files_read().end());
    if (!model.graph.inputs().empty()) {
        if (const Shape shape = model.graph.shape(model.graph.inputs()[0].value); shape.size() == 4) {
            model.input = {.width = shape[3], .height = shape[2], .channels = shape[1]};
        }
    }
    const auto first_input = std::ranges::find_if(proto.graph.inputs, [&](const PortProto& port) {
        return !model.graph.inputs().empty() && plain_name(port.name) == model.graph.inputs()[0].name;
    });
    if (first_input != proto.graph.inputs.end() && first_input->type == ElementType::uint8) {
        model.input.scale = 1;
    }
    find_head(model, options.decoder, proto.metadata, candidates);
    model.is_image_to_image =
        model.heads.empty() && model.input.row_axis_in(model.graph.shape(model.graph.outputs()[0].value));
    return model;
}

} // namespace

Model read_model(const std::string& path, const LoadOptions& options) {
    require(options.weights.empty(), path, ": an ONNX model holds its own weights");
    require(options.batch >= 1 &&
                std::min({options.width, options.height, options.open_width, options.open_height}) >= 0,
            path, ": a size is negative, or the batch is not positive");
    File file(path);
    if (file.size() > max_file_bytes) {
        file.refuse("is too large: an ONNX file holds under 2 GiB, and any more weights as external data");
    }
    const HostTensor bytes(DType::uint8, {file.size()});
    file.read(bytes.data(), bytes.elements());
    const std::string_view content(static_cast<const char*>(bytes.data()), bytes.elements());
    bool replaces_size = false, blames_size = false;
    try {
        ModelProto proto = parse_model(content);
        const PictureConventions conventions(proto, content);
        replaces_size = conventions.replaces_size(options);
        blames_size = options.width > 0;
        const LoadOptions sized = conventions.with_size(options);
        blames_size = false;
        Model model = model_from(path, proto, sized);
        conventions.apply(model, options);
        return model;
    } catch (const Error& error) {
        const bool resized = options.width > 0 && error.kind() == ErrorKind::invalid_argument;
        fail(error.kind() == ErrorKind::invalid_argument && !blames_size ? ErrorKind::bad_file : error.kind(), path,
             resized ? text(" at ", options.width, 'x', options.height) : "", ": ", error.what(),
             resized && replaces_size ? ". Export it again at that size, or with an open one" : "");
    }
}

} // namespace convoy::net::onnx
