#pragma once

#include "graph/program.hpp"

#include <convoy/net/network.hpp>

#include <optional>

// A program becomes a schedule in three steps: `lay_out` gives each value its place, `dense_schedule` or
// `sparse_schedule` settles how each step runs, and `assign_memory` puts the buffers in one block.
namespace convoy::net {

/// The channels `first + i * step`, for i below `count`.
struct Channels {
    std::int64_t first = 0;
    std::int64_t count = 0;
    std::int64_t step = 1;

    std::int64_t last() const { return first + (count - 1) * step; }
};

/// Of two views of one buffer. One whose channels are unknown may have any.
inline bool may_overlap(const std::optional<Channels>& a, const std::optional<Channels>& b) {
    return !a || !b || (a->first <= b->last() && b->first <= a->last());
}

/// A tensor in one of the schedule's buffers.
struct View {
    std::size_t buffer = 0;
    TensorDesc desc;
    std::int64_t byte_offset = 0;
    /// Set when the buffer is an image and this has the same pixels, so that their change masks agree.
    std::optional<Channels> channels;

    std::int64_t value_bytes() const { return desc.elements() * size_of(desc.dtype); }
};

/// The strides that give the same elements this shape, if there are any.
std::optional<Shape> reshaped_strides(const TensorDesc& desc, const Shape& shape);
/// What a slice, a transposition or a reshape to `shape` makes of a view. Nothing for a reshape that needs a copy.
std::optional<View> view_after(const Node& node, View view, const Shape& shape);

/// A step's input: the constant if that is set, and otherwise the view.
struct Source {
    View view;
    HostTensor constant;
};

enum class ThresholdKind { zero, input_level, share_of_rms };

/// What a step needs to run sparse.
struct Sparsity {
    struct Mask {
        std::size_t input;
        View view;
    };
    std::vector<Mask> input_masks;
    View output_mask;
    ThresholdKind threshold = ThresholdKind::zero;
};

/// One call of a plan.
struct Step {
    std::size_t layer = 0;
    std::shared_ptr<const Op> op;
    std::vector<Source> inputs;
    std::vector<View> outputs;
    std::optional<Sparsity> sparsity;
    bool in_tail = false; ///< See tail.hpp.

    std::vector<TensorDesc> input_descs() const;
    /// It is dense, or it finds changes.
    bool visits_every_pixel() const;
    bool has_threshold(ThresholdKind kind) const { return sparsity && sparsity->threshold == kind; }
    bool finds_input_changes() const { return has_threshold(ThresholdKind::input_level); }
};

struct Storage {
    std::int64_t bytes = 0;
    bool persistent = false; ///< Its content outlives the steps of a frame that use it.
    std::int64_t offset = 0;
    std::int64_t pitch = 0; ///< From one stream's copy of it to the next.
};

struct Schedule {
    std::vector<Storage> buffers;
    /// Layer i of the first few takes in the graph's input i.
    std::vector<Layer> layers;
    /// A layer's last step is its own; any before it find the changes in its inputs.
    std::vector<Step> steps;
    std::vector<View> inputs;  ///< As the caller writes them.
    std::vector<View> outputs; ///< As the caller reads them.
    std::vector<View> taps;    ///< The program's come first.
    std::vector<View> layer_outputs;
    std::int64_t bytes = 0;

    View add_buffer(TensorDesc desc, bool persistent = false);
    /// What boxes are found in: the taps if there is a grid head, and otherwise the outputs.
    const std::vector<View>& box_views() const { return taps.empty() ? outputs : taps; }
};

/// What layouts depend on.
struct Target {
    DType dtype = DType::float32;
    std::int64_t pixel_alignment = 1;

    TensorDesc image(Shape shape) const { return TensorDesc::channels_last(dtype, std::move(shape), pixel_alignment); }
    Target with(DType other) const { return {other, pixel_alignment}; }
};

/// A value that its producer writes straight into a concatenation.
struct Home {
    Value whole;
    SliceView part;
};

/// Settles how each concatenation is made, rewriting those that cannot be made in place. The result is indexed by
/// value.
std::vector<std::optional<Home>> plan_concatenations(Program& program, const Target& target);

Schedule lay_out(Program program, const Target& target);
/// Gives the inputs the target's type and layout.
void make_inputs_native(Schedule& layout, const Target& target);
/// Gives the outputs this type, and makes those that are images channels-last if that is asked.
void set_output_form(Schedule& layout, DType dtype, bool channels_last);
/// Drops the copy of each output that is the whole of an image buffer.
void leave_outputs_in_place(Schedule& layout, const Target& target);
Schedule dense_schedule(Schedule layout);
Schedule sparse_schedule(Schedule layout, const Target& target);
/// The values that must outlive a frame of a sparse schedule: inputs, outputs, and what its steps publish.
std::int64_t kept_activation_bytes(const Schedule& schedule);
/// Buffers that are never in use at once share memory, unless `keep_all` is set.
void assign_memory(Schedule& schedule, bool keep_all = false);

} // namespace convoy::net
