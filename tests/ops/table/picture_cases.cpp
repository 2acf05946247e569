#include "ops/table/case.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/decode_boxes.hpp>
#include <convoy/ops/mask_logits.hpp>
#include <convoy/ops/preprocess.hpp>

#include <algorithm>
#include <array>
#include <cmath>

namespace convoy::cases {
namespace {

CaseInput samples(Shape shape) {
    return {.shape = std::move(shape),
            .fill = [](Random& random, bool) { return static_cast<double>(random.integer(0, 255)); },
            .specials = {},
            .dtype = DType::uint8};
}

/// In 8 bits, and whether the kernels' 16 bits of fraction may have rounded it the other way.
std::pair<double, bool> source_colour(const std::vector<Array>& planes, const std::optional<YuvCoding>& yuv,
                                      std::int64_t n, std::size_t colour, std::int64_t y, std::int64_t x) {
    if (!yuv) {
        return {planes[0].at(n, static_cast<std::int64_t>(colour), y, x), false};
    }
    const auto difference = [&](std::size_t plane, double share) {
        const double chroma = planes.size() > 1 ? planes[plane].at(n, 0, y >> yuv->y_shift, x >> yuv->x_shift) : 128;
        return (chroma - 128) * (yuv->full_range ? 1 : 255 / 224.0) * 2 * (1 - share);
    };
    const auto [red_share, blue_share] = yuv->shares;
    const double luma = yuv->full_range ? planes[0].at(n, 0, y, x) : (planes[0].at(n, 0, y, x) - 16) * 255 / 219;
    const double red = luma + difference(2, red_share), blue = luma + difference(1, blue_share);
    const double green = (luma - red_share * red - blue_share * blue) / (1 - red_share - blue_share);
    const double value = std::clamp(std::array{red, green, blue}[colour], 0.0, 255.0);
    return {std::round(value), std::abs(value - std::round(value)) > 0.495};
}

Estimate resized(const std::vector<Array>& planes, const PreprocessOptions& options, std::int64_t n, std::int64_t c,
                 std::int64_t y, std::int64_t x) {
    const auto position = [](std::int64_t index, std::int64_t source, std::int64_t target) {
        return target > 1 ? double(index * (source - 1)) / double(target - 1) : 0;
    };
    const double row = position(y, planes[0].shape[2], options.place.height);
    const double column = position(x, planes[0].shape[3], options.place.width);
    std::array<double, 3> shares = {0.299, 0.587, 0.114};
    if (options.channels != PixelChannels::grey) {
        shares = {};
        shares[options.channels == PixelChannels::rgb ? c : 2 - c] = 1;
    }
    Estimate sum;
    for (auto top = std::int64_t(row); double(top) < row + 1; ++top) {
        for (auto left = std::int64_t(column); double(left) < column + 1; ++left) {
            for (std::size_t colour = 0; colour < 3; ++colour) {
                const double weight =
                    shares[colour] * (1 - std::abs(row - double(top))) * (1 - std::abs(column - double(left)));
                const auto [value, uncertain] = source_colour(planes, options.yuv, n, colour, top, left);
                sum.value += weight * value;
                sum.accumulation += uncertain ? weight * 0x1p23 : 0;
            }
        }
    }
    return sum;
}

Case preprocess_case(const std::string& name, const Shape& picture, PreprocessOptions options, bool has_chroma = true) {
    if (options.place.width == 0) {
        options.place = {0, 0, options.width, options.height};
    }
    options.gains = {1 / 58.0F, 1 / 255.0F, -2};
    options.offsets = {-2.1F, 0, 0.5F};
    options.fill = 114.5F;
    Case made{.name = "preprocess " + name,
              .op = std::make_shared<Preprocess>(options),
              .inputs = {samples({picture[0], options.yuv ? 1 : 3, picture[1], picture[2]})},
              .data = {Data::reals}};
    if (options.yuv && has_chroma) {
        const auto chroma = [](std::int64_t size, int shift) { return (size + (1 << shift) - 1) / (1 << shift); };
        made.inputs.resize(3, samples({picture[0], 1, chroma(picture[1], options.yuv->y_shift),
                                       chroma(picture[2], options.yuv->x_shift)}));
    }
    made.oracle = [=](const std::vector<Array>& planes, bool) {
        const Shape shape = {picture[0], options.channels == PixelChannels::grey ? 1 : 3, options.height,
                             options.width};
        return std::vector{tabulate(shape, [&](std::int64_t n, std::int64_t c, std::int64_t y, std::int64_t x) {
            y -= options.place.top;
            x -= options.place.left;
            const bool inside = y >= 0 && y < options.place.height && x >= 0 && x < options.place.width;
            const Estimate sample = inside ? resized(planes, options, n, c, y, x) : Estimate{options.fill};
            // About ten roundings, of values up to 255.
            return Estimate{sample.value * options.gains[c] + options.offsets[c],
                            (sample.accumulation + 5 * 255) * std::abs(options.gains[c]) +
                                std::abs(options.offsets[c])};
        })};
    };
    return made;
}

Case with_output(Case made, DType dtype) {
    made.output_dtype = dtype;
    return made;
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

/// A box's fields, and its cell: where that starts and how large it is, in pixels.
struct RawBox {
    std::vector<double> fields;
    double left = 0, top = 0, cell_width = 1, cell_height = 1;
    Anchor anchor = {1, 1};
};

std::vector<RawBox> raw_boxes(const Array& head, const DecodeBoxesOptions& options, std::int64_t n) {
    std::vector<RawBox> boxes;
    if (head.shape.size() == 4) {
        const std::int64_t fields = head.shape[1] / std::ssize(options.anchors);
        const double height = double(options.height) / double(head.shape[2]);
        const double width = double(options.width) / double(head.shape[3]);
        for (std::int64_t c = 0; c < head.shape[1]; c += fields) {
            for (std::int64_t cell = 0; cell < head.shape[2] * head.shape[3]; ++cell) {
                const std::int64_t y = cell / head.shape[3], x = cell % head.shape[3];
                boxes.push_back(
                    {{}, double(x) * width, double(y) * height, width, height, options.anchors[c / fields]});
                for (std::int64_t field = 0; field < fields; ++field) {
                    boxes.back().fields.push_back(head.at(n, c + field, y, x));
                }
            }
        }
        return boxes;
    }
    for (const std::int64_t stride : options.strides) {
        for (std::int64_t top = 0; top < options.height; top += stride) {
            for (std::int64_t left = 0; left < options.width; left += stride) {
                boxes.push_back(
                    {{}, double(left), double(top), double(stride), double(stride), {float(stride), float(stride)}});
            }
        }
    }
    const bool fields_first = options.kind == HeadKind::yolov8;
    boxes.resize(head.shape[fields_first ? 2 : 1]);
    for (std::int64_t index = 0, count = head.shape[1] * head.shape[2]; index < count; ++index) {
        boxes[fields_first ? index % head.shape[2] : index / head.shape[2]].fields.push_back(
            head.values[n * count + index]);
    }
    return boxes;
}

/// Appends a row for each class of the box that passes.
void decode(RawBox box, const DecodeBoxesOptions& options, double threshold, std::vector<Estimate>& rows) {
    using enum HeadKind;
    std::vector<double>& fields = box.fields;
    double certainty = 1;
    for (int field = 1; options.kind == gaussian_yolo && field <= 4; ++field) {
        certainty -= logistic(fields[field]) / 4;
        fields.erase(fields.begin() + field);
    }
    if (options.kind == yolov8) {
        fields.insert(fields.begin() + 4, 1);
    }
    const bool logits = options.kind == yolo || options.kind == gaussian_yolo || options.kind == region;
    const auto probability = [&](double value) { return logits ? logistic(value) : value; };
    const auto offset = [&](double value) { return (probability(value) - 0.5) * options.scale_xy + 0.5; };
    const auto size = [&](double value) {
        return logits || options.kind == yolox   ? std::exp(value)
               : options.kind == yolo_new_coords ? 4 * value * value
                                                 : value;
    };
    const double x = box.left + offset(fields[0]) * box.cell_width, y = box.top + offset(fields[1]) * box.cell_height;
    const double width = size(fields[2]) * box.anchor.width, height = size(fields[3]) * box.anchor.height;
    const bool unbounded = options.kind == region && !options.softmax;
    if (!std::isfinite(x + y + width + height) || !(unbounded || probability(fields[4]) > threshold)) {
        return;
    }
    double exponentials = 0;
    for (std::int64_t index = 0; index < options.classes; ++index) {
        exponentials += std::exp(fields[5 + index]);
    }
    const double error =
        8 * (std::abs(x) + std::abs(y) + std::abs(width) + std::abs(height) + box.cell_width + box.cell_height);
    const std::size_t first_row = rows.size();
    for (std::int64_t index = 0; index < options.classes; ++index) {
        const double value = fields[5 + index];
        const double score = certainty * probability(fields[4]) *
                             (unbounded         ? value
                              : options.softmax ? std::exp(value) / exponentials
                                                : probability(value));
        if (score > threshold && std::isfinite(score)) {
            if (options.best_class_only) {
                rows.resize(first_row);
                threshold = score;
            }
            rows.insert(rows.end(), {{double(index)},
                                     {score, (16 + double(options.classes)) * score / certainty},
                                     {x - width / 2, error},
                                     {y - height / 2, error},
                                     {x + width / 2, error},
                                     {y + height / 2, error}});
            for (std::int64_t extra = 0; extra < options.extra_fields; ++extra) {
                rows.push_back({fields[5 + options.classes + extra]});
            }
        }
    }
}

Case decode_case(const std::string& name, const Shape& shape, DecodeBoxesOptions options) {
    options.width = 72;
    options.height = 40;
    Case made{.name = "decode " + name,
              .op = std::make_shared<DecodeBoxes>(options),
              .inputs = {{.shape = shape, .specials = std::vector<double>(12, not_a_number)},
                         {.shape = {shape[0]},
                          .fill = [](Random& random, bool) { return random.real(0.2, 0.7); },
                          .specials = {},
                          .dtype = DType::float32}}};
    if (!options.softmax) {
        made.inputs[0].specials.insert(made.inputs[0].specials.end(),
                                       {infinity, infinity, infinity, -infinity, -infinity});
    }
    made.oracle = [=](const std::vector<Array>& inputs, bool) {
        const std::int64_t length = 6 + options.extra_fields;
        Expected rows{{shape[0], options.capacity, length}}, counts{{shape[0]}};
        for (std::int64_t n = 0; n < shape[0]; ++n) {
            std::vector<Estimate> found;
            for (const RawBox& box : raw_boxes(inputs[0], options, n)) {
                decode(box, options, inputs[1].values[n], found);
            }
            counts.elements.push_back({double(found.size()) / double(length)});
            found.resize(length * options.capacity);
            rows.elements.insert(rows.elements.end(), found.begin(), found.end());
        }
        return std::vector{rows, counts};
    };
    return made;
}

Case mask_case(const Shape& prototypes, std::int64_t tiles) {
    // The same draws serve as indices and as weights, and some lie outside the prototypes.
    const auto draw = [](Random& random, bool) { return static_cast<double>(random.integer(-3, 12)); };
    Case made{.name = text("mask logits ", shape_name(prototypes), " in ", tiles, " tiles"),
              .op = std::make_shared<MaskLogits>(),
              .inputs = {{.shape = prototypes},
                         {.shape = {tiles, 3 + prototypes[1]}, .fill = draw, .specials = {}, .dtype = DType::float32}}};
    made.oracle = [=](const std::vector<Array>& inputs, bool) {
        Expected logits{{tiles, 8, 8}};
        for (std::int64_t cell = 0; cell < tiles * 64; ++cell) {
            const double* tile = &inputs[1].values[cell / 64 * (3 + prototypes[1])];
            const auto index = [&](double first, std::int64_t offset, std::size_t axis) {
                return std::clamp<std::int64_t>(std::llround(first) + offset, 0, prototypes[axis] - 1);
            };
            Estimate& sum = logits.elements.emplace_back();
            for (std::int64_t c = 0; c < prototypes[1]; ++c) {
                const double term = tile[3 + c] * inputs[0].at(index(tile[0], 0, 0), c, index(tile[1], cell / 8 % 8, 2),
                                                               index(tile[2], cell % 8, 3));
                sum.value += term;
                sum.accumulation += double(prototypes[1]) * std::abs(term);
            }
        }
        return std::vector{logits};
    };
    return made;
}

const std::vector<Anchor> anchors = {{10, 14}, {23, 27.5F}, {37, 58}};

} // namespace

std::vector<Case> picture_cases() {
    using enum HeadKind;
    using enum PixelChannels;
    const YuvCoding usual;
    return {
        preprocess_case("rgb at its own size", {2, 9, 37}, {.width = 37, .height = 9}),
        preprocess_case("rgb enlarged", {1, 5, 7}, {.width = 45, .height = 13, .channels = bgr}),
        preprocess_case("rgb to a grey letterbox", {2, 21, 50},
                        {.width = 20, .height = 20, .place = {0, 6, 20, 8}, .channels = grey}),
        preprocess_case("one pixel", {1, 1, 1}, {.width = 3, .height = 2}),
        preprocess_case("to one pixel", {1, 4, 5}, {.yuv = usual, .width = 1, .height = 1}),
        preprocess_case("4:2:0 at its own odd size", {2, 11, 67}, {.yuv = usual, .width = 67, .height = 11}),
        preprocess_case("4:2:0 between bars", {1, 12, 18},
                        {.yuv = usual, .width = 25, .height = 13, .place = {3, 0, 18, 12}}),
        preprocess_case("4:2:2 shrunk", {1, 40, 90},
                        {.yuv = {{1, 0, true}}, .width = 33, .height = 7, .channels = bgr}),
        preprocess_case("4:1:1 to grey", {1, 6, 19}, {.yuv = {{2, 0}}, .width = 19, .height = 9, .channels = grey}),
        preprocess_case("4:4:4 in BT.709", {1, 8, 20}, {.yuv = {{0, 0, false, bt709}}, .width = 31, .height = 8}),
        preprocess_case("luma alone", {2, 7, 35}, {.yuv = usual, .width = 35, .height = 5}, false),
        with_output(preprocess_case("to float16", {1, 10, 14}, {.yuv = usual, .width = 17, .height = 9}),
                    DType::float16),
        preprocess_case("no pictures", {0, 4, 4}, {.width = 2, .height = 2}),

        decode_case("yolo", {2, 27, 5, 9}, {.classes = 4, .anchors = anchors, .scale_xy = 1.1F, .capacity = 400}),
        decode_case("yolo past its capacity", {3, 24, 7, 11}, {.classes = 3, .anchors = anchors, .capacity = 5}),
        decode_case("new coordinates", {1, 21, 3, 8},
                    {.kind = yolo_new_coords, .classes = 2, .anchors = anchors, .scale_xy = 2}),
        decode_case("gaussian", {2, 36, 4, 6}, {.kind = gaussian_yolo, .classes = 3, .anchors = anchors}),
        decode_case("region", {1, 24, 5, 5}, {.kind = region, .classes = 3, .anchors = anchors}),
        decode_case("region with softmax", {2, 27, 5, 5},
                    {.kind = region, .classes = 4, .anchors = anchors, .softmax = true}),
        decode_case("yolov5 with more fields", {2, 128, 10}, {.kind = yolov5, .classes = 3}),
        decode_case("yolov8", {2, 7, 65}, {.kind = yolov8, .classes = 3}),
        decode_case("yolox", {2, 66, 8}, {.kind = yolox, .classes = 3, .strides = {8, 16, 32}}),
        decode_case("many classes", {1, 126, 2, 3}, {.classes = 37, .anchors = anchors}),
        decode_case("no boxes", {2, 0, 6}, {.kind = yolov5, .classes = 1, .capacity = 2}),
        decode_case("the best of many classes", {2, 41, 70}, {.kind = yolov8, .classes = 37, .best_class_only = true}),
        decode_case("the best class and extra fields", {2, 13, 65},
                    {.kind = yolov8, .classes = 3, .best_class_only = true, .extra_fields = 5}),
        decode_case("extra fields past the capacity", {2, 128, 10},
                    {.kind = yolov5, .classes = 3, .capacity = 9, .extra_fields = 2}),

        mask_case({9, 32, 15, 13}, 11),
        mask_case({1, 1, 1, 1}, 1),
        mask_case({2, 3, 5, 20}, 0),
    };
}

std::vector<Case> large_picture_cases() {
    return {
        preprocess_case("4:2:0 768x576", {1, 576, 768}, {.yuv = YuvCoding(), .width = 768, .height = 576}),
        preprocess_case("4:2:0 1080p to 640x360", {1, 1080, 1920}, {.yuv = YuvCoding(), .width = 640, .height = 360}),
        preprocess_case("rgb 768x576", {1, 576, 768}, {.width = 768, .height = 576}),
    };
}

std::vector<Case> huge_picture_cases() {
    return {preprocess_case("rgb 1024x1025", {690, 1025, 1024}, {.width = 1024, .height = 1025}),
            decode_case("2070 heads", {2070, 255, 64, 64}, {.classes = 80, .anchors = anchors})};
}

} // namespace convoy::cases
