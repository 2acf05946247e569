#include "runtime/audits/band.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/resample2d.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace convoy::net {
namespace {

constexpr std::int64_t least_rows = 32;

/// How far the values of a graph look up and down, in rows of its first input.
class Footprints {
public:
    explicit Footprints(const Graph& graph)
        : graph_(graph), image_rows_(graph.shape(graph.inputs()[0].value)[2]), margins_(graph.value_count()) {}

    /// False when a node's result may depend on where in the image a row lies.
    bool add(const Node& node) {
        std::vector<TensorDesc> descs;
        for (const Value input : node.inputs) {
            descs.push_back(TensorDesc::contiguous(DType::float32, graph_.shape(input)));
        }
        const Op* op = node.op();
        const auto* slice = std::get_if<SliceView>(&node.action);
        const auto* joined = std::get_if<Concatenation>(&node.action);
        const bool local = op != nullptr ? op->runs_sparse(descs)
                           : slice       ? slice->axis == 1
                                         : joined && joined->axis == 1;
        if (!local || node.outputs.size() != 1 || !add_image(node.outputs[0])) {
            return false;
        }
        double& margin = margins_[node.outputs[0].index];
        for (std::size_t index = 0; index < node.inputs.size(); ++index) {
            const Value input = node.inputs[index];
            if (graph_.constant_of(input)) {
                continue;
            }
            const std::optional<Reach> reach = op != nullptr ? op->reach(descs, index) : std::nullopt;
            if (op != nullptr && !reach) {
                return false;
            }
            margin = std::max(margin, margins_[input.index] + (reach ? overhang(reach->rows, pitch(input)) : 0));
        }
        return true;
    }

    /// False unless its rows are a whole multiple or a whole fraction of the input's.
    bool add_image(Value value) {
        const Shape shape = graph_.shape(value);
        if (shape.size() != 4 || shape[2] == 0 || (image_rows_ % shape[2] != 0 && shape[2] % image_rows_ != 0)) {
            return false;
        }
        alignment_ = std::lcm(alignment_, std::max<std::int64_t>(image_rows_ / shape[2], 1));
        return true;
    }

    std::int64_t alignment() const { return alignment_; }
    double margin() const { return std::ranges::max(margins_); }

private:
    double pitch(Value value) const { return double(image_rows_) / double(graph_.shape(value)[2]); }

    /// The furthest that any output row reads beyond the rows that it covers.
    double overhang(const AxisReach& reach, double input_pitch) const {
        const double output_pitch = double(image_rows_) / double(reach.spans.size());
        double furthest = 0, top = 0;
        for (const auto& [first, count] : reach.spans) {
            const double end = first + (count - 1.0) * reach.step + 1;
            furthest = std::max({furthest, top - first * input_pitch, end * input_pitch - top - output_pitch});
            top += output_pitch;
        }
        return furthest;
    }

