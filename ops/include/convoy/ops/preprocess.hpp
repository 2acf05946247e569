#pragma once

#include <convoy/core/op.hpp>
#include <convoy/ops/resizing.hpp>
#include <convoy/ops/yuv.hpp>

#include <array>

namespace convoy {

/// Where a resized picture lies on an image. What reaches past the image's edges is cut off.
struct Placement {
    std::int64_t left = 0;
    std::int64_t top = 0;
    std::int64_t width = 0;
    std::int64_t height = 0;
};

enum class PixelChannels { rgb, bgr, grey };

struct PreprocessOptions {
    /// Set when the picture is planes of luma and chroma.
    std::optional<YuvCoding> yuv;
    /// Of the output.
    std::int64_t width = 0;
    std::int64_t height = 0;
    Placement place;
    PixelChannels channels = PixelChannels::rgb;
    /// Channel c of the output is `sample * gains[c] + offsets[c]`, for samples from 0 to 255.
    std::array<float, 3> gains = {1, 1, 1};
    std::array<float, 3> offsets = {0, 0, 0};
    /// The sample outside `place`.
    float fill = 0;
    Resizing resizing = Resizing::darknet;
    /// The input's channels are blue, green and red.
    bool reads_bgr = false;
};

/// From 8-bit pictures to a network's input: converts the colours, resizes, pads and normalises. It has no sparse form.
///
/// The input is uint8 [N, 3, H, W] of red, green and blue. With `yuv` the inputs are the planes Y, U and V, each
/// [N, 1, rows, columns], or Y alone for grey. Any strides do, so interleaved chroma (NV12) is two views of one buffer.
///
/// Exact order, in float32 without fused operations: colours are rounded to 8 bits of red, green and blue; rows are
/// interpolated as `a + weight * (b - a)`, corner on corner; grey is taken by BT.601; columns are interpolated
/// likewise. Any `resizing` but Darknet's works in integers, as its library does, and rounds grey to 8 bits too.
class Preprocess final : public OpWith<PreprocessOptions> {
public:
    static constexpr const char* op_name = "preprocess";
    using OpWith::OpWith;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    bool converts() const override { return true; }
};

} // namespace convoy
