// Tokens [N, T, C], and [N, H, W, C], lie in memory as a channels-last image does. But only an image can carry a change
// mask, and only ops on images fuse. So each op that treats a token by itself moves to the image that holds the tokens,
// and the views between two such ops fall away.

#include "passes/token_views.hpp"

#include <convoy/ops/norms.hpp>
#include <convoy/ops/resample2d.hpp>

#include <algorithm>
#include <map>
#include <numeric>

namespace convoy::net {
namespace {

/// How an image arranges its pixels.
struct Grid {
    std::int64_t images = 1, height = 1, width = 1;

    static Grid of(const Shape& image) { return {image[0], image[2], image[3]}; }
    std::int64_t pixels() const { return images * height * width; }
    Shape nchw(std::int64_t channels) const { return {images, channels, height, width}; }
    Shape nhwc(std::int64_t channels) const { return {images, height, width, channels}; }
    bool operator==(const Grid&) const = default;
};

/// The order that takes the axis `from` to the place `to`.
std::vector<std::size_t> moving_axis(std::size_t rank, std::size_t from, std::size_t to) {
    std::vector<std::size_t> order(rank);
    std::iota(order.begin(), order.end(), 0);
    order.erase(order.begin() + static_cast<std::ptrdiff_t>(from));
    order.insert(order.begin() + static_cast<std::ptrdiff_t>(to), from);
    return order;
}

class TokenLifter {
public:
    explicit TokenLifter(Program& program)
        : program_(program), names_(program.names()), nodes_(std::exchange(program.nodes, {})),
          tokens_(program, nodes_), is_view_(program.shapes.size()) {}

    void run() {
        for (const Port& input : program_.inputs) {
            if (shape(input.value).size() == 4) {
                note_image(input.value);
            }
        }
        for (const Node& node : nodes_) {
            name_ = node.name;
            is_view_[node.outputs[0].index] = makes_view(node);
            if (!lift_elementwise(node) && !lift_pixel_map(node) && !lift_channel_slice(node)) {
                keep(node);
            }
        }
        for (Port& output : program_.outputs) {
            name_ = output.name;
            output.value = is_in_order_image(output.value) ? as_own_image(output.value) : output.value;
        }
        program_.remove_dead_nodes();
    }

private:
    /// Images that were made from tokens with no image behind them, such as attention's. Their grid is open until one
    /// of them meets another image, whose grid they all take, so that they keep its mask.
    struct OpenGrid {
        std::vector<Value> nchw, nhwc;
    };

    /// A copy, since adding a value moves the shapes.
    Shape shape(Value value) const { return program_.shape(value); }
    Grid grid(Value image) const { return Grid::of(program_.shape(image)); }

    Value image_of(Value value) const { return tokens_.of(value).value_or(Tokens()).image; }
    bool has_channels_at(Value value, std::size_t axis) const {
        const std::optional<Tokens> tokens = tokens_.of(value);
        return tokens && tokens->axis == axis;
    }
    bool is_in_order_image(Value value) const {
        return shape(value).size() == 4 && has_channels_at(value, 1) && image_of(value);
    }

    /// A slice of an image's channels is an image.
    bool makes_view(const Node& node) const {
        if (const auto* slice = std::get_if<SliceView>(&node.action)) {
            return slice->axis != 1 || is_view_[node.inputs[0].index];
        }
        return std::holds_alternative<ReshapeView>(node.action) || std::holds_alternative<TransposeView>(node.action);
    }

    void note_image(Value image) {
        if (const Shape sizes = shape(image); element_count(sizes) > 0 && std::ranges::max(sizes) <= max_extent) {
            tokens_.set(image, Tokens{.root = image, .image = image});
        }
    }

    std::shared_ptr<OpenGrid> open_grid(Value image) const {
        const auto found = open_grids_.find(image.index);
        return found == open_grids_.end() ? nullptr : found->second;
    }

    void join(const std::shared_ptr<OpenGrid>& open, Value image) {
        if (open) {
            open->nchw.push_back(image);
            open_grids_[image.index] = open;
        }
    }

    /// Gives the image this grid, if its own is still open.
    void settle(Value image, Grid wanted) {
        if (const std::shared_ptr<OpenGrid> open = open_grid(image)) {
            for (const Value value : open->nchw) {
                program_.shapes[value.index] = wanted.nchw(shape(value)[1]);
                open_grids_.erase(value.index);
            }
            for (const Value value : open->nhwc) {
                program_.shapes[value.index] = wanted.nhwc(shape(value)[3]);
            }
        }
    }

    Value add(Node::Action action, std::vector<Value> inputs, Shape sizes) {
        return program_.add_node(name_, std::move(action), std::move(inputs), std::move(sizes));
    }

    Value with_axis_moved(Value value, std::size_t from, std::size_t to) {
        return program_.add_transposed(name_, value, moving_axis(shape(value).size(), from, to));
    }

