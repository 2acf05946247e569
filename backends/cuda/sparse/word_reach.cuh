#pragma once

#include "cuda/arch/registers.cuh"
#include "cuda/sparse/reach.cuh"

namespace convoy::cuda {

/// One word of an output's mask. One that does not exist has no columns, and an image that does.
struct MaskWord {
    std::int32_t index;
    Pixel origin;
    std::int32_t columns;
};

/// `dirty_bits` for a whole word, with the least work after the wait for earlier kernels. Where the masks have the
/// usual forms, their addresses are known by then, and all loads are under way at once.
class WordReach {
public:
    /// The first mask may have any of the forms that span three rows and three words. So many more must be `same`.
    static constexpr int quick_sources = 4;

    struct Loaded {
        std::uint32_t window[3][3], same[quick_sources - 1];
        float threshold;
    };

    __device__ __forceinline__ WordReach(const MaskChanges& changes, const MaskWord& word) : word_(word) {
        const DeviceReach& reach = changes.sources[0].reach;
        const bool is_window = reach.form == ReachForm::neighbours || reach.form == ReachForm::halved;
        const auto scaled = [&](std::int32_t x) {
            return reach.form == ReachForm::halved ? 2 * x : reach.form == ReachForm::doubled ? x >> 1 : x;
        };
        const std::int32_t row = scaled(word.origin.row), column = scaled(word.origin.column >> 5);
        centre_ = (word.origin.image * reach.input_height + row) * reach.input_words + column;
        const std::uint32_t across =
            middle | (is_window && column > 0 ? left : 0) | (is_window && column + 1 < reach.input_words ? right : 0);
        window_ = (is_window && row > 0 ? across : 0) | across << 3 |
                  (is_window && row + 1 < reach.input_height ? across << 6 : 0);
        loads_ = reach.form < ReachForm::sliding ? 1 : 0;
#pragma unroll
        for (int source = 1; source < quick_sources; ++source) {
            loads_ |= changes.sources[source].reach.form == ReachForm::same ? 1 << source : 0;
        }
        const std::uint32_t sources = word.columns > 0 ? (1U << changes.source_count) - 1 : 0;
        slow_sources_ = sources & ~loads_;
        loads_ &= sources;
        window_ = (loads_ & 1U) != 0 ? window_ : 0;
        work_out_now(centre_, window_, loads_, slow_sources_, word_.index, word_.origin.image, word_.columns);
    }

    __device__ __forceinline__ Loaded load(const MaskChanges& changes) const {
        Loaded loaded;
        loaded.threshold = changes.thresholds[word_.origin.image];
#pragma unroll
        for (int row = 0; row < 3; ++row) {
            const MaskSource& first = changes.sources[0];
            const std::uint32_t* words = first.mask + (centre_ + (row - 1) * first.reach.input_words);
#pragma unroll
            for (int column = 0; column < 3; ++column) {
                loaded.window[row][column] = (window_ >> (row * 3 + column) & 1U) != 0 ? words[column - 1] : 0;
            }
        }
#pragma unroll
        for (int source = 1; source < quick_sources; ++source) {
            loaded.same[source - 1] = (loads_ >> source & 1U) != 0 ? changes.sources[source].mask[word_.index] : 0;
        }
        return loaded;
    }

    __device__ __forceinline__ std::uint32_t dirty_bits(const MaskChanges& changes, const Loaded& loaded) const {
        const auto joined = [&](int i) { return loaded.window[0][i] | loaded.window[1][i] | loaded.window[2][i]; };
        const auto grown = [](std::uint32_t before, std::uint32_t own, std::uint32_t after) {
            return __funnelshift_l(before, own, 1) | own | __funnelshift_r(own, after, 1);
        };
        const ReachForm form = changes.sources[0].reach.form;
        std::uint32_t bits = form == ReachForm::same ? joined(1) : grown(joined(0), joined(1), joined(2));
        if (form == ReachForm::halved) {
            bits = even_bits(bits) | even_bits(grown(joined(1), joined(2), 0)) << 16;
        } else if (form == ReachForm::doubled) {
            bits = doubled_bits(joined(1) >> (word_.origin.column >> 1 & 16));
        }
#pragma unroll
        for (const std::uint32_t same : loaded.same) {
            bits |= same;
        }
#pragma unroll 1
        for (std::uint32_t rest = slow_sources_; rest != 0; rest &= rest - 1) {
            bits |= reached_bits(changes.sources[__ffs(rest) - 1], word_.origin, word_.columns);
        }
        return (loaded.threshold < 0 ? ~0U : bits) & low_bits(word_.columns);
    }

private:
    static constexpr std::uint32_t left = 1, middle = 2, right = 4;

    MaskWord word_;
    std::int32_t centre_;                ///< A word of the first mask.
    std::uint32_t window_;               ///< Three bits for each row around that: the words to load.
    std::uint32_t loads_, slow_sources_; ///< A bit for each mask.
};

} // namespace convoy::cuda
