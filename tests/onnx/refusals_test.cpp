#include "net/frames.hpp"
#include "onnx/model_writer.hpp"

#include <convoy/core/error.hpp>

namespace convoy::testing {
namespace {

namespace fs = std::filesystem;

struct BadModel : ModelWriter {
    std::string x = input({1, 2, 4, 4});

    std::string refusal_of(const std::string& result) {
        output(result);
        return error_of([&] { load(); });
    }
    void check_refused(const std::string& result, const std::string& cause) {
        const std::string message = refusal_of(result);
        CHECK_MESSAGE(message.find(cause) != std::string::npos, message);
        CHECK_MESSAGE(message.starts_with(folder.path().string()), message);
    }
};

TEST_CASE_FIXTURE(BadModel, "one error lists every unsupported op with a node's name") {
    output(node("TopK", {node("TopK", {x}, {}, "first")}, {}, "second"));
    output(node("Conv", {input({1, 1, 2, 2, 2}), floats(filled({1, 1, 1, 1, 1}, 1))}, {}, "volume"));
    output(node("Reshape", {x, node("Cast", {x}, {{"to", 7}})}, {}, "by data"));
    output(node("Relu", {x}, {{"slope", 2}}, "odd"));
    check_refused(node("com.example.Relu", {"second"}, {}, "line\nbreak"),
                  "model.onnx: unsupported ops: Conv (node 'volume': 3 spatial axes); "
                  "Relu (node 'odd': the attribute 'slope'); "
                  "Reshape (node 'by data': its shape must be known at load, not computed at run time); "
                  "TopK (node 'first' and 1 more); com.example.Relu (node 'line?break')");
}

TEST_CASE_FIXTURE(BadModel, "inconsistent graphs") {
    SUBCASE("a cycle") {
        check_refused(node("Add", {x, node("Relu", {"loop"})}, {}, "loop"), "has a cycle through node");
    }
    SUBCASE("a missing tensor") { check_refused(node("Relu", {"ghost"}), "'ghost' is read but never defined"); }
    SUBCASE("a repeated name") { check_refused(node("Relu", {x}, {}, x), "'input0' is defined twice"); }
    SUBCASE("a missing input") { check_refused(node("Add", {x}, {}, "sum"), "node 'sum' (Add): input 1 is missing"); }
    SUBCASE("channels") {
        check_refused(node("Conv", {x, floats(filled({1, 3, 1, 1}, 1))}, {}, "c"), "node 'c' (Conv): conv2d");
    }
    SUBCASE("broadcast") {
        check_refused(node("Mul", {x, floats(filled({3}, 1))}), "[1, 2, 4, 4] and [3] do not broadcast");
    }
    SUBCASE("an axis") { check_refused(node("Softmax", {x}, {{"axis", -5}}), "has no axis -5"); }
    SUBCASE("an index") { check_refused(node("Gather", {x, integers({1})}), "index 1 is outside an axis of 1"); }
    SUBCASE("an attribute's type") { check_refused(node("Elu", {x}, {{"alpha", 1}}), "alpha has the wrong type"); }
    SUBCASE("a stride") {
        check_refused(node("MaxPool", {x}, {{"kernel_shape", Shape{1, 1}}, {"strides", Shape{0, 1}}}),
                      "strides holds 0");
    }
    SUBCASE("division") { check_refused(node("Div", {integers({1}), integers({0})}), "divides an integer by zero"); }
    SUBCASE("short data") { check_refused(tensor({1 << 20, 1 << 20}, 1, field(9, "four")), "it has 4 bytes of data"); }
    SUBCASE("a negative size") { check_refused(tensor({-1}, 1, ""), "tensor 'tensor1': "); }
}

TEST_CASE_FIXTURE(BadModel, "small files that ask for too much") {
    const std::int64_t huge = 1 << 22;
    SUBCASE("a constant") { check_refused(node("ConstantOfShape", {integers({huge, huge})}), "too large"); }
    SUBCASE("a range") { check_refused(node("Range", {number(0), number(1e12F), number(1)}), "too large"); }
    SUBCASE("a range without steps") { check_refused(node("Range", {number(0), number(1), number(0)}), "no end"); }
    SUBCASE("tiles") { check_refused(node("Tile", {x, integers({1, 1, 1, huge * huge})}), "too large"); }
    SUBCASE("a resize") { check_refused(node("Resize", {x, "", "", integers({1, 2, huge, huge})}), "too large"); }
    SUBCASE("a padding") { check_refused(node("Pad", {x, integers({0, 0, 0, INT64_MAX, 0, 0, 0, 1})}), "cannot pad"); }
    SUBCASE("a sum") { check_refused(node("Sum", Names(140000, x)), "it takes over 131072 steps"); }
    SUBCASE("a list of starts") {
        const std::string starts = node("Expand", {integers({0}), integers({1000})});
        check_refused(node("Slice", {x, starts, x}), "its starts has 1000 numbers");
    }
    SUBCASE("an input") { check_refused(input({1, 3, huge, huge}), "too large"); }
}

TEST_CASE_FIXTURE(BadModel, "extreme sizes that need no work") {
    const auto shape_of = [&](const std::string& result) {
        output(result);
        const Model model = load();
        return model.graph.shape(model.graph.outputs()[0].value);
    };
    SUBCASE("a view of an image that is too wide for any op") {
        const std::string view = node("Transpose", {input({1, 2, 1, 1 << 25})});
        CHECK(shape_of(node("Slice", {view, integers({1}), integers({4})})) == Shape{3, 1, 2, 1});
    }
    SUBCASE("a running sum of nothing") {
        CHECK(shape_of(node("CumSum", {input({0, 1 << 24}), integers({1})})) == Shape{0, 1 << 24});
    }
    SUBCASE("a resize to nothing") {
        CHECK(shape_of(node("Resize", {x, "", "", integers({1, 2, 0, 4})}, {{"mode", "cubic"}, {"antialias", 1}})) ==
              Shape{1, 2, 0, 4});
    }
}

TEST_CASE_FIXTURE(BadModel, "control characters in a name reach no message") {
    check_refused(node("Conv", {x, floats(filled({1, 3, 1, 1}, 1))}, {}, std::string("a\n\0b", 4)),
                  "node 'a??b' (Conv): conv2d");
}

TEST_CASE_FIXTURE(BadModel, "files that are too large") {
    SUBCASE("bytes") {
        const fs::path path = folder.write("model.onnx", "");
        fs::resize_file(path, std::uintmax_t{1} << 31);
        CHECK_ERROR(load_model(path), "is too large");
    }
    SUBCASE("nesting") {
        std::string graph;
        for (int depth = 0; depth < 1000; ++depth) {
            graph = field(1, field(5, field(6, graph)));
        }
        CHECK_ERROR(load_model(folder.write("model.onnx", field(7, graph))), "is too deep");
    }
    SUBCASE("nodes") {
        std::string nodes;
        for (int count = 0; count <= 1 << 16; ++count) {
            nodes += field(1, "");
        }
        CHECK_ERROR(load_model(folder.write("model.onnx", field(7, nodes))), "over 65536 nodes");
    }
}

TEST_CASE_FIXTURE(BadModel, "a chain as long as the limit allows needs no deep stack") {
    for (int count = 0; count < 1 << 16; ++count) {
        x = node("Identity", {x});
    }
    output(x);
    CHECK(load().graph.nodes().empty());
}

TEST_CASE_FIXTURE(BadModel, "a file that is cut short anywhere, or is something else") {
    output(node("Conv", {x, floats(filled({1, 2, 1, 1}, 1))}, {{"strides", Shape{1, 1}}}));
    const std::string whole = bytes();
    for (std::size_t length = 0; length < whole.size(); ++length) {
        CHECK_ERROR(load_model(folder.write("cut.onnx", whole.substr(0, length))), "cut.onnx: is cut short");
    }
    CHECK_ERROR(load_model(folder.write("page.onnx", "<!DOCTYPE html>")), "is not an ONNX model");
    CHECK_ERROR(load_model(folder.write("lfs.onnx", "version https://git-lfs.github.com/spec/v1\n")),
                "Git LFS pointer");
    CHECK_ERROR(load_model(folder.write("future.onnx", bytes(99))), "its opset is 99");
    const auto with_own_opset = [&](int version) {
        return folder.write("own.onnx", bytes() + field(8, field(1, "ai.convoy") + field(2, version)));
    };
    CHECK_NOTHROW(load_model(with_own_opset(1)));
    CHECK_ERROR(load_model(with_own_opset(2)), "its version of ai.convoy is 2");
    CHECK_ERROR(load({.batch = 2}), "its batch is fixed at 1");
    CHECK_ERROR(load({.decoder = Decoder::yolox}), "no output has the layout");
}

TEST_CASE_FIXTURE(BadModel, "a file with any byte damaged loads or is refused in one line") {
    const std::string wide = node("ConvTranspose", {x, floats(filled({2, 2, 2, 2}, 1))}, {{"strides", Shape{2, 2}}});
    const std::string part = node("Slice", {wide, integers({1}), integers({7}), integers({3}), integers({2})});
    const std::string padded = node("Pad", {part, integers({0, 1, 1, 0, 0, 1, 0, 1})}, {{"mode", "reflect"}});
    const std::string grown = node("Resize", {padded, "", "", integers({1, 4, 6, 6})}, {{"mode", "cubic"}});
    const std::string blocks = node("DepthToSpace", {grown}, {{"blocksize", 2}});
    output(node("MatMul", {node("Reshape", {blocks, integers({2, -1, 12})}),
                           node("Tile", {floats(filled({2, 3, 1}, 1)), integers({1, 4, 2})})}));
    output(node("ReduceMean", {node("Gather", {blocks, integers({3, 1, 2})}, {{"axis", 2}}), integers({-1})}));
    CHECK(load().graph.outputs().size() == 2);
    const std::string whole = bytes();
    for (std::size_t at = 0; at < whole.size(); ++at) {
        for (const char byte : {'\0', '\1', '\x7f', '\xff', char(whole[at] + 1)}) {
            const std::string damaged = std::string(whole).replace(at, 1, 1, byte);
            fs::remove(folder.path() / "damaged.onnx"); // Truncating a file waits for the disk.
            CHECK(error_of([&] { load_model(folder.write("damaged.onnx", damaged)); }).find('\n') == std::string::npos);
        }
    }
}

TEST_CASE_FIXTURE(BadModel, "external data") {
    const HostTensor weights = random_tensor({4}, 1);
    const std::string content = "head" + bytes_of(weights);
    const TemporaryFolder elsewhere;
    const fs::path outside = elsewhere.write("weights", content);
    fs::create_directory(folder.path() / "data");
    folder.write("data/weights", content);

    SUBCASE("is read from the model's folder and below, through links that stay there") {
        fs::create_symlink("data/weights", folder.path() / "link");
        output(external({4}, "./data/weights", "4"));
        output(external({4}, "link", "4"));
        const Model model = load();
        for (const Port& port : model.graph.outputs()) {
            CHECK(largest_difference(model.graph.constant_of(port.value), weights) == 0);
        }
        CHECK(model.data_files.size() == 1);
    }
    SUBCASE("may be shared, within a limit") {
        fs::resize_file(folder.path() / "data/weights", 1 << 20);
        for (int count = 0; count < 257; ++count) {
            output(external({1 << 18}, "data/weights"));
        }
        check_refused(external({1 << 18}, "data/weights"), "'tensor258': the model is too large: its tensors share");
    }
    SUBCASE("an absolute path") { check_refused(external({4}, outside), "is outside the model's folder"); }
    SUBCASE("a path upwards") {
        check_refused(external({4}, "data/../" + outside.lexically_relative(folder.path()).string()),
                      "is outside the model's folder");
    }
    SUBCASE("a link to a file outside") {
        fs::create_symlink(outside, folder.path() / "link");
        check_refused(external({4}, "link"), "is a link to outside the model's folder");
    }
    SUBCASE("a link to a folder outside") {
        fs::create_directory_symlink(elsewhere.path(), folder.path() / "link");
        check_refused(external({4}, "link/weights"), "is a link to outside the model's folder");
    }
    SUBCASE("a folder") { check_refused(external({4}, "data"), "is not a regular file"); }
    SUBCASE("a missing file") { check_refused(external({4}, "gone"), "'gone' cannot be opened"); }
    SUBCASE("a short file") { check_refused(external({4}, "data/weights", "5"), "is cut short"); }
    SUBCASE("a bad offset") { check_refused(external({4}, "data/weights", "-4"), "its external offset is '-4'"); }
}

} // namespace
} // namespace convoy::testing
