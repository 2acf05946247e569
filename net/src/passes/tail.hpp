#pragma once

#include "graph/schedule.hpp"

/// A program with taps has a tail: the steps that only its outputs need. A runner leaves them out while only its taps
/// are read.
namespace convoy::net {

/// Sets `Step::in_tail`.
void mark_tail(Schedule& schedule);
/// Adds to the taps whatever else the tail reads from the other steps, so that it can run later and on its own. The
/// taps' buffers become persistent.
void keep_inputs_of_tail(Schedule& layout);

} // namespace convoy::net
