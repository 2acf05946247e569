#pragma once

#include "ops/table/case.hpp"

namespace convoy::cases {

enum class Pattern { none, corner, scattered, blobs, half, nearly_all, all };
const char* name_of(Pattern pattern);

/// Some pixels of a batch of images, numbered image by image and row by row.
class PixelSet {
public:
    explicit PixelSet(const Shape& image);
    PixelSet(const Shape& image, Pattern pattern, Random& random);

    /// [N, H, W]
    const Shape& shape() const { return shape_; }
    std::int64_t area() const { return shape_[1] * shape_[2]; }
    bool has(std::int64_t pixel) const { return flags_[pixel] != 0; }
    void add(std::int64_t pixel) { flags_[pixel] = 1; }
    void add_image(std::int64_t image);
    std::int64_t count(std::int64_t image) const;

    /// Adds each pixel that reads one of `changed`, which belong to that input.
    void add_readers(const PixelSet& changed, const Reads& reads, std::size_t input);
    void add_readers(const PixelSet& changed, const SampledPixels& sampled);

    /// As a change mask.
    HostTensor mask() const;

private:
    Shape shape_;
    std::vector<std::uint8_t> flags_;
};

} // namespace convoy::cases
