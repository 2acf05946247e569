#pragma once

#include "vision/results/mask_reader.hpp"

#include <atomic>

namespace convoy::net {

/// Copies of a segmenter's prototypes, so that a frame's masks can be read while the next frame overwrites them.
class PrototypeCopies {
public:
    class Copy {
    public:
        Copy(const Tensor& prototypes, const InputFormat& format);

        /// As `MaskReader::read`, on a stream of its own, so that it does not wait for later frames.
        void read(std::span<const MaskReader::Request> requests) { reader_.read(*stream_, requests); }

    private:
        friend class PrototypeCopies;

        Call copying_;
        MaskReader reader_;
        std::unique_ptr<Stream> stream_;
        std::atomic<bool> is_in_use_ = false;
    };

    PrototypeCopies(Tensor prototypes, const InputFormat& format)
        : prototypes_(std::move(prototypes)), format_(format) {}

    /// Enqueues a copy, which can be read once `stream` has made it. Its memory is reused after it is released.
    std::shared_ptr<Copy> take(Stream& stream);

private:
    Tensor prototypes_;
    InputFormat format_;
    std::vector<std::shared_ptr<Copy>> copies_;
};

} // namespace convoy::net
