#include "ops/table/sampled_oracle.hpp"

#include <cmath>

namespace convoy::cases {
namespace {

using Kind = Sampling::Kind;

/// Below this, float16 rounds by a fixed step and not by a share of the value.
constexpr double least_normal_half = 0x1p-14;
/// The roundings on the way to one term: of the fractions, their products, the mask and the four corners.
constexpr double roundings_of_a_sample = 10;

/// A value with two bounds on its size: `size` for errors in proportion to it, and `reach` for errors of a position,
/// which move even a weight of zero.
struct Sum {
    double value = 0, size = 0, reach = 0;
    double terms = 0;

    void add(const Sum& term, double factor) {
        value += term.value * factor;
        size += term.size * std::abs(factor);
        reach += term.reach * std::abs(factor);
        ++terms;
    }
};

Sum exactly(double value) { return {value, std::abs(value), std::abs(value)}; }

/// What a kernel may lose in a sum, beside one rounding for each term.
struct Allowance {
    double roundings = 0, factors = 0, intermediates = 0;
};

struct Sums {
    explicit Sums(const Shape& sizes) : shape(sizes), elements(element_count(sizes)) {}

    Sum& at(std::int64_t n, std::int64_t c, std::int64_t y, std::int64_t x) {
        return elements[((n * shape[1] + c) * shape[2] + y) * shape[3] + x];
    }
    Expected expected(const Allowance& allowance, bool whole) const {
        Expected result{shape};
        for (const Sum& sum : elements) {
            result.elements.push_back(whole
                                          ? Estimate{sum.value}
                                          : Estimate{sum.value, (sum.terms + 2 + allowance.roundings) * sum.reach,
                                                     allowance.factors * sum.size, allowance.intermediates * sum.size});
        }
        return result;
    }

