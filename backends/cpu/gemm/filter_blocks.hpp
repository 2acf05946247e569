#pragma once

#include "cpu/runtime/float_image.hpp"
#include "reference/images/builders.hpp"

namespace convoy::cpu {

/// A convolution's filters, cut into the blocks that the micro-kernel sums, with the input values that each reads.
///
/// The values are found through a table with a column for each pixel of a batch. Its first rows, one for each image,
/// point at the first cell of the pixel's window, which is all that a tile inside the image needs. A tile on the border
/// has a row for each tap and image after those, which points at zeros where the tap is padding.
class FilterBlocks {
public:
    struct Image {
        FloatImage strides;
        std::int32_t channels;
        /// For a sole image whose rows lie anywhere. The table has a row for each row of the window, and no border.
        bool rows_apart = false;
    };

    FilterBlocks(const portable::ConvLayout& layout, std::vector<Image> images, std::int32_t table_columns,
                 const simd::Kernels& kernels);
    FilterBlocks(const FilterBlocks&) = delete;
    FilterBlocks& operator=(const FilterBlocks&) = delete;

    std::span<const simd::FilterBlock> blocks() const { return blocks_; }
    bool is_depthwise() const { return layout_.group_inputs == 1 && layout_.group_filters == 1; }
    std::int64_t taps() const { return std::int64_t{layout_.window.rows.taps} * layout_.window.columns.taps; }
    /// About how many steps of `simd::Preloads` a tile takes.
    std::int64_t steps() const {
        return std::ssize(blocks_) * (is_depthwise() ? 1 : std::ssize(blocks_[0].inner_segments));
    }
    std::span<const Image> images() const { return images_; }
    std::int64_t table_rows() const { return std::ssize(images_) * (1 + taps()); }
    std::int64_t weight_floats() const { return bias_floats_ * terms(); }
    std::int64_t bias_floats() const { return bias_floats_; }

    /// Each packs a worker's share. The weights are rounded to `precision`, and a bias without data is zero.
    void pack_weights(const portable::ImageView& weight, DType precision, float* packed, const Worker& worker) const;
    void pack_biases(const portable::ImageView& bias, float* packed, const Worker& worker) const;
    /// The same for constants. Plans share the result. An unset bias is zero.
    std::shared_ptr<Buffer> constant_weights(Device& device, const HostTensor& weight, DType precision) const;
    std::shared_ptr<Buffer> constant_biases(Device& device, const HostTensor& bias) const;

private:
    /// Channels of one image.
    struct Piece {
        std::int32_t image, first, count;
        bool operator==(const Piece&) const = default;
    };
    struct Segments {
        std::vector<Piece> pieces;
        std::vector<simd::Segment> inner, border;
    };

    std::int64_t terms() const { return taps() * layout_.group_inputs; }
    std::vector<Piece> pieces_of(std::int32_t first_channel, std::int32_t channels) const;
    const Segments& segments_for(std::vector<Piece> pieces);
    void add_block(std::int32_t first_filter, std::int32_t filters, std::vector<Piece> pieces);

    portable::ConvLayout layout_;
    std::vector<Image> images_;
    std::int32_t table_columns_, lanes_;
    std::vector<Segments> segments_;
    std::vector<simd::FilterBlock> blocks_;
    std::int64_t bias_floats_ = 0;
};

} // namespace convoy::cpu
