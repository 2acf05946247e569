#include "cuda/gemm/depth.hpp"

#include <algorithm>

namespace convoy::cuda {
namespace {

/// Adjacent channels of one source within one group.
struct ChannelRun {
    std::int32_t source, source_channel, weight_channel, count;
};

/// Cuts each group's channels at the sources' borders, and then into runs of at most `longest`.
std::vector<std::vector<ChannelRun>> channel_runs(const GemmShape& shape, std::int32_t longest) {
    const auto group_inputs = static_cast<std::int32_t>(shape.group_inputs());
    std::vector<std::vector<ChannelRun>> groups(shape.groups);
    std::int32_t channel = 0;
    for (std::int32_t source = 0; source < std::ssize(shape.source_channels); ++source) {
        for (std::int32_t done = 0; done < shape.source_channels[source];) {
            const std::int32_t within = channel % group_inputs;
            const std::int32_t count = std::min({longest, group_inputs - within, shape.source_channels[source] - done});
            groups[channel / group_inputs].push_back({source, done, within, count});
            done += count;
            channel += count;
        }
    }
    return groups;
}

/// The runs that go through the taps together: all of them, each alone, or a step's worth of single vectors.
std::size_t runs_together(DepthOrder order, std::size_t runs) {
    return order == DepthOrder::exact ? runs : order == DepthOrder::whole_steps ? step_vectors : 1;
}

void append_tap(Depth& depth, const Window& window, const ChannelRun& run, std::int32_t tap,
                std::int32_t element_bytes) {
    const std::int32_t row = tap / window.columns.taps;
    const std::int32_t column = tap % window.columns.taps;
    for (std::int32_t done = 0; done < run.count; done += vector_bytes / element_bytes) {
        const std::int32_t count = std::min(vector_bytes / element_bytes, run.count - done);
        depth.inputs.push_back({row * window.rows.dilation, column * window.columns.dilation,
                                (run.source_channel + done) * element_bytes, static_cast<std::int16_t>(run.source),
                                static_cast<std::int16_t>(count * element_bytes)});
        depth.weights.push_back({row, column, run.weight_channel + done, count});
    }
}

} // namespace

Depth order_depth(const GemmShape& shape, DType dtype, DepthOrder order) {
    const auto element_bytes = static_cast<std::int32_t>(size_of(dtype));
    const std::int32_t taps = shape.window.rows.taps * shape.window.columns.taps;
    const bool whole_steps = order == DepthOrder::whole_steps;
    const std::size_t tap_vectors = whole_steps || order == DepthOrder::source_steps ? step_vectors : 1;

    std::vector<Depth> groups;
    Depth depth;
    for (const std::vector<ChannelRun>& runs :
         channel_runs(shape, (whole_steps ? vector_bytes : step_bytes) / element_bytes)) {
        Depth& group = groups.emplace_back();
        const std::size_t together = runs_together(order, runs.size());
        for (std::size_t first = 0; first < runs.size(); first += together) {
            for (std::int32_t tap = 0; tap < taps; ++tap) {
                group.inputs.resize(round_up(group.inputs.size(), tap_vectors));
                group.weights.resize(group.inputs.size());
                for (const ChannelRun& run : std::span(runs).subspan(first, std::min(together, runs.size() - first))) {
                    append_tap(group, shape.window, run, tap, element_bytes);
                }
            }
        }
        depth.vectors = std::max(depth.vectors, static_cast<std::int32_t>(group.inputs.size()));
    }
    depth.steps = divide_up(depth.vectors, step_vectors);
    for (const Depth& group : groups) {
        const std::size_t end = depth.inputs.size() + std::size_t{step_vectors} * depth.steps;
        depth.inputs.insert(depth.inputs.end(), group.inputs.begin(), group.inputs.end());
        depth.weights.insert(depth.weights.end(), group.weights.begin(), group.weights.end());
        depth.inputs.resize(end);
        depth.weights.resize(end);
    }
    depth.inputs.resize(depth.inputs.size() + step_vectors); // Loaders read a step ahead.
    return depth;
}

WeightOrder filters_as_given(const TensorDesc& weight) {
    WeightOrder order{
        .row_stride = weight.strides[2], .column_stride = weight.strides[3], .channel_stride = weight.strides[1]};
    order.filters.add_outer(weight.shape[0], {{weight.strides[0]}});
    return order;
}

} // namespace convoy::cuda
