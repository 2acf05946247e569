#include "graph/schedule.hpp"

#include <algorithm>

namespace convoy::net {
namespace {

View sliced(View view, const SliceView& slice) {
    view.desc.shape[slice.axis] = slice.count;
    if (view.desc.elements() > 0) {
        view.byte_offset += slice.first * view.desc.strides[slice.axis] * size_of(view.desc.dtype);
    }
    view.desc.strides[slice.axis] *= slice.step;
    if (view.channels && slice.axis == 1) {
        const Channels outer = *view.channels;
        view.channels = {outer.first + slice.first * outer.step, slice.count, outer.step * slice.step};
    } else {
        view.channels.reset();
    }
    return view;
}

} // namespace

std::optional<Shape> reshaped_strides(const TensorDesc& desc, const Shape& shape) {
    Shape strides(shape.size(), 1);
    if (desc.elements() == 0) {
        return strides;
    }
    // From the innermost axis out, new axes are cut from a run of evenly spaced elements.
    std::size_t unread = desc.rank();
    std::int64_t run = 1;
    std::int64_t stride = 1;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        while (run % shape[axis] != 0) {
            --unread;
            if (run == 1) {
                stride = desc.strides[unread];
            } else if (desc.shape[unread] > 1 && desc.strides[unread] != stride * run) {
                return std::nullopt;
            }
            run *= desc.shape[unread];
        }
        strides[axis] = stride;
        stride *= shape[axis];
        run /= shape[axis];
    }
    return strides;
}

std::optional<View> view_after(const Node& node, View view, const Shape& shape) {
    if (const auto* slice = std::get_if<SliceView>(&node.action)) {
        return sliced(std::move(view), *slice);
    }
    const auto* transpose = std::get_if<TransposeView>(&node.action);
    const std::optional<Shape> strides =
        transpose != nullptr ? permuted(view.desc.strides, transpose->order) : reshaped_strides(view.desc, shape);
    return strides ? std::optional(View{view.buffer, {view.desc.dtype, shape, *strides}, view.byte_offset})
                   : std::nullopt;
}

namespace {

class LayoutBuilder {
public:
    LayoutBuilder(Program program, const Target& target)
        : program_(std::move(program)), target_(target), homes_(plan_concatenations(program_, target)),
          views_(program_.shapes.size()), aligned_copies_(program_.shapes.size()), names_(program_.names()) {}

    Schedule run() {
        for (const Port& input : program_.inputs) {
            const Shape& shape = program_.shape(input.value);
            const TensorDesc uploaded = shape.size() == 4 ? TensorDesc::channels_last(DType::float32, shape)
                                                          : TensorDesc::contiguous(DType::float32, shape);
            schedule_.inputs.push_back(schedule_.add_buffer(uploaded, true));
            add_layer(input.name, copy_, {{schedule_.inputs.back()}}, {place(input.value, true)});
        }
        for (const Node& node : program_.nodes) {
            std::visit([&](const auto& action) { add(node, action); }, node.action);
        }
        for (const Port& output : program_.outputs) {
            const View result =
                schedule_.add_buffer(TensorDesc::contiguous(DType::float32, program_.shape(output.value)), true);
            schedule_.outputs.push_back(copy(output.name, source(output.value, target_.dtype), result));
        }
        for (const Value tap : program_.taps) {
            schedule_.taps.push_back(views_[tap.index].value());
        }
        return std::move(schedule_);
    }

private:
    void add(const Node& node, const std::shared_ptr<const Op>& op) {
        Step step{.op = op};
        for (const Value input : node.inputs) {
            step.inputs.push_back(source(input, program_.dtype(node.outputs[0])));
        }
        // Tuned kernels slide their windows over aligned channels-last images only.
        const std::vector<TensorDesc> descs = step.input_descs();
        const OpTraits traits = op->traits();
        const bool windowed = !traits.elementwise && !traits.joins_channels && op->runs_sparse(descs);
        bool makes_images = windowed || traits.joins_channels;
        for (std::size_t index = 0; index < descs.size(); ++index) {
            Source& input = step.inputs[index];
            if (windowed && !input.constant && !is_aligned_image(input.view) && op->reach(descs, index)) {
                input.view = aligned_copy(node, node.inputs[index]);
            }
            makes_images = makes_images || (!input.constant && input.view.desc.is_channels_last());
        }
        for (const Value output : node.outputs) {
            step.outputs.push_back(place(output, makes_images));
        }
        add_layer(node.name, op, std::move(step.inputs), std::move(step.outputs));
    }

    /// A slice, a transposition or a reshape. The last copies its input if no strides give its result.
    template <class ViewType> void add(const Node& node, const ViewType& /*kind*/) {
        const Shape& shape = program_.shape(node.outputs[0]);
        const View input = viewed(node);
        std::optional<View> view = view_after(node, input, shape);
        if (!view) {
            view = view_after(node, copy(node.name, {input}, contiguous_buffer(node.inputs[0])), shape);
        }
        views_[node.outputs[0].index] = std::move(view);
    }

