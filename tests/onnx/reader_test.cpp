// What the reader makes of small models, on each backend. The Python tests hold its arithmetic against ONNX's own.

#include "net/frames.hpp"
#include "onnx/model_writer.hpp"

#include <convoy/net/detection.hpp>
#include <convoy/net/profile.hpp>
#include <convoy/ops/deform_aggregate.hpp>
#include <convoy/ops/deform_conv2d.hpp>
#include <convoy/ops/involution2d.hpp>

namespace convoy::testing {
namespace {

using Name = std::string;
using Oracle = std::function<double(std::int64_t channel, std::int64_t row, std::int64_t column)>;

const Shape image_shape = {1, 4, 12, 16};
const HostTensor frame = random_tensor(image_shape, 1, -4, 4);

/// Zero outside the frame.
double pixel(std::int64_t channel, std::int64_t row, std::int64_t column) {
    return row < 0 || row >= 12 || column < 0 || column >= 16 ? 0 : frame.get((channel * 12 + row) * 16 + column);
}

HostTensor tabulated(const Shape& shape, const Oracle& oracle) {
    HostTensor values(DType::float32, shape);
    for (std::int64_t index = 0; index < values.elements(); ++index) {
        values.set(index, oracle(index / shape[3] / shape[2], index / shape[3] % shape[2], index % shape[3]));
    }
    return values;
}

/// A model of one image.
struct ImageModel : ModelWriter {
    Name x = input(image_shape);

    Name copy_by_convolution() { return node("Conv", {x, floats(filled({4, 1, 1, 1}, 1))}, {{"group", 4}}); }

    /// Dense, and sparse after a frame that differs in a corner. Returns the sparse run's statistics.
    Statistics check(const Name& result, const HostTensor& expected) {
        output(result);
        const Network network(test_device(), load());
        CHECK(largest_difference(Runner(network).infer(frame)[0], expected) < 2e-5);
        Runner sparse(network, ChangeRule::lossless().without_back_off());
        sparse.infer(with_patch(frame, 0, 0, 2, 9));
        sparse.clear_statistics();
        CHECK(largest_difference(sparse.infer(frame)[0], expected) < 2e-5);
        const Network half(test_device(), load(), {.precision = Precision::f16});
        CHECK(largest_difference(Runner(half).infer(frame)[0], expected) < 0.05 * (1 + root_mean_square(expected)));
        return sparse.statistics();
    }

    /// The same, where `ops` are the layers between the input and the output, and each must skip most of its pixels.
    void check_sparse(const Name& result, const std::string& ops, const Shape& shape, const Oracle& oracle) {
        const Statistics statistics = check(result, tabulated(shape, oracle));
        std::string found;
        for (std::size_t index = 1; index + 1 < statistics.layers.size(); ++index) {
            found += (index > 1 ? " " : "") + statistics.layers[index].layer.op;
            CHECK_MESSAGE(statistics.layers[index].work_share < 0.2, statistics.layers[index].layer.name);
        }
        CHECK(found == ops);
    }

