#include "support/testing.hpp"

#include "evaluation/average_precision.hpp"
#include "evaluation/linear_motion.hpp"
#include "evaluation/truth/truth.hpp"

namespace convoy::testing {
namespace {

using doctest::Approx;
using net::ScoredBox;
using net::TrueBox;
using enum TrueBox::Kind;

Box square(float left, float side = 10) { return {left, 0, left + side, side}; }

BoxAccuracy accuracy_of(const std::vector<TrueBox>& truth, const std::vector<ScoredBox>& found) {
    net::AveragePrecision metric;
    metric.add_frame(truth, found);
    return metric.result();
}

TEST_CASE("the AP is the mean over the levels of recall and the IoUs") {
    // A false box between two right ones: a precision of 1 at 51 levels, and of 2/3 at the other 50.
    const BoxAccuracy found =
        accuracy_of({{0, square(0), 100}, {0, square(20), 100}},
                    {{0, 0.9F, square(0)}, {0, 0.8F, square(0)}, {0, 0.7F, square(20)}, {1, 1, square(0)}});
    CHECK(found.ap.value_or(0) == Approx((51 + 50 * 2 / 3.0) / 101));
    CHECK(found.ar1 == 0.5);
    CHECK(found.class_ap.size() == 1);
    CHECK_FALSE(found.ap_large);
    // An IoU of just 0.6 passes three of the ten.
    CHECK(accuracy_of({{0, square(0), 100}}, {{0, 1, {0, 0, 10, 6}}}).ap.value_or(0) == Approx(0.3));
}

TEST_CASE("a crowd excuses any number of boxes inside it, and an ignored box one") {
    const std::vector<ScoredBox> found = {{0, 0.9F, square(20)}, {0, 0.8F, square(20)}, {0, 0.7F, square(0)}};
    CHECK(accuracy_of({{0, square(0), 100}, {0, square(0, 50), 2500, crowd}}, found).ap == 1.0);
    CHECK(accuracy_of({{0, square(0), 100}, {0, square(20), 100, ignored}}, found).ap == 0.5);
}

TEST_CASE("only a class's hundred best boxes in a frame count") {
    std::vector<ScoredBox> found(100, {0, 0.9F, square(50)});
    found.push_back({0, 0.1F, square(0)});
    CHECK(accuracy_of({{0, square(0), 100}}, found).ar100 == 0.0);
    found[0].class_index = 1;
    CHECK(accuracy_of({{0, square(0), 100}}, found).ar100 == 1.0);
}

TEST_CASE("boxes move on at their last speed") {
    net::LinearMotion motion;
    motion.update(0, std::vector<ScoredBox>{{0, 0.9F, square(0)}, {0, 0.01F, square(11)}, {1, 0.9F, square(52)}});
    CHECK(motion.boxes_at(3, 100, 100)[0].box.left == 0);
    motion.update(4, std::vector<ScoredBox>{{0, 0.9F, square(12)}, {0, 0.9F, square(50)}});
    const std::vector<ScoredBox> boxes = motion.boxes_at(6, 100, 100);
    CHECK(boxes[0].box.left == 18);
    CHECK(boxes[1].box.left == 50); // The box that stood near it was of another class.
    CHECK(motion.boxes_at(32, 100, 100)[0].box.right == 100);
    CHECK(motion.boxes_at(40, 100, 100).size() == 1);
}

TEST_CASE("a box grows on only if it has grown twice") {
    const auto next_right = [](std::array<float, 3> sides) {
        net::LinearMotion motion;
        for (std::int64_t frame = 0; frame < 3; ++frame) {
            const float half = sides[frame] / 2;
            motion.update(frame, std::vector<ScoredBox>{{0, 1, {50 - half, 40, 50 + half, 60}}});
        }
        return motion.boxes_at(3, 100, 100)[0].box.right;
    };
    CHECK(next_right({10, 12, 14}) == 58);
    CHECK(next_right({14, 12, 14}) == 57);
}

const net::ModelClasses three{3, {"car", "person", "traffic light"}};

net::Truth truth_of(const std::string& content, const net::ModelClasses& classes = three) {
    return net::read_truth(TemporaryFolder().write("truth", content), classes);
}

std::vector<std::int64_t> classes_in(const net::Truth& truth) {
    std::vector<std::int64_t> classes;
    for (const TrueBox& box : truth.frames.at(0).boxes) {
        classes.push_back(box.class_index);
    }
    return classes;
}

TEST_CASE("MOT text is read as people save it") {
    for (const char* content :
         {"3,7,1.5,2,10,20", "3,7,1.5,2,10,20,1\n", "3,7,1.5,2,10,20,1,1,0.8\n", "3,-1,1.5,2,10,20,-1,4.1,5.2,0\n",
          "\ufeff3, 7, 1.5, 2, 10, 20\r\n\r\n", "  3  7 1.5\t2 10 20 \r", "3;7;1,5;2;10;20;\n;;;;;;\n",
          "3\t7\t1,5\t2\t10\t20\n", "# gate\nFrame,ID,x,y,w,h\n\"3\",\"7\",\"1.5\",\"2\",\"10\",\"20\"\n",
          "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n3,7,1.5,2,10,20,1,-1,-1,-1",
          "3.0e+00,7,1.5e+00,+2,10,20"}) {
        CAPTURE(content);
        const net::Truth truth = truth_of(content);
        REQUIRE(truth.frames.size() == 1);
        const TrueBox& found = truth.frames.at(2).boxes.at(0);
        CHECK(std::tuple(found.box.left, found.box.top, found.box.right, found.box.bottom) ==
              std::tuple(1.5F, 2.F, 11.5F, 22.F));
        CHECK((found.class_index == 1 && found.kind == counted));
    }
}

TEST_CASE("MOT text covers its frames from the first to the last, and has flags and classes") {
    const net::Truth truth = truth_of("5,1,0,0,9,9,1,1,1\n2,1,0,0,9,9,0,7,1\n");
    CHECK((!truth.key_of(0, "") && truth.key_of(2, "") == 2 && !truth.key_of(5, "")));
    CHECK(truth.frames.at(1).boxes.at(0).kind == ignored);
    CHECK(truth.notes.at(0) == "boxes that are ignored, since column 7 is 0: 1");

    const net::Truth key_frames = truth_of("2,1,0,0,9,9\n7,1,0,0,9,9\n12,1,0,0,9,9\n22,1,0,0,9,9\n");
    CHECK((key_frames.key_of(6, "") == 6 && !key_frames.key_of(7, "") && key_frames.key_of(16, "") == 16));

    const std::string two_classes = "1,1,0,0,9,9,1,1,1\n1,2,0,0,9,9,1,2,1\n";
    CHECK(classes_in(truth_of(two_classes, {3, {}, {2, 0}})) == std::vector<std::int64_t>{2, 0});
    const net::Truth first_class = truth_of(two_classes, {3, {}, {2}});
    CHECK(classes_in(first_class) == std::vector<std::int64_t>{2});
    CHECK(first_class.notes.at(0).starts_with("the boxes of classes past 1"));
    CHECK_ERROR(truth_of(two_classes), "column 8 has classes up to 2");
    CHECK_ERROR(truth_of(two_classes + "1,3,0,0,9,9,1,0,1\n", {3, {}, {2, 0}}), "counts classes from 1; add 1");
    CHECK(truth_of("1,1,0,0,9,9,1,4,0,0").notes.at(0).starts_with("column 8 looks like a class"));
    CHECK_ERROR(truth_of("1,1,0,0,9,9", {2, {"cat", "dog"}}), "has no 'person'");
    CHECK_ERROR(truth_of("1,1,0,0,9,9", {3, {}, {2, 0}}), "of one class");
}

TEST_CASE("bad MOT text is refused with its line") {
    const std::string good = "1,1,0,0,9,9\n\n";
    CHECK_ERROR(truth_of(good + "0,1,0,0,9,9"), "line 3: the frame is 0, and MOT counts frames from 1");
    CHECK_ERROR(truth_of(good + "1.5,1,0,0,9,9"), "line 3: the frame in column 1 is 1.5");
    CHECK_ERROR(truth_of(good + "2,1,0,nan,9,9"), "line 3: the top in column 4 is 'nan'");
    CHECK_ERROR(truth_of(good + "2,1,0,0,-9,9"), "line 3: the box is negative");
    CHECK_ERROR(truth_of(good + "2,1,0,5,0,9,9"), "line 3: has 7 columns");
    CHECK_ERROR(truth_of("0 0.5 0.5 0.1 0.1"), "line 1: '0 0.5 0.5 0.1 0.1' is not a box");
    CHECK_ERROR(truth_of("frame,id,x1,y1,x2,y2\n" + good), "line 1: column 5 is named 'x2'");
    CHECK_ERROR(truth_of("frame,id,top,left,width,height\n" + good), "column 3 is named 'top'");
    CHECK_ERROR(truth_of("frame,id,x_center,y_center,w,h\n" + good), "column 3 is named 'x_center'");
    CHECK_ERROR(truth_of("frame,id,cx,cy,w,h\n" + good), "column 3 is named 'cx'");
    CHECK_ERROR(truth_of("frame,id,left,top,width,height,class\n1,1,0,0,9,9,1"), "column 7 is named 'class'");
    CHECK_ERROR(truth_of("1,1,0.5,0.5,0.1,0.2"), "MOT text is in pixels");
    CHECK_ERROR(truth_of("1,1,0,0,9,9,0"), "column 7 is 0 on every line");
    CHECK_ERROR(truth_of(""), "has no boxes");
    CHECK_ERROR(net::read_truth("/dev/zero", three), "is not a text file");
}

std::string coco(const std::string& categories, const std::string& annotations,
                 const std::string& images = R"({"id": 1, "file_name": "a.jpg"})") {
    return "{\"annotations\": [\n" + annotations + "],\n\"images\": [" + images + "], \"categories\": [" + categories +
           "]}";
}

std::string box_of(const std::string& category, const std::string& rest = R"("bbox": [1, 2, 3, 4])") {
    return R"({"image_id": 1, "category_id": )" + category + ", " + rest + "}";
}

TEST_CASE("COCO's categories go by name, or else by the order of their ids") {
    using Classes = std::vector<std::int64_t>;
    const std::string boxes = box_of("90") + "," + box_of("\"7\"");
    const auto categories = [](const std::string& a, const std::string& b, const std::string& c) {
        return R"({"id": 90, "name": ")" + c + R"("}, {"id": 7, "name": ")" + a + R"("}, {"id": 10, "name": ")" + b +
               "\"}";
    };
    CHECK(classes_in(truth_of(coco(categories("Traffic_Light", "person", "car"), boxes))) == Classes{0, 2});
    CHECK(classes_in(truth_of(coco(categories("auto", "person", "signal"), boxes))) == Classes{2, 0});
    CHECK(classes_in(truth_of(coco(categories("a", "b", "c"), boxes), {3})) == Classes{2, 0});

