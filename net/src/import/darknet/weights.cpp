#include "import/darknet/weights.hpp"

#include "graph/program.hpp"
#include "import/weights_hash.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace convoy::net::darknet {
namespace {

/// From [inputs][filters] to the shape's own order.
HostTensor transposed(const HostTensor& weight) {
    HostTensor result(DType::float32, weight.shape());
    const std::span<const float> from = weight.floats();
    const std::span<float> to = result.floats();
    const std::size_t filters = weight.shape()[0];
    const std::size_t inputs = from.size() / filters;
    for (std::size_t input = 0; input < inputs; ++input) {
        for (std::size_t filter = 0; filter < filters; ++filter) {
            to[filter * inputs + input] = from[input * filters + filter];
        }
    }
    return result;
}

struct WorkingPoint {
    double deviation; ///< What random weights aim for ahead of the activation.
    Moments after;
};

/// The smooth rectifiers get a wide deviation, at which they act like ReLU and so neither fade nor grow with depth.
WorkingPoint working_point(const Activation& activation) {
    switch (activation.kind) {
    case ActivationKind::identity:
    case ActivationKind::selu: return {1, {0, 1}};
    case ActivationKind::sigmoid: return {1, {0.5, 0.29}};
    case ActivationKind::tanh: return {1, {0, 0.39}};
    case ActivationKind::elu: return {1, {0.16, 0.65}};
    case ActivationKind::ramp: return {1, {0.4, 0.61}};
    case ActivationKind::leaky_relu: return {1, {0.36, 0.5}};
    case ActivationKind::swish: return {4, {1.45, 7.75}};
    case ActivationKind::mish:
    case ActivationKind::hard_mish:
    case ActivationKind::gelu_tanh: return {4, {1.52, 7.95}};
    default: return {1, {0.4, 0.5}};
    }
}

/// The share of a window's taps that fall on the image and not its padding, over all its positions.
double share_inside(const WindowAxis& axis) {
    std::int64_t inside = 0;
    for (std::int64_t tap = 0; tap < axis.taps; ++tap) {
        const auto outputs_before = [&](std::int64_t index) {
            const std::int64_t distance = index + axis.padding - tap * axis.dilation;
            return std::clamp<std::int64_t>((distance + axis.stride - 1) / axis.stride, 0, axis.output);
        };
        inside += outputs_before(axis.input) - outputs_before(0);
    }
    return double(std::max<std::int64_t>(inside, 1)) / axis.output / axis.taps;
}

} // namespace

WeightsFile::WeightsFile(const std::string& path) : file_(path), remaining_(file_.size()) {
    std::array<std::int32_t, 3> version{};
    std::int64_t images_seen = 0;
    remaining_ -= file_.read_some(version.data(), sizeof version);
    const std::int64_t count_bytes = std::int64_t{version[0]} * 10 + version[1] >= 2 ? 8 : 4;
    if (remaining_ < count_bytes) {
        file_.refuse("ends inside its header");
    }
    // Text, such as a web page or a Git LFS pointer saved in its place, gives numbers in the millions.
    if (static_cast<std::uint32_t>(version[0] | version[1]) >= 1U << 20) {
        file_.refuse("is not a Darknet weights file");
    }
    remaining_ -= file_.read_some(&images_seen, count_bytes);
    transposed_ = version[0] > 1000 || version[1] > 1000;
}

HostTensor WeightsFile::read_floats(const Shape& shape) {
    HostTensor values(DType::float32, shape);
    file_.read(values.data(), values.desc().span_bytes());
    hash_ += weights_hash(values);
    return values;
}

Filters WeightsFile::read(const Section& section, std::size_t layer, const Shape& shape, bool normalised) {
    const bool connected = section.kind() == "connected";
    if (connected && shape[2] * shape[3] > 1) {
        made_for_ = "another cfg or input size";
    }
    const Shape per_filter = {shape[0]};
    const std::int64_t bytes = (element_count(shape) + shape[0] * (normalised ? 4 : 1)) * size_of(DType::float32);
    if (bytes > remaining_) {
        file_.refuse("ends in layer ", layer, " (", section.where(), "needs ", bytes, " bytes, and ", remaining_,
                     " are left); it is cut short, or made for ", made_for_);
    }
    remaining_ -= bytes;

    Filters filters{.bias = read_floats(per_filter), .normalised = normalised};
    if (connected) {
        filters.weight = transposed_ ? transposed(read_floats(shape)) : read_floats(shape);
    }
    BatchNorm norm{.bias = filters.bias};
    if (normalised) {
        norm.scale = read_floats(per_filter);
        norm.mean = read_floats(per_filter);
        norm.variance = read_floats(per_filter);
    }
    if (!connected) {
        filters.weight = read_floats(shape);
    }
    // Folding here, in place, spares the second copy of the weights that folding the graph would make.
    if (normalised) {
        ChannelAffine affine = affine_of(norm);
        scale_filters(filters.weight, affine.gains);
        filters.bias = HostTensor(per_filter, std::move(affine.shifts));
    }
    return filters;
}

void WeightsFile::finish() const {
    if (remaining_ > 0) {
        file_.refuse(remaining_, " bytes are left over after the last layer; it was made for ", made_for_);
    }
}

Moments Moments::plus(const Moments& other, double share) const {
    return {mean + share * other.mean, square + share * (other.square + 2 * mean * other.mean)};
}

Moments RandomWeights::moments_after(const Activation& activation) { return working_point(activation).after; }

Filters RandomWeights::draw(const Section& section, const Shape& shape, const Window& window,
                            const Activation& activation, const Moments& input) {
    drawn_ += element_count(shape);
    if (drawn_ > max_weights) {
        section.refuse("", "brings the random weights to ", drawn_, ", over the limit of ", max_weights);
    }
    const double deviation = working_point(activation).deviation;
    const double terms =
        double(shape[1] * shape[2] * shape[3]) * share_inside(window.rows) * share_inside(window.columns);
    return {uniform(shape, deviation / std::sqrt(terms * input.square)), uniform({shape[0]}, deviation / 10)};
}

HostTensor RandomWeights::uniform(const Shape& shape, double deviation) {
    HostTensor values(DType::float32, shape);
    const auto unit = static_cast<float>(deviation * std::sqrt(3.0) * 0x1p-31);
    std::uint64_t state = state_;
    for (float& value : values.floats()) {
        // The high half of Knuth's 64-bit congruential generator. The standard's distributions differ between
        // libraries.
        state = state * 6364136223846793005U + 1442695040888963407U;
        value = static_cast<float>(static_cast<std::int32_t>(state >> 32)) * unit;
    }
    state_ = state;
    return values;
}

} // namespace convoy::net::darknet