    void add(const Node& node, const Concatenation& concatenation) {
        const View whole = place(node.outputs[0], true);
        SliceView slice{.axis = concatenation.axis};
        for (const Value part : node.inputs) {
            slice.count = program_.shape(part)[slice.axis];
            const std::optional<Home>& home = homes_[part.index];
            if (!home || home->whole != node.outputs[0] || home->part.first != slice.first) {
                copy(node.name, source(part, whole.desc.dtype), sliced(whole, slice));
            }
            slice.first += slice.count;
        }
    }

    /// Where a value is written: its slice of a concatenation, or a buffer of its own.
    View place(Value value, bool as_image) {
        // Concatenations can nest as deep as the graph, so this does not recurse.
        std::vector<Value> nested;
        Value outermost = value;
        for (; !views_[outermost.index] && homes_[outermost.index]; outermost = homes_[outermost.index]->whole) {
            nested.push_back(outermost);
        }
        if (!views_[outermost.index]) {
            const bool is_image = program_.shape(outermost).size() == 4 && (as_image || !nested.empty());
            views_[outermost.index] = is_image ? image_buffer(outermost) : contiguous_buffer(outermost);
        }
        for (auto part = nested.rbegin(); part != nested.rend(); ++part) {
            const Home& home = homes_[part->index].value();
            views_[part->index] = sliced(views_[home.whole.index].value(), home.part);
        }
        return views_[value.index].value();
    }

    Source source(Value value, DType of_constant) const {
        if (const HostTensor& constant = program_.constant(value)) {
            // Unless the view's type is named, GCC 12 destroys it twice when the constant's copy throws.
            return {View{.desc = TensorDesc::contiguous(of_constant, constant.shape())}, constant};
        }
        return {views_[value.index].value()};
    }

    /// The input of a view node, in device memory.
    View viewed(const Node& node) {
        const Source input = source(node.inputs[0], target_.dtype);
        return input.constant ? copy(node.name, input, contiguous_buffer(node.inputs[0])) : input.view;
    }

    bool is_aligned_image(const View& view) const {
        return view.desc.is_channels_last() && view.byte_offset % target_.pixel_alignment == 0 &&
               view.desc.pixel_stride() * size_of(view.desc.dtype) % target_.pixel_alignment == 0;
    }

    View aligned_copy(const Node& reader, Value value) {
        std::optional<View>& made = aligned_copies_[value.index];
        if (!made) {
            made = copy(reader.name, source(value, program_.dtype(value)), image_buffer(value));
        }
        return *made;
    }

    View image_buffer(Value value) {
        return schedule_.add_buffer(target_.with(program_.dtype(value)).image(program_.shape(value)));
    }

    View contiguous_buffer(Value value) {
        return schedule_.add_buffer(TensorDesc::contiguous(program_.dtype(value), program_.shape(value)));
    }

    View copy(const std::string& cause, const Source& from, const View& to) {
        add_layer(claim_name(names_, cause + "/copy"), copy_, {from}, {to});
        return to;
    }

    void add_layer(const std::string& name, const std::shared_ptr<const Op>& op, std::vector<Source> inputs,
                   std::vector<View> outputs) {
        const Step& step =
            schedule_.steps.emplace_back(Step{schedule_.layers.size(), op, std::move(inputs), std::move(outputs)});
        schedule_.layers.push_back(
            {name, std::string(op->name()), step.outputs[0].desc.shape, op->flops(step.input_descs())});
        schedule_.layer_outputs.push_back(step.outputs[0]);
    }

    Program program_;
    Target target_;
    std::vector<std::optional<Home>> homes_;
    std::vector<std::optional<View>> views_;
    std::vector<std::optional<View>> aligned_copies_;
    NameCounts names_;
    std::shared_ptr<const Op> copy_ = std::make_shared<const Copy>();
    Schedule schedule_;
};

} // namespace

std::vector<TensorDesc> Step::input_descs() const {
    std::vector<TensorDesc> descs(inputs.size());
    std::ranges::transform(inputs, descs.begin(), [](const Source& input) { return input.view.desc; });
    return descs;
}

View Schedule::add_buffer(TensorDesc desc, bool persistent) {
    buffers.push_back({desc.span_bytes(), persistent});
    View view{buffers.size() - 1, std::move(desc)};
    if (view.desc.rank() == 4) {
        view.channels = {0, view.desc.shape[1]};
    }
    return view;
}

Schedule lay_out(Program program, const Target& target) { return LayoutBuilder(std::move(program), target).run(); }

} // namespace convoy::net
