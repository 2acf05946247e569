#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cpu {

/// Works row by row on the calling thread alone, so that each decoding thread can run it beside a network.
Offer offer_preprocess_by_rows(Device& device, const Problem& problem);
/// For the kinds of resizing that work in integers.
Offer offer_preprocess_in_integers(Device& device, const Problem& problem);

} // namespace convoy::cpu
