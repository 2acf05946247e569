#pragma once

#include <convoy/core/readback.hpp>
#include <convoy/net/model.hpp>

namespace convoy::net {

/// Brings a small grid of each stream's input pixels to the host, from which its policy follows the scene.
class PixelGrid {
public:
    /// `images` is the first input of all streams. If that is no picture, each stream's grid is a single zero.
    PixelGrid(Stream& queue, const InputFormat& format, const Tensor& images, std::int64_t streams);

    /// Zero if the input is no picture.
    std::size_t columns() const;
    /// From now on it reads this form of the first input: floats, or 8-bit samples.
    void set_source(const Tensor& images);

    /// Enqueues the copy.
    void start();
    /// Waits for the copy, and so for all that was enqueued before it.
    void wait();
    /// After `wait`: in 255ths of the input's range, with NaN on a letterbox's bars. It holds until the next call.
    std::span<const float> of_stream(std::int64_t stream);

private:
    Stream& queue_;
    InputFormat format_;
    Tensor grids_;
    Call sampling_;
    std::unique_ptr<Readback> readback_;
    const float* arrived_ = nullptr;
    std::vector<float> pixels_;
};

} // namespace convoy::net
