#include "ops/table/oracle.hpp"

#include <Eigen/Core>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace convoy::cases {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Matrix matrix_of(const Array& array) {
    return Eigen::Map<const Matrix>(array.values.data(), array.shape[0], array.shape[1]);
}

struct Curve {
    double value;
    double steepest; ///< The greatest slope anywhere. Kinds that have none give 0, and need exact inputs.
    double error;    ///< Of computing it, in epsilons.
};

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return x > 40 ? x : std::log1p(std::exp(x)); }

/// Four units in the last place, more where the argument of an exponential is itself rounded, and a floor for results
/// near the smallest normal float.
Curve transcendental(double value, double steepest, double exponent = 0) {
    return {value, steepest, (4 + std::min(std::abs(exponent), 1000.0)) * std::abs(value) + 0x1p-96};
}

Curve curve_at(double x, const Activation& activation) {
    const double alpha = activation.alpha;
    const double beta = activation.beta;
    const double slope = std::abs(alpha);
    const double rectified = std::max(x, 0.0);
    const double line_error = std::abs(alpha * x) + std::abs(beta);
    const auto gate = [&](double width) { return std::clamp(x / (2 * width) + 0.5, 0.0, 1.0); };
    const double elu = x < 0 ? alpha * std::expm1(x) : x;
    const double cubic = std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x);
    switch (activation.kind) {
    case ActivationKind::identity: return {x, 1, 0};
    case ActivationKind::relu: return {rectified, 1, 0};
    case ActivationKind::leaky_relu: return x < 0 ? Curve{alpha * x, 1, rounding_of(alpha * x)} : Curve{x, 1, 0};
    case ActivationKind::clip: return {std::clamp(x, alpha, beta), 1, 0};
    case ActivationKind::affine: return {alpha * x + beta, slope, line_error};
    case ActivationKind::ramp: return {rectified + alpha * x, 1 + slope, rectified + line_error};
    case ActivationKind::hard_sigmoid: return {std::clamp(alpha * x + beta, 0.0, 1.0), slope, 2};
    case ActivationKind::hard_swish: return {x * gate(3), 1.5, x < -4 ? 0 : 2 * std::abs(x)};
    case ActivationKind::hard_mish: return {x * std::clamp(x / 2 + 1, 0.0, 1.0), 1, x < -4 ? 0 : 2 * std::abs(x)};
    case ActivationKind::abs: return {std::abs(x), 1, 0};
    case ActivationKind::floor: return {std::floor(x), 0, 0};
    case ActivationKind::ceil: return {std::ceil(x), 0, 0};
    case ActivationKind::sqrt: return {std::sqrt(x), 0, 2 * std::sqrt(x)};
    case ActivationKind::reciprocal: return {1 / x, 0, 2 / std::abs(x) + 0x1p-103};
    case ActivationKind::sigmoid: return transcendental(sigmoid(x), 0.25, std::min(x, 0.0));
    case ActivationKind::tanh: return transcendental(std::tanh(x), 1);
    case ActivationKind::swish: return transcendental(x * sigmoid(x), 1.1, std::min(x, 0.0));
    case ActivationKind::mish: return transcendental(x * std::tanh(softplus(x)), 1.1, std::min(x, 0.0));
    case ActivationKind::softplus: return transcendental(softplus(x), 1, std::min(x, 0.0));
    case ActivationKind::elu: return transcendental(elu, std::max(slope, 1.0));
    case ActivationKind::selu: return transcendental(beta * elu, std::abs(beta) * std::max(slope, 1.0));
    case ActivationKind::gelu: // 1 + erf cancels below zero.
        return {x * (std::erfc(-x / std::numbers::sqrt2) / 2), 1.13, x < -10 ? 0x1p-20 : 4 * std::abs(x)};
    case ActivationKind::gelu_tanh: return transcendental(x * sigmoid(cubic), 1.13, 3 * std::min(cubic, 0.0));
    case ActivationKind::erf: return transcendental(std::erf(x), 1.13);
    case ActivationKind::exp: return transcendental(std::exp(x), 0, x);
    case ActivationKind::log: break;
    }
    return transcendental(std::log(x), 0);
}

bool is_exact(const Estimate& estimate) { return estimate.accumulation == 0 && estimate.intermediates == 0; }

} // namespace

Expected tabulate(const Shape& image, const ImageFormula& formula) {
    Expected expected{image};
    for (std::int64_t plane = 0; plane < image[0] * image[1]; ++plane) {
        for (std::int64_t y = 0; y < image[2]; ++y) {
            for (std::int64_t x = 0; x < image[3]; ++x) {
                expected.elements.push_back(formula(plane / image[1], plane % image[1], y, x));
            }
        }
    }
    return expected;
}

Expected dot_products(const Array& a, const Array& b, bool whole) {
    const auto product = [](const Matrix& left, const Matrix& right) -> Matrix { return left * right.transpose(); };
    const Matrix left = matrix_of(a);
    const Matrix right = matrix_of(b);
    const Matrix sums = product(left, right);
    const Matrix magnitudes = whole ? Matrix() : product(left.cwiseAbs(), right.cwiseAbs());
    Expected expected{{a.shape[0], b.shape[0]}};
    for (Eigen::Index index = 0; index < sums.size(); ++index) {
        const double magnitude = whole ? 0 : magnitudes(index);
        expected.elements.push_back({sums(index), static_cast<double>(a.shape[1] + 2) * magnitude, magnitude});
    }
    return expected;
}

double rounding_of(double result) { return static_cast<float>(result) == result ? 0 : std::abs(result); }

Estimate activated(const Estimate& input, const Activation& activation) {
    if (activation.is_identity() || std::isnan(input.value)) {
        return input;
    }
    const Curve curve = curve_at(input.value, activation);
    const double error = is_exact(input) ? curve.error : std::max(curve.error, std::abs(curve.value));
    return {curve.value, curve.steepest * input.accumulation + error, curve.steepest * input.factors,
            curve.steepest * input.intermediates};
}

Estimate added(const Estimate& sum, double term) {
    Estimate result = sum;
    result.value += term;
    result.accumulation += is_exact(sum) ? rounding_of(result.value) : std::abs(result.value);
    return result;
}

std::int64_t Sliding::outputs(std::int64_t size, bool ceil_mode) const {
    const auto fits = [&](std::int64_t output) { return position(output, taps - 1) < size + after; };
    std::int64_t count = 0;
    while (fits(count)) {
        ++count;
    }
    if (!ceil_mode) {
        return count;
    }
    const bool leaves_cells = position(count - 1, taps - 1) < size + after - 1;
    count += leaves_cells ? 1 : 0;
    return position(count - 1, 0) < size ? count : count - 1;
}

std::vector<std::int64_t> Sliding::positions(std::int64_t output) const {
    std::vector<std::int64_t> all(taps);
    for (std::int64_t tap = 0; tap < taps; ++tap) {
        all[tap] = position(output, tap);
    }
    return all;
}

} // namespace convoy::cases
