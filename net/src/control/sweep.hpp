#pragma once

#include <convoy/net/change_rule.hpp>

namespace convoy::net {

/// Says which part of a stream's state each sparse frame brings up to date, whatever the thresholds. In the first half
/// of a period it goes through the layers in order, and in the second half through the cells of the inputs.
class Sweep {
public:
    static constexpr std::int64_t shortest_period = 8;

    /// The items from `first` up to `end`.
    struct Range {
        std::int64_t first = 0, end = 0;
    };

    /// Everything was just computed in full.
    void restart() { *this = {}; }
    /// Some of the inputs' pixels were published, at most `Activity::lag` frames ago.
    void note_change() { last_change_ = frames_; }
    /// Moves on to the next sparse frame. A period of zero sweeps nothing.
    void advance(std::int64_t period) {
        // A change is noted late, so a cycle is that much shorter than the period.
        const std::int64_t cycle = period - Activity::lag;
        phase_ = period > 0 ? frames_ % cycle : -1;
        layer_frames_ = cycle / 2;
        input_frames_ = cycle - layer_frames_;
        // In the first cycle the layers wait as long as they can, in case another dense frame spares them the work.
        layer_phase_ = frames_ < cycle ? phase_ - input_frames_ : phase_;
        // After one whole pass in order with no change, the layers hold the dense result.
        layers_are_exact_ = !last_change_ || frames_ - *last_change_ > cycle + layer_frames_;
        ++frames_;
    }

    /// `depth` is the share of the network's cost that comes before the layer, from 0 up to 1.
    bool covers_layer(double depth) const { return covers_group(static_cast<std::int64_t>(depth * layer_groups)); }
    bool covers_any_layer() const {
        bool covers = false;
        for (std::int64_t group = 0; group < layer_groups; ++group) {
            covers |= covers_group(group);
        }
        return covers;
    }
    Range cells(std::int64_t count) const {
        const std::int64_t turn = phase_ - layer_frames_;
        return phase_ < 0 || turn < 0 ? Range{}
                                      : Range{count * turn / input_frames_, count * (turn + 1) / input_frames_};
    }

private:
    /// The readers of a swept layer are recomputed in full, which is for nothing unless they are swept with it.
    static constexpr std::int64_t layer_groups = 8;

    bool covers_group(std::int64_t group) const {
        return !layers_are_exact_ && layer_phase_ == group * layer_frames_ / layer_groups;
    }

    std::int64_t frames_ = 0; ///< Sparse ones, since the last that was computed in full.
    std::optional<std::int64_t> last_change_;
    std::int64_t phase_ = -1, layer_phase_ = -1;
    std::int64_t layer_frames_ = 0, input_frames_ = 0;
    bool layers_are_exact_ = true;
};

} // namespace convoy::net
