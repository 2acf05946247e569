#pragma once

#include "reference/math/scalar.hpp"

#include <convoy/ops/binary_kind.hpp>

namespace convoy::portable {

/// A thread group shares a task's line of values: each thread takes every `size`th, and `reduce` gives them all the
/// total. This thread group of one keeps the exact order.
struct SingleThread {
    static constexpr int size = 1;
    static constexpr int rank = 0;

    template <class Real> CONVOY_PORTABLE Real reduce(BinaryKind /*kind*/, Real value) const { return value; }
};

} // namespace convoy::portable
