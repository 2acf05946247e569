#pragma once

#include "reference/math/scalar.hpp"

namespace convoy::cuda {

/// A task for each 16 bytes.
struct PackedCopyTask {
    struct alignas(16) Vector {
        std::uint32_t words[4];
    };
    static constexpr std::int64_t vector_bytes = sizeof(Vector);

    const std::uint8_t* source;
    std::uint8_t* target;
    std::int64_t bytes;
    bool aligned;

    template <class Real> CONVOY_PORTABLE void run(std::int64_t vector) const {
        const std::int64_t first = vector * vector_bytes;
        if (aligned && first + vector_bytes <= bytes) {
            reinterpret_cast<Vector*>(target)[vector] = reinterpret_cast<const Vector*>(source)[vector];
            return;
        }
        for (std::int64_t index = first; index < portable::smaller(first + vector_bytes, bytes); ++index) {
            target[index] = source[index];
        }
    }
};

} // namespace convoy::cuda
