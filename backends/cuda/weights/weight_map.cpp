#include "cuda/weights/weight_map.hpp"

namespace convoy::cuda {

MapAxis scattered_axis(std::int64_t count, std::int64_t source_stride, std::initializer_list<Digit> digits) {
    MapAxis axis{{0, 0}};
    for (const Digit& digit : digits) {
        axis = repeated_axis(axis, digit.size, {0, digit.target_stride});
    }
    for (std::int64_t index = 0; index < std::ssize(axis); ++index) {
        axis[index].source = index < count ? index * source_stride : MapEntry::padding;
    }
    return axis;
}

MapAxis repeated_axis(const MapAxis& axis, std::int64_t times, MapEntry step) {
    MapAxis result;
    result.reserve(axis.size() * times);
    for (std::int64_t copy = 0; copy < times; ++copy) {
        for (const auto& [source, target] : axis) {
            result.push_back(
                {source == MapEntry::padding ? source : source + copy * step.source, target + copy * step.target});
        }
    }
    return result;
}

MapAxis taps_axis(const TensorDesc& weight, std::int64_t target_stride) {
    const MapAxis row = repeated_axis({{0, 0}}, weight.shape[3], {weight.strides[3], target_stride});
    return repeated_axis(row, weight.shape[2], {weight.strides[2], weight.shape[3] * target_stride});
}

WeightMap bias_map(Descs inputs, std::optional<std::size_t> bias, std::int64_t offset, MapAxis filters) {
    for (MapEntry& filter : filters) {
        if (bias && filter.source != MapEntry::padding) {
            filter.source *= inputs[*bias].strides[0];
        }
    }
    return {.input = bias, .offset = offset, .columns = std::move(filters)};
}

} // namespace convoy::cuda
