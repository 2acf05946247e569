#pragma once

#include "cpu/gemm/gradient_plan.hpp"

namespace convoy::cpu {

/// The gradients of a convolution's weight and bias, in exact mode's order.
class WeightGradient {
public:
    static constexpr std::int32_t most_piece_channels = 96;

    /// Adjacent channels of one image at one tap. They lie in one group, unless the convolution is depthwise.
    struct Piece {
        std::int32_t tap, image;
        std::int32_t first_channel; ///< Among those of all the images.
        std::int32_t first_in_image, channels;
    };

    /// Finds the values that the weight multiplies.
    class Patches {
    public:
        /// Points each row at a piece's values for one output pixel, from `first` up to `end`.
        virtual void find(const GradientPlan::Job& job, std::size_t piece, std::int64_t first, std::int64_t end,
                          const float** rows) const = 0;

    protected:
        ~Patches() = default;
    };

    /// The indices are among the problem's inputs, where the images follow the output's gradient.
    WeightGradient(const Problem& problem, std::size_t images, std::optional<std::size_t> weight_index,
                   std::optional<std::size_t> bias_index, std::int32_t groups, const ThreadBudget& thread_budget);

    /// None unless the weight's gradient is wanted.
    std::span<const Piece> pieces() const { return pieces_; }
    std::int64_t scratch_bytes() const { return (blocks_at_once_ + 1) * slot_floats() * size_of(DType::float32); }
    void place_in_scratch(std::int64_t offset) { scratch_offset_ = offset; }

    void run(const GradientPlan::Steps& steps, const Patches& patches) const;

private:
    /// The sums of a block, or their total, are [tap][input of a group][filter], and then the bias's [filter].
    std::int64_t slot_floats() const { return (weight_terms_ + (sums_bias_ ? 1 : 0)) * output_.channels; }
    bool is_depthwise() const { return group_inputs_ == 1 && group_filters_ == 1; }
    /// The piece past the last is the bias.
    void sum_block(const GradientPlan::Job& job, const Patches& patches, std::size_t piece, std::int64_t block,
                   float* slot) const;
    void store(const GradientPlan::Job& job, float* total) const;

    portable::BackwardLayout backward_;
    std::optional<std::size_t> weight_index_, bias_index_;
    portable::ImageSize output_;
    bool sums_bias_;
    std::int32_t group_inputs_ = 0, group_filters_ = 0, kernel_columns_ = 0;
    std::int64_t weight_terms_ = 0;
    std::vector<Piece> pieces_;
    std::vector<float> ones_;
    std::int64_t block_pixels_, blocks_ = 0, blocks_at_once_ = 0;
    std::int64_t scratch_offset_ = 0;
};

} // namespace convoy::cpu
