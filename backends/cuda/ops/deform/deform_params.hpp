#pragma once

#include "cuda/gemm/gemm_params.hpp"
#include "reference/deform/sampled_changes.hpp"

namespace convoy::cuda {

/// Where the dy, or the mask, of each pixel, group and tap lies, in bytes.
struct TapValues {
    const char* first;
    std::int64_t image_bytes;
    std::uint32_t row_bytes, column_bytes, group_bytes;
    std::int32_t tap_bytes;

    CONVOY_PORTABLE const char* at(Pixel pixel, std::uint32_t group) const {
        const std::uint32_t within = pixel.row * row_bytes + pixel.column * column_bytes + group * group_bytes;
        return first + static_cast<std::uint32_t>(pixel.image) * image_bytes + within;
    }
};

/// An image, and the displaced positions that a deformable op reads it at.
struct SampledImage {
    PixelRows image;
    SampleField field;
    TapValues offsets, masks;
    std::int64_t dx_bytes; ///< From a dy.
    Divisor inner_taps;    ///< Along the axis that the taps run along first.
};

/// The input pixels around a patch's windows, with a step of channels each.
struct SampleBox {
    std::int32_t height, width, margin;
    std::int32_t pitch; ///< Bytes from row to row.

    CONVOY_PORTABLE std::int32_t bytes() const { return height * pitch; }
};

struct DeformSources {
    SampledImage sampled;
    Divisor row_dilation, column_dilation;
    std::int32_t group_bytes; ///< Of an offset group's channels.
    /// All the vectors of each step have one tap and one offset group, so that they share a sample.
    bool steps_share_samples;
    SampleBox box; ///< For the kernels that work in patches.

    CONVOY_PORTABLE int tap_of(const DepthVector& vector) const {
        return row_dilation.quotient(vector.row_offset) * sampled.inner_taps.value() +
               column_dilation.quotient(vector.column_offset);
    }
};

/// In float16, for whole steps that share samples.
GemmKernels patch_deform_kernels();
/// Only for steps that share samples.
GemmKernels warpgroup_deform_kernels(DType dtype);
/// For the MMA policies `warp` and `fma`.
GemmKernels deform_kernels(MmaKind policy, DType dtype, bool shares_samples);
const void* deform_weight_gradient_kernel(DType dtype, bool shares_samples);

struct ReaderSearch {
    SampledChanges changes;
    ImageSize size;                        ///< Of the output.
    PixelNumbering words;                  ///< Of its mask.
    std::int32_t offset_channels, samples; ///< Of a pixel.
    Divisor taps, inner_taps;
    std::uint32_t* readers;
    bool continues; ///< Adds to the readers.
};

void launch_reader_search(const Launch& launch, const ReaderSearch& search, bool in_double);

/// How threads share the samples of an op with no weights, or of a gradient. A subwarp of neighbouring lanes takes one
/// group of a few pixels, with a vector of the channels for each lane. A block's pixels lie close together, so that
/// their samples meet in the L1 cache: it goes down the columns of strips of eight rows, over the whole batch.
struct SampleSubwarps {
    static constexpr int threads = 128, block_lanes = 8, block_slots = threads / block_lanes, strip_rows = 8;
    static constexpr int max_subwarp_pixels = 4;

    std::int32_t subwarp_lanes; ///< A power of two, up to `block_lanes`.
    std::int32_t subwarp_pixels;
    std::int32_t subwarps; ///< For each pixel.
    Divisor group_subwarps;
    Divisor pixel_blocks;
    PixelNumbering numbering;
    ImageSize size; ///< Of the output.

    CONVOY_PORTABLE std::int64_t blocks() const {
        const std::int64_t rows = round_up<std::int64_t>(std::int64_t{size.images} * size.height, strip_rows);
        return divide_up<std::int64_t>(rows * size.width, block_slots * subwarp_pixels) * pixel_blocks.value();
    }
};

struct AggregateParams {
    SampledImage sampled;
    SampleSubwarps subwarps;
    PixelTarget target;
};

void launch_aggregate(const Launch& launch, const AggregateParams& params);

/// The gradient of each sample's channels: [output pixel][group of the convolution][tap][channel of the group]. In an
/// aggregation all taps share the output's gradient.
struct SampleGradients {
    PixelRows rows;
    Divisor group_vectors;
    std::int32_t group_stride, tap_stride; ///< In vectors.

    /// In vectors, from a pixel's first.
    CONVOY_PORTABLE std::int32_t position(std::int32_t vector) const {
        const std::int32_t within = group_vectors.split(vector);
        return vector * group_stride + within;
    }
};

struct FieldGradients {
    ImageView offset, mask; ///< Without data when not wanted.
};

struct OffsetGradientParams {
    SampledImage sampled;
    SampleSubwarps subwarps; ///< One subwarp for each group.
    SampleGradients gradients;
    std::int32_t offset_channels;
    FieldGradients fields;
};

void launch_offset_gradient(const Launch& launch, const OffsetGradientParams& params, DType dtype);

/// An image's gradient is gathered, so that it repeats from run to run: the samples are sorted by the cell of their top
/// left corner, and each pixel goes through the samples of the four cells around it.
struct ImageGradientParams {
    SampledImage sampled;
    SampleGradients gradients;
    ImageSize output; ///< Of the forward.
    PixelTarget target;
    char* scratch;
};

/// Each group of each image has a cell for each row and column from -1.
CONVOY_PORTABLE std::int64_t cell_count(const SampleLayout& layout, std::int64_t images) {
    return images * layout.groups * (layout.window.rows.input + 1) * (layout.window.columns.input + 1);
}

/// Enough for any smaller counts too.
std::int64_t image_gradient_scratch(std::int64_t samples, std::int64_t cells);
void launch_image_gradient(const Launch& launch, const ImageGradientParams& params);

} // namespace convoy::cuda
