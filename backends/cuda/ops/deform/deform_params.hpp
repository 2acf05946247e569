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

/// How threads share the samples of an aggregation. A subwarp of neighbouring lanes takes one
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

struct FieldGradients {
    ImageView offset, mask; ///< Without data when not wanted.
};

/// Of an aggregation.
struct OffsetGradientParams {
    SampledImage sampled;
    SampleSubwarps subwarps; ///< One subwarp for each group.
    PixelRows gradient;      ///< Of the output.
    std::int32_t offset_channels;
    FieldGradients fields;
};

void launch_offset_gradient(const Launch& launch, const OffsetGradientParams& params, DType dtype);

} // namespace convoy::cuda
