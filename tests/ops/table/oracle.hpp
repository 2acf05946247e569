#pragma once

#include <convoy/core/tensor_desc.hpp>
#include <convoy/ops/activation.hpp>

#include <functional>
#include <vector>

/// What oracles are made of. They compute in float64 and share no code with the kernels or with the ops' geometry.
namespace convoy::cases {

/// Values in contiguous order.
struct Array {
    Shape shape;
    std::vector<double> values;

    double at(std::int64_t n, std::int64_t c, std::int64_t y, std::int64_t x) const {
        return values[((n * shape[1] + c) * shape[2] + y) * shape[3] + x];
    }
};

/// A true value, and how far a kernel may be from it before it rounds to the output's type. The errors are multiples
/// of epsilons, so one estimate serves every precision. With none, the result must be the rounded value.
struct Estimate {
    double value = 0;
    double accumulation = 0;  ///< Times the accumulator's epsilon: 2^-23, or 2^-52 in float64.
    double factors = 0;       ///< Times the error of a TF32 product, where TF32 is allowed.
    double intermediates = 0; ///< Times the epsilon of the operands' type, for ops that may round to it on the way.
};

struct Expected {
    Shape shape;
    std::vector<Estimate> elements;
};

/// Gives each output. With `whole`, the inputs came from `Fill`'s whole numbers, whose sums are exact in any order.
using Oracle = std::function<std::vector<Expected>(const std::vector<Array>& inputs, bool whole)>;

using ImageFormula = std::function<Estimate(std::int64_t n, std::int64_t c, std::int64_t y, std::int64_t x)>;
Expected tabulate(const Shape& image, const ImageFormula& formula);

/// `a` [M, K] times the transpose of `b` [N, K], with fast mode's bound for a sum of K terms.
Expected dot_products(const Array& a, const Array& b, bool whole);

/// The error, in epsilons, of one correctly rounded operation on exact operands.
double rounding_of(double result);
Estimate activated(const Estimate& input, const Activation& activation);
Estimate added(const Estimate& sum, double term);

/// One axis of a sliding window.
struct Sliding {
    std::int64_t taps, stride, before, after, dilation;

    std::int64_t outputs(std::int64_t size, bool ceil_mode = false) const;
    std::int64_t position(std::int64_t output, std::int64_t tap) const {
        return output * stride + tap * dilation - before;
    }
    std::vector<std::int64_t> positions(std::int64_t output) const;
};

} // namespace convoy::cases