    const net::Truth partial = truth_of(coco(categories("person", "car", "zebra"), boxes));
    CHECK(classes_in(partial) == Classes{1});
    CHECK(partial.notes.at(0) == "the model has no class for 'zebra', whose boxes are left out");
    CHECK_ERROR(truth_of(coco(categories("a", "b", "c"), boxes), {80}), "give the model the names");
}

TEST_CASE("COCO's annotations and pictures") {
    const std::string car = R"({"id": 1, "name": "car"})";
    const std::string crowded =
        R"("segmentation": {"counts": [1, 2], "bbox": 0}, "bbox": ["1", 2, 3, 4], "area": 5, "iscrowd": true)";
    const std::string images =
        R"({"id": 2, "file_name": "day\\img\\1.jpg"}, {"id": 1, "file_name": "night/img/1.jpg"}, {"id": "x", "file_name": "val/2.jpg"})";
    const net::Truth truth = truth_of(coco(
        car,
        box_of("1", crowded) + "," + box_of("1.0", R"("bbox": [1, 2, 3, 4], "area": null, "segmentation": [[1, 2]])"),
        images));
    const std::vector<TrueBox>& boxes = truth.frames.at(0).boxes;
    CHECK((boxes.at(0).kind == crowd && boxes[0].area == 5 && boxes[0].box.right == 4));
    CHECK((boxes.at(1).kind == counted && boxes[1].area == 12));
    CHECK(truth.key_of(0, "/data/day/img/1.jpg") == 1);
    CHECK(truth.key_of(0, "2.jpg") == 2);
    CHECK_FALSE(truth.key_of(0, "12.jpg"));
    CHECK_ERROR(truth.key_of(0, "/data/monday/img/1.jpg"), "several of its images are named '1.jpg'");
    CHECK_ERROR(truth.key_of(0, ""), "use MOT text for a clip");

    CHECK_ERROR(truth_of(coco(car, box_of("1") + ",\n" + box_of("1", R"("bbox": [1, 2, 3])"))),
                "line 3: annotations[1] needs a bbox");
    CHECK_ERROR(truth_of(coco(car, box_of("1", R"("bbox": [1, 2, -3, 4])"))),
                "line 2: annotations[0] has a bbox that is negative");
    CHECK_ERROR(truth_of(coco(car, box_of("4"))),
                "line 2: annotations[0] refers to the id 4, which is not among the categories");
    CHECK_ERROR(truth_of(coco(car + "," + car, box_of("1"))), "categories[1] repeats the id 1");
    CHECK_ERROR(truth_of(coco(car, box_of("1"), R"({"id": 1})")), "line 3: images[0] has no file_name");
    CHECK_ERROR(truth_of(coco(car, box_of("1") + ",")), "line 2: is not JSON");
    CHECK(truth_of("// A comment\n" + coco(car, box_of("1"))).frames.size() == 1);
    CHECK_ERROR(truth_of("[" + box_of("1") + "]"), "has no images");
}

} // namespace
} // namespace convoy::testing