    const Graph& graph_;
    std::int64_t image_rows_;
    std::vector<double> margins_;
    std::int64_t alignment_ = 1;
};

/// The sampling for the first `kept` of `rows` input rows. Throws unless it repeats at a fixed step, borders aside.
AxisSampling shortened(AxisSampling axis, std::int64_t rows, std::int64_t kept) {
    const std::int64_t common = std::gcd(axis.size(), rows);
    const std::int64_t period = axis.size() / common * axis.taps;
    for (std::int64_t tap = 0; tap + period < std::ssize(axis.indices); ++tap) {
        const std::int32_t here = axis.indices[tap], next = axis.indices[tap + period];
        const bool repeats = next == here + rows / common &&
                             (axis.weights.empty() || std::abs(axis.weights[tap] - axis.weights[tap + period]) < 1e-4F);
        const std::int64_t first_tap = tap / axis.taps * axis.taps;
        const bool at_border =
            axis.indices[first_tap] <= 0 || axis.indices[first_tap + period + axis.taps - 1] >= rows - 1;
        require(repeats || at_border, "the rows are sampled unevenly");
    }
    axis.indices.resize(axis.size() * kept / rows * axis.taps);
    axis.weights.resize(std::min(axis.weights.size(), axis.indices.size()));
    for (std::int32_t& index : axis.indices) {
        index = std::min(index, static_cast<std::int32_t>(kept - 1));
    }
    return axis;
}

/// The graph for `kept` of its input's `rows`. Throws when a node does not fit that.
Graph shortened(const Graph& graph, std::int64_t rows, std::int64_t kept) {
    Graph band;
    std::vector<Value> values(graph.value_count());
    const auto band_shape = [&](Value value) {
        Shape shape = graph.shape(value);
        shape[2] = shape[2] * kept / rows;
        return shape;
    };
    for (const auto& [name, value] : graph.inputs()) {
        values[value.index] = band.input(name, band_shape(value));
    }
    for (const Node& node : graph.nodes()) {
        std::vector<Value> inputs;
        for (const Value input : node.inputs) {
            inputs.push_back(values[input.index] ? values[input.index] : band.constant(graph.constant_of(input)));
        }
        Value& output = values[node.outputs[0].index];
        if (const auto* resample = node.op<Resample2d>()) {
            Resample2dOptions options = resample->options();
            options.rows = shortened(options.rows, graph.shape(node.inputs[0])[2], band.shape(inputs[0])[2]);
            output = band.apply(node.name, Resample2d(std::move(options)), inputs);
        } else if (const auto* op = std::get_if<std::shared_ptr<const Op>>(&node.action)) {
            output = band.add_node(node.name, *op, inputs).front();
        } else if (const auto* slice = std::get_if<SliceView>(&node.action)) {
            output = band.slice(node.name, inputs[0], 1, slice->first, slice->count, slice->step);
        } else {
            output = band.concat(node.name, inputs);
        }
        require(band.shape(output) == band_shape(node.outputs[0]), node.name, " does not shrink with its input");
    }
    for (const auto& [name, value] : graph.outputs()) {
        band.output(name, values[value.index]);
    }
    return band;
}

} // namespace

Band::Position Band::position(std::int64_t audit) const {
    constexpr double golden_ratio = 0.6180339887498949;
    const double centre = std::fmod(0.5 + golden_ratio * double(audit), 1.0) * double(image_rows);
    const std::int64_t wanted = (std::llround(centre) - rows / 2) / alignment * alignment;
    const std::int64_t first = std::clamp<std::int64_t>(wanted, 0, image_rows - rows);
    return {std::clamp<std::int64_t>(first - margin, 0, image_rows - rows - 2 * margin), first};
}

std::optional<Band> band_of(const Model& model) {
    const Graph& graph = model.graph;
    if (graph.inputs().empty() || graph.shape(graph.inputs()[0].value).size() != 4) {
        return std::nullopt;
    }
    Footprints footprints(graph);
    if (!std::ranges::all_of(graph.inputs(), [&](const Port& port) { return footprints.add_image(port.value); }) ||
        !std::ranges::all_of(graph.nodes(), [&](const Node& node) { return footprints.add(node); })) {
        return std::nullopt;
    }
    Band band{
        .model = model, .image_rows = graph.shape(graph.inputs()[0].value)[2], .alignment = footprints.alignment()};
    const auto aligned = [&](double rows) {
        return std::llround(std::ceil(rows / double(band.alignment))) * band.alignment;
    };
    band.margin = aligned(footprints.margin());
    band.rows = aligned(double(std::max(least_rows, band.margin)));
    band.model.input.height = band.rows + 2 * band.margin;
    if (2 * band.model.input.height > band.image_rows) {
        return std::nullopt;
    }
    try {
        band.model.graph = shortened(graph, band.image_rows, band.model.input.height);
    } catch (const Error&) {
        return std::nullopt; // Such as a constant with a value for each row.
    }
    return band;
}

} // namespace convoy::net
