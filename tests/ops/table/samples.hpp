#pragma once

#include "ops/table/case.hpp"

namespace convoy::cases {

/// An input of 8-bit samples.
inline CaseInput samples(Shape shape) {
    return {.shape = std::move(shape),
            .fill = [](Random& random, bool) { return static_cast<double>(random.integer(0, 255)); },
            .specials = {},
            .dtype = DType::uint8};
}

} // namespace convoy::cases
