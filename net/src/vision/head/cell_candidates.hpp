#pragma once

#include "vision/head/grid_head.hpp"
#include "vision/results/candidates.hpp"

namespace convoy::net {

/// Finds the cells that pass, computes the head's branches around them where that is quicker than everywhere, and
/// decodes them. `taps` are the program's, for any number of images.
std::unique_ptr<CandidateSource> candidates_in_cells(const GridHead& head, std::span<const Tensor> taps,
                                                     float threshold, const PlanOptions& options);

} // namespace convoy::net
