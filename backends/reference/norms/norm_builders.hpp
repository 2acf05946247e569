#pragma once

#include "reference/norms/norm_tasks.hpp"
#include "reference/views/views.hpp"

#include <convoy/ops/norms.hpp>

namespace convoy::portable {

/// A norm's gain or bias as [1, C, 1, 1].
ImageView list_view_of(const Tensor& list);

/// For `LayerNorm` and `GroupNorm`. Its scratch starts at offset zero.
class NormBuilder {
public:
    NormBuilder(Device& device, const Problem& problem);

    std::int64_t scratch_bytes() const { return scratch_bytes_; }

    /// Starts the tasks that find the statistics, of every pixel even in a sparse run.
    template <class Start> void run(const Inputs& inputs, const Arguments& arguments, const Start& start) const {
        const ImageView input = view_of(inputs[0]);
        if (groups_ == 0) {
            start(PixelMomentsTask{input, size_, moments(arguments, last_), epsilon_, subtracts_mean_}, size_.pixels());
            return;
        }
        start(BlockMomentsTask{input, size_, block_moments(arguments), blocks_},
              size_.images * blocks_ * divide_up(size_.channels, chunk_channels));
        merge_blocks(arguments, start);
    }

    // For a kernel that does a `BlockMomentsTask`'s work itself.
    std::int64_t blocks() const { return blocks_; }
    Moments block_moments(const Arguments& arguments) const { return moments(arguments, of_blocks_); }
    template <class Start> void merge_blocks(const Arguments& arguments, const Start& start) const {
        const std::int64_t plane = std::int64_t{size_.height} * size_.width;
        const std::int32_t members = size_.channels / groups_;
        const Moments of_channels = moments(arguments, members == 1 ? last_ : of_channels_);
        start(MergeMomentsTask{block_moments(arguments), of_channels, blocks_, size_.channels, GroupNorm::block, plane,
                               members == 1 ? 1 : 0, epsilon_},
              std::int64_t{size_.images} * size_.channels);
        if (members > 1) {
            start(MergeMomentsTask{of_channels, moments(arguments, last_), members, 1, plane, plane * members, members,
                                   epsilon_},
                  std::int64_t{size_.images} * groups_);
        }
    }

    NormFormula bind(const Inputs& inputs, const Arguments& arguments) const;

private:
    /// Offsets in the scratch.
    struct MomentOffsets {
        std::int64_t means = 0, spreads = 0;
    };

    MomentOffsets reserve(std::int64_t lines);
    Moments moments(const Arguments& arguments, MomentOffsets offsets) const;

    ImageSize size_;
    DType dtype_;
    std::int32_t groups_ = 0; ///< Zero for a layer norm.
    std::int64_t blocks_ = 0;
    float epsilon_ = 0;
    bool subtracts_mean_ = true;
    Activation activation_;
    MomentOffsets of_blocks_, of_channels_, last_;
    std::int64_t scratch_bytes_ = 0;
};

} // namespace convoy::portable