    Shape shape;
    std::vector<Sum> elements;
};

struct Corner {
    std::int64_t y, x;
    double weight, by_y, by_x;
};

/// One tap of one offset group at one output pixel.
struct Reading {
    std::int64_t n, y, x, group;
    std::int64_t ky, kx;
    std::int64_t dy_channel = 0, dx_channel = 0, mask_channel = 0;
    double mask = 1;
    double spread = 1; ///< The error of its position, in epsilons.
    std::vector<Corner> corners;
};

/// Where a tap lies along an axis. The wider type keeps every bit of the offset.
long double position_of(const Sampling& sampling, const Sliding& axis, std::int64_t output, std::int64_t tap,
                        long double offset) {
    const std::int64_t half = (axis.taps - 1) * axis.dilation / 2;
    return axis.position(output, 0) + half + (tap * axis.dilation - half + offset) * sampling.scale;
}

std::vector<Corner> corners_around(long double y, long double x, const Shape& image) {
    std::vector<Corner> corners;
    if (!(y > -1 && y < image[2] && x > -1 && x < image[3])) {
        return corners;
    }
    const auto top = static_cast<std::int64_t>(std::floor(y));
    const auto left = static_cast<std::int64_t>(std::floor(x));
    for (const std::int64_t row : {top, top + 1}) {
        for (const std::int64_t column : {left, left + 1}) {
            const auto along_y = static_cast<double>(1 - std::abs(y - row));
            const auto along_x = static_cast<double>(1 - std::abs(x - column));
            if (row >= 0 && row < image[2] && column >= 0 && column < image[3]) {
                corners.push_back({row, column, along_y * along_x, row == top ? -along_x : along_x,
                                   column == left ? -along_y : along_y});
            }
        }
    }
    return corners;
}

/// `tap` counts the taps of the group in the op's own order.
void displace(Reading& reading, std::int64_t tap, const Sampling& sampling, const SampledInputs& inputs) {
    const Shape& image = inputs.image->shape;
    if (sampling.kind == Kind::plain) {
        const std::int64_t y = sampling.rows.position(reading.y, reading.ky);
        const std::int64_t x = sampling.columns.position(reading.x, reading.kx);
        if (y >= 0 && y < image[2] && x >= 0 && x < image[3]) {
            reading.corners.push_back({y, x, 1});
        }
        return;
    }
    const std::int64_t taps = sampling.taps();
    const bool packed = sampling.kind == Kind::packed;
    const std::int64_t pair = packed ? reading.group * 3 * taps + 2 * tap : 2 * (reading.group * taps + tap);
    reading.dy_channel = sampling.kind == Kind::deformable ? pair : pair + 1;
    reading.dx_channel = sampling.kind == Kind::deformable ? pair + 1 : pair;
    reading.mask_channel = packed ? reading.group * 3 * taps + 2 * taps + tap : reading.group * taps + tap;
    const auto field = [&](const Array& array, std::int64_t channel) {
        return array.at(reading.n, channel, reading.y, reading.x);
    };
    const double dy = field(*inputs.offset, reading.dy_channel);
    const double dx = field(*inputs.offset, reading.dx_channel);
    reading.mask = inputs.mask != nullptr ? field(*inputs.mask, reading.mask_channel) : 1;
    reading.corners = corners_around(position_of(sampling, sampling.rows, reading.y, reading.ky, dy),
                                     position_of(sampling, sampling.columns, reading.x, reading.kx, dx), image);
    if (sampling.scale != 1) {
        reading.spread += std::abs(sampling.scale) * (std::abs(dy) + std::abs(dx));
    }
}

Shape output_shape(const Sampling& sampling, const SampledInputs& inputs) {
    const Shape& image = inputs.image->shape;
    return {image[0], inputs.weight != nullptr ? inputs.weight->shape[0] : image[1], sampling.rows.outputs(image[2]),
            sampling.columns.outputs(image[3])};
}

/// Calls `action` with each reading and each channel of its offset group.
void for_each_sample(const Sampling& sampling, const SampledInputs& inputs,
                     const std::function<void(const Reading&, std::int64_t channel)>& action) {
    const Shape output = output_shape(sampling, inputs);
    const std::int64_t height = sampling.rows.taps;
    const std::int64_t width = sampling.columns.taps;
    const bool down_columns = sampling.kind == Kind::aggregated || sampling.kind == Kind::packed;
    const std::int64_t channels = inputs.image->shape[1] / sampling.offset_groups;
    for (std::int64_t pixel = 0; pixel < output[0] * output[2] * output[3]; ++pixel) {
        for (std::int64_t group = 0; group < sampling.offset_groups; ++group) {
            for (std::int64_t cell = 0, tap = 0; cell < height * width; ++cell) {
                Reading reading{.n = pixel / output[3] / output[2],
                                .y = pixel / output[3] % output[2],
                                .x = pixel % output[3],
                                .group = group,
                                .ky = down_columns ? cell % height : cell / width,
                                .kx = down_columns ? cell / height : cell % width};
                if (sampling.remove_center && reading.ky == height / 2 && reading.kx == width / 2) {
                    continue;
                }
                displace(reading, tap++, sampling, inputs);
                for (std::int64_t channel = group * channels; channel < (group + 1) * channels; ++channel) {
                    action(reading, channel);
                }
            }
        }
    }
}

/// The corners of one channel, combined by their weights or by those weights' derivatives.
Sum combined(const Reading& reading, const Array& image, std::int64_t channel, double Corner::*factor, double gain) {
    Sum sum;
    for (const Corner& corner : reading.corners) {
        const double value = image.at(reading.n, channel, corner.y, corner.x) * gain;
        sum.value += value * (corner.*factor);
        sum.size += std::abs(value * (corner.*factor));
        sum.reach += std::abs(value) * reading.spread;
    }
    return sum;
}

Sum sample_of(const Reading& reading, const Array& image, std::int64_t channel) {
    Sum sample = combined(reading, image, channel, &Corner::weight, reading.mask);
    sample.size += reading.corners.empty() ? 0 : least_normal_half;
    return sample;
}

Sum product(const Sum& a, const Sum& b) { return {a.value * b.value, a.size * b.size, a.reach * b.reach}; }

/// The filters that read a channel, and that channel's place in their group.
struct Readers {
    Readers(const SampledInputs& inputs, std::int64_t channel) : input(channel % inputs.weight->shape[1]) {
        const Shape& weight = inputs.weight->shape;
        const std::int64_t filters = weight[0] / (inputs.image->shape[1] / weight[1]);
        first = channel / weight[1] * filters;
        end = first + filters;
    }

