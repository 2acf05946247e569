#include "import/onnx/node_order.hpp"

#include "io/file.hpp"

#include <algorithm>
#include <unordered_map>

namespace convoy::net::onnx {
namespace {

class NodeSorter {
public:
    NodeSorter(const GraphProto& graph, const std::vector<std::string_view>& captured)
        : nodes_(graph.nodes), states_(nodes_.size()) {
        for (const TensorProto& tensor : graph.initializers) {
            define(tensor.name, given);
        }
        for (const PortProto& input : graph.inputs) {
            makers_.emplace(input.name, given); // Older files list their initializers here too.
        }
        for (std::size_t index = 0; index < nodes_.size(); ++index) {
            for (const std::string_view output : nodes_[index].outputs) {
                if (!output.empty()) {
                    define(output, index);
                }
            }
        }
        for (const std::string_view name : captured) {
            makers_.emplace(name, given);
        }
    }

    std::vector<const NodeProto*> sorted_for(const std::vector<PortProto>& outputs) {
        for (const PortProto& output : outputs) {
            visit(maker_of(output.name));
        }
        // The first pass found the nodes. This one keeps the file's order where it is valid.
        const std::vector<State> needed = std::exchange(states_, std::vector<State>(nodes_.size()));
        order_.clear();
        for (std::size_t index = 0; index < nodes_.size(); ++index) {
            visit(needed[index] == State::done ? index : given);
        }
        return order_;
    }

private:
    enum class State : std::uint8_t { unseen, open, done };
    static constexpr auto given = static_cast<std::size_t>(-1);

    void define(std::string_view name, std::size_t maker) {
        if (!makers_.emplace(name, maker).second) {
            fail(ErrorKind::bad_file, "the tensor ", net::quoted(name), " is defined twice");
        }
    }

    std::size_t maker_of(std::string_view name) const {
        const auto found = makers_.find(name);
        if (found == makers_.end()) {
            fail(ErrorKind::bad_file, "the tensor ", net::quoted(name), " is read but never defined");
        }
        return found->second;
    }

    /// Depth first, without recursion: a graph can be as deep as it has nodes.
    void visit(std::size_t start) {
        std::vector<std::pair<std::size_t, std::size_t>> path; // A node, and its next input.
        const auto enter = [&](std::size_t index) {
            if (index == given || states_[index] == State::done) {
                return;
            }
            if (std::exchange(states_[index], State::open) == State::open) {
                fail(ErrorKind::bad_file, "the graph has a cycle through node ", net::quoted(name_of(nodes_[index])));
            }
            path.emplace_back(index, 0);
        };
        for (enter(start); !path.empty();) {
            const auto [index, next] = path.back();
            const NodeProto& node = nodes_[index];
            if (const std::size_t count = node.inputs.size(); next < count + node.captured.size()) {
                ++path.back().second;
                const std::string_view name = next < count ? node.inputs[next] : node.captured[next - count];
                enter(name.empty() ? given : maker_of(name));
            } else {
                states_[index] = State::done;
                order_.push_back(&node);
                path.pop_back();
            }
        }
    }

    const std::vector<NodeProto>& nodes_;
    std::unordered_map<std::string_view, std::size_t> makers_;
    std::vector<State> states_;
    std::vector<const NodeProto*> order_;
};

} // namespace

std::vector<const NodeProto*> needed_nodes(const GraphProto& graph, const std::vector<std::string_view>& captured) {
    return NodeSorter(graph, captured).sorted_for(graph.outputs);
}

std::string_view name_of(const NodeProto& node) {
    return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

} // namespace convoy::net::onnx
