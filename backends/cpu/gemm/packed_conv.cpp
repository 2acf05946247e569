#include "cpu/gemm/packed_conv.hpp"

namespace convoy::cpu {

using namespace portable;

PackedConv::PackedConv(Device& device, const Problem& problem, const ConvLayout& layout, std::size_t weight_index,
                       std::vector<FilterBlocks::Image> images, std::int32_t table_columns, const Reserve& reserve)
    : filters_(layout, std::move(images), table_columns, *simd::kernels()), weight_index_(weight_index),
      precision_(problem.inputs[0].dtype), activation_(layout.options.activation),
      residual_activation_(layout.options.residual_activation), fast_(problem.options.mode == Mode::fast),
      row_taps_(layout.window.columns.taps),
      convolve_(filters_.is_depthwise() ? simd::kernels()->convolve_depthwise : simd::kernels()->convolve) {
    if (const HostTensor& weight = problem.constants[weight_index]) {
        weights_.kept = filters_.constant_weights(device, weight, precision_);
    } else {
        weights_.scratch_offset = reserve(filters_.weight_floats() * size_of(DType::float32));
    }
    const HostTensor bias = layout.operands.bias ? problem.constants[weight_index + 1] : HostTensor();
    if (bias || !layout.operands.bias) {
        biases_.kept = filters_.constant_biases(device, bias);
    } else {
        biases_.scratch_offset = reserve(filters_.bias_floats() * size_of(DType::float32));
    }
}

std::span<const float> PackedConv::weights(const Arguments& arguments, std::size_t block) const {
    const std::int64_t floats = filters_.weight_floats();
    const std::span<const float> all(weights_.data(arguments), floats);
    return all.subspan(block < filters_.blocks().size() ? filters_.blocks()[block].weights : floats);
}

void PackedConv::prepare(const Arguments& arguments, const Worker& worker) const {
    if (!weights_.kept) {
        filters_.pack_weights(view_of(arguments.inputs[weight_index_]), precision_, weights_.data(arguments), worker);
    }
    if (!biases_.kept) {
        filters_.pack_biases(channel_view_of(arguments.inputs[weight_index_ + 1]), biases_.data(arguments), worker);
    }
}

void PackedConv::run(const Arguments& arguments, const Lists& lists, simd::Preloads preloads, const Part& part) const {
    convolve_({.blocks = part.blocks,
               .weights = weights_.data(arguments),
               .biases = biases_.data(arguments),
               .activation = part.finishes ? activation_ : Activation(),
               .tiles = divide_up(lists.pixels, simd::tile_pixels),
               .kinds = lists.kinds,
               .table = lists.table,
               .targets = lists.targets,
               .residuals = lists.residuals,
               .residual_activation = residual_activation_,
               .fast = fast_,
               .starts = part.starts,
               .has_cold_weights = lists.is_first || filters_.weight_floats() > cached_weights,
               .slides = lists.slides,
               .row_taps = row_taps_},
              preloads);
}

} // namespace convoy::cpu
