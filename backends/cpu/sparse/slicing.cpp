#include "cpu/sparse/slicing.hpp"

#include <algorithm>

namespace convoy::cpu {

int Slicing::slices(std::int64_t pixels, int workers) const {
    // Slices are joined in a step of their own, which takes about as long to start as fetching this many floats.
    constexpr std::int64_t step_floats = 8 << 10;
    if (pixels > most_pixels(workers)) {
        return 1;
    }
    int best = 1;
    std::int64_t least = weights + pixels * pixel_inputs / workers;
    for (int count = 2; count <= std::min<std::int64_t>(workers, blocks); ++count) {
        const std::int64_t fetched =
            weights / count + pixels * (count * pixel_inputs + pixel_outputs) / workers + step_floats;
        if (workers % count == 0 && blocks % count == 0 && fetched < least) {
            best = count;
            least = fetched;
        }
    }
    return best;
}

std::int64_t Slicing::most_pixels(int workers) const {
    return workers > 1 && blocks > 1 ? weights / 2 / (pixel_inputs + pixel_outputs) * workers : 0;
}

} // namespace convoy::cpu