    std::int64_t input, first, end;
};

void pass_through_activation(const Activation& activation, const Array& output, Array& gradient) {
    for (std::size_t index = 0; !activation.is_identity() && index < gradient.values.size(); ++index) {
        if (output.values[index] <= 0) {
            double& value = gradient.values[index];
            value = activation.kind == ActivationKind::relu ? 0 : value * activation.alpha;
        }
    }
}

} // namespace

SampledPixels sampled_pixels(const Sampling& sampling, const SampledInputs& inputs) {
    const Shape& image = inputs.image->shape;
    const Shape output = output_shape(sampling, inputs);
    SampledPixels pairs;
    for_each_sample(sampling, inputs, [&](const Reading& at, std::int64_t channel) {
        if (channel == at.group * (image[1] / sampling.offset_groups)) {
            for (const Corner& corner : at.corners) {
                pairs.emplace_back((at.n * output[2] + at.y) * output[3] + at.x,
                                   (at.n * image[2] + corner.y) * image[3] + corner.x);
            }
        }
    });
    return pairs;
}

Expected sampled_forward(const Sampling& sampling, const SampledInputs& inputs, bool whole) {
    Sums output(output_shape(sampling, inputs));
    for_each_sample(sampling, inputs, [&](const Reading& at, std::int64_t channel) {
        const Sum sample = sample_of(at, *inputs.image, channel);
        if (inputs.weight == nullptr) {
            output.at(at.n, channel, at.y, at.x).add(sample, 1);
            return;
        }
        const Readers readers(inputs, channel);
        for (std::int64_t filter = readers.first; filter < readers.end; ++filter) {
            output.at(at.n, filter, at.y, at.x).add(sample, inputs.weight->at(filter, readers.input, at.ky, at.kx));
        }
    });
    const std::int64_t area = output.shape[2] * output.shape[3];
    for (std::int64_t index = 0; inputs.bias != nullptr && index < std::ssize(output.elements); ++index) {
        const double bias = inputs.bias->values[index / area % output.shape[1]];
        output.elements[index].add({bias, 0, std::abs(bias)}, 1);
    }
    const double rounds = inputs.weight != nullptr ? 1 : 0;
    Expected expected = output.expected({roundings_of_a_sample, rounds, rounds}, whole);
    for (Estimate& element : expected.elements) {
        element = activated(element, sampling.activation);
    }
    return expected;
}

SampledGradients sampled_backward(const Sampling& sampling, const SampledInputs& inputs, Array gradient,
                                  const Array& output, bool whole) {
    pass_through_activation(sampling.activation, output, gradient);
    const auto shape_of = [](const Array* array) { return array != nullptr ? array->shape : Shape{0}; };
    Sums image(inputs.image->shape), offset(shape_of(inputs.offset)), separate_mask(shape_of(inputs.mask));
    Sums weight(shape_of(inputs.weight)), bias({gradient.shape[1]});
    Sums& mask = sampling.kind == Kind::packed ? offset : separate_mask;
    double filters = 0;
    for_each_sample(sampling, inputs, [&](const Reading& at, std::int64_t channel) {
        Sum passed{.size = least_normal_half};
        if (inputs.weight == nullptr) {
            passed = exactly(gradient.at(at.n, channel, at.y, at.x));
        } else {
            const Sum sample = sample_of(at, *inputs.image, channel);
            const Readers readers(inputs, channel);
            for (std::int64_t filter = readers.first; filter < readers.end; ++filter) {
                const double given = gradient.at(at.n, filter, at.y, at.x);
                passed.add(exactly(given), inputs.weight->at(filter, readers.input, at.ky, at.kx));
                weight.at(filter, readers.input, at.ky, at.kx).add(sample, given);
            }
            filters = passed.terms;
        }
        for (const Corner& corner : at.corners) {
            image.at(at.n, channel, corner.y, corner.x)
                .add(product(passed, {corner.weight, corner.weight, at.spread}), at.mask);
        }
        const auto add = [&](Sums& target, std::int64_t place, double Corner::*factor, double gain) {
            if (!target.elements.empty() && !at.corners.empty()) {
                target.at(at.n, place, at.y, at.x)
                    .add(product(passed, combined(at, *inputs.image, channel, factor, gain)), 1);
            }
        };
        add(offset, at.dy_channel, &Corner::by_y, at.mask * sampling.scale);
        add(offset, at.dx_channel, &Corner::by_x, at.mask * sampling.scale);
        add(mask, at.mask_channel, &Corner::weight, 1);
    });
    for (std::int64_t index = 0; index < std::ssize(gradient.values); ++index) {
        const std::int64_t filter = index / (gradient.shape[2] * gradient.shape[3]) % gradient.shape[1];
        bias.elements[filter].add(exactly(gradient.values[index]), 1);
    }

    // Rounding to a format loses half its epsilon, and may befall a leaky gradient as well as a sample.
    const double leak = sampling.activation.kind == ActivationKind::leaky_relu ? 0.5 : 0;
    Allowance allowance;
    if (sampling.kind == Kind::plain) {
        allowance = {filters * static_cast<double>(sampling.taps()), 1, leak};
    } else {
        const double rounds = inputs.weight != nullptr ? 1 : 0;
        allowance = {filters + roundings_of_a_sample, 1.5 * rounds, rounds + leak};
    }
    const Allowance for_weight{sampling.kind == Kind::plain ? 1 : roundings_of_a_sample, 1, allowance.intermediates};
    return {image.expected(allowance, whole), offset.expected(allowance, whole),
            separate_mask.expected(allowance, whole), weight.expected(for_weight, whole),
            bias.expected({1, 1, leak}, whole)};
}

} // namespace convoy::cases