    /// Views that make an image of a value whose channels are along `axis`.
    Value viewed_as_image(Value value, std::size_t axis, Grid wanted, const std::shared_ptr<OpenGrid>& open = {}) {
        const Shape sizes = shape(value);
        const Value nhwc =
            add(ReshapeView{}, {with_axis_moved(value, axis, sizes.size() - 1)}, wanted.nhwc(sizes[axis]));
        const Value image = with_axis_moved(nhwc, 3, 1);
        if (open) {
            open->nhwc.push_back(nhwc);
            join(open, image);
        }
        return image;
    }

    Value regridded(Value image, Grid wanted) {
        settle(image, wanted);
        return grid(image) == wanted ? image : viewed_as_image(image, 1, wanted);
    }

    /// An image that holds the value's tokens, if there is one or one copy makes it. That copy stands for all the nodes
    /// that moved them, such as those of a roll and of a partition into windows.
    Value find_image(Value value, std::size_t axis) {
        std::optional<Tokens> tokens = tokens_.of(value);
        if (!tokens || tokens->axis != axis) {
            return {};
        }
        const std::int64_t channels = shape(value)[axis], count = element_count(shape(value)) / channels;
        const std::int64_t root_pixels = grid(tokens->root).pixels();
        if (!tokens->image && tokens->is_reordered && root_pixels <= max_extent && tokens_.can_gather(count)) {
            const Value row = regridded(tokens->root, {.width = root_pixels});
            const Resample2dOptions table{AxisSampling::repeat(1, 1), {.indices = tokens_.pixels_of(value)}};
            tokens->image = add(std::make_shared<const Resample2d>(table), {row}, Grid{.width = count}.nchw(channels));
            program_.nodes.back().name = claim_name(names_, name_ + "/copy");
            tokens_.set(value, tokens);
        }
        return tokens->image;
    }

    /// For a value of rank 4 that is read as an image.
    Value as_own_image(Value value) {
        const Value image = find_image(value, 1);
        return image ? regridded(image, grid(value)) : value;
    }

    /// Makes the node's output a view of the image that now holds its tokens.
    void finish(const Node& node, Value image, std::size_t axis, const std::shared_ptr<OpenGrid>& open) {
        const Value output = node.outputs[0], nhwc = with_axis_moved(image, 1, 3);
        join(open, image);
        if (open) {
            open->nhwc.push_back(nhwc);
        }
        const std::size_t last = shape(output).size() - 1;
        const Value tokens = add(ReshapeView{}, {nhwc}, permuted(shape(output), moving_axis(last + 1, axis, last)));
        program_.nodes.push_back({name_, TransposeView{moving_axis(last + 1, last, axis)}, {tokens}, {output}});
        tokens_.set(output, Tokens{.axis = axis, .root = image, .image = image});
    }

    /// Whether the value is that image in all but name.
    bool is_same_image(Value value, Value image) const {
        return is_in_order_image(value) && shape(value) == shape(image) && !open_grid(image);
    }

    bool lift_pixel_map(const Node& node) {
        if (!maps_pixels(program_, node)) {
            return false;
        }
        const Value input = node.inputs[0];
        Value image = find_image(input, 1);
        if (!image && is_view_[input.index]) {
            image = viewed_as_image(input, 1, grid(input), std::make_shared<OpenGrid>());
            // An open grid may become a single row.
            if (grid(image).pixels() > max_extent) {
                settle(image, grid(image));
            }
        }
        if (!image || is_same_image(input, image)) {
            return false;
        }
        std::vector<Value> inputs = node.inputs;
        inputs[0] = image;
        finish(node, add(node.action, inputs, grid(image).nchw(shape(node.outputs[0])[1])), 1, open_grid(image));
        return true;
    }

    bool lift_channel_slice(const Node& node) {
        const auto* slice = std::get_if<SliceView>(&node.action);
        const Value image = slice && has_channels_at(node.inputs[0], slice->axis) ? image_of(node.inputs[0]) : Value();
        if (!image || slice->count == 0 || is_same_image(node.inputs[0], image)) {
            return false;
        }
        const Value part =
            add(SliceView{1, slice->first, slice->count, slice->step}, {image}, grid(image).nchw(slice->count));
        finish(node, part, slice->axis, open_grid(image));
        return true;
    }

    /// The operand whose image the others join: one with the result's shape, and if possible with a settled grid.
    Value leading_operand(const Node& node) const {
        Value lead;
        for (const Value operand : node.inputs) {
            if (image_of(operand) && shape(operand) == shape(node.outputs[0]) &&
                (!lead || (open_grid(image_of(lead)) && !open_grid(image_of(operand))))) {
                lead = operand;
            }
        }
        return lead;
    }

    /// The grid with which an operand broadcasts over the images as it did over the tokens, if there is one.
    static std::optional<Grid> operand_grid(const Shape& own, const Shape& whole, std::size_t axis, Grid images) {
        const std::int64_t count = element_count(own) / own[axis];
        if (count == 1 || count == images.pixels()) {
            return count == 1 ? Grid() : images;
        }
        if (axis == 0 || whole[0] != images.images || count != (own[0] == 1 ? images.pixels() / whole[0] : own[0])) {
            return std::nullopt;
        }
        return own[0] == 1 ? Grid{1, images.height, images.width} : Grid{images.images};
    }

