// The ops that work on 8-bit samples: resizing in integers, and the first convolution.

#include "ops/table/conv_case.hpp"
#include "ops/table/samples.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/picture_conv2d.hpp>
#include <convoy/ops/preprocess.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::cases {
namespace {

double filter_weight(Resizing resizing, double x) {
    x = std::abs(x);
    if (resizing != Resizing::pillow_bicubic) {
        return std::max(1 - x, 0.0);
    }
    return x < 1 ? 1.5 * x * x * x - 2.5 * x * x + 1 : x < 2 ? -0.5 * x * x * x + 2.5 * x * x - 4 * x + 2 : 0;
}

/// One value of an axis that goes from `source` to `target` pixels.
template <class Value>
double filtered(Resizing resizing, std::int64_t source, std::int64_t target, std::int64_t index, const Value& value) {
    const double scale = double(source) / double(target), centre = (double(index) + 0.5) * scale - 0.5;
    const double widening = resizing == Resizing::opencv ? 1 : std::max(scale, 1.0);
    double sum = 0, weights = 0;
    for (std::int64_t at = 0; at < source; ++at) {
        if (const double weight = filter_weight(resizing, (double(at) - centre) / widening); weight != 0) {
            sum += weight * value(at);
            weights += weight;
        }
    }
    return std::clamp(sum / weights, 0.0, 255.0);
}

Case resize_case(const std::string& name, const Shape& picture, PreprocessOptions options) {
    options.place = options.place.width > 0 ? options.place : Placement{0, 0, options.width, options.height};
    options.fill = 114;
    const bool is_grey = options.channels == PixelChannels::grey;
    const bool reverses = options.reads_bgr != (options.channels == PixelChannels::bgr);
    const auto oracle = [=](const std::vector<Array>& inputs, bool) {
        const Shape shape = {picture[0], is_grey ? 1 : 3, options.height, options.width};
        return std::vector{tabulate(shape, [&](std::int64_t n, std::int64_t c, std::int64_t y, std::int64_t x) {
            const Placement& place = options.place;
            if (y < place.top || y >= place.top + place.height || x < place.left || x >= place.left + place.width) {
                return Estimate{options.fill};
            }
            const auto colour = [&](std::int64_t channel) {
                return filtered(options.resizing, picture[1], place.height, y - place.top, [&](std::int64_t row) {
                    return filtered(options.resizing, picture[2], place.width, x - place.left,
                                    [&](std::int64_t column) {
                                        return inputs[0].at(n, reverses ? 2 - channel : channel, row, column);
                                    });
                });
            };
            // Each axis rounds to 8 bits, and so does grey.
            return is_grey ? Estimate{0.299 * colour(0) + 0.587 * colour(1) + 0.114 * colour(2), 1.65 * 0x1p23}
                           : Estimate{colour(c), 1.15 * 0x1p23};
        })};
    };
    return {.name = "resize " + name,
            .op = std::make_shared<Preprocess>(options),
            .inputs = {samples({picture[0], 3, picture[1], picture[2]})},
            .oracle = oracle,
            .data = {Data::reals}};
}

Case picture_conv_case(const ConvLayer& layer, DType dtype) {
    // Float32 holds the normalised samples exactly.
    constexpr std::array gains = {1 / 64.0F, 3 / 256.0F, -1 / 32.0F}, offsets = {-2.1171875F, 0.0F, 0.515625F};
    Case made = conv_case(layer);
    made.name = text("picture ", made.name, " to ", name_of(dtype));
    made.op = std::make_shared<detail::PictureConv2d>(
        detail::PictureConv2dOptions{dynamic_cast<const Conv2d&>(*made.op).options(), gains, offsets});
    made.inputs[0] = samples(made.inputs[0].shape);
    made.output_dtype = made.inputs[1].dtype = dtype;
    made.data = {Data::reals};
    made.oracle = [=, of_floats = made.oracle](std::vector<Array> inputs, bool whole) {
        const std::int64_t area = layer.size.height * layer.size.width;
        for (std::int64_t at = 0; at < std::ssize(inputs[0].values); ++at) {
            const std::int64_t channel = at / area % layer.channels[0];
            inputs[0].values[at] = inputs[0].values[at] * gains[channel] + offsets[channel];
        }
        std::vector<Expected> expected = of_floats(inputs, whole);
        // Both factors of each product are rounded to the output's type.
        const double epsilons = dtype == DType::float32 ? 0 : dtype == DType::float16 ? 0x1p13 : 0x1p16;
        for (Estimate& element : expected[0].elements) {
            element.accumulation += element.factors * epsilons;
        }
        return expected;
    };
    return made;
}

} // namespace

