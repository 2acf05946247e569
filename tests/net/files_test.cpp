// The readers of cfg, weights, names and .npy files, on files with known values and on bad ones.

#include "net/frames.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/npy.hpp>

#include <numeric>

namespace convoy::testing {
namespace {

using namespace std::string_literals;
using Floats = std::vector<float>;

template <class Number> std::string bytes_of(const std::vector<Number>& numbers) {
    return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

std::string weights_file(const Floats& values, int major = 0) {
    return bytes_of<std::int32_t>({major, 2, 0, 0, 0}) + bytes_of(values);
}

/// Spaces stand for line ends.
Model load_text(std::string cfg, const std::string& weights, const LoadOptions& options = {}) {
    std::ranges::replace(cfg, ' ', '\n');
    const TemporaryFolder folder;
    folder.write("a.weights", weights);
    return load_model(folder.write("a.cfg", cfg), options);
}

/// The layers start on line 5.
Model load_layers(const std::string& layers, std::int64_t side = 0) {
    return load_text("[net] width=8 height=8 channels=4 " + layers, "",
                     {.width = side, .height = side, .random_weights_seed = 1});
}

/// Runs layers on an image that holds `input`, or else 0, 1, 2 and so on.
Floats run_layers(const Shape& image, const std::string& layers, const Floats& weights = {}, Floats input = {},
                  int major = 0) {
    const Model model =
        load_text(text("[net] channels=", image[0], " height=", image[1], " width=", image[2], ' ', layers),
                  weights_file(weights, major));
    if (input.empty()) {
        input.resize(element_count(image));
        std::iota(input.begin(), input.end(), 0);
    }
    const HostTensor output = Runner(Network(test_device(), model)).infer({input_shape(model), input})[0];
    return {output.floats().begin(), output.floats().end()};
}

bool near(const Floats& a, const Floats& b) {
    return largest_difference({{std::ssize(a)}, a}, {{std::ssize(b)}, b}) < 1e-4;
}

std::string npy_file(const std::string& dictionary, const std::string& values) {
    return "\x93NUMPY\1\0"s + bytes_of<std::uint16_t>({static_cast<std::uint16_t>(dictionary.size())}) + dictionary +
           values;
}

} // namespace

TEST_CASE("Darknet's layers without weights") {
    CHECK(run_layers({4, 2, 2}, "[reorg3d] stride=2") == Floats{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15});
    CHECK(run_layers({4, 2, 2}, "[reorg] stride=2") == Floats{0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15});
    CHECK(run_layers({1, 2, 2}, "[local_avg] size=2") == Floats{1.5, 2, 2.5, 3});
    CHECK(run_layers({1, 2, 4}, "[max] size=2 stride_x=2") == Floats{5, 7, 5, 7});
    CHECK(run_layers({1, 1, 2}, "[upsample] scale=3") == Floats{0, 0, 3, 3, 0, 0, 3, 3});
    CHECK(run_layers({1, 3, 4}, "[crop] crop_height=1 crop_width=2") == Floats{9, 11});
    CHECK(run_layers({1, 3, 4}, "[crop] crop_height=1 crop_width=2 noadjust=1") == Floats{5, 6});
    CHECK(run_layers({2, 1, 2}, "[empty] [route] layers=0 groups=2 group_id=1 [scale_channels] from=0 scale_wh=1") ==
          Floats{0, 3, 4, 9});
    CHECK(near(run_layers({2, 1, 2}, "[soft] groups=2 temperature=2 [cost]", {}, {0, 2 * std::log(3.0F), 500, 500}),
               {0.25, 0.75, 0.5, 0.5}));
}

TEST_CASE("Darknet's shortcuts") {
    CHECK(run_layers({1, 1, 2}, "[empty] [dropout] [shortcut] from=0,-1 from=7") == Floats{0, 3});
    CHECK(run_layers({1, 2, 4}, "[empty] [maxpool] stride=2 [shortcut] from=0") == Floats{5 + 0, 7 + 2});
    CHECK(run_layers({1, 1, 2}, "[empty] [upsample] [shortcut] from=0") == Floats{0, 0, 2, 1, 0, 0, 1, 1});

    const std::string pyramid = "[empty] [maxpool] stride=2 [maxpool] stride=2 [upsample] [shortcut] from=1";
    CHECK_NOTHROW(load_layers(pyramid, 12));
    CHECK_ERROR(
        load_layers(pyramid, 10),
        "a.cfg:11: [shortcut] cannot take an input of 10x10: it meets layers of 6x6 and 5x5; try a multiple of 4");
    CHECK_ERROR(load_layers(pyramid, 2), "layers of 2x2 and 1x1");
    CHECK_ERROR(load_layers("[empty] [maxpool] stride=2 [shortcut] from=0", 7), "layers of 4x4 and 7x7");

    CHECK(ops_of({test_device(), load_layers("[conv] filters=4 [conv] filters=4 [dropout] [shortcut] from=0 "
                                             "activation=leaky")}) == "copy conv2d conv2d copy");
}

TEST_CASE("Darknet's activations") {
    const std::pair<std::string, Floats> cases[] = {
        {"", {0.26894F, 0.99909F}},
        {"linear", {-1, 7}},
        {"relu", {0, 7}},
        {"leaky", {-0.1F, 7}},
        {"relu6", {0, 6}},
        {"ramp", {-0.1F, 7.7F}},
        {"tanh", {-0.76159F, 1}},
        {"swish", {-0.26894F, 6.99362F}},
        {"mish", {-0.3034F, 7}},
        {"hard_mish", {-0.5F, 7}},
        {"gelu", {-0.15881F, 7}},
        {"elu", {-0.63212F, 7}},
        {"selu", {-1.11129F, 7.3549F}},
    };
    for (const auto& [name, expected] : cases) {
        const std::string layer = name.empty() ? "[conv]" : "[conv] activation=" + name;
        CHECK_MESSAGE(near(run_layers({1, 1, 2}, layer, {0, 1}, {-1, 7}), expected), layer);
    }
}

TEST_CASE("The order of Darknet's weights") {
    const std::string connected = "[connected] output=2 activation=linear";
    CHECK(run_layers({1, 1, 3}, connected, {10, 20, 1, 2, 3, 4, 5, 6}) == Floats{18, 37});
    CHECK(run_layers({1, 1, 3}, connected, {10, 20, 1, 4, 2, 5, 3, 6}, {}, 1001) == Floats{18, 37});
    CHECK(near(run_layers({2, 1, 1}, "[conn] batch_normalize=1 activation=linear", {10, 1, 7, 6, 3, 4}), {22}));
    CHECK(run_layers({1, 1, 2}, "[conv] activation=linear [conv] share_index=0 activation=linear", {1, 3}) ==
          Floats{4, 13});
    CHECK(run_layers({1, 1, 2}, "[empty] [conv] dontload=1 [route] layers=0 [conv] activation=linear", {1, 3}) ==
          Floats{1, 4});
}

TEST_CASE("A weights file must fit its cfg") {
    const std::string cfg = "[net] width=1 height=1 channels=1 [conv] [conv] filters=2";
    CHECK_NOTHROW(load_text(cfg, weights_file(Floats(6))));
    CHECK_ERROR(load_text(cfg, weights_file(Floats(5))), "a.weights: ends in layer 1");
    CHECK_ERROR(load_text(cfg, weights_file(Floats(8))), "a.weights: 8 bytes are left over");
    CHECK_ERROR(load_text(cfg, ""), "ends inside its header");
    CHECK_ERROR(load_text(cfg, "version 1 of a pointer to a large file"), "is not a Darknet weights file");
    CHECK_ERROR(load_text(cfg, "", {.weights = "missing.weights"}), "missing.weights: cannot open");
    CHECK_ERROR(load_text(cfg + " [conv] filters=1000000 [conv] filters=1000000", weights_file(Floats(6))),
                "ends in layer 2");
    CHECK_ERROR(load_text("[net] width=2 height=1 channels=1 [conn]", weights_file(Floats(3)), {.width = 3}),
                "another cfg or input size");
    CHECK_ERROR(load_model("missing.cfg"), "missing.cfg: cannot open");
    CHECK_ERROR(load_model("a.weights"), "must be an .onnx or a Darknet .cfg file, and this is its weights");
    CHECK(default_weights_path("v1.1/yolo-1.1.cfg") == "v1.1/yolo-1.1.weights");
}

TEST_CASE("A cfg's faults are named with their line") {
    const std::pair<const char*, const char*> cases[] = {
        {"", "has no layers"},
        {"[conv] [dense]", "a.cfg:6: unknown or unsupported section '[dense]'"},
        {"[conv", "a.cfg:5: unknown or unsupported section"},
        {"[net]", "[net] comes first"},
        {"[lstm]", "recurrent layers"},
        {"[detection]", "YOLOv1"},
        {"[conv] xnor=1", "a.cfg:6: [convolutional] 'xnor=1': XNOR layers"},
        {"[conv] filters", "a.cfg:6: expected a [section] or key=value"},
        {"[conv] size=3 activation=stair", "a.cfg:7: [convolutional] unknown or unsupported activation 'stair'"},
        {"[conv] filters=many", "a.cfg:6: [convolutional] filters holds 'many'"},
        {"[conv] filters=nan", "not a number"},
        {"[conv] filters=", "filters has no value"},
        {"[conv] filters=1,2", "takes one number"},
        {"[conv] stride=0", "stride is '0'"},
        {"[conv] size=2.5", "must be whole"},
        {"[conv] filters=99999999999", "from 1 to 1048576"},
        {"[conv] filters=6 groups=3", "3 groups do not divide 4 channels"},
        {"[conv] size=3 dilation=2", "dilation needs"},
        {"[conv] size=9", "cannot take an input of 8x8"},
        {"[conv] filters=1000 size=1023 pad=1", "over the limit"},
        {"[conv] [conv] share_index=0", "shares the weights"},
        {"[upsample] stride=1024 [upsample] stride=1024", "the limits are"},
        {"[upsample] stride=-2", "stride is '-2'"},
        {"[maxpool] maxpool_depth=1", "pools across channels"},
        {"[route]", "has no 'layers'"},
        {"[conv] [route] layers=1", "1 names no layer before it"},
        {"[conv] [route] layers=-2", "-2 names no layer before it"},
        {"[conv] [maxpool] stride=2 [route] layers=0,1", "layers of 8x8 and 4x4"},
        {"[conv] [shortcut] from=0 weights_type=per_feature", "weighted shortcuts"},
        {"[empty] [conv] [sam] from=0", "must be [1, 4, 8, 8]"},
        {"[reorg3d] stride=3", "do not tile"},
        {"[yolo] classes=2 anchors=1,1", "needs filters=7, not 4"},
        {"[yolo] num=2 mask=1 anchors=1,1", "uses anchor 1"},
        {"[conv] filters=6 [yolo] classes=1 anchors=1,1 nms_kind=cornersnms", "nms_kind 'cornersnms'"},
        {"[conv] filters=6 [yolo] classes=1 anchors=1,1 [conv]", "output of a detection head"},
    };
    for (const auto& entry : cases) {
        CHECK_ERROR(load_layers(entry.first), entry.second);
    }
    CHECK_NOTHROW(load_layers("[conv] xnor=0.0 size=1 dilation=3 learning_rate=fast"));
    CHECK_ERROR(load_layers("[conv]", 1 << 20), "the width is 1048576");
    CHECK_ERROR(load_text("[net] width=1 channels=1 [conv]", ""), "has no height");
    CHECK_ERROR(load_text(weights_file({1}), ""), "is not a text file");
}

TEST_CASE("A small cfg cannot ask for endless work") {
    const auto repeated = [](const std::string& part, int count) {
        std::string whole;
        while (count-- > 0) {
            whole += part;
        }
        return whole;
    };
    const std::string tall = "[net] width=1 height=65536 channels=1 [empty] [maxpool] ";
    CHECK_ERROR(load_text(tall + repeated("[upsample] stride=1 ", 256), "", {.random_weights_seed = 1}),
                "a.cfg:517: [upsample] takes the model past the limit of 16777216 rows");
    CHECK_ERROR(load_layers("[empty] " + repeated("[shortcut] from=0" + repeated(",0", 255) + ' ', 257)),
                "a.cfg:518: [shortcut] takes the model past the limit of 131072 steps");
    CHECK_ERROR(load_layers(std::string(1 << 20, ' ')), "has over 1048576 lines");
}

TEST_CASE("A random cfg is refused, or gives the same bits dense and sparse") {
    const std::vector<std::string> sections = {
        "conv",     "conv", "conn",           "max",  "avg",     "local_avg", "route", "shortcut", "reorg", "reorg3d",
        "upsample", "sam",  "scale_channels", "crop", "softmax", "dropout"};
    const std::vector<std::string> keys = {"filters",    "size",        "stride", "stride_x", "pad",
                                           "padding",    "dilation",    "groups", "group_id", "output",
                                           "crop_width", "crop_height", "scale",  "scale_wh"};
    std::mt19937 engine(1);
    int ran = 0;
    for (int trial = 0; trial < 400; ++trial) {
        std::string layers = "[conv] filters=4 size=3 pad=1";
        for (int layer = 1; layer < 5; ++layer) {
            layers += " [" + sections[engine() % sections.size()] + "]";
            layers += text(" from=", engine() % layer, " layers=-1");
            layers += text(',', engine() % layer);
            for (const std::string& key : keys) {
                layers += engine() % 5 == 0 ? text(' ', key, '=', 1 + engine() % 3) : "";
            }
        }
        INFO(layers);
        std::optional<Model> model;
        const std::string refusal = error_of([&] { model = load_layers(layers); });
        if (!model) {
            CHECK(refusal.find("a.cfg:") != std::string::npos);
            continue;
        }
        const Network network(test_device(), *model, {.mode = Mode::exact});
        const HostTensor frame = random_tensor(input_shape(*model), trial);
        Runner sparse(network, ChangeRule::lossless().without_back_off());
        sparse.infer(with_patch(frame, 3, 4, 1, 2));
        CHECK(same_bits(sparse.infer(frame), Runner(network).infer(frame)));
        ++ran;
    }
    CHECK(ran > 50);
}

TEST_CASE("A cfg sets the input's format and the heads") {
    const Model model =
        load_text("[network] width=8 height=4 channels=1 letter_box=1 [conv] filters=10 [Gaussian_yolo] "
                  "classes=1 num=2 mask=1 anchors=1,2,3,4, scale_x_y=1.5 nms_kind=diounms beta_nms=.7",
                  "", {.width = 16, .random_weights_seed = 1});
    CHECK(input_shape(model) == Shape{1, 1, 4, 16});
    CHECK(model.input.fit == Fit::letterbox);
    CHECK(model.heads.at(0).kind == HeadKind::gaussian_yolo);
    CHECK(model.heads[0].anchors.at(0).height == 4);
    CHECK(model.heads[0].scale_xy == 1.5F);
    CHECK(model.suppression_exponent == 0.7F);
    CHECK(!model.is_classifier());
    CHECK(load_layers("[avgpool] [softmax]").classes() == 4);
    CHECK(load_layers("[conv] filters=3").classes() == 0);
}

TEST_CASE("Class names read the same however they were saved") {
    const TemporaryFolder folder;
    const std::vector<std::string> expected = {"a b", "", "\xc3\xa9"};
    for (const std::string& content : {"a b\n\n\xc3\xa9"s, "\xef\xbb\xbf"s + "a b \r\n\r\n\xc3\xa9\r\n\r\n"s,
                                       "a b\r\r\xc3\xa9\r"s, "\xff\xfe"s + "a\0 \0b\0\r\0\n\0\n\0\xe9\0"s}) {
        CHECK(read_class_names(folder.write("names", content), 3) == expected);
    }
    CHECK_ERROR(read_class_names(folder.path() / "names", 80), "has 3 names but the model has 80 classes");
    CHECK_ERROR(read_class_names(folder.path()), "cannot read");
}

TEST_CASE("A file that holds only a list or a map of names is not taken for one name on each line") {
    const TemporaryFolder folder;
    const auto read = [&](const std::string& content) { return read_class_names(folder.write("names.txt", content)); };
    for (const char* content : {"0: cat\n1: hot dog\n", "  1: 'hot dog'\r\n  0: cat # pets\r\n",
                                "# two\n- cat\n- hot dog", R"(["cat", "hot dog"])", "[\n  \"cat\",\n  \"hot dog\"\n]\n",
                                "{0: 'cat', 1: 'hot dog'}\n", R"({"0": "cat", "1": "hot dog"})"}) {
        CHECK(read(content) == std::vector<std::string>{"cat", "hot dog"});
    }
    CHECK(read("[background]\n50: limit\n- minus") == std::vector<std::string>{"[background]", "50: limit", "- minus"});
    CHECK_ERROR(read("{\n\"names\": [\"cat\"]}"),
                "names.txt: line 2: expected the number of a class but found 'names'");
    CHECK_ERROR(read("1: cat\n2: dog"), "classes are numbered from 0");
}

TEST_CASE("A .npy file is written and read frame by frame") {
    const TemporaryFolder folder;
    const std::string path = folder.path() / "a.npy";
    const HostTensor first = random_tensor({1, 2, 3}, 1);
    const HostTensor second = random_tensor({1, 2, 3}, 2);
    NpyWriter writer(path);
    writer.append(first);
    CHECK(same_bits({read_npy(path)}, {first}));
    CHECK_ERROR(writer.append(filled({1, 3, 2}, 0)), "cannot stack [1, 3, 2] on [1, 2, 3]");
    writer.append(second);

    NpyReader reader(path);
    CHECK(reader.shape() == Shape{2, 2, 3});
    CHECK(same_bits({reader.next(), reader.next()}, {first, second}));
    CHECK(!reader.next());

    for (const Shape& shape : {Shape{}, Shape{5}, Shape{0, 2}}) {
        write_npy(path, filled(shape, 1));
        CHECK(same_bits({read_npy(path)}, {filled(shape, 1)}));
    }
}

TEST_CASE("A .npy file of another kind is refused") {
    const TemporaryFolder folder;
    const auto read = [&](const char* type, const char* fortran, const char* shape) {
        const std::string dictionary =
            text("{'descr': '", type, "', 'fortran_order': ", fortran, ", 'shape': ", shape, "}");
        return read_npy(folder.write("a.npy", npy_file(dictionary, bytes_of<float>({1, 2}))));
    };
    CHECK(read("<f4", "False", "(2,)").get(1) == 2);
    CHECK_ERROR(read("<f8", "False", "(1,)"), "type '<f8'");
    CHECK_ERROR(read("<f4", "True", "(2,)"), "Fortran");
    CHECK_ERROR(read("<f4", "False", "(3,)"), "has 8 bytes of values, and its shape [3] needs 12");
    CHECK_ERROR(read("<f4", "False", "(-2,)"), "negative");
    CHECK_ERROR(read("<f4", "False", "(99999999999, 99999999999)"), "more than 2^48");
    CHECK_ERROR(read("<f4", "False", "(two,)"), "malformed shape");
    CHECK_ERROR(read_npy(folder.write("b.npy", npy_file("{}", ""))), "has no 'descr'");
    CHECK_ERROR(read_npy(folder.write("c.npy", "PK")), "is not a .npy file");
}

} // namespace convoy::testing
