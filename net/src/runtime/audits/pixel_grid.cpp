#include "runtime/audits/pixel_grid.hpp"

#include "runtime/inputs/sample_input.hpp"

#include <convoy/ops/functions.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

constexpr std::int64_t pixels_per_side = 14;

std::int64_t sampled_channel(std::int64_t channels) { return channels >= 3 ? 1 : 0; }

Tensor grid_of(const Tensor& images) {
    Tensor grid = images.slice(1, sampled_channel(images.shape()[1]), 1);
    for (const std::size_t axis : {2, 3}) {
        const std::int64_t size = images.shape()[axis];
        const std::int64_t count = std::min(size, pixels_per_side);
        grid = grid.slice(axis, (size - 1 - (count - 1) * (size / count)) / 2, count, size / count);
    }
    return grid;
}

/// The value of a letterbox's bars, which stay as they are whatever the light does. NaN if there are none.
float bar_value(const InputFormat& format) {
    const std::int64_t channel = sampled_channel(format.channels);
    return format.fit == Fit::letterbox || format.fit == Fit::letterbox_top_left
               ? (format.fill * format.scale - format.mean[channel]) / format.deviation[channel]
               : NAN;
}

} // namespace

PixelGrid::PixelGrid(Stream& queue, const InputFormat& format, const Tensor& images, std::int64_t streams)
    : queue_(queue), format_(format) {
    if (format.width > 0 && images.desc().elements() > 0) {
        grids_ = queue.device().empty(TensorDesc::contiguous(DType::float32, grid_of(images).shape()));
        set_source(images);
    } else {
        grids_ = queue.device().zeros(TensorDesc::contiguous(DType::float32, {streams}));
    }
    readback_ = Readback::create(queue, grids_);
    pixels_.resize(grids_.desc().elements() / streams);
}

std::size_t PixelGrid::columns() const { return sampling_.plan ? std::min(format_.width, pixels_per_side) : 0; }

void PixelGrid::set_source(const Tensor& images) {
    if (images.dtype() != DType::uint8) {
        sampling_ = prepare(Copy(), {grid_of(images)}, {grids_});
        return;
    }
    const auto [gains, offsets] = normalisation_of(format_);
    const std::int64_t channel = sampled_channel(format_.channels);
    sampling_ = sample_conversion(grid_of(images), grids_, {{gains[channel]}, {offsets[channel]}});
}

void PixelGrid::start() {
    if (sampling_.plan) {
        queue_.enqueue(sampling_);
    }
    readback_->start();
}

void PixelGrid::wait() { arrived_ = static_cast<const float*>(readback_->wait()); }

std::span<const float> PixelGrid::of_stream(std::int64_t stream) {
    const float bar = bar_value(format_), tolerance = format_.range() / 2048, gain = 255 / format_.range();
    std::ranges::transform(std::span(arrived_ + stream * std::ssize(pixels_), pixels_.size()), pixels_.begin(),
                           [=](float pixel) { return std::abs(pixel - bar) < tolerance ? NAN : pixel * gain; });
    return pixels_;
}

} // namespace convoy::net
