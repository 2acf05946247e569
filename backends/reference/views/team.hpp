#pragma once

#include "reference/math/scalar.hpp"

#include <convoy/ops/binary_kind.hpp>

namespace convoy::portable {

/// A team shares a task's line of values: each member takes every `size`th, and `joined` gives them all the total.
/// This team of one keeps the exact order.
struct Alone {
    static constexpr int size = 1;
    static constexpr int member = 0;

    template <class Real> CONVOY_PORTABLE Real joined(BinaryKind /*kind*/, Real value) const { return value; }
};

} // namespace convoy::portable
