#pragma once

#include "cpu/gemm/filter_blocks.hpp"

#include <functional>

namespace convoy::cpu {

/// One convolution of a plan, ready for the micro-kernel. Constant weights and biases are packed once and shared
/// between plans, and others are packed into the scratch by each run.
class PackedConv {
public:
    /// The pointers of one call, in whole tiles. See `simd::ConvWork`.
    struct Lists {
        std::int32_t pixels;
        const simd::TileKind* kinds;
        const float* const* table;
        float* const* targets;
        const float* const* residuals = nullptr;
        const bool* slides = nullptr;
        bool is_first = false; ///< Other layers have run since this thread last read the weights.
    };
    /// Some of the terms of every sum.
    struct Part {
        std::span<const simd::FilterBlock> blocks;
        const float* const* starts = nullptr;
        bool finishes = true; ///< The activations follow.
    };
    /// More weights than this do not stay in the second-level cache from one batch to the next.
    static constexpr std::int64_t cached_weights = 48 << 10;
    /// Sets aside bytes of the plan's scratch, and returns their offset.
    using Reserve = std::function<std::int64_t(std::int64_t)>;

    /// The weight is the problem's input `weight_index`, and any bias follows it.
    PackedConv(Device& device, const Problem& problem, const portable::ConvLayout& layout, std::size_t weight_index,
               std::vector<FilterBlocks::Image> images, std::int32_t table_columns, const Reserve& reserve);

    const FilterBlocks& filters() const { return filters_; }
    /// The packed weights from one block of filters on.
    std::span<const float> weights(const Arguments& arguments, std::size_t block) const;
    /// The steps of `simd::Preloads` that so many pixels take.
    std::int64_t steps(std::int32_t pixels) const {
        return portable::divide_up(pixels, simd::tile_pixels) * filters_.steps();
    }

    /// Whether all is constant, which leaves `prepare` nothing to do.
    bool is_packed() const { return weights_.kept && biases_.kept; }
    /// Packs a worker's share of what is not constant.
    void prepare(const Arguments& arguments, const Worker& worker) const;
    void run(const Arguments& arguments, const Lists& lists, simd::Preloads preloads = {}) const {
        run(arguments, lists, preloads, {filters_.blocks()});
    }
    void run(const Arguments& arguments, const Lists& lists, simd::Preloads preloads, const Part& part) const;

private:
    struct Packed {
        std::shared_ptr<Buffer> kept; ///< Null when it is in the scratch.
        std::int64_t scratch_offset = 0;

        float* data(const Arguments& arguments) const {
            return kept ? static_cast<float*>(kept->handle()) : portable::scratch_at<float>(arguments, scratch_offset);
        }
    };

    FilterBlocks filters_;
    std::size_t weight_index_;
    DType precision_;
    Activation activation_, residual_activation_;
    bool fast_;
    std::int32_t row_taps_;
    void (*convolve_)(const simd::ConvWork&, simd::Preloads);
    Packed weights_, biases_;
};

} // namespace convoy::cpu