std::vector<Case> sample_cases() {
    using enum ActivationKind;
    using enum PixelChannels;
    std::vector<Case> cases;
    for (const auto& [name, resizing] : {std::pair<std::string, Resizing>("opencv ", Resizing::opencv),
                                         {"bilinear ", Resizing::pillow_bilinear},
                                         {"bicubic ", Resizing::pillow_bicubic}}) {
        const auto add = [&, &prefix = name, kind = resizing](const char* what, const Shape& picture,
                                                              PreprocessOptions options) {
            options.resizing = kind;
            cases.push_back(resize_case(prefix + what, picture, options));
        };
        add("shrunk", {2, 29, 70}, {.width = 37, .height = 9});
        add("enlarged between bars", {1, 5, 7}, {.width = 45, .height = 13, .place = {2, 1, 40, 11}, .channels = bgr});
        add("cropped to grey", {1, 21, 50},
            {.width = 9, .height = 9, .place = {-7, -1, 25, 11}, .channels = grey, .reads_bgr = true});
        add("from bgr at its own size", {2, 3, 37}, {.width = 37, .height = 3, .reads_bgr = true});
        add("from one pixel", {1, 1, 1}, {.width = 3, .height = 2});
    }
    const std::vector<ConvLayer> layers = {
        {.channels = {3}, .filters = 16, .size = {21, 70}, .batch = 2, .stride = 2, .activation = swish},
        {.channels = {3}, .filters = 32, .size = {18, 37}, .kernel = 6, .stride = 2, .padding = 2, .activation = swish},
        {.channels = {3}, .filters = 64, .size = {17, 23}, .kernel = 7, .stride = 2, .activation = relu},
        {.channels = {3}, .filters = 96, .size = {12, 40}, .kernel = 4, .batch = 3, .stride = 4, .padding = 0},
        {.channels = {1}, .filters = 21, .size = {9, 35}, .dilation = 2, .bias = false, .activation = hard_swish},
        {.channels = {3}, .filters = 3, .size = {5, 67}, .kernel = 1, .batch = 2, .bias = false},
        {.channels = {3}, .filters = 12, .size = {1, 2}, .kernel = {3, 5}, .padding = Padding2d(4, 6)},
        {.channels = {3}, .filters = 8, .size = 32, .kernel = 16, .stride = 16, .padding = 0},
        // Rows of whole words, over more than one tile.
        {.channels = {3}, .filters = 16, .size = {19, 140}, .batch = 2, .stride = 2, .activation = swish},
        {.channels = {3}, .filters = 24, .size = {20, 132}, .kernel = 6, .stride = 2, .padding = 2},
        {.channels = {3}, .filters = 70, .size = {17, 72}, .kernel = 7, .stride = 2, .activation = relu},
        {.channels = {3}, .filters = 9, .size = {11, 68}, .padding = Padding2d(4, 6), .dilation = 2},
        {.channels = {1}, .filters = 8, .size = {14, 44}, .kernel = 5},
        {.channels = {3}, .filters = 72, .size = {9, 28}, .padding = 0},
    };
    for (const ConvLayer& layer : layers) {
        for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
            cases.push_back(picture_conv_case(layer, dtype));
        }
    }
    return cases;
}

} // namespace convoy::cases
