// The passes must not change what a graph computes, so networks are compared with the graph run node by node.

#include "net/aligned_device.hpp"
#include "net/frames.hpp"
#include "net/nodes.hpp"
#include "net/random_graph.hpp"
#include "net/token_layers.hpp"

#include <convoy/ops/functions.hpp>
#include <convoy/ops/norms.hpp>
#include <convoy/ops/softmax.hpp>

#include <set>

namespace convoy::testing {
namespace {

std::vector<HostTensor> run_node_by_node(const Graph& graph, const std::vector<HostTensor>& inputs) {
    std::vector<HostTensor> values(graph.value_count());
    for (std::size_t index = 0; index < values.size(); ++index) {
        values[index] = graph.constant_of({index});
    }
    for (std::size_t index = 0; index < inputs.size(); ++index) {
        values[graph.inputs()[index].value.index] = inputs[index];
    }
    for (const Node& node : graph.nodes()) {
        values[node.outputs[0].index] = evaluate_node(*test_device(), node, values, graph.shape(node.outputs[0]));
    }
    std::vector<HostTensor> outputs;
    for (const Port& output : graph.outputs()) {
        outputs.push_back(values[output.value.index]);
    }
    return outputs;
}

/// Runs frames in which the inputs change in turn, each in another place. Gives the sparse work share of those frames.
double check_against_nodes(const Network& network) {
    const Graph& graph = network.model().graph;
    std::vector<HostTensor> inputs;
    for (const Port& input : graph.inputs()) {
        inputs.push_back(random_tensor(graph.shape(input.value), inputs.size()));
    }
    Runner dense(network);
    Runner sparse(network, ChangeRule::lossless().without_back_off());
    for (int frame = 0; frame < 3; ++frame) {
        HostTensor& changed = inputs[frame % inputs.size()];
        changed = changed.shape().size() == 4 ? with_patch(changed, 2 * frame, frame, 1, 0.75F)
                                              : random_tensor(changed.shape(), 10 + frame);
        const std::vector<HostTensor> expected = run_node_by_node(graph, inputs);
        for (Runner* runner : {&dense, &sparse}) {
            INFO("frame ", frame, std::string(runner == &dense ? ", dense" : ", sparse"));
            for (std::size_t index = 0; index < inputs.size(); ++index) {
                runner->upload(inputs[index], Layout::nchw, index);
            }
            runner->run();
            const std::vector<HostTensor> outputs = runner->outputs();
            for (std::size_t index = 0; index < expected.size(); ++index) {
                CHECK(largest_difference(outputs[index], expected[index]) <=
                      1e-4 * (1 + root_mean_square(expected[index])));
            }
        }
        if (frame == 0) {
            sparse.clear_statistics();
        }
    }
    return sparse.statistics().work_share;
}

Value conv(Graph& graph, Value image, std::int64_t filters, std::int64_t size = 1, std::int64_t groups = 1) {
    const std::int64_t channels = graph.shape(image)[1] / groups;
    const auto seed = static_cast<unsigned>(graph.value_count());
    const float limit = 1.5F / std::sqrt(static_cast<float>(channels * size * size));
    return graph.conv2d("conv", image, random_tensor({filters, channels, size, size}, seed, -limit, limit),
                        seed % 3 == 0 ? HostTensor() : random_tensor({filters}, seed + 1),
                        {.padding = size / 2, .groups = groups});
}

Value batch_norm(Graph& graph, Value x) {
    const Shape channels = {graph.shape(x)[1]};
    return graph.batch_norm("norm", x,
                            {random_tensor(channels, 1), random_tensor(channels, 2), random_tensor(channels, 3),
                             random_tensor(channels, 4, 0.5F, 2)});
}

/// Checks a graph of one input on a device that wants 16 bytes, and gives its ops between the input's and the output's.
std::string checked_ops(const std::function<Value(Graph&, Value)>& build) {
    Graph graph;
    graph.output("y", build(graph, graph.input("x", {2, 4, 9, 10})));
    const Network network(std::make_shared<AlignedDevice>(16), graph);
    CHECK(check_against_nodes(network) < 0.9);
    const std::string ops = ops_of(network);
    return ops.substr(std::strlen("copy "), ops.size() - 2 * std::strlen("copy "));
}

} // namespace

TEST_CASE("Random graphs give what their nodes give, at any alignment") {
    for (unsigned seed = 0; seed < 60; ++seed) {
        INFO("seed ", seed);
        const Network network(seed % 2 == 0 ? test_device() : std::make_shared<AlignedDevice>(16), random_graph(seed));
        check_against_nodes(network);
        std::set<std::string> names;
        for (const Layer& layer : network.layers()) {
            CHECK(names.insert(layer.name).second);
        }
    }
}

TEST_CASE("Batch norm, activations and a residual join their convolution") {
    CHECK(checked_ops([](Graph& g, Value x) {
              const Value branch = g.activate("a", batch_norm(g, conv(g, x, 4, 3)), ActivationKind::swish);
              return g.activate("a", g.binary("sum", BinaryKind::add, x, branch), ActivationKind::relu);
          }) == "conv2d");
    CHECK(checked_ops([](Graph& g, Value x) { return g.activate("a", batch_norm(g, x), ActivationKind::relu); }) ==
          "conv2d");
    // A value that is read twice has to exist.
    CHECK(checked_ops([](Graph& g, Value x) {
              const Value y = conv(g, x, 4);
              return g.binary("sum", BinaryKind::add, y, g.activate("a", y, ActivationKind::relu));
          }) == "conv2d activate binary");
}

TEST_CASE("Batch norm follows its formula, and folding leaves the graph's weights alone") {
    Graph graph;
    const HostTensor weight({1, 1, 1, 1}, {3});
    const Value y = graph.conv2d("conv", graph.input("x", {1, 1, 1, 1}), weight, HostTensor({1}, {1}));
    graph.output("y",
                 graph.batch_norm("norm", y, {filled({1}, 6), filled({1}, 10), filled({1}, 2), filled({1}, 3), 1}));
    CHECK(Runner(Network(test_device(), graph)).infer(filled({1, 1, 1, 1}, 2))[0].get(0) == 6 * (7 - 2) / 2 + 10);
    CHECK(weight.get(0) == 3);
}

TEST_CASE("Concatenations and slices copy only when they must") {
    CHECK(checked_ops([](Graph& g, Value x) {
              const Value inner = g.concat("cat", {conv(g, x, 8, 3), x});
              return conv(g, g.slice("part", g.concat("cat", {conv(g, inner, 4), inner}), 1, 4, 12), 12, 3, 12);
          }) == "conv2d conv2d conv2d");
    // The second part would be misaligned.
    CHECK(checked_ops([](Graph& g, Value x) {
              return conv(g, g.concat("cat", {conv(g, x, 5, 3), x}), 3);
          }) == "conv2d conv2d");
    CHECK(checked_ops([](Graph& g, Value x) {
              return conv(g, g.concat("cat", {conv(g, x, 5), x}), 9, 3, 9);
          }) == "conv2d concat conv2d");
    CHECK(checked_ops([](Graph& g, Value x) { return conv(g, g.slice("part", x, 1, 1, 3), 4); }) == "copy conv2d");
    CHECK(checked_ops([](Graph& g, Value x) {
              return conv(g, g.concat("cat", std::vector(70, x)), 4);
          }).ends_with("copy conv2d"));
    CHECK(checked_ops([](Graph& g, Value x) {
              return g.reshape("list", g.transpose("nhwc", conv(g, x, 8), {0, 2, 3, 1}), {2, 180, 4});
          }) == "conv2d");
}

TEST_CASE("A layer has no threshold for the sake of its neighbour in a concatenation") {
    Graph graph;
    const Value first = conv(graph, graph.input("x", {1, 4, 6, 6}), 4);
    graph.output("y", graph.concat("cat", {first, conv(graph, first, 4)}));
    const Network network(test_device(), graph);
    CHECK(network.layers()[1].has_threshold);
    CHECK_FALSE(network.layers()[2].has_threshold);
}

TEST_CASE("A pool has a threshold only where it spreads changes") {
    Graph graph;
    const Value first = conv(graph, graph.input("x", {1, 4, 12, 12}), 4);
    const Value wide = graph.pool2d("wide", first, {.kernel_size = 5, .stride = 1, .padding = 2});
    graph.output("y", conv(graph, graph.pool2d("halving", wide), 4));
    const Network network(test_device(), graph);
    CHECK(std::ranges::find(network.layers(), "wide", &Layer::name)->has_threshold);
    CHECK_FALSE(std::ranges::find(network.layers(), "halving", &Layer::name)->has_threshold);
}

TEST_CASE("In exact mode the layers do not depend on the device's alignment") {
    for (unsigned seed = 0; seed < 20; ++seed) {
        const auto ops_at = [&](std::int64_t alignment) {
            return ops_of(
                Network(std::make_shared<AlignedDevice>(alignment), random_graph(seed), {.mode = Mode::exact}));
        };
        CHECK(ops_at(1) == ops_at(16));
    }
}

TEST_CASE("Layers after a dense op are sparse again") {
    Graph graph;
    const Value x = graph.input("x", {1, 4, 16, 16});
    graph.output("y", conv(graph, graph.apply("softmax", Softmax(), {conv(graph, x, 8)}), 32, 3));
    CHECK(check_against_nodes(Network(test_device(), graph)) < 0.2);
}

TEST_CASE("A gain, a bias and an activation join their norm") {
    const auto followed = [](Graph& g, auto op, Value x) {
        const Value normal =
            g.apply("norm", op, {x, g.constant(random_tensor({4}, 5)), g.constant(random_tensor({4}, 6))});
        return conv(g, g.activate("a", batch_norm(g, normal), ActivationKind::swish), 32, 3);
    };
    CHECK(checked_ops([&](Graph& g, Value x) { return followed(g, LayerNorm(), x); }) == "layer_norm conv2d");
    Graph graph;
    graph.output("y", followed(graph, GroupNorm({.groups = 2}), graph.input("x", {2, 4, 9, 10})));
    const Network network(test_device(), graph);
    check_against_nodes(network);
    CHECK(ops_of(network) == "copy group_norm conv2d copy");
}

TEST_CASE("Tokens run as the image that they come from") {
    CHECK(checked_ops([](Graph& g, Value x) {
              TokenLayers layers(g);
              const Value tokens = layers.mlp(layers.mlp(layers.flattened(x)));
              return conv(g, layers.as_image(tokens, g.shape(x)), 4, 3);
          }) == "layer_norm conv2d conv2d layer_norm conv2d conv2d conv2d");
}

TEST_CASE("A roll and a partition into windows are one copy") {
    CHECK(checked_ops([](Graph& g, Value x) {
              TokenLayers layers(g);
              const Value shifted = layers.rolled(layers.rolled(g.transpose("nhwc", x, {0, 2, 3, 1}), 1, 1), 2, 2);
              return layers.linear(layers.regrouped(shifted, {2, 3, 3, 2, 5, 4}, {12, 15, 4}), 32);
          }) == "resample2d conv2d");
}

TEST_CASE("Windows go back to their places before their projection, which adds the residual") {
    CHECK(checked_ops([](Graph& g, Value x) {
              TokenLayers layers(g);
              const Value nhwc = g.transpose("nhwc", x, {0, 2, 3, 1});
              const Value windows = layers.regrouped(nhwc, {2, 3, 3, 2, 5, 4}, {12, 15, 4});
              const Value mixed = layers.linear(g.apply("softmax", Softmax({.axis = 1}), {windows}), 4);
              const Value back = layers.rolled(layers.regrouped(mixed, {2, 3, 2, 3, 5, 4}, {2, 9, 10, 4}), 2, 3);
              return layers.plus(nhwc, back);
          }) == "copy softmax resample2d conv2d");
}

TEST_CASE("A rule may name a node that a norm has taken in") {
    Graph graph;
    TokenLayers layers(graph);
    graph.output("y", layers.mlp(layers.flattened(graph.input("x", {1, 4, 6, 6}))));
    ChangeRule rule;
    for (const Node& node : graph.nodes()) {
        rule.layer_thresholds[node.name] = 0.1F;
    }
    const Network network(test_device(), graph);
    CHECK(std::ranges::count(network.layers(), "centred", &Layer::name) == 0);
    CHECK_NOTHROW(Runner(network, rule));
}

TEST_CASE("A transformer block's work follows the tokens that change") {
    for (const bool has_class_token : {false, true}) {
        Graph graph;
        TokenLayers layers(graph);
        Value x = layers.flattened(conv(graph, graph.input("x", {1, 3, 16, 16}), 32));
        if (has_class_token) {
            x = layers.plus(graph.concat("cat", {layers.constant({1, 1, 32}), x}, 1), layers.constant({1, 257, 32}));
        }
        // The softmax is dense, as attention is, but mixes no tokens.
        const Value mixed = graph.apply("softmax", Softmax({.axis = 2}), {layers.linear(layers.norm(x), 32)});
        graph.output("y", layers.mlp(layers.plus(x, layers.linear(mixed, 32))));
        const Network network(test_device(), graph);
        CHECK(check_against_nodes(network) < 0.05);
        CHECK(ops_of(network).ends_with("layer_norm conv2d softmax conv2d layer_norm conv2d conv2d copy"));
    }
}

TEST_CASE("Inputs and constants need not be images") {
    Graph graph;
    const Value image = graph.input("image", {1, 4, 8, 8});
    const Value gains = graph.input("gains", {4, 1, 1});
    const Value table = graph.transpose("table", graph.constant(random_tensor({1, 4}, 1)), {1, 0});
    const Value both = graph.concat("both", {graph.activate("act", gains, ActivationKind::tanh), gains}, 2);
    graph.output("scaled", conv(graph, graph.binary("scale", BinaryKind::multiply, image, gains), 2, 3));
    graph.output("sum", graph.binary("sum", BinaryKind::add, graph.reshape("flat", both, {4, 2}), table));
    graph.output("constant", table);
    graph.output("input", image);
    check_against_nodes(Network(test_device(), graph));
}

TEST_CASE("Sparse patterns that break other libraries give the dense result") {
    SUBCASE("two inputs with their own masks, joined") {
        Graph graph;
        const Value joined = graph.concat("cat", {graph.input("a", {1, 3, 9, 9}), graph.input("b", {1, 5, 9, 9})});
        graph.output("y", conv(graph, joined, 7, 3));
        CHECK(check_against_nodes(Network(test_device(), graph)) < 0.2);
    }
    SUBCASE("a max pool of 9x9 on 19x19") {
        Graph graph;
        graph.output(
            "y", graph.pool2d("pool", graph.input("x", {1, 3, 19, 19}), {.kernel_size = 9, .stride = 1, .padding = 4}));
        CHECK(check_against_nodes(Network(test_device(), graph)) < 0.3);
    }
    SUBCASE("one activation used twice, a plain sum, and a gate by the mean") {
        checked_ops([](Graph& g, Value x) {
            const auto shared = std::make_shared<const Activate>(ActivationKind::tanh);
            const Value once = g.add_node("act", shared, {x})[0];
            const Value sum = g.binary("sum", BinaryKind::add, once, g.add_node("act", shared, {once})[0]);
            const Value mean = g.pool2d("mean", sum, {.kind = PoolKind::average, .kernel_size = {9, 10}});
            return g.binary("gate", BinaryKind::multiply, sum, g.activate("act", mean, ActivationKind::sigmoid));
        });
    }
    SUBCASE("odd channel counts in float16") {
        Graph graph;
        const Value x = graph.input("x", {1, 3, 9, 9});
        const Value joined = graph.concat("cat", {conv(graph, x, 5, 3), x, conv(graph, x, 7)});
        graph.output("y", conv(graph, graph.pool2d("pool", joined), 9));
        const Network network(test_device(), graph, {Precision::f16, Mode::exact});
        Runner sparse(network, ChangeRule::lossless().without_back_off());
        const HostTensor first = random_tensor({1, 3, 9, 9}, 1);
        for (const HostTensor& frame : {first, with_patch(first, 3, 3, 2, 1)}) {
            CHECK(same_bits(sparse.infer(frame), Runner(network).infer(frame)));
        }
    }
}

TEST_CASE("Dense layers take turns in memory") {
    Graph graph;
    Value x = graph.input("x", {1, 16, 32, 32});
    for (int layer = 0; layer < 20; ++layer) {
        x = conv(graph, x, 16);
    }
    graph.output("y", x);
    const Network network(test_device(), graph);
    const std::int64_t image = 16 * 32 * 32 * 4;
    CHECK(network.memory().dense_runner == 4 * image); // The input, two layers and the output.
    CHECK(network.memory().sparse_runner >= 23 * image);
    CHECK(network.memory().sparse_runner < 24 * image);
    CHECK(network.flops() == 20 * 2 * 16 * 16 * 32 * 32);
}

TEST_CASE("A graph refuses a wrong node by name") {
    Graph graph;
    const Value x = graph.input("x", {1, 3, 4, 4});
    CHECK_ERROR(graph.conv2d("first", x, filled({2, 5, 1, 1}, 0)), "first: conv2d: the weight");
    CHECK_ERROR(graph.concat("cat", {x, graph.input("y", {1, 3, 5, 4})}), "[1, 3, 4, 4] and [1, 3, 5, 4]");
    CHECK_ERROR(graph.slice("part", x, 1, 2, 2), "part: cannot take 2 indices");
    CHECK_ERROR(graph.slice("part", x, 4, 0, 1), "on axis 4");
    CHECK_ERROR(graph.reshape("flat", x, {47}), "flat: cannot reshape");
    CHECK_ERROR(graph.transpose("turn", x, {0, 1, 2, 2}), "is no order");
    CHECK_ERROR(graph.batch_norm("norm", x, {}), "needs 3 numbers");
    CHECK_ERROR(graph.output("z", Value()), "unset");
    CHECK_ERROR(Network(test_device(), graph), "no output");
}

TEST_CASE("A pyramid of maximum pools reads each window once") {
    Graph graph;
    const Value x = graph.input("x", {2, 8, 7, 37});
    const auto pool = [&](std::int64_t side, PoolKind kind = PoolKind::max) {
        const std::string name = (kind == PoolKind::max ? "max" : "mean") + std::to_string(side);
        graph.output(name,
                     graph.pool2d(name, x, {.kind = kind, .kernel_size = side, .stride = 1, .padding = side / 2}));
    };
    pool(5);
    pool(7, PoolKind::average);
    pool(9);
    pool(3);
    pool(13);
    const Network network(test_device(), graph);
    const auto flops_of = [&](const char* name) {
        return std::ranges::find(network.layers(), name, &Layer::name)->flops;
    };
    CHECK(flops_of("max9") == flops_of("max5"));
    CHECK(flops_of("max13") == flops_of("max5"));
    check_against_nodes(network);
}

} // namespace convoy::testing
