#pragma once

#include "ops/table/case.hpp"

namespace convoy::cases {

enum class DrawnSize {
    small, ///< Quick for an oracle.
    large, ///< Several tiles for each block of a GPU.
};

/// Gives `check` cases of each pass of involution, the deformable ops and concatenating convolution, on geometries that
/// nobody chose. They follow from CONVOY_TEST_SEED, and go on for CONVOY_TEST_SECONDS, or else for so many rounds.
void for_each_drawn_case(DrawnSize size, int rounds, const std::function<void(const Case&)>& check);

} // namespace convoy::cases
