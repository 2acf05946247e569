#include "cpu/gemm/transposed_filters.hpp"

#include <array>

namespace convoy::cpu {

using namespace portable;

const TransposedFilters::Pass& TransposedFilters::add_pass(std::vector<Tap> taps, std::int32_t first_channel,
                                                           std::int32_t channels, std::int32_t skip) {
    Pass& pass = passes_.emplace_back(Pass{.taps = std::move(taps), .channel_of_target = first_channel - skip});
    for (std::int64_t tap = 0; tap < std::ssize(pass.taps); ++tap) {
        pass.segments.push_back({tap * batch_pixels, 0, group_filters_});
    }
    const std::int32_t lanes = simd::kernels()->lanes;
    const std::int32_t widest = simd::kernels()->block_vectors * lanes;
    for (std::int32_t channel = first_channel; channel < first_channel + channels;
         channel += pass.blocks.back().filters) {
        const std::int32_t group = channel / group_inputs_;
        std::int32_t count = std::min(first_channel + channels - channel, widest);
        if (!is_depthwise()) {
            count = std::min(count, (group + 1) * group_inputs_ - channel);
        } else if (count > lanes) {
            count -= count % lanes;
        }
        const std::int32_t vectors = divide_up(count, lanes);
        pass.blocks.push_back({.first_filter = channel - pass.channel_of_target,
                               .filters = count,
                               .vectors = vectors,
                               .input_offset = group * group_filters_,
                               .weights = packed_floats_,
                               .inner_segments = pass.segments});
        packed_floats_ += std::ssize(pass.taps) * group_filters_ * vectors * lanes;
    }
    return pass;
}

void TransposedFilters::pack_block(const Pass& pass, const simd::FilterBlock& block, const Filters& filters,
                                   float* packed) const {
    const simd::Kernels& kernels = *simd::kernels();
    const std::int64_t width = block.vectors * kernels.lanes;
    const std::int32_t first_input = (block.first_filter + pass.channel_of_target) % group_inputs_;
    const ImageView& weight = filters.weight;
    const std::int64_t lane_stride = is_depthwise() ? weight.image_stride : weight.channel_stride;
    float* target = packed + block.weights;
    with_storage_type(weight.dtype, [&](auto type) {
        for (const Tap tap : pass.taps) {
            for (std::int32_t filter = 0; filter < group_filters_; ++filter, target += width) {
                const auto* source = static_cast<const decltype(type)*>(weight.data) +
                                     weight.offset({block.input_offset + filter, tap.row, tap.column}, first_input);
                for (std::int32_t lane = 0; lane < width; ++lane) {
                    target[lane] = lane < block.filters ? static_cast<float>(widen(source[lane * lane_stride])) : 0;
                }
            }
        }
    });
    kernels.round_to(filters.precision, packed + block.weights, target - (packed + block.weights));
}

void TransposedFilters::pack(const Filters& filters, float* packed, const Worker& worker) const {
    std::int64_t turn = 0;
    for (const Pass& pass : passes_) {
        for (const simd::FilterBlock& block : pass.blocks) {
            if (turn++ % worker.count == worker.index) {
                pack_block(pass, block, filters, packed);
            }
        }
    }
}

void TransposedFilters::run(const Pass& pass, const float* packed, std::int32_t pixels, const float* const* table,
                            float* const* targets) const {
    alignas(64) static constexpr std::array<float, 64> no_biases{};
    static constexpr std::array<simd::TileKind, batch_pixels / simd::tile_pixels> all_inner{};
    const simd::Kernels& kernels = *simd::kernels();
    const auto convolve = is_depthwise() ? kernels.convolve_depthwise : kernels.convolve;
    convolve({.blocks = pass.blocks,
              .weights = packed,
              .biases = no_biases.data(),
              .tiles = divide_up(pixels, simd::tile_pixels),
              .kinds = all_inner.data(),
              .table = table,
              .targets = targets},
             {});
}

} // namespace convoy::cpu
