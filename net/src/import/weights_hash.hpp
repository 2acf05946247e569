#pragma once

#include <convoy/core/host_tensor.hpp>

#include <bit>

namespace convoy::net {

/// Of the values as float32. A model's is the sum over its weights, so that their order does not count. Profiles store
/// it, so any change here needs a new version of their format.
inline std::uint64_t weights_hash(const HostTensor& weights) {
    const HostTensor held = weights.dtype() == DType::float32 ? weights : weights.converted(DType::float32);
    const std::span<const float> values = held.floats();
    // FNV-1a over pairs of values, with a shift that lets high bits reach low ones.
    std::uint64_t state = 0xcbf29ce484222325;
    for (std::size_t index = 0; index < values.size(); index += 2) {
        const std::uint64_t high = index + 1 < values.size() ? std::bit_cast<std::uint32_t>(values[index + 1]) : 0;
        state = (state ^ (high << 32 | std::bit_cast<std::uint32_t>(values[index]))) * 0x100000001b3;
        state ^= state >> 29;
    }
    return state;
}

} // namespace convoy::net
