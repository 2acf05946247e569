#pragma once

#include "graph/schedule.hpp"

// A schedule is made for one stream. For several, each buffer is repeated at its pitch, and a step takes all streams in
// one call where they can pass for a larger batch. Any other step is called once for each stream.
namespace convoy::net {

/// Sets each buffer's `pitch`.
void set_pitches(Schedule& schedule);

/// The desc for all streams, one after another along axis 0, given that they lie `pitch` bytes apart.
TensorDesc batched_desc(TensorDesc desc, std::int64_t pitch, std::int64_t streams);

/// Whether that desc has each stream's elements in their places.
bool can_batch(const TensorDesc& desc, std::int64_t pitch);

/// The step on all streams at once. Nothing if that would not give each its own result.
std::optional<Step> batched_step(const Schedule& schedule, const Step& step, std::int64_t streams);

} // namespace convoy::net
