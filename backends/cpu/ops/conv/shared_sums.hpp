#pragma once

#include "cpu/gemm/packed_conv.hpp"
#include "cpu/sparse/line_list.hpp"

namespace convoy::cpu {

/// In a 1x1 convolution, the output pixels that one pixel of an upsampled image feeds have the same sums over that
/// image's channels. This makes those sums once, keeps about a row of them in a thread's scratch, and has the sums over
/// the other images start from them.
class SharedSums {
public:
    /// Nothing when no image has enough channels to repay it.
    static std::optional<SharedSums> of(const portable::ConvLayout& layout, const FilterBlocks& filters,
                                        std::span<const LineList::Image> images, std::int32_t batch_pixels, Mode mode);

    std::int64_t scratch_bytes() const { return sums_offset_ + slots_ * filters_ * size_of(DType::float32); }
    /// Stands in for `conv.run`. The lists are those of border tiles, and `table` is theirs, which it overwrites.
    void run(const PackedConv& conv, const Batch& batch, std::byte* scratch, const float** table,
             PackedConv::Lists lists, const LineList& lines) const;

private:
    /// What a column of the upsampled image last had summed.
    struct Made {
        std::int64_t line;   ///< Its row, counted over all images.
        std::int64_t number; ///< How many pixels were summed before it. Each takes the next slot of a ring.
    };

    SharedSums(const portable::ConvLayout& layout, const FilterBlocks& filters, std::size_t image,
               portable::Upsampling factors, std::int32_t batch_pixels);

    std::size_t image_;
    portable::Upsampling factors_;
    std::int32_t height_, width_; ///< Of that image.
    std::int64_t filters_, batch_pixels_, table_row_, slots_, sums_offset_;
    std::vector<simd::FilterBlock> shared_, own_; ///< The terms of that image, and of the others.
};

} // namespace convoy::cpu
