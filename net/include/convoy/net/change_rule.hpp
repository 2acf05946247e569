#pragma once

#include <convoy/net/accuracy.hpp>

#include <map>
#include <string>

namespace convoy {

class Network;

/// What counts as a change from one frame to the next.
struct ChangeRule {
    /// An input pixel changed when a channel moved by more than this many 255ths of the input's range. See also
    /// `adaptive`.
    float level = 0;
    /// Changed input pixels grow to squares of this radius.
    std::int64_t radius = 0;
    /// A layer's threshold, as a share of the layer's root mean square (RMS). The layer publishes a pixel when the RMS
    /// of its channels' differences is over a third of the threshold.
    float layer_threshold = 0;
    /// The same for single layers, by name. It has an effect where `Layer::has_threshold` is set.
    std::map<std::string, float> layer_thresholds;
    /// Whether frames are computed in full while that is the quicker way.
    bool back_off = true;
    /// Above zero, one frame in so many is computed in full. That clears the small errors that moving things leave.
    std::int64_t refresh_period = 0;
    /// Whether `level` is for a clean picture in daylight, and follows the scene's local contrast and its noise from
    /// there. Blocks of 4x4 pixels are then compared, in place of single ones.
    bool adaptive = false;
    /// Each stored value is recomputed within so many frames, whatever the thresholds, a part in each. It is at least
    /// 8, or 0 for never.
    std::int64_t sweep_period = 200;
    /// A factor on the first layer's threshold, from 0 to 1, which rises to 1 over the first 40% of the network's cost.
    /// It helps in the dark, where an object changes the first layers as little as it changes the input.
    float taper = 1;

    static constexpr float dark_taper = 0.1F;

    /// Gives the dense result.
    static ChangeRule lossless() { return {}; }
    /// Suits a detector on a fixed camera. Nothing checks that it suits yours.
    static ChangeRule typical() {
        return {.level = 16, .radius = 3, .layer_threshold = 0.25F, .adaptive = true, .taper = dark_taper};
    }
    /// The rule that an audited stream starts with. It is tight enough for most scenes.
    static ChangeRule cautious(const Network& network, const Keep& keep);

    ChangeRule without_back_off() const;
    bool operator==(const ChangeRule&) const = default;
};

/// Why a stream with a change rule runs dense for now.
enum class BackOffReason {
    too_much_changes, ///< Its sparse frames cost more than dense ones.
    cannot_pay,       ///< They cannot pay on this device: the network is too small or the streams too few.
    unsteady_picture, ///< The exposure swings or the camera turns, which only a runner with audits notices.
};
const char* name_of(BackOffReason reason);

/// What was counted on one frame of a stream.
struct Activity {
    /// How many of the stream's frames later the counts are used, so that the host need not wait for them.
    static constexpr std::int64_t lag = 2;

    std::int64_t frame = 0;   ///< Counted from the stream's start or reset.
    double changed_share = 1; ///< Of the input's pixels, once grown by the radius.
    double work_share = 1;
};

} // namespace convoy
