#pragma once

#include <convoy/core/op.hpp>

namespace convoy::detail {

/// Works out the next frame's thresholds on the device, for all layers and streams in one call: each is a share of the
/// root mean square (RMS) of a published image.
///
/// The inputs are a float32 [streams] of commands, a float32 [rows] of shares, the float32 [fields, rows] that the last
/// call gave (at first, zeros), and then the layers' images. Each of those holds the streams one after another along
/// its batch, and the rows are all their images in turn. The output is the new [fields, rows], whose field 0 holds the
/// thresholds.
///
/// A row is measured on its first run, after 4, 8, 16 and then every 32, and when the largest of its samples has
/// fallen to under a quarter. A threshold that falls under half the largest since the row was last refreshed is given
/// as `refresh_threshold` once, since the values that the large one held back would otherwise stay. So is that of
/// a row whose share is negative, and that run does not count.
///
/// The mean is over the finite values among `samples`, and zero when there are none. Sample i is element
/// `i * sample_step % (H * W * C)` in NHWC order. Exact order: sample i is squared and added in float64 to partial sum
/// `i % partial_sums`, and those are added in turn. Of equal samples, the first in that order is the largest.
class UpdateThresholds final : public Op {
public:
    static constexpr const char* op_name = "update_thresholds";
    static constexpr std::int64_t samples = 8192;
    static constexpr std::int64_t partial_sums = 256;
    /// Threshold, RMS, largest threshold, runs, and the largest sample's number and magnitude.
    static constexpr std::int64_t fields = 6;
    static constexpr std::size_t first_image = 3;

    // The commands.
    static constexpr float refresh = -1; ///< Gives `refresh_threshold`, and starts the stream's rows afresh.
    static constexpr float run = 0;
    static constexpr float hold = 1; ///< Gives infinity, and changes no other field.

    /// Close to the golden section of the element count and coprime to it, so that the samples favour no channel or
    /// row.
    static std::int64_t sample_step(const Shape& image);

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
};

} // namespace convoy::detail
