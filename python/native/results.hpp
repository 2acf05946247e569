#pragma once

#include "bindings.hpp"

#include <convoy/net/detection.hpp>

namespace convoy::python {

/// A tuple for each object: its class, its score, its box, and its shapes or None. It needs the GIL.
nb::list rows_of(const std::vector<Detection>& objects);

} // namespace convoy::python
