// Involution, the deformable ops, transposed convolution and global gates keep their change masks in a model.

#include "net/frames.hpp"
#include "onnx/model_writer.hpp"

#include <convoy/ops/involution2d.hpp>

#include <map>

namespace convoy::testing {
namespace {

using Name = std::string;
/// For each op, the pixels that its last layer recomputed.
using Counts = std::map<std::string, std::int64_t>;

constexpr std::int64_t channels = 16, height = 30, width = 40;
const Shape image_shape = {1, channels, height, width};
const ModelWriter::Attributes window = {{"kernel_shape", Shape{3, 3}}, {"pads", Shape{1, 1, 1, 1}}};

HostTensor scene() { return random_tensor(image_shape, 1, 0, 1); }

Counts counts_of(Runner& runner, const HostTensor& frame) {
    runner.clear_statistics();
    runner.infer(frame);
    Counts counts;
    for (const LayerStatistics& entry : runner.statistics().layers) {
        const Shape& shape = entry.layer.shape;
        const std::int64_t pixels = element_count(shape) / shape[1];
        counts[entry.layer.op] = std::llround(entry.work_share * static_cast<double>(pixels));
    }
    return counts;
}

/// Holds lossless runs to the dense bits on a moving patch, and then changes the one pixel at row 20 and column 31.
template <class Source> Counts check_lossless(const Source& source) {
    for (const Precision precision : {Precision::f32, Precision::f16}) {
        const Network network(test_device(), source, {precision, Mode::exact});
        Runner dense(network);
        Runner sparse(network, ChangeRule::lossless().without_back_off());
        for (const std::int64_t step : {0, 1, 1, 4, 9}) {
            const HostTensor frame = with_patch(scene(), 3 * step, 4 * step, 4, step == 4 ? NAN : 2);
            const HostTensor found = sparse.infer(frame)[0];
            CHECK((step == 4 || same_bits({found}, dense.infer(frame))));
        }
    }
    const Network network(test_device(), source);
    Runner sparse(network, ChangeRule::lossless().without_back_off());
    sparse.infer(scene());
    const HostTensor frame = with_patch(scene(), 20, 31, 1, 2);
    const Counts counts = counts_of(sparse, frame);
    CHECK(largest_difference(sparse.infer(frame)[0], Runner(network).infer(frame)[0]) < 1e-4);
    return counts;
}

struct SparseModel : ModelWriter {
    Name x = input(image_shape);

    Name weights(const Shape& shape) { return floats(random_tensor(shape, ++seed_, -0.25F, 0.25F)); }
    Name predicted(std::int64_t count) { return node("Conv", {x, weights({count, channels, 1, 1})}); }
    /// Within a twentieth of 6.5.
    Name far_offsets(std::int64_t count) {
        return node("Conv",
                    {x, floats(random_tensor({count, channels, 1, 1}, 7, 0, 0.001F)), floats(filled({count}, 6.5F))});
    }
    Name nhwc(const Name& from) { return node("Transpose", {from}, {{"perm", Shape{0, 2, 3, 1}}}); }
    Name nchw(const Name& from) { return node("Transpose", {from}, {{"perm", Shape{0, 3, 1, 2}}}); }

