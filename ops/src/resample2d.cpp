#include <convoy/ops/resample2d.hpp>

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

#include <algorithm>

namespace convoy {
namespace {

void check_axis(const AxisSampling& axis, const char* name, std::int64_t input_size) {
    const char* op = Resample2d::op_name;
    require(axis.taps >= 1 && !axis.indices.empty() && axis.indices.size() % axis.taps == 0 &&
                axis.size() <= max_extent,
            op, ": ", axis.indices.size(), " indices with ", axis.taps, " taps make no whole number of ", name);
    require(axis.weights.size() == axis.indices.size() || (axis.weights.empty() && axis.taps == 1), op, ": the ", name,
            " have ", axis.indices.size(), " indices but ", axis.weights.size(), " weights");
    for (const std::int32_t index : axis.indices) {
        require(index >= AxisSampling::outside && index < input_size, op, ": index ", index, " is not among the ",
                input_size, " input ", name);
    }
}

AxisReach axis_reach(const AxisSampling& axis) {
    AxisReach reach;
    for (auto taps = axis.indices.begin(); taps != axis.indices.end(); taps += axis.taps) {
        const std::int32_t last = *std::max_element(taps, taps + axis.taps);
        std::int32_t first = last;
        std::for_each(taps, taps + axis.taps, [&](std::int32_t index) {
            first = index == AxisSampling::outside ? first : std::min(first, index);
        });
        reach.spans.push_back(last == AxisSampling::outside ? Span{} : Span{first, last - first + 1});
    }
    return reach;
}

} // namespace

AxisSampling AxisSampling::repeat(std::int64_t size, std::int64_t factor) {
    require(size >= 1 && factor >= 1 && factor <= max_extent / size, Resample2d::op_name, ": cannot repeat ", size,
            " indices ", factor, " times");
    AxisSampling axis;
    for (std::int32_t index = 0; index < size; ++index) {
        axis.indices.insert(axis.indices.end(), factor, index);
    }
    return axis;
}

AxisSampling AxisSampling::range(std::int64_t size, std::int64_t first, std::int64_t count, std::int64_t step) {
    const auto fits = [](std::int64_t value) { return value >= -max_extent && value <= max_extent; };
    require(count >= 1 && fits(size) && fits(first) && fits(count) && fits(step), Resample2d::op_name, ": cannot take ",
            count, " indices from ", first, " in steps of ", step);
    AxisSampling axis;
    for (std::int64_t taken = 0; taken < count; ++taken) {
        const std::int64_t index = first + taken * step;
        axis.indices.push_back(index >= 0 && index < size ? static_cast<std::int32_t>(index) : outside);
    }
    return axis;
}

Resample2d Resample2d::upsample(const Shape& image, Size2d factor) {
    require(image.size() == 4, op_name, ": needs an [N, C, H, W] image, not ", to_string(image));
    return Resample2d({AxisSampling::repeat(image[2], factor.height), AxisSampling::repeat(image[3], factor.width)});
}

std::vector<TensorDesc> Resample2d::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, 1);
    require_image(op_name, inputs[0]);
    const Shape& shape = inputs[0].shape;
    check_axis(options().rows, "rows", shape[2]);
    check_axis(options().columns, "columns", shape[3]);
    return {laid_out_like(inputs[0], {shape[0], shape[1], options().rows.size(), options().columns.size()})};
}

std::optional<Reach> Resample2d::reach(Descs /*inputs*/, std::size_t /*input*/) const {
    return Reach{axis_reach(options().rows), axis_reach(options().columns)};
}

} // namespace convoy
