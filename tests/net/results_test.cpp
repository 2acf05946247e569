#include "frames.hpp"

#include <convoy/net/agreement.hpp>

namespace convoy::testing {
namespace {

constexpr Box box = {0, 0, 40, 40};

Detection posing(float step) { return {0, 0.9F, box, {{10, 10, 1}, {20 + step, 20, 1}, {30 + 9 * step, 30, 0}}}; }

/// It covers the box up to `edge`.
Detection masked(float edge) {
    return {.score = 0.9F, .box = box, .mask = MaskGrid{box, 2, 1, {edge - 10, edge - 30}}};
}

/// A thin box along a diagonal.
Detection leaning(float side) {
    const auto corner = [&](float x, float y) { return Point{20 + side * x, 20 + y}; };
    return {
        .score = 0.9F, .box = box, .corners = {{corner(20, 18), corner(18, 20), corner(-20, -18), corner(-18, -20)}}};
}

TEST_CASE("equal boxes disagree when their key points, masks or corners do") {
    for (const auto& [reference, near, far] : {std::array{posing(0), posing(1), posing(10)},
                                               {masked(25), masked(24), masked(15)},
                                               {leaning(1), leaning(0.99F), leaning(-1)}}) {
        const std::span ours(&reference, 1);
        CHECK(compare_boxes(ours, ours).risk.mean() == 0);
        CHECK(compare_boxes(ours, {&near, 1}).value() == 1);
        CHECK(compare_boxes(ours, {&far, 1}).value() == 0);
        // An object whose box stays put has changed all the same.
        CHECK(compare_changed_boxes({&far, 1}, ours, ours).loss.count == 2);
        CHECK(compare_changed_boxes({&near, 1}, ours, ours).loss.count == 0);
    }
}

TEST_CASE("a mask's counts are those of COCO's tools") {
    CHECK(coco_counts({}, 40, 30) == "`U1");
    CHECK(coco_counts({0, 0, 2, 2, {1, 1, 1, 1}}, 2, 2) == "04");
    CHECK(coco_counts({3, 20, 3, 2, {1, 0, 1, 1, 1, 0}}, 40, 30) == "^32m0OO0Yo0");
    CHECK_ERROR(coco_counts({1, 0, 2, 2, {1, 1, 1, 1}}, 2, 2), "does not lie in");
}

TEST_CASE("a letterbox's bars neither thin a mask's edge nor hold an object") {
    // The picture, of 160x80, has the two middle rows of cells.
    const InputFormat format{.width = 16, .height = 16, .fit = Fit::letterbox};
    const auto object = [](float in_picture, float in_bars) {
        return Detection{.box = {0, 0, 16, 16},
                         .mask = MaskGrid{{0, 0, 16, 16}, 1, 4, {in_bars, in_picture, in_picture, in_bars}}};
    };
    const std::vector<Detection> kept = in_source({object(-1, 9), object(1, -9)}, format, 160, 80);
    REQUIRE(kept.size() == 1);
    CHECK(std::ranges::count(mask_of(kept[0]).pixels, 1) == 160 * 80);
}

TEST_CASE("each image of a batch gets its masks from its own prototypes") {
    const Model model{.input = {.width = 80, .height = 48},
                      .heads = {{.kind = HeadKind::yolov8,
                                 .classes = 1,
                                 .extras = Extras::mask_weights,
                                 .extra_fields = 3,
                                 .prototypes = 1}}};
    const std::vector<HostTensor> outputs = {
        HostTensor({2, 8, 1}, {40, 24, 999, 999, 0.9F, 1, 0, 0, 40, 24, 999, 999, 0.9F, 0, 0, 1}),
        random_tensor({2, 3, 12, 20}, 1)};
    for (const std::int64_t image : {0, 1}) {
        const MaskGrid grid = detect(*test_device(), model, outputs, {}, image).at(0).mask.value();
        CHECK(std::ranges::equal(grid.logits, outputs[1].floats().subspan(image * 5 * 240, 240)));
    }
}

} // namespace
} // namespace convoy::testing