    Value constant_as_image(const HostTensor& constant, const Shape& sizes, std::size_t axis, Grid wanted) {
        const std::int64_t channels = sizes[axis], inner = product(sizes, axis + 1, sizes.size());
        const std::int64_t plane = wanted.height * wanted.width;
        const HostTensor image(constant.dtype(), wanted.nchw(channels));
        for (std::int64_t index = 0, count = image.elements(); index < count; ++index) {
            const std::int64_t token = index / inner / channels * inner + index % inner;
            image.set((token / plane * channels + index / inner % channels) * plane + token % plane,
                      constant.get(index));
        }
        return program_.add_constant(image);
    }

    Value operand_as_image(Value operand, const Shape& sizes, std::size_t axis, Grid wanted) {
        if (const HostTensor constant = program_.constant(operand)) {
            return constant_as_image(constant, sizes, axis, wanted);
        }
        if (sizes != shape(operand)) {
            return viewed_as_image(add(ReshapeView{}, {operand}, sizes), axis, wanted);
        }
        const Value image = find_image(operand, axis);
        return image ? regridded(image, wanted) : viewed_as_image(operand, axis, wanted);
    }

    bool lift_elementwise(const Node& node) {
        const Value lead = node.traits().elementwise ? leading_operand(node) : Value();
        if (!lead || is_same_image(lead, image_of(lead))) {
            return false;
        }
        const Shape whole = shape(lead);
        const std::size_t axis = tokens_.of(lead).value().axis;
        const Value image = image_of(lead);
        std::vector<std::pair<Shape, Grid>> forms;
        bool stays_open = true;
        for (const Value operand : node.inputs) {
            Shape own = shape(operand);
            own.insert(own.begin(), whole.size() - own.size(), 1);
            const std::optional<Grid> wanted = operand_grid(own, whole, axis, grid(image));
            if (!wanted) {
                return false;
            }
            forms.emplace_back(own, *wanted);
            stays_open = stays_open && (shares_grid(operand, lead) || wanted->pixels() == 1);
        }
        if (!stays_open) {
            settle(image, grid(image));
        }
        std::vector<Value> inputs;
        for (const auto& [own, wanted] : forms) {
            const Value operand = node.inputs[inputs.size()];
            inputs.push_back(shares_grid(operand, lead) ? image_of(operand)
                                                        : operand_as_image(operand, own, axis, wanted));
        }
        finish(node, add(node.action, inputs, grid(image).nchw(whole[axis])), axis, open_grid(image));
        return true;
    }

    /// Whether both are tokens of one shape, in images that will have one grid.
    bool shares_grid(Value a, Value b) const {
        return shape(a) == shape(b) && image_of(a) && has_channels_at(a, tokens_.of(b).value().axis) &&
               grid(image_of(a)) == grid(image_of(b)) && open_grid(image_of(a)) == open_grid(image_of(b));
    }

    /// Keeps the node, but lets it read images in place of their views.
    void keep(const Node& node) {
        const Value output = node.outputs[0];
        std::vector<TensorDesc> descs;
        for (const Value input : node.inputs) {
            descs.push_back(TensorDesc::contiguous(DType::float32, shape(input)));
        }
        const auto* concatenation = std::get_if<Concatenation>(&node.action);
        const auto* slice = std::get_if<SliceView>(&node.action);
        const bool is_sparse = node.op() != nullptr && node.op()->runs_sparse(descs);
        const bool takes_images =
            shape(output).size() == 4 && (is_sparse || node.op<GroupNorm>() ||
                                          (concatenation && concatenation->axis == 1) || (slice && slice->axis == 1));
        const std::optional<Tokens> moved = tokens_.after(node);
        const bool has_windows = takes_images && node.op() != nullptr && !node.traits().elementwise && !moved;
        const bool joins_image = node.traits().elementwise && leading_operand(node);
        bool makes_image = has_windows;
        Node kept = node;
        for (Value& input : kept.inputs) {
            if (takes_images &&
                (is_in_order_image(input) || ((has_windows || joins_image) && shape(input).size() == 4))) {
                input = as_own_image(input);
                makes_image = true;
            }
        }
        program_.nodes.push_back(std::move(kept));
        tokens_.set(output, moved);
        if (makes_image && !moved) {
            note_image(output);
        } else if (makes_image && node.op() != nullptr) { // A crop is an image, and may also be a step of a roll.
            tokens_.set(output, Tokens{moved->axis, moved->root, output, moved->moves, true});
        }
    }

    Program& program_;
    NameCounts names_;
    const std::vector<Node> nodes_;
    TokenViews tokens_;
    std::vector<bool> is_view_;
    std::map<std::size_t, std::shared_ptr<OpenGrid>> open_grids_; ///< By value.
    std::string name_;                                            ///< Of the nodes that are added.
};

} // namespace

void lift_tokens(Program& program) { TokenLifter(program).run(); }

} // namespace convoy::net
