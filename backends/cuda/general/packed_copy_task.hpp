#pragma once

#include "reference/math/scalar.hpp"

namespace convoy::cuda {

/// A task for each 16 bytes.
struct PackedCopyTask {
    struct alignas(16) Piece {
        std::uint32_t words[4];
    };
    static constexpr std::int64_t piece_bytes = sizeof(Piece);

    const std::uint8_t* source;
    std::uint8_t* target;
    std::int64_t bytes;
    bool aligned;

    template <class Real> CONVOY_PORTABLE void run(std::int64_t piece) const {
        const std::int64_t first = piece * piece_bytes;
        if (aligned && first + piece_bytes <= bytes) {
            reinterpret_cast<Piece*>(target)[piece] = reinterpret_cast<const Piece*>(source)[piece];
            return;
        }
        for (std::int64_t index = first; index < portable::smaller(first + piece_bytes, bytes); ++index) {
            target[index] = source[index];
        }
    }
};

} // namespace convoy::cuda
