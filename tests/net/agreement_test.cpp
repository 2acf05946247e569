#include "frames.hpp"

#include "tuning/moving_boxes.hpp"

#include <convoy/net/agreement.hpp>

namespace convoy::testing {
namespace {

using enum Keep::Unit;

Model passing_on(const Shape& shape, bool is_image_to_image = false) {
    Model model{.input = {.width = 4, .height = 4, .channels = 1}, .is_image_to_image = is_image_to_image};
    model.graph.output("out", model.graph.input("in", shape));
    return model;
}

double value_of(const Model& model, Measure measure, std::vector<float> reference, std::vector<float> other) {
    const Shape shape = model.graph.shape(model.graph.outputs()[0].value);
    return compare_outputs(model, measure, std::vector{HostTensor(shape, std::move(reference))},
                           std::vector{HostTensor(shape, std::move(other))})
        .value()
        .value_or(NAN);
}

TEST_CASE("an accuracy is an agreement or a PSNR") {
    CHECK(parse_keep("0.98") == Keep{0.98, agreement});
    CHECK(parse_keep("50%") == Keep{0.5, agreement});
    CHECK(parse_keep("1") == Keep{1, agreement});
    for (const char* words : {"38.5dB", "38.5 dB", "38.5db", "38.5DB"}) {
        CHECK(parse_keep(words) == Keep{38.5, decibels});
    }
    for (const char* words : {"", "38", "0", "-0.5", "nan", "infdB", "0,98", "dB", "201dB", "0.9x", "101%"}) {
        CHECK_ERROR(parse_keep(words), "such as 38dB");
    }
    CHECK(parse_keep(to_string(Keep{41.25, decibels})) == Keep{41.25, decibels});
}

TEST_CASE("the measure follows from the model and the unit") {
    const Model picture = passing_on({1, 1, 4, 4}, true);
    CHECK(default_keep(picture) == Keep{38, decibels});
    CHECK(measure_for(picture, Keep{}) == Measure::features);
    CHECK(default_keep(passing_on({1, 64, 4, 4}, true)) == Keep{0.97, agreement});
    CHECK(measure_for(passing_on({1, 10}), Keep{}) == Measure::classes);
    CHECK(measure_for(passing_on({1, 10}), Keep{30, decibels}) == Measure::psnr);
    Model detector = picture;
    detector.heads.emplace_back();
    CHECK(measure_for(detector, Keep{}) == Measure::boxes);
    CHECK_ERROR(measure_for(detector, Keep{38, agreement}), "cannot keep 38");
}

TEST_CASE("a confident box of either run needs a reported one of its class in the other") {
    const Box box = {0, 0, 10, 10};
    const auto compare = [&](const std::vector<Detection>& other) {
        const Agreement found = compare_boxes(std::vector<Detection>{{3, 0.9F, box}}, other);
        return std::pair(found.loss.error, found.loss.count);
    };
    CHECK(compare({{3, 0.9F, box}}) == std::pair(0.0, 2.0));
    CHECK(compare({{3, 0.26F, box}}) == std::pair(0.0, 1.0));
    CHECK(compare({{3, 0.25F, box}}) == std::pair(1.0, 1.0));
    CHECK(compare({{4, 0.9F, box}}) == std::pair(2.0, 2.0));
    CHECK(compare({{3, 0.5F, {0, 0, 10, 5}}}) == std::pair(0.0, 1.0));
    CHECK(compare({{3, 0.5F, {0, 0, 10, 4.9F}}}) == std::pair(1.0, 1.0));
    CHECK(compare({{3, 0.9F, box}, {3, 0.6F, {20, 20, 30, 30}}}) == std::pair(1.0, 3.0));

    Agreement sum = compare_boxes({}, {});
    CHECK(to_string(sum) == "no confident boxes");
    sum +=
        compare_boxes(std::vector<Detection>{{3, 0.9F, box}, {1, 0.9F, box}}, std::vector<Detection>{{3, 0.8F, box}});
    CHECK(to_string(sum) == "agreement 0.667 over 3 confident boxes");
    CHECK(sum.holds({0.6}));
    CHECK_FALSE(sum.holds({0.7}));
    CHECK(compare_boxes(std::vector<Detection>{{3, 0.9F, box}}, std::vector<Detection>{{3, 0.7F, box}}).risk.mean() >
          0);
}

TEST_CASE("a box that lags agrees, and adds to the risk by how far it lags") {
    const auto at = [](float left) { return std::vector<Detection>{{0, 0.9F, {left, 0, left + 100, 100}}}; };
    CHECK(compare_boxes(at(0), at(1)).risk.mean() == 0);
    const Agreement near = compare_boxes(at(0), at(5)), far = compare_boxes(at(0), at(10));
    CHECK((near.value() == 1 && far.value() == 1));
    CHECK(near.risk.mean() > Agreement::allowed_loss(Measure::boxes, {0.97}));
    CHECK(far.risk.mean() > 2 * near.risk.mean());
    CHECK(compare_boxes(at(0), at(30)).risk.mean() == compare_boxes(at(0), at(20)).risk.mean());

    // A doubtful box has no sure place.
    const Detection doubtful{0, 0.4F, {0, 0, 100, 100}}, shifted{0, 0.4F, {10, 0, 110, 100}};
    CHECK(compare_boxes(std::vector{doubtful}, std::vector{shifted}).risk.mean() == 0);

    // A second box of the same object, with a higher score, is no lag.
    std::vector<Detection> twice = at(0);
    twice.push_back({0, 0.91F, {20, 0, 120, 100}});
    CHECK(compare_boxes(twice, twice).risk.mean() == 0);

    // One that creeps is too still to count as agreed, and its lag is felt all the same.
    const Agreement creeping = compare_changed_boxes(at(0), at(10), at(0));
    CHECK(creeping.loss.count == 0);
    CHECK(creeping.risk.mean() == far.risk.mean());
}

TEST_CASE("the largest moving box leaves out those that are parked or doubtful") {
    const Detection parked{2, 0.9F, {0, 0, 300, 300}}, doubtful{0, 0.2F, {0, 0, 200, 200}};
    const std::vector<Detection> earlier = {parked}, now = {parked, doubtful, {0, 0.6F, {400, 0, 420, 80}}};
    CHECK(net::largest_moving_box(earlier, now) == 40);
    CHECK(net::largest_moving_box(now, now) == 0);
}

TEST_CASE("best classes agree unless the other run finds them much less likely") {
    const Model model = passing_on({1, 3});
    CHECK(value_of(model, Measure::classes, {0.5F, 0.4F, 0.1F}, {0.4F, 0.5F, 0.1F}) == 1);
    CHECK(value_of(model, Measure::classes, {0.5F, 0.4F, 0.1F}, {0.2F, 0.7F, 0.1F}) == 0.5);
    CHECK(value_of(model, Measure::classes, {10, 9.5F, -3}, {9.5F, 10, -3}) == 1);
    CHECK(value_of(model, Measure::classes, {10, 9, -3}, {9, 10, -3}) == 0);
    CHECK(value_of(model, Measure::classes, {10, 9, -3}, {NAN, 9, -3}) < 1);
}

TEST_CASE("PSNR and the agreement of features") {
    const Model picture = passing_on({1, 1, 1, 2}, true);
    CHECK(value_of(picture, Measure::psnr, {0.3F, 0.4F}, {0.31F, 0.39F}) == doctest::Approx(40).epsilon(1e-4));
    CHECK(value_of(picture, Measure::psnr, {0.3F, NAN}, {0.3F, NAN}) == INFINITY);
    CHECK(value_of(picture, Measure::psnr, {0.3F, 0.4F}, {0.3F, NAN}) == 0);
    const Model features = passing_on({1, 1, 1, 2});
    CHECK(value_of(features, Measure::psnr, {100, 200}, {101, 199}) == doctest::Approx(40));
    CHECK(value_of(features, Measure::features, {30, 40}, {30, 41}) == doctest::Approx(0.98));
    CHECK(value_of(features, Measure::features, {0, 0}, {0, 0}) == 1);
    CHECK(value_of(features, Measure::features, {0, 0}, {0, 1}) == 0);
}

} // namespace
} // namespace convoy::testing
