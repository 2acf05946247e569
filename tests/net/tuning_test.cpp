#include "scenes.hpp"

#include "tuning/starting_rules.hpp"

#include <convoy/net/rule_choice.hpp>
#include <convoy/net/tuning.hpp>

#include <fstream>

namespace convoy::testing {
namespace {

namespace fs = std::filesystem;

const std::string detector_path = "tests/data/darknet/grey-dilated-two-heads/model.cfg";

Clip clip_of(std::int64_t frames, const std::function<HostTensor(std::int64_t)>& frame_at) {
    Clip clip;
    for (std::int64_t number = 0; number < frames; ++number) {
        clip.emplace_back([frame = frame_at(number)](Runner& runner) { runner.upload(frame); });
    }
    return clip;
}

std::string content_of(const fs::path& path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

std::string replaced(std::string words, const std::string& old, const std::string& with) {
    REQUIRE(words.find(old) != std::string::npos);
    return words.replace(words.find(old), old.size(), with);
}

TEST_CASE("tuning holds the accuracy on frames that it did not see, and repeats") {
    const Network network(test_device(), small_filter(48, 64));
    const std::vector<Clip> clips = {clip_of(60, [](std::int64_t number) { return Scene().frame(number); })};
    std::vector<double> shares;
    const TuningOptions options{decibels(42), 0.1, [&](double share) { shares.push_back(share); }};
    const Tuning tuning = tune(network, clips, options);
    CHECK(std::ranges::is_sorted(shares));
    CHECK(shares.back() > 0.8);
    CHECK(tuning.tuned[0].frames == 40);
    CHECK(tuning.held_out[0].frames == 20);
    CHECK(tuning.held_out[0].agreement.holds(decibels(42)));
    CHECK(tuning.held_out[0].work_share < 0.3);
    CHECK(tuning.profile.rule.layer_thresholds.contains("second"));
    CHECK(tuning.profile.rule.refresh_period == 40);
    CHECK(tune(network, clips, options).profile == tuning.profile);
    CHECK(tune(network, clips, {decibels(55), 0.1}).held_out[0].work_share > tuning.held_out[0].work_share);

    // The last third has no say in the profile, and it is what is reported.
    const std::vector<Clip> noisy = {
        clip_of(60, [](std::int64_t n) { return Scene{.noise = n < 40 ? 3.F : 40.F}.frame(n); })};
    const Tuning misled = tune(network, noisy, options);
    CHECK(misled.profile == tuning.profile);
    CHECK(misled.held_out[0].work_share > 2 * tuning.held_out[0].work_share);
}

TEST_CASE("tuning finds the layer whose threshold is free") {
    // The costly branch hardly counts in the output, so the layer that feeds it should hold back much more.
    Model model{.input = {.width = 64, .height = 48, .channels = 1}, .is_image_to_image = true};
    Graph& graph = model.graph;
    const auto conv = [&](const char* name, Value x, std::int64_t filters, float largest, unsigned seed) {
        const HostTensor weight = random_tensor({filters, graph.shape(x)[1], 3, 3}, seed, -largest, largest);
        return graph.conv2d(name, x, weight, {}, {.padding = 1});
    };
    const Value picture = graph.input("picture", {1, 1, 48, 64});
    const Value costly = conv("costly", conv("free", picture, 32, 0.3F, 1), 32, 0.1F, 2);
    const Value faint = conv("faint", costly, 1, 1e-5F, 3);
    graph.output("out", graph.binary("sum", BinaryKind::add, faint,
                                     conv("strong", conv("needed", picture, 8, 0.3F, 4), 1, 0.3F, 5)));

    const std::vector<Clip> clips = {clip_of(30, [](std::int64_t number) { return Scene().frame(number); })};
    const Tuning tuning = tune(Network(test_device(), model), clips, {decibels(50), 0.2});
    const auto& thresholds = tuning.profile.rule.layer_thresholds;
    CHECK(thresholds.at("free") > 2 * thresholds.at("needed"));
    CHECK(tuning.tuned[0].work_share < 0.5 * tuning.uniform_work_share);
    CHECK(tuning.held_out[0].agreement.holds(decibels(50)));
}

TEST_CASE("a detector starts with its tightest thresholds at the end, and other models with one for all") {
    const Network detector(test_device(), load_model(detector_path));
    const ChangeRule rule = ChangeRule::cautious(detector, {});
    const auto last = std::find_if(detector.layers().rbegin(), detector.layers().rend(),
                                   [](const Layer& layer) { return layer.has_threshold; });
    CHECK(rule.layer_thresholds.at(last->name) < rule.layer_thresholds.at("conv_0") / 2);
    CHECK(ChangeRule::cautious(detector, decibels(38)).layer_thresholds.empty());
}

TEST_CASE("a detector's coarse layers are those past its finest head, without its gates") {
    Model model{.input = {.width = 64, .height = 64, .channels = 1}};
    Graph& graph = model.graph;
    const auto conv = [&](const char* name, Value x, std::int64_t filters, std::int64_t stride) {
        const HostTensor weight = random_tensor({filters, graph.shape(x)[1], 3, 3}, 1);
        return graph.conv2d(name, x, weight, {}, {.stride = stride, .padding = 1});
    };
    const Value fine = conv("fine", conv("stem", graph.input("x", {1, 1, 64, 64}), 2, 2), 8, 2);
    const Value coarse = conv("coarse", fine, 8, 4);
    const Value gated = graph.binary("gated", BinaryKind::multiply, coarse, conv("gate", coarse, 8, 4));
    const Value joined = graph.concat("joined", {fine, graph.upsample2d("up", gated, 4)});
    graph.output("y", conv("head", conv("neck", joined, 16, 1), 6, 1));
    CHECK(net::coarse_layers_of(Network(test_device(), model)).strides.empty());

    model.heads.emplace_back();
    const net::CoarseLayers found = net::coarse_layers_of(Network(test_device(), model));
    CHECK(found.head_stride == 4);
    CHECK(found.strides == std::map<std::string, double>{{"coarse", 16}, {"gated", 16}});
}

TEST_CASE("a rule with a refresh period computes one frame in so many in full") {
    const Network network(test_device(), small_filter(48, 64));
    Runner runner(network, ChangeRule{.level = 10, .back_off = false, .refresh_period = 5});
    for (std::int64_t number = 0; number < 12; ++number) {
        runner.infer(Scene().frame(number));
        CHECK(runner.stream(0).ran_dense() == (number % 5 == 0));
    }
    CHECK_ERROR(Runner(network, ChangeRule{.refresh_period = -1}), "refresh period");
}

TEST_CASE("a choice of rule follows from its fields, and refuses those that contradict its base") {
    using enum RuleChoice::Base;
    const Network network(test_device(), small_filter(48, 64));
    const Keep keep = decibels(40);
    const auto options_of = [&](const RuleChoice& choice) { return choice.runner_options(network); };
    CHECK_FALSE(options_of({}).rule);
    CHECK_FALSE(options_of({.back_off = false}).rule);
    CHECK(options_of({.level = 3}).rule == ChangeRule{.level = 3});
    CHECK(options_of({.keep = keep}).rule == ChangeRule::cautious(network, keep));
    CHECK(options_of({.keep = keep}).keep == keep);
    CHECK(RuleChoice{.profile = "a.json", .keep = keep}.resolved_base() == profile);

    CHECK_ERROR(options_of({.base = off, .keep = keep}), "keep contradicts 'off'");
    CHECK_ERROR(options_of({.base = lossless, .keep = keep}), "keep contradicts 'lossless'");
    CHECK_ERROR(options_of({.base = off, .radius = 1}), "contradict 'off'");
    CHECK_ERROR(options_of({.base = automatic, .profile = "a.json"}), "a profile contradicts");
    CHECK_ERROR(options_of({.base = profile}), "path is empty");
}

TEST_CASE("tuning refuses clips that prove nothing") {
    const Network network(test_device(), small_filter(48, 64));
    const auto still = [](std::int64_t) { return Scene().frame(0); };
    CHECK_ERROR(tune(network, {}), "no clip");
    CHECK_ERROR(tune(network, std::vector<Clip>{clip_of(8, still)}), "has 8 frames");
    CHECK_ERROR(tune(network, std::vector<Clip>{clip_of(12, still)}), "nothing moves");
    CHECK_ERROR(tune(network, std::vector<Clip>{clip_of(12, still)}, {.effort = 0}), "effort");
}

TEST_CASE("a fingerprint follows the weights, and not the size") {
    CHECK(fingerprint(small_filter(48, 64)) == fingerprint(small_filter(16, 16)));
    CHECK(fingerprint(small_filter(48, 64)) != fingerprint(small_filter(48, 64, 2)));
    const Model model = small_filter(16, 16);
    const std::string before = fingerprint(model);
    float& weight = model.graph.constant_of(model.graph.nodes().back().inputs[1]).floats()[5];
    weight = std::nextafter(weight, 1.F);
    CHECK(fingerprint(model) != before);
}

TEST_CASE("a repeated name is numbered by its own repeats alone") {
    Graph graph;
    const Value x = graph.input("x", {1, 1, 2, 2});
    for (const char* name : {"a", "b", "", "a", "b#2", "b", "", "a", "a#2"}) {
        graph.activate(name, x, ActivationKind::relu);
    }
    std::string names;
    for (const Node& node : graph.nodes()) {
        names += node.name + " ";
    }
    CHECK(names == "a b #1 a#2 b#2 b#3 #2 a#3 a#2#2 ");
}

TEST_CASE("a Darknet model keeps the fingerprint and the layer names that its profiles store") {
    const Model model = load_model(detector_path);
    CHECK(fingerprint(model) == "5436b0e36d776a34");
    CHECK(fingerprint(load_model(detector_path, {.width = 64, .height = 64})) == fingerprint(model));
    std::string names;
    for (const Node& node : model.graph.nodes()) {
        names += node.op<Conv2d>() != nullptr ? node.name + " " : "";
    }
    CHECK(names == "conv_0 conv_1 conv_2 conv_3 conv_5 conv_7 conv_11 conv_13 conv_15 ");
}

TEST_CASE("a graph made by hand keeps its fingerprint, whatever is fused into its convolutions") {
    for (const ActivationKind kind : {ActivationKind::identity, ActivationKind::relu}) {
        Model model;
        const Value x = model.graph.input("x", {1, 3, 2, 2});
        model.graph.conv2d("conv", x, HostTensor({1, 3, 1, 1}, {1, 2, 3}), {}, {.activation = kind});
        CHECK(fingerprint(model) == "22d5d0c385c350df");
    }
}

TEST_CASE("a profile of version 1 still loads") {
    const Network network(test_device(), load_model(detector_path));
    const Profile profile = load_profile("tests/data/profiles/version-1.json", network);
    CHECK(profile.keep == Keep{0.98});
    CHECK(profile.rule.level == 12.5F);
    CHECK(profile.rule.radius == 3);
    CHECK((profile.rule.adaptive && profile.rule.taper == ChangeRule::dark_taper));
    CHECK(profile.rule.sweep_period == ChangeRule().sweep_period);
    CHECK(profile.rule.refresh_period == 48);
    CHECK(profile.rule.layer_threshold == 0.2F);
    CHECK(profile.rule.layer_thresholds == std::map<std::string, float>{{"conv_0", 0.125F}, {"conv_2", 0.3F}});
    CHECK(Runner(network, profile.rule).stream(0).rule() == profile.rule);
    const Network other(test_device(), load_model(detector_path, {.random_weights_seed = 1}));
    CHECK_ERROR(load_profile("tests/data/profiles/version-1.json", other), "another model, or for other weights");
}

TEST_CASE("a profile is read as it was saved, and a damaged one is refused by its cause") {
    Model model = small_filter(16, 16);
    const std::string odd_name = "\"a\"\n\xff";
    model.graph.output("more", model.graph.activate(odd_name, model.graph.inputs()[0].value, ActivationKind::tanh));
    const Network network(test_device(), model);
    const Profile profile{
        fingerprint(model), {7.3F, 2, 0.1F, {{"first", 0.123F}, {odd_name, 0.5F}}}, decibels(38.5), 16, 16};
    const TemporaryFolder folder;
    const std::string json = to_json(profile);
    const auto load = [&](const std::string& content) {
        return load_profile(folder.write("p.json", content), network);
    };
    CHECK(load(json) == profile);
    CHECK(load("\xef\xbb\xbf// Camera 4\r\n" +
               replaced(json, "\"radius\": 2,\n", "\"radius\": 2.0, \"note\": [],\r\n")) == profile);

    CHECK_ERROR(load(""), "is not JSON");
    CHECK_ERROR(load(json.substr(0, json.size() / 2)), "is not JSON: parse error at line");
    CHECK_ERROR(load("[1]"), "is not a profile");
    CHECK_ERROR(load(std::string(100000, '[')), "nests deeper than 16");
    std::string objects = "[", numbers = "[";
    for (int count = 0; count < 1 << 20; ++count) {
        objects += "{},";
        numbers += "0,";
    }
    CHECK_ERROR(load(objects), "has over 262144 values");
    CHECK_ERROR(load(numbers), "has over 262144 values");
    CHECK_ERROR(load(replaced(json, "\"version\": 2", "\"version\": 3")), "has version 3");
    CHECK_ERROR(load(replaced(json, "false", "0")), "'adaptive' is '0' but must be true or false");
    CHECK_ERROR(load(replaced(json, "200", "3")), "'sweep_period' is '3' but must be 0, or at least 8");
    CHECK_ERROR(load(replaced(json, "\"level\"", "\"levle\"")), "lacks 'level'");
    CHECK_ERROR(load(replaced(json, "7.3", "\"7.3\"")), "must be a number from 0 to 255");
    CHECK_ERROR(load(replaced(json, "7.3", "1e999")), "is not JSON");
    CHECK_ERROR(load(replaced(json, "0.123", "-1")), "'first' is '-1'");
    CHECK_ERROR(load(replaced(json, "\"radius\": 2", "\"radius\": 2.5")), "a whole number");
    CHECK_ERROR(load(replaced(json, "\"radius\": 2", "\"radius\": 2, \"radius\": 3")), "'radius' twice");
    CHECK_ERROR(load(replaced(json, "\"first\"", "\"frist\"")), "the layer 'frist'");
    CHECK(load(replaced(json, "\"first\"", "\"first#2\"")).rule.layer_thresholds.size() == 1);
}

TEST_CASE("saving a profile replaces a link's target whole, and leaves nothing behind") {
    const TemporaryFolder folder;
    const fs::path target = folder.write("target.json", std::string(5000, 'x'));
    fs::permissions(target, fs::perms::owner_read | fs::perms::owner_write);
    fs::create_symlink(target, folder.path() / "link.json");
    std::ifstream reader(target);
    save_profile({}, folder.path() / "link.json");
    CHECK(content_of(target) == to_json({}));
    CHECK(reader.get() == 'x');
    CHECK(fs::status(target).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
    CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 2);
    CHECK_ERROR(save_profile({}, folder.path() / "missing" / "p.json"), "cannot write: No such file");
}

} // namespace
} // namespace convoy::testing
