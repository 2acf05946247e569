// The vectorised attention must give the general one's bits, for any shape, layout and number of threads.

#include "trial.hpp"

#include <convoy/ops/attention.hpp>

namespace convoy {
namespace {

TEST_CASE("attention") {
    for (int seed = 0; seed < 60; ++seed) {
        CAPTURE(seed);
        testing::Trial trial(seed);
        const std::int64_t batch = trial.between(1, 2), key_heads = trial.between(1, 2);
        const std::int64_t heads = key_heads * trial.between(1, 2), queries = trial.between(1, 110);
        const std::int64_t keys = trial.between(1, trial.chance(2) ? 20 : 140), channels = trial.between(1, 20);
        trial.add_input({batch, queries, heads, channels});
        trial.add_input({trial.one_of({batch, std::int64_t{1}}), keys, key_heads, channels});
        trial.add_input({batch, keys, key_heads, trial.between(1, 20)});
        for (std::int64_t biases = trial.between(0, 2); biases > 0; --biases) {
            Shape shape = {batch, heads, queries, keys};
            for (std::int64_t& size : shape) {
                size = trial.chance(3) ? 1 : size;
            }
            trial.add_input(shape, trial.chance(2));
        }
        CHECK(trial.compare(Attention({.zeroes_masked_rows = trial.chance(2)}), false));
    }
}

} // namespace
} // namespace convoy
