#pragma once

#include "cuda/sparse/pixel_target.hpp"
#include "reference/changes/mark_changes_task.hpp"
#include "reference/changes/threshold_formula.hpp"

namespace convoy::cuda {

/// Frames of 8-bit samples have rows without gaps.
struct DetectParams {
    ImageView frame, published;
    ImageSize size;
    PixelNumbering words; ///< Of a mask.
    std::int32_t word_count, radius;
    const float* thresholds;
    const std::uint32_t* marks; ///< May be null.
    std::uint32_t *differing, *output;
    std::int64_t* recomputed;

    /// Then nothing is compared, and the image's part of `differing` is not read.
    CONVOY_PORTABLE bool takes_marks_alone(std::int32_t image) const {
        return marks != nullptr && thresholds[image] == INFINITY;
    }

    /// The first pixel of a word. An index past the end gives the last word's.
    CONVOY_PORTABLE Pixel origin(std::int32_t word) const {
        const Pixel place = words.pixel(smaller(word, word_count - 1));
        return {place.image, place.row, place.column * 32};
    }
};

// Detecting takes both, since a pixel may be published only once all its neighbours have been compared.
void launch_compare_frames(const Launch& launch, const DetectParams& params, bool in_double);
void launch_publish_frame(const Launch& launch, const DetectParams& params, bool in_double);

struct MarkParams {
    MarkChangesTask task; ///< Of its scratch, only the cells are set.
    PixelNumbering cells;
    std::int32_t cell_count;
    Divisor image_parts; ///< An image's cells, in parts of 32.
    float2* differences; ///< Each block's mean and peak.

    /// One row of a cell's blocks. The same row of the next cell follows it.
    CONVOY_PORTABLE float2* differences_in(std::int32_t cell, int row) const {
        return differences + (std::int64_t{row} * cell_count + cell) * MarkChangesTask::cell_blocks;
    }
};

void launch_mark_changes(const Launch& launch, const MarkParams& params);

struct ThresholdParams {
    static constexpr int capacity = 128; ///< The layers of one launch.
    static constexpr int sublist_rows = 512;

    /// A layer's samples, in the order of their addresses.
    struct Places {
        std::uint32_t offsets[ThresholdFormula::samples];
        std::uint16_t numbers[ThresholdFormula::samples];
    };
    /// What planning knows of a layer.
    struct Layer {
        ThresholdLayer unbound;
        const Places* places; ///< Null for float64, and where offsets pass 32 bits.
    };

    ThresholdFormula formula;
    const Layer* layers;
    std::int32_t layer_count;
    Divisor most_images;
    std::int32_t *due, *due_counts; ///< The items to measure, in sublists.
    void* images[capacity];         ///< Each layer's address.

    /// An item is an image of a layer, which the layer may lack.
    CONVOY_PORTABLE std::int32_t items() const { return layer_count * most_images.value(); }
};

void launch_update_thresholds(const Launch& launch, const ThresholdParams& params);

} // namespace convoy::cuda
