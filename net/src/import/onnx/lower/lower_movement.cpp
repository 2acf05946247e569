// Ops that make constants, or that move values without arithmetic.

#include "import/onnx/lower/lowering.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace convoy::net::onnx {
namespace {

/// A list that will be a shape, so that an error can show it.
Shape sizes_in(NodeReader& node, std::size_t index) {
    Shape sizes = node.known_integers(index, "shape");
    require(sizes.size() <= max_rank, "its shape has ", sizes.size(), " axes, and the limit is ", max_rank);
    return sizes;
}

std::int64_t checked_index(std::int64_t index, std::int64_t size) {
    require(index >= -size && index < size, "index ", index, " is outside an axis of ", size);
    return index < 0 ? index + size : index;
}

/// A negative position counts from the end.
std::int64_t clamped_position(std::int64_t position, std::int64_t size, std::int64_t least, std::int64_t most) {
    return std::max(std::min(position < 0 ? position + size : position, most), least);
}

Term constant(Builder& b, NodeReader& node) {
    if (node.has("value")) {
        return b.stored(node.tensor("value"));
    }
    if (node.has("value_int") || node.has("value_ints")) {
        return node.has("value_int") ? b.reshape(integer_list({node.integer("value_int")}), {})
                                     : integer_list(node.integers("value_ints"));
    }
    if (node.has("value_floats")) {
        const std::vector<float> values = node.reals("value_floats");
        return constant_term(HostTensor({std::ssize(values)}, values), ElementType::float32);
    }
    if (!node.has("value_float")) {
        unsupported("a value that is no dense tensor of numbers");
    }
    return scalar(node.real("value_float", 0));
}

Term constant_of_shape(Builder& b, NodeReader& node) {
    const Shape shape = sizes_in(node, 0);
    return b.expand(node.has("value") ? b.reshape(b.stored(node.tensor("value")), {}) : scalar(0), shape);
}

Term range(Builder& b, NodeReader& node) {
    node.ignore({"stash_type"});
    const ElementType type = node.input(0).type;
    const ElementType wide = node.input(0).is_integer() ? ElementType::int64 : ElementType::float64;
    const auto number = [&](std::size_t index) { return b.cast(b.reshape(node.known(index, "bounds"), {}), wide); };
    const Term start = number(0), step = number(2);
    const double count = std::ceil(b.minus(number(1), start).constant.get(0) / step.constant.get(0));
    require(std::isfinite(count) && count <= double(max_elements), "it has no end");
    const Term steps = b.zeros({static_cast<std::int64_t>(std::max(count, 0.0))}, ElementType::int64);
    std::iota(steps.integers().begin(), steps.integers().end(), std::int64_t{0});
    return b.cast(b.plus(start, b.times(step, steps)), type);
}

Term shape_of(Builder& /*b*/, NodeReader& node) {
    const Shape& shape = node.input(0).shape;
    const std::int64_t rank = std::ssize(shape);
    const std::int64_t first = clamped_position(node.integer("start", 0), rank, 0, rank);
    const std::int64_t end = clamped_position(node.integer("end", rank), rank, first, rank);
    return integer_list({shape.begin() + first, shape.begin() + end});
}

Term reshape(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    Shape shape = sizes_in(node, 1);
    const bool zero_copies = node.integer("allowzero", 0) == 0;
    for (std::size_t axis = 0; zero_copies && axis < std::min(shape.size(), x.rank()); ++axis) {
        shape[axis] = shape[axis] == 0 ? x.shape[axis] : shape[axis];
    }
    if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
        const std::string wanted = to_string(shape);
        *open = 1;
        const std::int64_t rest = element_count(shape);
        require(rest > 0 && x.elements() % rest == 0, "cannot reshape ", to_string(x.shape), " to ", wanted);
        *open = x.elements() / rest;
    }
    return b.reshape(x, shape);
}

Term flatten(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    const std::int64_t given = node.integer("axis", 1);
    const std::size_t axis = given == std::ssize(x.shape) ? x.rank() : axis_of(given, x.rank());
    return b.reshape(x, {product(x.shape, 0, axis), product(x.shape, axis, x.rank())});
}

Term squeeze(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    const Order axes = axes_of(node.integers_from(1, "axes").value_or(Shape()), x.rank());
    Shape shape;
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
        if (axes.empty() ? x.shape[axis] != 1 : std::ranges::count(axes, axis) == 0) {
            shape.push_back(x.shape[axis]);
        }
    }
    return b.reshape(x, shape);
}

