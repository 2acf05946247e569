#pragma once

#include <convoy/net/preprocess.hpp>

namespace convoy::net {

/// The size of a picture that is scaled to fit `width` and `height`, rounded as Ultralytics rounds it.
Placement scaled_to_fit(std::int64_t source_width, std::int64_t source_height, std::int64_t width, std::int64_t height);

/// Channel c of an input is `sample * gains[c] + offsets[c]`.
struct Normalisation {
    std::array<float, 3> gains = {1, 1, 1};
    std::array<float, 3> offsets = {0, 0, 0};
};

/// Of a format with up to three channels.
Normalisation normalisation_of(const InputFormat& format);

} // namespace convoy::net
