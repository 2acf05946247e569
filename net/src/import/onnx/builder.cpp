// The builder's bookkeeping, and its operations that move values.

#include "import/onnx/builder.hpp"

#include "graph/program.hpp"

#include <convoy/ops/geometry.hpp>

#include <algorithm>
#include <cstring>
#include <numeric>

namespace convoy::net::onnx {
namespace {

/// Weights may be cast, transposed and scaled on their way.
constexpr std::int64_t folds_of_each_stored_value = 8;
/// One node, such as a long Sum, can become any number of the graph's.
constexpr std::size_t max_steps = 2 * max_nodes;

Shape with_size(Shape shape, std::size_t axis, std::int64_t size) {
    shape[axis] = size;
    return shape;
}

Order inverse(const Order& order) {
    Order result(order.size());
    for (std::size_t axis = 0; axis < order.size(); ++axis) {
        result[order[axis]] = axis;
    }
    return result;
}

void copy_elements(const Term& from, std::int64_t source, const Term& to, std::int64_t target, std::int64_t count) {
    const std::int64_t width = size_of(to.constant.dtype());
    std::memcpy(static_cast<char*>(to.constant.data()) + target * width,
                static_cast<const char*>(from.constant.data()) + source * width, count * width);
}

bool has_fill(const AxisSampling& sampling) { return std::ranges::count(sampling.indices, AxisSampling::outside) > 0; }

/// The slices that a focus layer joins are one shuffle.
std::optional<Shuffle2dOptions> as_one_shuffle(const std::vector<Term>& parts) {
    if (parts.size() > max_concatenated_inputs) {
        return std::nullopt;
    }
    Shuffle2dOptions whole;
    for (const Term& part : parts) {
        const std::optional<Arrangement>& first = parts[0].arrangement;
        if (!first || !part.arrangement || part.arrangement->image() != first->image()) {
            return std::nullopt;
        }
        const std::optional<Shuffle2dOptions> shuffle = part.arrangement->as_shuffle(part.shape);
        if (!shuffle || shuffle->input_block == 1) {
            return std::nullopt;
        }
        whole.input_block = shuffle->input_block;
        whole.sources.insert(whole.sources.end(), shuffle->sources.begin(), shuffle->sources.end());
    }
    return whole;
}

} // namespace

const Node* Builder::producer(Value value) const {
    const std::vector<Node>& nodes = graph_.nodes();
    const auto found =
        std::ranges::lower_bound(nodes, value.index, {}, [](const Node& node) { return node.outputs[0].index; });
    return found != nodes.end() && found->outputs[0] == value ? &*found : nullptr;
}

void Builder::spend(std::int64_t elements) {
    spent_ += std::min(elements, max_elements);
    require(spent_ <= max_folded_elements + folds_of_each_stored_value * source_.elements_read(),
            "the model is too large: its constants and tables come to over ", max_folded_elements, " values");
}

Term Builder::zeros(Shape shape, ElementType type) {
    spend(element_count(shape));
    return constant_term(HostTensor(held_as(type), std::move(shape)), type);
}

void Builder::check_steps() const {
    require(graph_.nodes().size() <= max_steps, "the model is too large: it takes over ", max_steps, " steps");
}

Term Builder::term_of(Value value, ElementType type) const {
    Term term{.shape = graph_.shape(value), .type = type, .value = value};
    require(term.elements() <= max_tensor_elements, "the tensor ", to_string(term.shape),
            " is too large: the limit is ", max_tensor_elements, " values");
    check_steps();
    // So the operations need only handle an empty tensor that is a constant.
    return term.elements() > 0 ? term : constant_term(HostTensor(held_as(type), term.shape), type);
}

Term Builder::input(Shape shape, ElementType type) {
    stored_bytes(type);
    return term_of(graph_.input(name_, std::move(shape)), type);
}

Value Builder::value_of(const Term& x) {
    if (x.constant && x.constant.dtype() != DType::float32) {
        spend(x.elements());
    }
    return x.constant ? graph_.constant(x.constant.converted(DType::float32)) : x.value;
}

Term Builder::add(std::shared_ptr<const Op> op, const std::vector<Term>& inputs) {
    std::vector<Value> values;
    for (const Term& x : inputs) {
        if (x) {
            values.push_back(value_of(x));
        }
    }
    return term_of(graph_.add_node(name_, std::move(op), std::move(values))[0], inputs[0].type);
}

std::size_t Builder::Frame::image_axis(std::size_t axis) const { return inverse(order)[axis]; }

std::optional<Builder::Frame> Builder::frame_of(const Term& x) {
    if (!x.is_view || !x.arrangement || x.rank() > 4) {
        return std::nullopt;
    }
    Shape padded = x.shape;
    padded.resize(4, 1);
    if (std::ranges::max(padded) > max_extent) {
        return std::nullopt; // No op takes such an image, so the way into it would only give another view.
    }
    const std::optional<Order> order = x.arrangement->undoing(padded);
    return order ? std::optional(Frame{x.rank(), *order}) : std::nullopt;
}

Term Builder::into(const Frame& frame, const Term& x) {
    Shape padded = x.shape;
    padded.insert(padded.begin(), frame.rank - x.rank(), 1);
    padded.resize(4, 1);
    return transpose(reshape(x, padded), frame.order);
}

Term Builder::out_of(const Frame& frame, const Term& image) {
    const Term padded = transpose(image, inverse(frame.order));
    return reshape(padded, {padded.shape.begin(), padded.shape.begin() + static_cast<std::ptrdiff_t>(frame.rank)});
}

Value Builder::as_one_op(const Arrangement& arrangement, const Shape& shape) {
    const Value image = arrangement.image();
    if (shape.size() != 4 || std::max(std::ranges::max(shape), std::ranges::max(graph_.shape(image))) > max_extent) {
        return {};
    }
    if (const std::optional<SliceView> range = arrangement.as_channel_range(shape)) {
        return graph_.slice(name_, image, 1, range->first, range->count);
    }
    if (std::optional<Shuffle2dOptions> shuffle = arrangement.as_shuffle(shape)) {
        spend(std::ssize(shuffle->sources));
        return graph_.apply(name_, Shuffle2d(std::move(*shuffle)), {image});
    }
    if (shape[1] != graph_.shape(image)[1]) {
        return {};
    }
    spend(shape[2] + shape[3]); // The rows' table is made even when the columns turn out to have none.
    if (std::optional<Resample2dOptions> resampling = arrangement.as_resampling(shape)) {
        return graph_.apply(name_, Resample2d(std::move(*resampling)), {image});
    }
    return {};
}

/// `step` moves an arrangement on, and `view` makes the result when no image op does. Nodes that a longer chain makes
/// needless are dropped with the graph's other dead nodes.
template <class Step, class View> Term Builder::rearranged(const Term& x, const Shape& shape, Step step, View view) {
    check_steps();
    Term result{.shape = shape, .type = x.type};
    for (const std::optional<Arrangement>& start :
         {x.arrangement, x.is_image() ? std::optional(Arrangement(x.value, x.shape)) : std::nullopt}) {
        if (const std::optional<Arrangement> next = start ? step(*start) : std::nullopt) {
            result.arrangement = next;
            result.value = as_one_op(*next, shape);
            if (result.value) {
                return result;
            }
        }
    }
    result.value = view();
    result.is_view = true;
    return result;
}

Term Builder::gathered(const Term& constant, const Shape& shape, Walk walk, std::int64_t start) {
    Term result = zeros(shape, constant.type);
    for (std::int64_t index = 0, count = result.elements(); index < count; ++index) {
        copy_elements(constant, start + walk.next(), result, index, 1);
    }
    return result;
}

Term Builder::reshape(const Term& x, const Shape& shape) {
    require(element_count(shape) == x.elements(), "cannot reshape ", to_string(x.shape), " to ", to_string(shape));
    if (x.constant || shape == x.shape) {
        return x.constant ? constant_term(x.constant.reshaped(shape), x.type) : x;
    }
    return rearranged(
        x, shape, [](const Arrangement& same) { return std::optional(same); },
        [&] { return graph_.reshape(name_, x.value, shape); });
}

Term Builder::transpose(const Term& x, const Order& order) {
    Order axes(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
    require(std::ranges::is_permutation(order, axes), to_string(Shape(order.begin(), order.end())),
            " is no order of the axes of ", to_string(x.shape));
    if (order == axes) {
        return x;
    }
    const Shape shape = permuted(x.shape, order);
    if (x.constant) {
        return gathered(x, shape, {shape, permuted(x.constant.desc().strides, order)});
    }
    return rearranged(
        x, shape, [&](const Arrangement& from) { return from.transposed(x.shape, order); },
        [&] { return graph_.transpose(name_, x.value, order); });
}

Term Builder::slice(const Term& x, SliceView part) {
    part.step = part.count > 1 ? part.step : 1;
    const Shape shape = with_size(x.shape, part.axis, part.count);
    if (element_count(shape) == 0) {
        return zeros(shape, x.type);
    }
    if (shape == x.shape && part.step == 1) {
        return x;
    }
    if (x.constant) {
        const Shape& strides = x.constant.desc().strides;
        return gathered(x, shape, {shape, with_size(strides, part.axis, strides[part.axis] * part.step)},
                        part.first * strides[part.axis]);
    }
    if (const std::optional<Frame> frame = frame_of(x)) {
        part.axis = frame->image_axis(part.axis);
        return out_of(*frame, slice(into(*frame, x), part));
    }
    return rearranged(
        x, shape, [&](const Arrangement& from) { return from.sliced(x.shape, part); },
        [&] {
            if (part.step > 0) {
                return graph_.slice(name_, x.value, part.axis, part.first, part.count, part.step);
            }
            spend(part.count);
            const auto backwards = AxisSampling::range(x.shape[part.axis], part.first, part.count, part.step);
            return resample_axis(x, part.axis, backwards, scalar(0)).value;
        });
}

Term Builder::take(const Term& x, std::size_t axis, const Shape& indices) {
    const std::int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
    const auto breaks_step = [&](std::int64_t a, std::int64_t b) { return b - a != step; };
    if (step != 0 && std::ranges::adjacent_find(indices, breaks_step) == indices.end() &&
        std::ranges::count(indices, AxisSampling::outside) == 0) {
        return slice(x, {axis, indices.empty() ? 0 : indices[0], std::ssize(indices), step});
    }
    require(x.shape[axis] <= INT32_MAX, "axis ", axis, " of ", to_string(x.shape), " is too large to gather from");
    return resample(x, {{axis, {.indices = {indices.begin(), indices.end()}}}}, scalar(0, x.type));
}

Term Builder::resample(const Term& x, std::map<std::size_t, AxisSampling> axes, const Term& fill) {
    if (const std::optional<Frame> frame = frame_of(x)) {
        std::map<std::size_t, AxisSampling> image_axes;
        for (auto& [axis, sampling] : axes) {
            image_axes[frame->image_axis(axis)] = std::move(sampling);
        }
        return out_of(*frame, resample(into(*frame, x), std::move(image_axes), fill));
    }
    Shape shape = x.shape;
    for (const auto& [axis, sampling] : axes) {
        shape[axis] = sampling.size();
    }
    if (element_count(shape) == 0) {
        return zeros(shape, x.type);
    }
    Term result = x;
    // A view that is resized along both axes is an image too, such as one that was made from tokens.
    if (x.is_image() ? axes.contains(2) || axes.contains(3)
                     : x.value && x.rank() == 4 && axes.contains(2) && axes.contains(3) &&
                           std::ranges::max(x.shape) <= max_extent) {
        const auto extract = [&](std::size_t axis) {
            const auto given = axes.extract(axis);
            spend(shape[axis]);
            return given ? std::move(given.mapped()) : AxisSampling::repeat(shape[axis], 1);
        };
        result = apply(Resample2d({extract(2), extract(3), static_cast<float>(fill.constant.get(0))}), {x});
    }
    for (const auto& [axis, sampling] : axes) {
        result =
            x.constant ? resample_constant(result, axis, sampling, fill) : resample_axis(result, axis, sampling, fill);
    }
    return result;
}

Term Builder::resample_axis(const Term& x, std::size_t axis, const AxisSampling& sampling, const Term& fill) {
    const std::int64_t size = x.shape[axis];
    spend(sampling.size());
    if (x.is_image() && axis == 1 && sampling.weights.empty()) {
        Shuffle2dOptions shuffle;
        for (const std::int32_t index : sampling.indices) {
            shuffle.sources.push_back({index == AxisSampling::outside ? static_cast<std::int32_t>(size) : index});
        }
        const Term source = has_fill(sampling) ? concat({x, expand(fill, with_size(x.shape, 1, 1))}, 1) : x;
        return apply(Shuffle2d(std::move(shuffle)), {source});
    }
    // Any axis is the columns of the channels-last image that lies in the same memory.
    const std::int64_t outer = product(x.shape, 0, axis);
    spend(outer);
    const Term image = transpose(reshape(x, {1, outer, size, x.elements() / outer / size}), {0, 3, 1, 2});
    const Term sampled = apply(
        Resample2d({AxisSampling::repeat(outer, 1), sampling, static_cast<float>(fill.constant.get(0))}), {image});
    return reshape(transpose(sampled, {0, 2, 3, 1}), with_size(x.shape, axis, sampling.size()));
}

Term Builder::resample_constant(const Term& x, std::size_t axis, const AxisSampling& sampling, const Term& fill) {
    Term result = zeros(with_size(x.shape, axis, sampling.size()), x.type);
    spend(result.elements() * std::min<std::int64_t>(sampling.taps - 1, 1 << 16));
    const std::int64_t inner = product(x.shape, axis + 1, x.rank());
    const Term filler = cast(fill, x.type);
    for (std::int64_t index = 0, count = result.elements(); index < count; ++index) {
        const std::int64_t line = index / inner;
        const std::int64_t start = line / sampling.size() * x.shape[axis] * inner + index % inner;
        double sum = 0;
        for (std::int64_t tap = line % sampling.size() * sampling.taps, end = tap + sampling.taps; tap < end; ++tap) {
            const bool outside = sampling.indices[tap] == AxisSampling::outside;
            const Term& from = outside ? filler : x;
            const std::int64_t source = outside ? 0 : start + sampling.indices[tap] * inner;
            if (sampling.weights.empty()) {
                copy_elements(from, source, result, index, 1);
            } else {
                sum += sampling.weights[tap] * from.constant.get(source);
                store(result, index, sum);
            }
        }
    }
    return result;
}

/// YOLOv8's blocks split a layer's output and join the halves again. Whole, it can be written in its place.
std::vector<Term> Builder::with_splits_undone(const std::vector<Term>& parts, std::size_t axis) const {
    std::vector<Term> result;
    Value whole;
    std::int64_t covered = 0;
    std::size_t start = 0;
    for (const Term& part : parts) {
        const Node* node = part.is_image() ? producer(part.value) : nullptr;
        const SliceView* slice = node ? std::get_if<SliceView>(&node->action) : nullptr;
        const bool is_range = slice && axis == 1 && slice->axis == 1 && slice->step == 1;
        if (is_range && slice->first == 0) {
            whole = node->inputs[0];
            covered = 0;
            start = result.size();
        }
        result.push_back(part);
        if (!is_range || node->inputs[0] != whole || slice->first != covered) {
            whole = {};
        } else if (covered += slice->count; covered == graph_.shape(whole)[1]) {
            result.resize(start);
            result.push_back(term_of(whole, part.type));
        }
    }
    return result;
}

Term Builder::concat(std::vector<Term> parts, std::size_t axis) {
    const ElementType type = parts[0].type;
    Shape shape = with_size(parts[0].shape, axis, 0);
    for (const Term& part : parts) {
        require(part.rank() == shape.size() && with_size(part.shape, axis, shape[axis]) == shape, "cannot join ",
                to_string(parts[0].shape), " and ", to_string(part.shape), " along axis ", axis);
        shape[axis] += part.shape[axis];
        element_count(shape);
    }
    std::erase_if(parts, [](const Term& part) { return part.elements() == 0; });
    parts = with_splits_undone(parts, axis);
    if (parts.size() == 1) {
        return parts[0];
    }
    if (std::ranges::none_of(parts, [](const Term& part) { return bool(part.value); })) {
        Term result = zeros(shape, type);
        const std::int64_t outer = product(shape, 0, axis);
        std::int64_t first = 0;
        for (const Term& part : parts) {
            const Term source = cast(part, type);
            const std::int64_t length = part.elements() / outer;
            for (std::int64_t line = 0, stride = result.elements() / outer; line < outer; ++line) {
                copy_elements(source, line * length, result, line * stride + first, length);
            }
            first += length;
        }
        return result;
    }
    if (const std::optional<Frame> frame = frame_of(parts[0]); frame && frame->image_axis(axis) == 1) {
        std::ranges::transform(parts, parts.begin(), [&](const Term& part) { return into(*frame, part); });
        return out_of(*frame, concat(std::move(parts), 1));
    }
    if (auto shuffle = shape.size() == 4 && axis == 1 ? as_one_shuffle(parts) : std::nullopt) {
        spend(shape[1]);
        const Value image = parts[0].arrangement.value().image();
        return term_of(graph_.apply(name_, Shuffle2d(std::move(*shuffle)), {image}), type);
    }
    std::vector<Value> values(parts.size());
    std::ranges::transform(parts, values.begin(), [&](const Term& part) { return value_of(part); });
    return term_of(graph_.concat(name_, std::move(values), axis), type);
}

Term Builder::expand(const Term& x, const Shape& shape) {
    const Shape whole = broadcast_shape(x.shape, shape);
    if (element_count(whole) == x.elements()) {
        return reshape(x, whole);
    }
    if (x.constant) {
        return gathered(x, whole, Walk::broadcasting(x.shape, whole));
    }
    Shape repeats = whole;
    std::transform(x.shape.rbegin(), x.shape.rend(), repeats.rbegin(), repeats.rbegin(),
                   [](std::int64_t own, std::int64_t size) { return size / own; });
    return times(x, expand(scalar(1, x.type), repeats));
}

} // namespace convoy::net::onnx
