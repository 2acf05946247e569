#pragma once

#include <convoy/core/readback.hpp>

namespace convoy::cuda {

/// Copies to pinned memory, and waits on an event.
std::unique_ptr<Readback> make_pinned_readback(Stream& stream, const Tensor& source);

} // namespace convoy::cuda
