#pragma once

#include "support/testing.hpp"

#include <convoy/net/runner.hpp>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

namespace convoy::testing {

inline HostTensor random_tensor(const Shape& shape, unsigned seed, float low = -1, float high = 1) {
    HostTensor values(DType::float32, shape);
    std::minstd_rand engine(seed + 1);
    engine.discard(2);
    for (float& value : values.floats()) {
        value = low + (high - low) * static_cast<float>(engine() % 4096) / 4096;
    }
    return values;
}

inline HostTensor filled(const Shape& shape, float value) { return random_tensor(shape, 0, value, value); }

/// A copy of NCHW frames in which a square of the first image, clipped to it, is set to a value.
inline HostTensor with_patch(const HostTensor& frame, std::int64_t top, std::int64_t left, std::int64_t side,
                             float value) {
    const Shape& shape = frame.shape();
    HostTensor patched(shape, {frame.floats().begin(), frame.floats().end()});
    for (std::int64_t channel = 0; channel < shape[1]; ++channel) {
        for (std::int64_t row = top; row < std::min(top + side, shape[2]); ++row) {
            for (std::int64_t column = left; column < std::min(left + side, shape[3]); ++column) {
                patched.set((channel * shape[2] + row) * shape[3] + column, value);
            }
        }
    }
    return patched;
}

/// Infinite where the shapes differ or a value is NaN.
inline double largest_difference(const HostTensor& a, const HostTensor& b) {
    double largest = a.shape() == b.shape() ? 0 : INFINITY;
    for (std::int64_t index = 0, count = a.elements(); index < count && std::isfinite(largest); ++index) {
        const double difference = std::abs(a.get(index) - b.get(index));
        largest = std::isnan(difference) ? INFINITY : std::max(largest, difference);
    }
    return largest;
}

inline double root_mean_square(const HostTensor& values) {
    double sum = 0;
    for (const double value : values.floats()) {
        sum += value * value;
    }
    return std::sqrt(sum / static_cast<double>(values.elements()));
}

inline bool same_bits(const std::vector<HostTensor>& a, const std::vector<HostTensor>& b) {
    return std::ranges::equal(a, b, [](const HostTensor& x, const HostTensor& y) {
        return x.desc() == y.desc() && std::memcmp(x.data(), y.data(), x.desc().span_bytes()) == 0;
    });
}

inline Shape input_shape(const Model& model) { return model.graph.shape(model.graph.inputs()[0].value); }

/// Each layer's op, with spaces between.
inline std::string ops_of(const Network& network) {
    std::string ops;
    for (const Layer& layer : network.layers()) {
        ops += (ops.empty() ? "" : " ") + layer.op;
    }
    return ops;
}

} // namespace convoy::testing