    /// Ends the model with a 1x1 convolution, which shows the mask that the layer before it handed on.
    Model ending_with(const Name& result, std::int64_t its_channels = channels) {
        output(node("Conv", {result, weights({4, its_channels, 1, 1})}));
        return load();
    }

private:
    unsigned seed_ = 1;
};

TEST_CASE_FIXTURE(SparseModel,
                  "a deformable layer recomputes the pixels that sample a change, or whose offsets moved") {
    // Three taps and two corners along each axis find the pixel from 4x4 outputs, far from the one whose offsets read
    // it.
    constexpr std::int64_t readers = 4 * 4 + 1;
    std::string op = "deform_conv2d";
    Name y;
    SUBCASE("DeformConv") {
        y = node("DeformConv",
                 {x, weights({channels, channels, 3, 3}), far_offsets(18), weights({channels}),
                  node("Sigmoid", {predicted(9)})},
                 window);
    }
    SUBCASE("DeformAggregate") {
        op = "deform_aggregate";
        y = nchw(node("ai.convoy.DeformAggregate", {nhwc(x), nhwc(far_offsets(18)), nhwc(predicted(9))}, window));
    }
    SUBCASE("DeformAggregate, packed") {
        op = "deform_aggregate";
        y = nchw(node("ai.convoy.DeformAggregate", {nhwc(x), nhwc(far_offsets(27))}, window));
    }
    Counts counts = check_lossless(ending_with(y));
    CHECK(counts[op] == readers);
    CHECK(counts["conv2d"] == readers);
}

TEST_CASE_FIXTURE(SparseModel, "an involution recomputes the windows that hold a change") {
    SUBCASE("with a stored kernel") {
        const Name kernel = node("Reshape", {predicted(18), integers({1, 2, 3, 3, height, width})});
        Counts counts = check_lossless(ending_with(node("ai.convoy.Involution", {x, kernel}, window)));
        CHECK(counts["involution2d"] == 9);
        CHECK(counts["conv2d"] == 9);
    }
    SUBCASE("with the generator fused") {
        Graph graph;
        const Value image = graph.input("x", image_shape);
        const Value hidden = graph.conv2d("", image, random_tensor({4, channels, 1, 1}, 2, -0.25F, 0.25F));
        const Value y = graph.apply("", FusedInvolution2d({.kernel_size = 7}),
                                    {image, hidden, graph.constant(random_tensor({49, 4}, 3, -0.25F, 0.25F))});
        graph.output("y", graph.conv2d("", y, random_tensor({4, channels, 1, 1}, 4)));
        Counts counts = check_lossless(graph);
        CHECK(counts["fused_involution2d"] == 49);
        CHECK(counts["conv2d"] == 49);
    }
}

TEST_CASE_FIXTURE(SparseModel, "a transposed convolution hands on the blocks that a change reaches") {
    Shape strides;
    SUBCASE("a stride of 2") { strides = {2, 2}; }
    SUBCASE("a stride of 3") { strides = {3, 3}; }
    const Name y = node("ConvTranspose", {x, weights({channels, 8, 2 * strides[0], 2 * strides[1]})},
                        {{"strides", strides}, {"pads", Shape{1, 1, 1, 1}}});
    Counts counts = check_lossless(ending_with(y, 8));
    CHECK(counts["shuffle2d"] == 4 * strides[0] * strides[1]);
    CHECK(counts["conv2d"] == 4 * strides[0] * strides[1]);
}

TEST_CASE_FIXTURE(SparseModel, "a global gate reaches every pixel only once it has moved past its threshold") {
    const auto gain = [&](const Shape& shape) { return floats(filled(shape, 0.125F)); };
    Name gate;
    SUBCASE("by convolutions") {
        const Name hidden = node("Relu", {node("Conv", {node("GlobalAveragePool", {x}), gain({4, channels, 1, 1})})});
        gate = node("HardSigmoid", {node("Conv", {hidden, gain({channels, 4, 1, 1})})});
    }
    SUBCASE("by linear layers") {
        const Name mean = node("ReduceMean", {x, integers({2, 3})}, {{"keepdims", 0}});
        const Name hidden = node("Relu", {node("Gemm", {mean, gain({channels, 4})})});
        gate =
            node("Reshape", {node("Sigmoid", {node("Gemm", {hidden, gain({4, channels})})}), integers({1, -1, 1, 1})});
    }
    SUBCASE("by the mean alone") { gate = node("Sigmoid", {node("ReduceMean", {x, integers({2, 3})})}); }
    SUBCASE("by a sum") {
        gate =
            node("Sigmoid", {node("Mul", {node("ReduceSum", {x, integers({2, 3})}), number(1.0F / height / width)})});
    }
    const Model model = ending_with(node("Mul", {x, gate}));
    CHECK(check_lossless(model)["conv2d"] == height * width);

    Runner runner(Network(test_device(), model), ChangeRule{.layer_threshold = 0.02F}.without_back_off());
    runner.infer(scene());
    Counts counts = counts_of(runner, with_patch(scene(), 20, 31, 2, 2));
    CHECK(counts["binary"] == 4);
    CHECK(counts["conv2d"] == 4);
    CHECK(counts_of(runner, with_patch(scene(), 0, 0, 20, 4))["binary"] == height * width);
}

} // namespace
} // namespace convoy::testing
