#pragma once

// What the inner loops of the deformable ops and of the convolutions' gradients take.

#include "cpu/simd/kernels.hpp"
#include "reference/deform/deform_formulas.hpp"

namespace convoy::cpu::simd {

/// Adjacent channels that one tap of one offset group samples.
struct Site {
    std::int32_t rows_down, columns_across; ///< From the window's first tap.
    float dy_shift, dx_shift;               ///< The displacement at an offset of zero.
    std::int32_t dy_channel, dx_channel, mask_channel;
    std::int32_t first_channel, channels;
    std::int64_t column; ///< Where its samples, or their gradients, start among those of a pixel.
};

/// The sites of adjacent output pixels in one row.
struct SampleWork {
    const portable::SampleLayout* layout;
    std::span<const Site> sites;
    const float* image; ///< The first element of the pixels' image, which spans less than 2^31.
    std::int32_t row_stride, column_stride;
    const float* zeros; ///< As many as a site has channels.
    portable::Pixel first;
    std::int32_t pixels;
    Strip offsets;
    Strip masks; ///< Without data when there are none.
};

/// What one sample adds to the image's gradient.
struct Contribution {
    const float* gradient;
    std::int32_t image, row, column, first_channel; ///< Of corner 0.
    std::uint32_t present;
    float weights[portable::bilinear_corners];
};

/// The results of `pass_back`. Those that are not wanted have no data.
struct SampleGradients {
    Strip offsets, masks;
    Contribution* contributions; ///< One for each pixel and site.
};

/// Adds the contributions to some lines of the image's gradient. Lines count through the images and their rows.
struct ScatterWork {
    std::span<const Contribution> contributions;
    std::int32_t channels; ///< Of each.
    float* target;
    std::int64_t image_stride, row_stride, column_stride;
    std::int32_t height;
    std::int64_t first_line, end_line;
};

/// The most pixels in a `ProductWork`.
inline constexpr int product_pixels = 256;

/// Adds to `sums[term][filter]`, for each pixel in turn, `values[pixel][term] * gradients[pixel][filter]`.
struct ProductWork {
    const float* const* values;
    const float* const* gradients;
    std::int64_t first_filter; ///< Where the filters start in each pixel's gradients.
    std::int32_t pixels, terms, filters;
    Strip sums;
};

/// `OutputGradient::through` on whole pixels. The target may be the gradient.
struct GateWork {
    Strip target, gradient, output;
    StripSize size;
    bool leaks;
    float slope;
};

struct DeformKernels {
    /// Writes each site's samples among its pixel's columns.
    void (*sample)(const SampleWork&, Strip columns);
    /// The sites are each group's taps in turn.
    void (*aggregate)(const SampleWork&, Strip target);
    /// Reads the samples' gradients from the columns. It sums over channels in an order of its own.
    void (*pass_back)(const SampleWork&, Strip columns, const SampleGradients&);
    void (*scatter)(const ScatterWork&);
    void (*add_products)(const ProductWork&);
    /// There is one term, and each filter takes the value of its own index.
    void (*add_own_products)(const ProductWork&);
    void (*gate)(const GateWork&);
};

} // namespace convoy::cpu::simd
