#include "net/frames.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>

namespace convoy::testing {
namespace {

const Shape frame_shape = {1, 8, 21, 37};

struct BlockOptions {
    std::int64_t narrow = 8;
    std::int64_t dilation = 1;
    bool shows_expansion = false;
};

Graph block_graph(const BlockOptions& options = {}) {
    constexpr std::int64_t wide = 48;
    const Activation relu6 = {ActivationKind::clip, 0, 6};
    Graph graph;
    const Value x = graph.conv2d("stem", graph.input("x", frame_shape), random_tensor({options.narrow, 8, 3, 3}, 1));
    const Value expanded = graph.conv2d("expand", x, random_tensor({wide, options.narrow, 1, 1}, 2),
                                        random_tensor({wide}, 3), {.activation = relu6});
    const Value filtered =
        graph.conv2d("filter", expanded, random_tensor({wide, 1, 3, 3}, 4), {},
                     {.padding = options.dilation, .dilation = options.dilation, .groups = wide, .activation = relu6});
    const Value projected = graph.conv2d("project", filtered, random_tensor({options.narrow, wide, 1, 1}, 5));
    graph.output("y", graph.binary("sum", BinaryKind::add, projected, x));
    if (options.shows_expansion) {
        graph.output("wide", expanded);
    }
    return graph;
}

bool is_joined(const Network& network) {
    return std::ranges::count(network.layers(), "separable_conv2d", &Layer::op) == 1;
}

} // namespace

TEST_CASE("A separable block is joined only where nothing is lost by it") {
    const std::shared_ptr<Device> cpu = open_device("cpu");
    const bool has_vectors = cpu->description().find("no SIMD") == std::string::npos;
    const Network joined(cpu, block_graph());
    const Network apart(cpu, block_graph(), {.mode = Mode::exact});
    CHECK(is_joined(joined) == has_vectors);
    CHECK(joined.flops() == apart.flops());
    CHECK(std::ranges::count(joined.layers(), "project", &Layer::name) == 1);
    CHECK((joined.memory().sparse_runner < apart.memory().sparse_runner / 2) == has_vectors);

    CHECK(!is_joined(apart));
    CHECK(!is_joined({cpu, block_graph({.narrow = 40})}));
    CHECK(!is_joined({cpu, block_graph({.dilation = 2})}));
    CHECK(!is_joined({cpu, block_graph({.shows_expansion = true})}));
}

TEST_CASE("A joined block gives the result of its layers, and takes a rule that names them") {
    Runner expected(Network(test_device(), block_graph(), {.mode = Mode::exact}));
    const Network network(test_device(), block_graph());
    Runner dense(network);
    ChangeRule rule = ChangeRule::lossless().without_back_off();
    rule.layer_thresholds = {{"expand", 0}, {"filter", 0}};
    Runner sparse(network, rule);
    HostTensor frame = random_tensor(frame_shape, 6);
    for (int step = 0; step < 5; ++step) {
        frame = with_patch(frame, 5 * step, 9 * step, 3, 0.5F);
        const HostTensor wanted = expected.infer(frame)[0];
        CHECK(largest_difference(dense.infer(frame)[0], wanted) < 1e-3);
        CHECK(largest_difference(sparse.infer(frame)[0], wanted) < 1e-3);
    }
    CHECK(sparse.statistics().work_share < 0.3);

    rule.layer_thresholds = {{"absent", 0}};
    CHECK_THROWS_AS(Runner(network, rule), Error);
}

} // namespace convoy::testing
