#pragma once

#include "cpu/runtime/workers.hpp"
#include "cpu/simd/kernels.hpp"
#include "reference/deform/deform_formulas.hpp"

#include <list>
#include <vector>

namespace convoy::cpu {

/// Runs the convolution's micro-kernel backwards: from the filters' gradients to those of the input channels.
class TransposedFilters {
public:
    /// The pixels in one call.
    static constexpr std::int32_t batch_pixels = 48;

    /// Gives some input channels their sums over some taps, in the order given.
    struct Pass {
        std::vector<portable::Tap> taps;
        std::vector<simd::Segment> segments;
        std::vector<simd::FilterBlock> blocks;
        std::int32_t channel_of_target; ///< The channel that a target's first element stands for.
    };

    TransposedFilters(std::int32_t group_inputs, std::int32_t group_filters)
        : group_inputs_(group_inputs), group_filters_(group_filters) {}

    /// The sums are written `skip` elements into each target. The result lasts as long as this does.
    const Pass& add_pass(std::vector<portable::Tap> taps, std::int32_t first_channel, std::int32_t channels,
                         std::int32_t skip = 0);

    std::int64_t packed_bytes() const { return packed_floats_ * size_of(DType::float32); }
    void pack(const portable::Filters& filters, float* packed, const Worker& worker) const;

    /// `table` has a row of `batch_pixels` for each of the pass's taps, which points at an output pixel's gradients.
    /// It and `targets` are filled to whole tiles.
    void run(const Pass& pass, const float* packed, std::int32_t pixels, const float* const* table,
             float* const* targets) const;

private:
    bool is_depthwise() const { return group_inputs_ == 1 && group_filters_ == 1; }
    void pack_block(const Pass& pass, const simd::FilterBlock& block, const portable::Filters& filters,
                    float* packed) const;

    std::int32_t group_inputs_, group_filters_;
    std::list<Pass> passes_;
    std::int64_t packed_floats_ = 0;
};

} // namespace convoy::cpu
