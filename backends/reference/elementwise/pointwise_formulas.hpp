#pragma once

#include "reference/math/activate.hpp"
#include "reference/views/image_view.hpp"
#include "reference/views/strided_index.hpp"

#include <convoy/ops/pointwise_kind.hpp>

namespace convoy::portable {

template <class Real> CONVOY_PORTABLE Real power(Real base, Real exponent) {
    if (exponent == 0 || base == 1 || (base == -1 && std::isinf(exponent))) {
        return 1;
    }
    const bool whole = std::floor(exponent) == exponent;
    if (base < 0 && !whole && !std::isinf(base)) {
        return static_cast<Real>(NAN);
    }
    const Real logarithm = activated(std::fabs(base), ActivationKind::log);
    const Real magnitude = activated(exponent * logarithm, ActivationKind::exp);
    const bool odd = whole && std::floor(exponent / 2) != exponent / 2;
    return odd && std::signbit(base) ? -magnitude : magnitude;
}

template <class Real> CONVOY_PORTABLE Real pointwise(PointwiseKind kind, Real a, Real b, Real c) {
    switch (kind) {
    case PointwiseKind::power: return power(a, b);
    case PointwiseKind::equal: return a == b ? 1 : 0;
    case PointwiseKind::less: return a < b ? 1 : 0;
    case PointwiseKind::less_or_equal: return a <= b ? 1 : 0;
    case PointwiseKind::select: break;
    }
    return a != 0 ? b : c;
}

/// `Pointwise` on images. With two inputs, `c` repeats `b`.
struct PointwiseFormula {
    ImageView a, b, c;
    PointwiseKind kind;

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        Chunk<Real> result = load_chunk<Real>(a, pixel, range);
        const Chunk<Real> second = load_chunk<Real>(b, pixel, range);
        const Chunk<Real> third = load_chunk<Real>(c, pixel, range);
        CONVOY_FOR_CHUNK (i) {
            result[i] = pointwise(kind, result[i], second[i], third[i]);
        }
        return result;
    }
};

/// The same at any rank, as a task for each element.
struct PointwiseTask {
    StridedIndex<4> index; ///< Over the output, a, b and c.
    TypedData output, a, b, c;
    PointwiseKind kind;

    template <class Real> CONVOY_PORTABLE void run(std::int64_t element) const {
        const auto at = index.offsets(element);
        output.set(at.of[0], pointwise(kind, a.at<Real>(at.of[1]), b.at<Real>(at.of[2]), c.at<Real>(at.of[3])));
    }
};

} // namespace convoy::portable
