#pragma once

#include "reference/math/activate.hpp"
#include "reference/views/image_view.hpp"
#include "reference/views/strided_index.hpp"

#include <convoy/ops/binary_kind.hpp>

namespace convoy::portable {

template <class Real> CONVOY_PORTABLE Real combined(BinaryKind kind, Real a, Real b) {
    switch (kind) {
    case BinaryKind::add: return a + b;
    case BinaryKind::subtract: return a - b;
    case BinaryKind::multiply: return a * b;
    case BinaryKind::divide: return a / b;
    case BinaryKind::minimum: return b < a || std::isnan(b) ? b : a;
    case BinaryKind::maximum: return b > a || std::isnan(b) ? b : a;
    case BinaryKind::prelu: break;
    }
    return a < 0 ? a * b : a;
}

/// The pixel formula of `Binary` and, with no data in `b`, of `Activate` and `Copy`.
struct ElementwiseFormula {
    ImageView a, b;
    BinaryKind kind = BinaryKind::add;
    Activation activation;

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        Chunk<Real> result = load_chunk<Real>(a, pixel, range);
        if (b.data != nullptr) {
            const Chunk<Real> other = load_chunk<Real>(b, pixel, range);
            CONVOY_FOR_CHUNK (i) {
                result[i] = combined(kind, result[i], other[i]);
            }
        }
        activate(result.values, activation);
        return result;
    }
};

/// The same ops at any rank, as a task for each element.
struct ElementwiseTask {
    StridedIndex<3> index; ///< Over the output, a and b.
    TypedData output, a, b;
    BinaryKind kind;
    Activation activation;

    template <class Real> CONVOY_PORTABLE void run(std::int64_t element) const {
        const auto offsets = index.offsets(element);
        Real result[] = {a.at<Real>(offsets.of[1])};
        if (b.data != nullptr) {
            result[0] = combined(kind, result[0], b.at<Real>(offsets.of[2]));
        }
        activate(result, activation);
        output.set(offsets.of[0], result[0]);
    }
};

} // namespace convoy::portable
