#pragma once

#include <convoy/core/device.hpp>
#include <convoy/net/model.hpp>
#include <convoy/ops/preprocess.hpp>

namespace convoy {

/// The caller's picture: 8 bits each of red, green and blue for each pixel, row after row.
struct RgbView {
    const std::uint8_t* pixels = nullptr;
    std::int64_t width = 0;
    std::int64_t height = 0;
    std::int64_t row_bytes = 0; ///< Zero means `3 * width`.
    ChannelOrder order = ChannelOrder::rgb;
};

/// The caller's picture as a video decoder leaves it: planes of luma and chroma. Grey has only `y`.
struct YuvView {
    struct Plane {
        const std::uint8_t* samples = nullptr;
        std::int64_t row_bytes = 0;    ///< Zero means that nothing lies between rows.
        std::int64_t sample_bytes = 1; ///< 2 where U and V are interleaved, as in NV12.
    };

    std::int64_t width = 0;
    std::int64_t height = 0;
    Plane y, u, v;
    YuvCoding coding;
};

/// Where a picture lies on the network's input. One that is cropped reaches past the edges.
Placement place_picture(const InputFormat& format, std::int64_t source_width, std::int64_t source_height);

/// Whether 8-bit samples hold all that the format makes of such a picture, until it is normalised. Darknet's resizing
/// gives fractions.
bool stays_in_8_bits(const InputFormat& format, std::int64_t source_width, std::int64_t source_height);

/// Brings pictures to a device as their 8-bit samples, and makes a network's input of them there. Use it with one
/// stream. It plans anew, and waits, when the pictures' form changes.
class Preprocessor {
public:
    explicit Preprocessor(const InputFormat& format);

    /// `target` is [1, C, H, W] of any floating type and layout; or of uint8, for samples that are not yet normalised.
    /// It does not wait, and the picture is free on return.
    void enqueue(Stream& stream, const RgbView& picture, const Tensor& target);
    void enqueue(Stream& stream, const YuvView& picture, const Tensor& target);

private:
    struct HostPlane {
        const std::uint8_t* samples;
        TensorDesc desc;
    };

    struct Colours {
        std::optional<YuvCoding> yuv;
        bool is_bgr = false;

        bool operator==(const Colours&) const = default;
    };

    void enqueue(Stream& stream, std::span<const HostPlane> planes, const Colours& colours, const Tensor& target);
    void upload(Stream& stream, std::span<const HostPlane> planes);
    void plan(const Colours& colours);

    InputFormat format_;
    std::shared_ptr<Buffer> samples_;
    /// What `call_` was planned for: the planes, and then the target.
    std::vector<TensorDesc> descs_;
    Colours colours_;
    Call call_;
};

} // namespace convoy