Term unsqueeze(Builder& b, NodeReader& node) {
    const Shape given = node.integers_from(1, "axes").value_or(Shape());
    Shape shape = node.input(0).shape;
    require(shape.size() + given.size() <= max_rank, "its output has over ", max_rank, " axes");
    Order axes = axes_of(given, shape.size() + given.size());
    std::ranges::sort(axes);
    for (const std::size_t axis : axes) {
        shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
    }
    return b.reshape(node.input(0), shape);
}

Term transpose(Builder& b, NodeReader& node) {
    const std::size_t rank = node.input(0).rank();
    Shape reversed(rank);
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    return b.transpose(node.input(0), axes_of(node.integers("perm", reversed), rank));
}

Term concat(Builder& b, NodeReader& node) {
    std::vector<Term> parts = {node.input(0)};
    while (parts.size() < node.input_count()) {
        parts.push_back(node.input(parts.size()));
    }
    return b.concat(parts, axis_of(node.integer("axis"), parts[0].rank()));
}

Term split(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    const std::size_t axis = axis_of(node.integer("axis", 0), x.rank());
    const auto count = static_cast<std::int64_t>(node.output_count());
    const std::int64_t size = x.shape[axis];
    const std::optional<Shape> sizes = node.integers_from(1, "split");
    require(node.integer("num_outputs", count) == count && (!sizes || std::ssize(*sizes) == count),
            "its sizes do not match its ", count, " outputs");
    std::int64_t first = 0;
    std::vector<Term> parts;
    for (std::int64_t index = 0; index < count; ++index) {
        const std::int64_t length = sizes ? (*sizes)[index] : std::min((size + count - 1) / count, size - first);
        require(length >= 0 && length <= size - first && (index + 1 < count || first + length == size),
                "its sizes do not add up to axis ", axis, " of ", to_string(x.shape));
        parts.push_back(b.slice(x, {axis, first, length}));
        first += length;
    }
    node.more_outputs.assign(parts.begin() + 1, parts.end());
    return parts[0];
}

Term slice(Builder& b, NodeReader& node) {
    Term x = node.input(0);
    const Shape starts = node.integers_from(1, "starts").value_or(Shape());
    const Shape ends = node.integers_from(2, "ends").value_or(Shape());
    const std::optional<Shape> named = node.integers_from(3, "axes");
    const Order axes = named ? axes_of(*named, x.rank()) : axes_from(0, std::min(starts.size(), x.rank()));
    const Shape steps = node.integers_from(4, "steps").value_or(Shape(axes.size(), 1));
    require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
            "its starts, ends, axes and steps differ in length");
    for (std::size_t index = 0; index < axes.size(); ++index) {
        const std::int64_t size = x.shape[axes[index]];
        const std::int64_t step = std::clamp(steps[index], -size - 1, size + 1);
        require(step != 0, "a step is zero");
        const std::int64_t most = step > 0 ? size : size - 1;
        const std::int64_t first = clamped_position(starts[index], size, 0, most);
        const std::int64_t end = clamped_position(ends[index], size, step > 0 ? 0 : -1, most);
        const std::int64_t count = (end - first + step - (step > 0 ? 1 : -1)) / step;
        x = b.slice(x, {axes[index], first, std::clamp<std::int64_t>(count, 0, size), step});
    }
    return x;
}

Term gather(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    const std::size_t axis = axis_of(node.integer("axis", 0), x.rank());
    b.spend(node.input(1).elements());
    Shape indices = node.known_integers(1, "indices");
    for (std::int64_t& index : indices) {
        index = checked_index(index, x.shape[axis]);
    }
    Shape shape = x.shape;
    const Shape& inserted = node.input(1).shape;
    shape.insert(shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis)), inserted.begin(), inserted.end());
    return b.reshape(b.take(x, axis, indices), shape);
}

/// The data as a matrix, with the row that each tuple of indices names.
struct IndexedRows {
    IndexedRows(Builder& b, NodeReader& node) : picked_shape(node.input(1).shape) {
        const Term& x = node.input(0);
        require(!picked_shape.empty() && picked_shape.back() >= 1 && picked_shape.back() <= std::ssize(x.shape),
                "the indices ", to_string(picked_shape), " do not suit ", to_string(x.shape));
        const std::size_t depth = picked_shape.back();
        b.spend(node.input(1).elements());
        const Shape indices = node.known_integers(1, "indices");
        rows.resize(indices.size() / depth);
        for (std::size_t at = 0; at < indices.size(); ++at) {
            rows[at / depth] = rows[at / depth] * x.shape[at % depth] + checked_index(indices[at], x.shape[at % depth]);
        }
        matrix = b.reshape(x, {product(x.shape, 0, depth), product(x.shape, depth, x.rank())});
        picked_shape.pop_back();
        picked_shape.insert(picked_shape.end(), x.shape.begin() + static_cast<std::ptrdiff_t>(depth), x.shape.end());
    }

