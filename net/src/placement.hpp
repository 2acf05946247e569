#pragma once

#include <convoy/net/preprocess.hpp>

namespace convoy::net {

/// The size of a picture that is scaled to fit `width` and `height`, rounded as Ultralytics rounds it.
Placement scaled_to_fit(std::int64_t source_width, std::int64_t source_height, std::int64_t width, std::int64_t height);

} // namespace convoy::net
