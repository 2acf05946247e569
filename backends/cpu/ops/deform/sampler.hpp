#pragma once

#include "cpu/runtime/float_image.hpp"
#include "cpu/simd/deform_work.hpp"
#include "reference/deform/deform_builders.hpp"

namespace convoy::cpu {

/// Describes a deformable op's samples to the inner loops.
class Sampler {
public:
    /// The image, the offset and the mask, which has no data when there is none.
    struct Sources {
        FloatImage image, offset, mask;
    };

    /// Why the inner loops cannot sample for it, or null.
    static const char* refusal(const Problem& problem);

    explicit Sampler(const portable::DeformLayout& layout);

    /// Of some channels at one tap. Their columns start at `column`.
    std::vector<simd::Site> sites_of(std::int32_t tap, std::int32_t first_channel, std::int32_t channels,
                                     std::int64_t column) const;
    /// All of them. A convolution's columns are [tap][channel], and an aggregation's are its channels.
    std::span<const simd::Site> sites() const { return sites_; }
    /// Floats from one pixel's columns to the next one's, off the powers of two at which they would share cache sets.
    std::int64_t column_stride() const;

    simd::SampleWork work(const Sources& sources, std::span<const simd::Site> sites, portable::Pixel first,
                          std::int32_t pixels) const;

private:
    portable::SampleLayout layout_;
    std::vector<simd::Site> sites_;
    std::vector<float> zeros_;
};

} // namespace convoy::cpu
