#pragma once

#include "cuda/ops/deform/slabs.hpp"

namespace convoy::cuda {

/// The output's gradient, as a factor of a product.
struct OutputGradientRows {
    PixelRows rows;
    PixelNumbering numbering;
    std::int32_t group_bytes; ///< Of a weight group's filters.
};

/// The samples whose gradients the scratch holds at one time: those of some slabs in some images.
struct BatchPart {
    std::int32_t first_image, images, first_slab, slabs;
    std::int32_t pitch; ///< The output pixels of a part with the most images.
};

/// A sample's gradients for its offset and its mask, summed over some of its channels.
struct alignas(16) FieldSums {
    float dy, dx, mask;
};

inline constexpr int panel_values = 64;

/// A block takes 128 pixels through a few panels of the depth.
struct SampleGradientParams {
    SampledSlabs source;
    BandOrder bands;
    OutputGradientRows gradients;
    const char* weights; ///< [weight group][panel][step of filters]
    BatchPart part;
    std::int32_t filter_steps, stages;
    std::int32_t first_panel, end_panel, block_panels; ///< Counted over all weight groups.
    Divisor group_panels, tile_blocks;
    // As [slab][tap][position], for the part. Each may be null.
    uint4* columns;
    FieldSums* sums; ///< Null where an offset group is one slab, whose gradients go straight to the fields.
    FieldGradients fields;

    CONVOY_PORTABLE int shared_bytes(MmaKind kind) const {
        return stages * (sample_tile_bytes + right_bytes(kind, panel_values)) + sample_tile_bytes +
               placed_bytes(source.slabs);
    }
};

KernelFunction<SampleGradientParams> sample_gradient_kernel(DType dtype, MmaKind kind);
KernelFunction<SampleGradientParams> warpgroup_sample_gradient_kernel(DType dtype, MmaKind kind);
/// Adds up the `sums` of each offset group. `carried` has a total for each tap and position, of a group that goes on in
/// the next part.
void launch_field_totals(const Launch& launch, const SampleGradientParams& params, FieldSums* carried);

/// A block sums 128 values of the depth by a tile of filters, over its split of the pixels.
struct WeightSumParams {
    static constexpr int tile_values = 128;

    SampledSlabs source;
    BandOrder bands;
    OutputGradientRows gradients;
    std::int32_t pixels, split_pixels, group_filters, sample_stages;
    /// A block's number counts tiles of values, then tiles of filters, then groups, then splits.
    Divisor value_tiles, filter_tiles, groups;
    float* sums; ///< [split][filter][value]

    /// The shared memory for gradients that are yet to be split.
    CONVOY_PORTABLE static int staging_bytes(MmaKind kind, int filters) {
        return kind == MmaKind::split ? filters * step_bytes : 0;
    }
    CONVOY_PORTABLE std::int32_t filter_values() const { return value_tiles.value() * tile_values; }
    CONVOY_PORTABLE std::int64_t split_values() const {
        return std::int64_t{groups.value()} * group_filters * filter_values();
    }
};

/// For tiles of 64 or 128 filters.
KernelFunction<WeightSumParams> weight_sum_kernel(DType dtype, MmaKind kind, int tile_filters);
/// For split float32. In the other types, sampling takes most of the time.
KernelFunction<WeightSumParams> warpgroup_weight_sum_kernel(int tile_filters);
/// Adds the splits in turn.
void launch_weight_totals(const Launch& launch, const WeightSumParams& params, const ImageView& output);

struct alignas(16) SampleRecord {
    std::uint32_t number; ///< `tap * pitch + position` in its part, or in an aggregation the position alone.
    float down, right, mask;
};

/// An image's gradient is gathered, so that it repeats from run to run: the samples are sorted by the cell of their top
/// left corner, and each pixel goes through the samples of the four cells around it. A plane is one offset group of one
/// image. It has a cell for each row and column from -1, and one more that ends each row.
struct SortedSamples {
    std::int32_t first_plane, planes;
    SampleRecord* records;
    std::int32_t* cell_starts; ///< With room for one more.

    CONVOY_PORTABLE static std::int64_t plane_cells(const Window& window) {
        return (window.rows.input + std::int64_t{1}) * (window.columns.input + 2);
    }
    CONVOY_PORTABLE std::int32_t cell(const Window& window, std::int32_t plane, std::int32_t row,
                                      std::int32_t column) const {
        return ((plane - first_plane) * (window.rows.input + 1) + row + 1) * (window.columns.input + 2) + column + 1;
    }
};

struct SampleSort {
    static constexpr int space_per_sample = sizeof(SampleRecord);

    SampledImage sampled;
    BandOrder bands;
    SortedSamples sorted;
    Divisor part_images;
    char* space; ///< Needed only during the sort.
};

void launch_sample_sort(const Launch& launch, const SampleSort& sort, DType dtype);

struct ImageGradientParams {
    SampleLayout layout;
    Slabs slabs;
    BatchPart part;
    SortedSamples sorted;
    SlabImage gradients; ///< Of the part's samples, with a record's number for a pixel's.
    ImageView output;
};

void launch_image_gradient(const Launch& launch, const ImageGradientParams& params);

} // namespace convoy::cuda
