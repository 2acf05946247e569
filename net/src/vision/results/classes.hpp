#pragma once

#include <span>

namespace convoy::net {

/// In place. A NaN stays one, and does not count for the others.
void softmax(std::span<float> scores);

} // namespace convoy::net
