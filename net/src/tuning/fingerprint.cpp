#include <convoy/net/profile.hpp>

#include <convoy/core/error.hpp>

#include <bit>
#include <iomanip>

// Profiles store the result, so any change here needs a new version of their format.
namespace convoy {
namespace {

/// FNV-1a over words, with a shift that lets high bits reach low ones.
class Hash {
public:
    void add(std::uint64_t word) {
        state_ = (state_ ^ word) * 0x100000001b3;
        state_ ^= state_ >> 29;
    }

    void add(const HostTensor& constant) {
        const HostTensor values = constant.converted(DType::float32);
        for (const float value : values.floats()) {
            add(std::bit_cast<std::uint32_t>(value));
        }
    }

    std::uint64_t value() const { return state_; }

private:
    std::uint64_t state_ = 0xcbf29ce484222325;
};

/// Grids and sizes enter a graph by arithmetic, and change with the input's size. Of arithmetic's constants, only
/// those with one value for each channel of an image are learned.
bool is_learned(const Graph& graph, const Node& node, const HostTensor& constant) {
    if (node.op<ElementwiseOp>() == nullptr) {
        return node.op() != nullptr;
    }
    const Shape output = graph.shape(node.outputs[0]);
    const Shape& shape = constant.shape();
    return output.size() == 4 && output[1] > 2 && shape.size() >= 3 && shape.end()[-3] == output[1] &&
           constant.elements() == output[1];
}

} // namespace

std::string fingerprint(const Model& model) {
    std::uint64_t sum = 0; // The order of the nodes does not count.
    for (const Node& node : model.graph.nodes()) {
        for (const Value input : node.inputs) {
            const HostTensor constant = model.graph.constant_of(input);
            if (!constant || !is_learned(model.graph, node, constant)) {
                continue;
            }
            Hash hash;
            hash.add(constant);
            if (const auto* conv = node.op<Conv2d>()) {
                const Conv2dOptions& options = conv->options();
                for (const std::int64_t number : {options.stride.height, options.stride.width, options.dilation.height,
                                                  options.dilation.width, options.groups}) {
                    hash.add(number);
                }
                for (const char letter : std::string_view(name_of(options.activation.kind))) {
                    hash.add(letter);
                }
            }
            sum += hash.value();
        }
    }
    return text(std::setbase(16), std::setw(16), std::setfill('0'), sum);
}

} // namespace convoy
