#pragma once

#include <cstdint>

namespace convoy::cpu {

/// How a layer's output channels can be divided among workers. With few pixels for each, a worker that computes all
/// channels spends its time fetching the weights. One that computes a slice of them for more pixels fetches less.
struct Slicing {
    std::int64_t blocks = 1; ///< Of channels. Each slice has an equal number.
    // In floats.
    std::int64_t weights = 0;
    std::int64_t pixel_inputs = 0, pixel_outputs = 0; ///< What one more output pixel reads, and writes.

    /// The number of slices for which a worker fetches least. It divides `workers` and `blocks`.
    int slices(std::int64_t pixels, int workers) const;
    /// More pixels than this are never sliced, by so many workers or fewer.
    std::int64_t most_pixels(int workers) const;
};

} // namespace convoy::cpu