    void check_activation(const Name& result, double (*function)(double)) {
        check_sparse(result, "conv2d", image_shape,
                     [&](auto c, auto y, auto column) { return function(pixel(c, y, column)); });
    }
};

double hard_swish(double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }
double gelu(double x) { return x * (1 + std::erf(x / std::sqrt(2))) / 2; }

TEST_CASE_FIXTURE(ImageModel, "activations that are written out fuse into their convolution") {
    const Name y = copy_by_convolution();
    const auto ramp = [&] { return node("Clip", {node("Add", {y, number(3)}), number(0), number(6)}); };
    const auto bell = [&] {
        return node("Add", {node("Erf", {node("Div", {y, number(std::sqrt(2.0F))})}), number(1)});
    };
    SUBCASE("swish") {
        check_activation(node("Mul", {node("Sigmoid", {y}), y}), [](double v) { return v / (1 + std::exp(-v)); });
    }
    SUBCASE("mish") {
        check_activation(node("Mul", {y, node("Tanh", {node("Softplus", {y})})}),
                         [](double v) { return v * std::tanh(std::log1p(std::exp(v))); });
    }
    SUBCASE("hard swish") {
        check_activation(node("Mul", {y, node("HardSigmoid", {y}, {{"alpha", 1.0F / 6}})}), hard_swish);
    }
    SUBCASE("hard swish, divided last") {
        check_activation(node("Div", {node("Mul", {y, ramp()}), number(6)}), hard_swish);
    }
    SUBCASE("hard swish, divided first") {
        check_activation(node("Mul", {y, node("Div", {ramp(), number(6)})}), hard_swish);
    }
    SUBCASE("GELU, halved last") { check_activation(node("Mul", {node("Mul", {y, bell()}), number(0.5F)}), gelu); }
    SUBCASE("GELU, halved first") { check_activation(node("Mul", {node("Mul", {y, number(0.5F)}), bell()}), gelu); }
    SUBCASE("GELU by tanh") {
        const Name cubic = node("Add", {y, node("Mul", {number(0.044715F), node("Pow", {y, number(3)})})});
        const Name gate = node("Add", {number(1), node("Tanh", {node("Mul", {number(0.79788456F), cubic})})});
        check_activation(node("Mul", {number(0.5F), node("Mul", {y, gate})}),
                         [](double v) { return v * (1 + std::tanh(0.79788456 * (v + 0.044715 * v * v * v))) / 2; });
    }
    SUBCASE("GELU with the constants of a float16 file") {
        const Name half = node("Cast", {y}, {{"to", 10}});
        const Name gate = node("Add", {node("Erf", {node("Div", {half, number(1.4140625F)})}), number(1)});
        check_activation(node("Mul", {node("Mul", {half, gate}), number(0.5F)}), gelu);
    }
    SUBCASE("another slope is not hard swish") {
        check_sparse(node("Mul", {y, node("HardSigmoid", {y})}), "conv2d activate binary", image_shape,
                     [](auto c, auto row, auto column) {
                         return pixel(c, row, column) * std::clamp(0.2 * pixel(c, row, column) + 0.5, 0.0, 1.0);
                     });
    }
}

TEST_CASE_FIXTURE(ImageModel, "padding and batch norm fold into a convolution with float16 weights") {
    const Name padded = node("Pad", {x, integers({0, 0, 1, 0, 0, 0, 0, 2})});
    const Name y = node("Conv", {padded, floats(filled({4, 1, 1, 1}, 0.5F).converted(DType::float16))}, {{"group", 4}});
    const auto each = [&](float value) { return floats(filled({4}, value)); };
    const Name normal = node("BatchNormalization", {y, each(3), each(1), each(0.5F), each(3)}, {{"epsilon", 1.0F}});
    check_sparse(node("Relu", {normal}), "conv2d", {1, 4, 13, 18}, [](auto c, auto row, auto column) {
        return std::max(3 * (pixel(c, row - 1, column) / 2 - 0.5) / 2 + 1, 0.0);
    });
}

TEST_CASE_FIXTURE(ImageModel, "chains of views become one op that keeps the change mask") {
    const auto strided = [&](const Name& from, std::int64_t axis, std::int64_t first, std::int64_t step) {
        return node("Slice", {from, integers({first}), integers({step > 0 ? INT64_MAX : INT64_MIN}), integers({axis}),
                              integers({step})});
    };
    SUBCASE("channel shuffle, with its shape computed") {
        const Name split = node("Concat", {integers({1, 2, -1}), node("Shape", {x}, {{"start", 2}})}, {{"axis", 0}});
        const Name moved = node("Transpose", {node("Reshape", {x, split})}, {{"perm", Shape{0, 2, 1, 3, 4}}});
        check_sparse(node("Reshape", {moved, node("Shape", {x})}), "shuffle2d", image_shape,
                     [](auto c, auto row, auto column) { return pixel(c % 2 * 2 + c / 2, row, column); });
    }
    SUBCASE("focus") {
        Names parts;
        for (const int corner : {0, 1, 2, 3}) {
            parts.push_back(strided(strided(x, 2, corner % 2, 2), 3, corner / 2, 2));
        }
        check_sparse(
            node("Concat", parts, {{"axis", 1}}), "shuffle2d", {1, 16, 6, 8},
            [](auto c, auto row, auto column) { return pixel(c % 4, 2 * row + c / 4 % 2, 2 * column + c / 8); });
    }
    SUBCASE("depth to space") {
        check_sparse(node("DepthToSpace", {x}, {{"blocksize", 2}, {"mode", "CRD"}}), "shuffle2d", {1, 1, 24, 32},
                     [](auto, auto row, auto column) { return pixel(row % 2 * 2 + column % 2, row / 2, column / 2); });
    }
    SUBCASE("crop and flip") {
        check_sparse(strided(strided(x, 2, 1, 1), 3, -1, -1), "resample2d", {1, 4, 11, 16},
                     [](auto c, auto row, auto column) { return pixel(c, row + 1, 15 - column); });
    }
    SUBCASE("chosen channels") {
        check_sparse(node("Gather", {x, integers({3, 0, -1})}, {{"axis", 1}}), "shuffle2d", {1, 3, 12, 16},
                     [](auto c, auto row, auto column) { return pixel(c == 1 ? 0 : 3, row, column); });
    }
    SUBCASE("a linear layer on NHWC") {
        const Name pixels = node("Transpose", {x}, {{"perm", Shape{0, 2, 3, 1}}});
        const Name y = node("Add", {node("MatMul", {pixels, floats(HostTensor({4, 2}, {1, 0, 1, 0, 0, 2, 0, 0}))}),
                                    floats(HostTensor({2}, {1, -1}))});
        check_sparse(node("Transpose", {node("Relu", {y})}, {{"perm", Shape{0, 3, 1, 2}}}), "conv2d", {1, 2, 12, 16},
                     [](auto c, auto row, auto column) {
                         return std::max(c == 0 ? pixel(0, row, column) + pixel(1, row, column) + 1
                                                : 2 * pixel(2, row, column) - 1,
                                         0.0);
                     });
    }
}

TEST_CASE_FIXTURE(ImageModel, "a transposed convolution is sparse") {
    const HostTensor weight = random_tensor({4, 1, 4, 4}, 2);
    const Name y = node("ConvTranspose", {x, floats(weight)}, {{"strides", Shape{2, 2}}, {"pads", Shape{1, 1, 1, 1}}});
    check_sparse(y, "conv2d shuffle2d resample2d", {1, 1, 24, 32}, [&](auto, auto row, auto column) {
        double sum = 0;
        for (std::int64_t tap = 0; tap < 64; ++tap) {
            const std::int64_t down = row + 1 - tap / 4 % 4, across = column + 1 - tap % 4;
            sum += down % 2 == 0 && across % 2 == 0 ? weight.get(tap) * pixel(tap / 16, down / 2, across / 2) : 0;
        }
        return sum;
    });
}

TEST_CASE_FIXTURE(ImageModel, "a batch norm and an activation reach their convolution through moves of values") {
    const auto scaled = [&](const Name& from, const std::vector<float>& gains) {
        const Name each = floats(HostTensor({std::ssize(gains), 1, 1}, gains));
        return node("Relu", {node("Add", {node("Mul", {from, each}), each})});
    };
    const Name y = copy_by_convolution();
    SUBCASE("a transposed convolution") {
        const Name larger = node("ConvTranspose", {x, floats(filled({4, 1, 2, 2}, 1))},
                                 {{"group", 4}, {"strides", Shape{2, 2}}, {"pads", Shape{1, 0, 0, 0}}});
        check_sparse(scaled(larger, {1, 2, 3, 4}), "conv2d shuffle2d resample2d", {1, 4, 23, 32},
                     [](auto c, auto row, auto column) {
                         return std::max((pixel(c, (row + 1) / 2, column / 2) + 1) * double(c + 1), 0.0);
                     });
    }
    SUBCASE("not where a channel would need two gains") {
        check_sparse(scaled(node("Gather", {y, integers({2, 2})}, {{"axis", 1}}), {1, 2}), "conv2d shuffle2d conv2d",
                     {1, 2, 12, 16}, [](auto c, auto row, auto column) {
                         return std::max((pixel(2, row, column) + 1) * double(c + 1), 0.0);
                     });
    }
    SUBCASE("not through a border") {
        check_sparse(node("Sigmoid", {node("Pad", {y, integers({0, 0, 0, 0, 0, 0, 1, 0})})}),
                     "conv2d resample2d activate", {1, 4, 13, 16},
                     [](auto c, auto row, auto column) { return 1 / (1 + std::exp(-pixel(c, row, column))); });
    }
}

TEST_CASE_FIXTURE(ImageModel, "halves that are joined again need no copy") {
    const Name y = node("Conv", {x, floats(filled({32, 1, 1, 1}, 1))}, {{"group", 4}});
    const auto half = [&](std::int64_t first) {
        return node("Slice", {y, integers({first}), integers({first + 16}), integers({1})});
    };
    check_sparse(node("Concat", {half(0), half(16), node("Relu", {half(16)})}, {{"axis", 1}}), "conv2d activate",
                 {1, 48, 12, 16}, [](auto c, auto row, auto column) {
                     return c < 32 ? pixel(c / 8, row, column) : std::max(pixel(c / 8 - 2, row, column), 0.0);
                 });
}

TEST_CASE("a large pool runs in stages, and the first skips what stayed the same") {
    for (const auto& [rows, columns] : {std::pair<std::int64_t, std::int64_t>(12, 16), {5, 7}, {11, 13}}) {
        ImageModel model;
        const Shape window = {rows, columns};
        const Name y = model.node("AveragePool", {model.x}, {{"kernel_shape", window}, {"strides", window}});
        const auto mean = [&](auto c, auto row, auto column) {
            double sum = 0;
            for (std::int64_t cell = 0; cell < window[0] * window[1]; ++cell) {
                sum += pixel(c, row * window[0] + cell / window[1], column * window[1] + cell % window[1]);
            }
            return sum / double(window[0] * window[1]);
        };
        const Statistics statistics = model.check(y, tabulated({1, 4, 12 / rows, 16 / columns}, mean));
        REQUIRE(statistics.layers.size() == 4);
        CHECK(statistics.layers[1].work_share < 0.2);
    }
}

TEST_CASE_FIXTURE(ImageModel, "an op without a sparse form hands a mask on") {
    const Name peak = node("ReduceMax", {x, integers({1})});
    const Name y = node("Conv", {peak, floats(filled({1, 1, 1, 1}, 2))}, {}, "after");
    const Statistics statistics = check(y, tabulated({1, 1, 12, 16}, [](auto, auto row, auto column) {
                                            return 2 * std::max({pixel(0, row, column), pixel(1, row, column),
                                                                 pixel(2, row, column), pixel(3, row, column)});
                                        }));
    CHECK(std::ranges::find(statistics.layers, "after", [](const auto& entry) {
              return entry.layer.name;
          })->work_share < 0.2);
}

TEST_CASE_FIXTURE(ImageModel, "products of matrices that are computed at run time") {
    const Name swapped = node("Transpose", {x}, {{"perm", Shape{0, 1, 3, 2}}});
    check(node("MatMul", {node("Div", {x, number(16)}), swapped}),
          tabulated({1, 4, 12, 12}, [](auto c, auto row, auto other) {
              double sum = 0;
              for (std::int64_t column = 0; column < 16; ++column) {
                  sum += pixel(c, row, column) * pixel(c, other, column) / 16;
              }
              return sum;
          }));
}

TEST_CASE_FIXTURE(ImageModel, "involution and the deformable ops") {
    const auto predicted = [&](std::int64_t channels) {
        return random_tensor({channels, 4, 1, 1}, channels, -0.2F, 0.2F);
    };
    const auto predict = [&](std::int64_t channels) { return node("Conv", {x, floats(predicted(channels))}); };
    Graph graph;
    const Value image = graph.input("x", image_shape);
    const auto predict_by_hand = [&](std::int64_t channels) { return graph.conv2d("", image, predicted(channels)); };
    const auto expected = [&](Value result) {
        graph.output("y", result);
        return Runner(Network(test_device(), graph)).infer(frame)[0];
    };
    const auto nhwc = [&](const Name& from) { return node("Transpose", {from}, {{"perm", Shape{0, 2, 3, 1}}}); };
    Attributes window = {{"kernel_shape", Shape{3, 3}}, {"pads", Shape{1, 1, 1, 1}}};

    SUBCASE("Involution") {
        const Name kernel = node("Reshape", {predict(18), integers({1, 2, 3, 3, 12, 16})});
        const Value y = graph.apply("", Involution2d({.kernel_size = 3}), {image, predict_by_hand(18)});
        CHECK(check(node("ai.convoy.Involution", {x, kernel}, window), expected(y)).work_share < 0.2);
    }
    SUBCASE("DeformConv") {
        const HostTensor weight = random_tensor({6, 4, 3, 3}, 3, -0.2F, 0.2F), bias = random_tensor({6}, 4);
        const Value y =
            graph.apply("", DeformConv2d({.padding = 1}, {true, true}),
                        {image, predict_by_hand(18), graph.constant(weight), predict_by_hand(9), graph.constant(bias)});
        check(node("DeformConv", {x, floats(weight), predict(18), floats(bias), predict(9)}, window), expected(y));
    }
    SUBCASE("DeformAggregate") {
        window.insert(window.end(), {{"group", 2}, {"offset_scale", 0.5F}});
        const Value y = graph.apply("", DeformAggregate({.padding = 1, .groups = 2, .offset_scale = 0.5F}),
                                    {image, predict_by_hand(36), predict_by_hand(18)});
        const Name result = node("ai.convoy.DeformAggregate", {nhwc(x), nhwc(predict(36)), nhwc(predict(18))}, window);
        check(result, expected(graph.transpose("", y, {0, 2, 3, 1})));
    }
}

TEST_CASE_FIXTURE(ModelWriter, "integers are exact at load") {
    const std::int64_t large = (std::int64_t{1} << 60) + 7;
    const Name x = input({2, 3, 4});
    const Name seven = node("Sub", {integers({large}), integers({large - 7})});
    output(node("Reshape", {x, node("Concat", {node("Div", {seven, integers({2})}), integers({-1})}, {{"axis", 0}})}));
    const Model model = load();
    CHECK(model.graph.shape(model.graph.outputs()[0].value) == Shape{3, 8});
}

TEST_CASE_FIXTURE(ModelWriter, "nodes may come in any order, and those that no output needs may be anything") {
    node("Relu", {"later"}, {}, "last");
    node("Unheard", {"last"});
    node("Neg", {input({2})}, {}, "later");
    output("last");
    const HostTensor result = Runner(Network(test_device(), load())).infer(HostTensor({2}, {1, -2}))[0];
    CHECK(largest_difference(result, HostTensor({2}, {0, 2})) == 0);
}

TEST_CASE_FIXTURE(ModelWriter, "open sizes come from the options") {
    output(node("Relu", {input({-1, 3, -1, -1})}));
    CHECK(input_shape(load({.width = 8, .height = 6, .batch = 2})) == Shape{2, 3, 6, 8});
    CHECK(input_shape(load({.open_width = 5, .open_height = 7})) == Shape{1, 3, 7, 5});
    CHECK(input_shape(load({.input_shapes = {{"input0", {4, 3, 2, 1}}}})) == Shape{4, 3, 2, 1});
    CHECK(load({.width = 8, .height = 6}).is_image_to_image);
    CHECK_ERROR(load(), "input 'input0': its shape [1, 3, -1, -1] has open sizes");
}

TEST_CASE_FIXTURE(ModelWriter, "a model that transposes an NHWC picture takes NCHW like any other") {
    output(node("Relu", {node("Transpose", {input({1, 12, 16, 3})}, {{"perm", Shape{0, 3, 1, 2}}})}));
    CHECK(input_shape(load()) == Shape{1, 3, 12, 16});
    CHECK(ops_of(Network(test_device(), load())) == "copy activate copy");
}

TEST_CASE_FIXTURE(ModelWriter, "so does one that reshapes a grey picture") {
    output(node("Relu", {node("Reshape", {input({1, 12, 16, 1}), integers({1, 1, 12, 16})})}));
    CHECK(input_shape(load()) == Shape{1, 1, 12, 16});
}

TEST_CASE_FIXTURE(ModelWriter, "lists of boxes are decoded as named, in either layout") {
    // A 64x32 input has 32 + 8 + 2 cells. The box is in the second row and third column of the grid of stride 16.
    constexpr std::int64_t cells = 42, entry = 32 + 4 + 2;
    input({1, 3, 32, 64});
    const auto boxes = [&](std::int64_t count, const std::vector<float>& fields) {
        HostTensor list(DType::float32, {1, count, std::ssize(fields)});
        std::ranges::copy(fields, list.floats().begin() + entry * std::ssize(fields));
        return floats(list);
    };
    HeadKind kind = HeadKind::yolox;
    SUBCASE("YOLOX") { output(boxes(cells, {0.5F, 0.25F, 0, std::log(0.5F), 0.75F, 0.1F, 0.8F})); }
    SUBCASE("YOLOv8") {
        kind = HeadKind::yolov8;
        output(node("Transpose", {boxes(cells, {40, 20, 16, 8, 0.1F, 0.6F})}, {{"perm", Shape{0, 2, 1}}}));
    }
    SUBCASE("YOLOv8, transposed") {
        kind = HeadKind::yolov8;
        output(boxes(cells, {40, 20, 16, 8, 0.1F, 0.6F}));
    }
    SUBCASE("YOLOv5") {
        kind = HeadKind::yolov5;
        output(boxes(3 * cells, {40, 20, 16, 8, 0.75F, 0.1F, 0.8F}));
    }
    CHECK(load().heads.empty()); // A shape alone makes no detector.
    const Model model = load({.decoder = kind == HeadKind::yolov5   ? Decoder::yolov5
                                         : kind == HeadKind::yolov8 ? Decoder::yolov8
                                                                    : Decoder::yolox});
    REQUIRE(model.heads.size() == 1);
    CHECK(model.heads[0].kind == kind);
    CHECK(model.classes() == 2);
    CHECK((model.input.channel_order == ChannelOrder::bgr) == (kind == HeadKind::yolox));
    const std::vector<Detection> found =
        detect(*test_device(), model, Runner(Network(test_device(), model)).infer(filled({1, 3, 32, 64}, 0)));
    REQUIRE(found.size() == 1);
    const Box box = found[0].box;
    CHECK(largest_difference(
              HostTensor({6}, {float(found[0].class_index), found[0].score, box.left, box.top, box.right, box.bottom}),
              HostTensor({6}, {1, 0.6F, 32, 16, 48, 24})) < 1e-5);
    CHECK(load({.decoder = Decoder::none}).heads.empty());
}

TEST_CASE_FIXTURE(ImageModel, "a model keeps the fingerprint and the layer names that its profiles store") {
    const auto ramp = [&](const Shape& shape) {
        HostTensor values(DType::float32, shape);
        for (std::int64_t index = 0; index < values.elements(); ++index) {
            values.set(index, static_cast<double>(index % 7 + 1) / 8);
        }
        return floats(values);
    };
    Name y = node("Conv", {x, ramp({6, 4, 3, 3}), ramp({6})}, {{"strides", Shape{2, 2}}}, "down");
    y = node("BatchNormalization", {y, ramp({6}), ramp({6}), ramp({6}), ramp({6})}, {}, "norm");
    y = node("PRelu", {y, ramp({6, 1, 1})}, {}, "slope");
    y = node("ConvTranspose", {y, ramp({6, 3, 2, 2}), ramp({3})}, {{"strides", Shape{2, 2}}}, "up");
    y = node("Flatten", {node("GlobalAveragePool", {y})});
    y = node("Gemm", {y, ramp({5, 3}), ramp({5})}, {{"transB", 1}}, "classes");
    output(node("MatMul", {y, ramp({5, 2})}));
    const Network network(test_device(), load());
    CHECK(fingerprint(network.model()) == "f3321f6cd2ef8297");
    std::string names;
    for (const Layer& layer : network.layers()) {
        names += layer.has_threshold ? layer.name + " " : "";
    }
    CHECK(names == "down slope up classes#2 ");
}

TEST_CASE("a fingerprint is of the layers' stored weights, whatever is folded from them") {
    const auto of = [](const std::function<Name(ImageModel&)>& make, std::int64_t side = 0) {
        ImageModel model;
        model.output(make(model));
        return fingerprint(model.load({.width = side, .height = side}));
    };
    const auto einsum = [](float weight) {
        return [weight](ImageModel& model) {
            return model.node("Einsum", {model.x, model.floats(filled({2, 4}, weight))},
                              {{"equation", std::string("nchw,oc->nohw")}});
        };
    };
    CHECK(of(einsum(1)) != of(einsum(2)));

    const auto weights = [](ImageModel& model) { return model.floats(filled({4, 4, 1, 1}, 2)); };
    const auto plain = [&](ImageModel& model) { return model.node("Conv", {model.x, weights(model)}); };
    const auto folded = [&](ImageModel& model) {
        return model.node("Conv", {model.x, model.node("Sqrt", {weights(model)})});
    };
    CHECK(of(folded) == of(plain));

    const auto with_learned_map = [&](ImageModel& model) {
        const Name map = model.node("Expand", {model.floats(filled({1, 4, 1, 1}, 3)), model.node("Shape", {model.x})});
        return model.node("Add", {model.x, model.node("Conv", {map, weights(model)})});
    };
    CHECK(of(with_learned_map, 8) == of(with_learned_map, 12));
    CHECK(of(with_learned_map) != of(plain));
}

} // namespace
} // namespace convoy::testing
