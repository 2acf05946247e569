#pragma once

#include <convoy/net/detection.hpp>

#include <map>

namespace convoy::net {

/// Has the device sum a segmenter's prototypes around the objects' boxes, and reads back only those cells.
class MaskReader {
public:
    struct Request {
        Detection* object = nullptr;
        std::int64_t image = 0;
        const float* weights = nullptr; ///< One for each prototype.
    };

    MaskReader(Tensor prototypes, const InputFormat& format);

    /// Gives each object its mask. It works in the stream's order, and waits.
    void read(Stream& stream, std::span<const Request> requests);

private:
    HostTensor logits_of(Stream& stream, std::vector<float> tiles);

    Tensor prototypes_;
    float cell_width_, cell_height_;    ///< In the network's pixels.
    std::map<std::int64_t, Call> sums_; ///< By their number of tiles, which is a power of two.
};

} // namespace convoy::net
