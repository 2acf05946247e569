#include "cuda/gemm/depth.hpp"

#include <algorithm>
#include <numeric>

namespace convoy::cuda {
namespace {

/// Adjacent channels of one source within one group.
struct ChannelRun {
    std::int32_t source, source_channel, weight_channel, count;
};

/// Cuts each group's channels at the sources' borders, and then into runs of at most `longest`.
std::vector<std::vector<ChannelRun>> channel_runs(const GemmShape& shape, std::int32_t longest) {
    const std::int32_t group_inputs =
        std::reduce(shape.source_channels.begin(), shape.source_channels.end()) / shape.groups;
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

} // namespace

Depth order_depth(const GemmShape& shape, DType dtype, Mode mode) {
    const auto element_bytes = static_cast<std::int32_t>(size_of(dtype));
    const std::int32_t piece_channels = piece_bytes / element_bytes;
    const auto& [rows, columns] = shape.window;
    const std::int32_t taps = rows.taps * columns.taps;

    std::vector<Depth> groups;
    Depth depth;
    for (const std::vector<ChannelRun>& runs : channel_runs(shape, piece_channels * step_pieces)) {
        Depth& group = groups.emplace_back();
        const auto run_count = static_cast<std::int32_t>(runs.size());
        for (std::int32_t index = 0; index < run_count * taps; ++index) {
            const ChannelRun& run = runs[mode == Mode::exact ? index % run_count : index / taps];
            const std::int32_t tap = mode == Mode::exact ? index / run_count : index % taps;
            const std::int32_t row = tap / columns.taps;
            const std::int32_t column = tap % columns.taps;
            for (std::int32_t done = 0; done < run.count; done += piece_channels) {
                const std::int32_t count = std::min(piece_channels, run.count - done);
                group.inputs.push_back(
                    {row * rows.dilation, column * columns.dilation, (run.source_channel + done) * element_bytes,
                     static_cast<std::int16_t>(run.source), static_cast<std::int16_t>(count * element_bytes)});
                group.weights.push_back({row, column, run.weight_channel + done, count});
            }
        }
        depth.pieces = std::max(depth.pieces, static_cast<std::int32_t>(group.inputs.size()));
    }
    depth.steps = divide_up(depth.pieces, step_pieces);
    for (const Depth& group : groups) {
        const std::size_t end = depth.inputs.size() + std::size_t{step_pieces} * depth.steps;
        depth.inputs.insert(depth.inputs.end(), group.inputs.begin(), group.inputs.end());
        depth.weights.insert(depth.weights.end(), group.weights.begin(), group.weights.end());
        depth.inputs.resize(end);
        depth.weights.resize(end);
    }
    depth.inputs.resize(depth.inputs.size() + step_pieces); // Loaders read a step ahead.
    return depth;
}

WeightOrder filters_as_given(const TensorDesc& weight) {
    WeightOrder order{
        .row_stride = weight.strides[2], .column_stride = weight.strides[3], .channel_stride = weight.strides[1]};
    order.filters.add_outer(weight.shape[0], {{weight.strides[0]}});
    return order;
}

} // namespace convoy::cuda
