#pragma once

#include <convoy/core/tensor.hpp>

#include <vector>

namespace convoy {

/// The change mask of an [N, C, H, W] image: contiguous uint32 [N, H, ceil(W / 32)], a bit for each pixel.
/// Column x is bit x % 32 of word x / 32. Bits past the last column are zero.
TensorDesc mask_desc(const Shape& image);

/// As an image's threshold: recompute, publish and mark all of it, whatever the masks and the output hold.
/// This is how a first frame runs. Any negative threshold does the same.
inline constexpr float refresh_threshold = -1.0F;

struct InputMask {
    std::size_t input = 0; ///< Which of the op's inputs it describes.
    Tensor mask;
};

/// What a sparse run reads and writes beside the op's tensors. All of it lives on the device, so a recording
/// follows new values.
struct Changes {
    /// An input with no mask did not change. One with several, such as a concatenation made in place, has their union.
    std::vector<InputMask> inputs;
    /// Overwritten: the pixels that this run published.
    Tensor output;
    /// Contiguous float32 [N]. A recomputed pixel is published when the root mean square of its channels' differences
    /// is over a third of this, or a channel is NaN on one side only. A pixel of under 9 channels counts as having 9,
    /// so one channel may always move by the whole threshold. At zero, any difference of bits counts.
    Tensor threshold;
    /// Optional, contiguous int64 [N]. The number of pixels recomputed is added to it.
    Tensor recomputed;
};

/// The input indices `first + i * step`, for i below `count`. All lie inside the input.
struct Span {
    std::int32_t first = 0;
    std::int32_t count = 0;
    bool operator==(const Span&) const = default;
};

/// For each output index along one axis, the input indices that it reads.
struct AxisReach {
    std::vector<Span> spans;
    std::int32_t step = 1;
    bool operator==(const AxisReach&) const = default;
};

/// Output pixel (y, x) is recomputed when an input pixel in `rows.spans[y]` by `columns.spans[x]` changed.
struct Reach {
    AxisReach rows;
    AxisReach columns;
    bool operator==(const Reach&) const = default;
};

} // namespace convoy