    Term matrix;
    Shape rows;
    Shape picked_shape;
};

Term gather_nd(Builder& b, NodeReader& node) {
    if (node.integer("batch_dims", 0) != 0) {
        unsupported("batch_dims");
    }
    const IndexedRows indexed(b, node);
    return b.reshape(b.take(indexed.matrix, 0, indexed.rows), indexed.picked_shape);
}

/// This is how an assignment to a slice is exported.
Term scatter_nd(Builder& b, NodeReader& node) {
    node.choice("reduction", {"none"});
    const auto [matrix, rows, picked_shape] = IndexedRows(b, node);
    b.spend(matrix.shape[0]);
    Shape sources(matrix.shape[0]);
    std::iota(sources.begin(), sources.end(), std::int64_t{0});
    for (std::int64_t update = 0; update < std::ssize(rows); ++update) {
        sources[rows[update]] = matrix.shape[0] + update;
    }
    const Term updates = b.reshape(node.input(2), {std::ssize(rows), matrix.shape[1]});
    return b.reshape(b.take(b.concat({matrix, updates}, 0), 0, sources), node.input(0).shape);
}

Term tile(Builder& b, NodeReader& node) {
    Term x = node.input(0);
    const Shape repeats = node.known_integers(1, "repeats");
    require(repeats.size() == x.rank(), "it has ", repeats.size(), " repeats for ", to_string(x.shape));
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
        const std::int64_t count = element_count({repeats[axis], x.shape[axis]});
        b.spend(count);
        Shape indices(count);
        std::ranges::generate(indices, [&, next = std::int64_t{0}]() mutable { return next++ % x.shape[axis]; });
        x = b.take(x, axis, indices);
    }
    return x;
}

/// The builder makes one shuffle of these reshapes.
template <bool ToSpace> Term move_blocks(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    const std::int64_t block = node.integer("blocksize");
    const bool channels_first = node.choice("mode", {"DCR", "CRD"}) == "CRD";
    require(x.rank() == 4 && block >= 1 && block <= max_extent &&
                (ToSpace ? x.shape[1] % (block * block) == 0 : x.shape[2] % block == 0 && x.shape[3] % block == 0),
            "blocks of ", block, " do not suit ", to_string(x.shape));
    const std::int64_t batch = x.shape[0], channels = x.shape[1], height = x.shape[2], width = x.shape[3];
    if (ToSpace) {
        const std::int64_t depth = channels / (block * block);
        const Term moved =
            channels_first ? b.transpose(b.reshape(x, {batch, depth, block, block, height, width}), {0, 1, 4, 2, 5, 3})
                           : b.transpose(b.reshape(x, {batch, block, block, depth, height, width}), {0, 3, 4, 1, 5, 2});
        return b.reshape(moved, {batch, depth, product(moved.shape, 2, 4), product(moved.shape, 4, 6)});
    }
    const Term blocks = b.reshape(x, {batch, channels, height / block, block, width / block, block});
    const Term moved = b.transpose(blocks, channels_first ? Order{0, 1, 3, 5, 2, 4} : Order{0, 3, 5, 1, 2, 4});
    return b.reshape(moved, {batch, product(moved.shape, 1, 4), height / block, width / block});
}

} // namespace

std::vector<Lowering> movement_lowerings() {
    return {
        {"Constant", constant},
        {"ConstantOfShape", constant_of_shape},
        {"Range", range},
        {"Shape", shape_of},
        {"Size", [](Builder& b, NodeReader& node) { return b.reshape(integer_list({node.input(0).elements()}), {}); }},
        {"Reshape", reshape},
        {"Flatten", flatten},
        {"Squeeze", squeeze},
        {"Unsqueeze", unsqueeze},
        {"Transpose", transpose},
        {"Concat", concat},
        {"Split", split},
        {"Slice", slice},
        {"Gather", gather},
        {"GatherND", gather_nd},
        {"ScatterND", scatter_nd},
        {"Expand", [](Builder& b, NodeReader& node) { return b.expand(node.input(0), sizes_in(node, 1)); }},
        {"Tile", tile},
        {"DepthToSpace", move_blocks<true>},
        {"SpaceToDepth", move_blocks<false>},
    };
}

} // namespace convoy::net::onnx
