#pragma once

// How the deformable kernels cut up channels and pixels.

#include "cuda/ops/deform/deform_params.hpp"

namespace convoy::cuda {

/// One tap of one slab.
struct Slot {
    std::int32_t slab, tap;
    bool exists; ///< Otherwise it pads the depth, and the others name any slot.
};

/// The channels fall into runs that share an offset group and a weight group. Each run is padded, and
/// cut into equal slabs of 1, 2, 4 or 8 vectors. A weight group's depth is a row of slots.
struct Slabs {
    std::int32_t shift; ///< A slab has 2 to this power vectors.
    std::int32_t count, run_channels, vector_values;
    Divisor per_run, per_offset_group, per_weight_group, taps;
    Divisor inner;       ///< Of the taps and a weight group's slabs, those that the depth runs along first.
    bool taps_outermost; ///< Exact mode's order. Otherwise a slab goes through the taps while the L1 cache holds it.

    CONVOY_PORTABLE int vectors() const { return 1 << shift; }
    CONVOY_PORTABLE bool are_padded() const { return (run_channels & ((vector_values << shift) - 1)) != 0; }
    CONVOY_PORTABLE int step_slots() const { return step_vectors >> shift; }
    CONVOY_PORTABLE std::int32_t depth_slots() const { return per_weight_group.value() * taps.value(); }
    CONVOY_PORTABLE std::int32_t depth_vectors() const { return depth_slots() << shift; }

    CONVOY_PORTABLE Slot slot(std::int32_t weight_group, std::int32_t index) const {
        const bool exists = index < depth_slots();
        std::int32_t outer = exists ? index : 0;
        const std::int32_t within = inner.split(outer);
        return {weight_group * per_weight_group.value() + (taps_outermost ? within : outer),
                taps_outermost ? outer : within, exists};
    }

    CONVOY_PORTABLE ChannelRange channels(std::int32_t slab, int vector) const {
        const std::int32_t within = ((per_run.split(slab) << shift) + vector) * vector_values;
        return {slab * run_channels + within, larger(smaller(run_channels - within, vector_values), 0)};
    }

    /// The channels are counted from the weight group's first. The count is zero for padding.
    CONVOY_PORTABLE WeightVector weight_vector(std::int32_t depth_vector, std::int32_t column_taps) const {
        const Slot own = slot(0, depth_vector >> shift);
        const ChannelRange range = channels(own.slab, depth_vector & (vectors() - 1));
        return {own.tap / column_taps, own.tap % column_taps, range.first, own.exists ? range.count : 0};
    }
};

/// Aligned vectors, with the distances between pixels and between slabs counted in vectors.
struct SlabImage {
    char* data;
    std::uint32_t pixel_vectors, slab_vectors;
};

/// Copies an image of any layout to slabs, padded with zeros.
void launch_slab_copy(const Launch& launch, const ImageView& from, const ImageSize& size, const Slabs& slabs,
                      const SlabImage& to);

/// Numbers each image's pixels down bands of 16 columns. Any 128 in a row then lie close together, so that their
/// samples meet in the L1 cache, and no tile but the last has unused pixels.
class BandOrder {
public:
    static constexpr int band_width = 16;

    BandOrder() = default;
    /// Without `banded` it is the row order.
    explicit BandOrder(const ImageSize& size, bool banded = true)
        : full_bands_(banded ? size.width / band_width : 0), image_pixels_(std::int64_t{size.height} * size.width),
          band_pixels_(std::int64_t{size.height} * (full_bands_ > 0 ? band_width : size.width)),
          last_width_(larger(size.width - full_bands_ * band_width, 1)) {}

    CONVOY_PORTABLE const Divisor& image_pixels() const { return image_pixels_; }

    CONVOY_PORTABLE Pixel pixel(std::int32_t position) const {
        std::int32_t band = image_pixels_.split(position);
        std::int32_t row = band_pixels_.split(band);
        if (band < full_bands_) {
            return {position, row >> 4, band * band_width + (row & (band_width - 1))};
        }
        const std::int32_t column = last_width_.split(row);
        return {position, row, band * band_width + column};
    }
    /// With a negative image from `end` on.
    CONVOY_PORTABLE Pixel pixel_before(std::int32_t end, std::int32_t position) const {
        return position < end ? pixel(position) : Pixel{-1, 0, 0};
    }

private:
    std::int32_t full_bands_ = 0;
    Divisor image_pixels_, band_pixels_, last_width_;
};

/// A warp samples a step of the depth for this many pixels at a time.
inline constexpr int warp_pixels = 16;
inline constexpr int sample_tile_bytes = tile_pixels * step_bytes;
inline constexpr int sample_passes = warp_pixels * step_vectors / 32;

/// A warp's vectors are numbered by slot, then pixel, then vector of the slab. This is where one lies in its rows of a
/// tile. The offset of a sum of numbers with no bit in common is the exclusive or of theirs.
CONVOY_PORTABLE int offset_of_item(const Slabs& slabs, unsigned item) {
    const unsigned sample = item >> slabs.shift;
    return vector_offset(static_cast<int>(sample % warp_pixels),
                         static_cast<int>((sample / warp_pixels << slabs.shift) + (item & (slabs.vectors() - 1))));
}

struct SampledSlabs {
    SampledSlabs() = default;
    SampledSlabs(const SampledImage& fields, const SlabImage& vectors, const Slabs& cut)
        : sampled(fields), image(vectors), slabs(cut) {
        for (int pass = 0; pass < sample_passes; ++pass) {
            pass_offsets[pass] = offset_of_item(slabs, pass * 32);
        }
    }

    SampledImage sampled; ///< For its offsets and masks.
    SlabImage image;
    Slabs slabs;
    std::int32_t pass_offsets[sample_passes];
};

/// A step of a product's right tile. Split float32 takes two.
CONVOY_PORTABLE constexpr int right_bytes(MmaKind kind, int columns) {
    return columns * step_bytes * (kind == MmaKind::split ? 2 : 1);
}

/// How two tiles are multiplied.
struct Arithmetic {
    MmaKind kind;       ///< `warp`, `split` or `fma`.
    bool by_warpgroups; ///< With wgmma in place of mma.
};

/// The shared memory in which a block's warps keep the samples that they have placed.
CONVOY_PORTABLE int placed_bytes(const Slabs& slabs) {
    return tile_pixels * larger(slabs.step_slots(), 2) * vector_bytes;
}

} // namespace convoy::cuda
