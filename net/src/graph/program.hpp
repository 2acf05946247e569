#pragma once

#include <convoy/net/graph.hpp>

#include <optional>

namespace convoy::net {

/// How often each name was asked for.
using NameCounts = std::unordered_map<std::string, std::size_t>;

/// A graph laid open, for the passes to rewrite. The tables are indexed by value.
struct Program {
    std::vector<Shape> shapes;
    std::vector<DType> dtypes; ///< How each value is stored on the device.
    std::vector<HostTensor> constants;
    std::vector<Node> nodes;
    std::vector<Port> inputs;
    std::vector<Port> outputs;
    std::vector<Value> taps;              ///< Values that are read where they lie, after each frame.
    DType network_dtype = DType::float32; ///< A new value's type.

    const Shape& shape(Value value) const { return shapes[value.index]; }
    const HostTensor& constant(Value value) const { return constants[value.index]; }
    DType dtype(Value value) const { return dtypes[value.index]; }
    Value add_value(Shape shape);
    Value add_constant(HostTensor values);
    /// These append a node, and give its output.
    Value add_node(const std::string& name, Node::Action action, std::vector<Value> operands, Shape output);
    Value add_transposed(const std::string& name, Value value, const std::vector<std::size_t>& order);
    /// How often each value is read, by nodes, as an output and as a tap.
    std::vector<std::size_t> use_counts() const;
    void remove_dead_nodes();
    /// Those of the inputs and the nodes.
    NameCounts names() const;
};

/// Folds constants for each channel into convolutions and norms, and fuses activations and residual adds. The result is
/// the same for every device.
Program fuse(const Graph& graph);
/// Makes one op of each layer, RMS, group or instance norm that is written out.
void join_written_norms(Program& program);
/// Runs what treats each token by itself on the image that holds the tokens, so that it fuses and keeps the change
/// mask.
void lift_tokens(Program& program);
/// Where a 1x1 convolution's pixels are only reordered and added to an image, reorders its input instead, so that the
/// sum can fuse. Says whether it found any.
bool gather_before_projections(Program& program);
/// Turns a pool with large windows, such as a global one, into a few with small ones. One thread walks each window, and
/// a sparse run repeats a whole window for one changed cell.
void stage_large_pools(Program& program);

/// Where an image has several maximum pools at stride 1, as in spatial pyramid pooling, a wider one reads a narrower
/// one's output with a smaller window.
void chain_pools(Program& program);

/// Where an attention's values are also gathered from the convolution that makes its inputs, reorders that
/// convolution's filters so that they are a range of its channels.
void sort_attention_heads(Program& program);

/// Gives every value that type. If it has 16 bits, squares, sums and epsilons stay in float32 until their result is
/// back in range, and copies convert them. Every other node's inputs and outputs still have one type.
void assign_storage_types(Program& program, DType dtype);

/// `x * gain + shift` for each channel. Either list may be empty.
struct ChannelAffine {
    std::vector<float> gains;
    std::vector<float> shifts;
};

ChannelAffine affine_of(const BatchNorm& norm);
/// Multiplies each filter of a float32 weight by its gain, in place.
void scale_filters(const HostTensor& weight, std::span<const float> gains);

/// The name, then "name#2", and so on; an empty one starts at "#1". Profiles store these, so other names have no say.
std::string claim_name(NameCounts& taken, const std::string& name);
Shape permuted(const Shape& sizes, const std::vector<std::size_t>& order);
/// The product of the sizes from `first` up to `end`.
std::int64_t product(const Shape& shape, std::size_t first, std::size_t end);

} // namespace convoy::net
