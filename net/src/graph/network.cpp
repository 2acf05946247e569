#include "graph/network_impl.hpp"

#include "passes/batching.hpp"
#include "passes/separable_blocks.hpp"
#include "passes/tail.hpp"
#include "passes/upsampled_reads.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/detect_changes.hpp>

#include <algorithm>

namespace convoy {
namespace {

constexpr std::array<const char*, 4> precision_names = {"f32", "tf32", "f16", "bf16"};

DType dtype_of(Precision precision) {
    return precision == Precision::f16    ? DType::float16
           : precision == Precision::bf16 ? DType::bfloat16
                                          : DType::float32;
}

Model model_of(Graph graph) {
    Model model{.graph = std::move(graph)};
    if (!model.graph.inputs().empty()) {
        if (const Shape shape = model.graph.shape(model.graph.inputs()[0].value); shape.size() == 4) {
            model.input = {.width = shape[3], .height = shape[2], .channels = shape[1]};
        }
    }
    return model;
}

} // namespace

const char* name_of(Precision precision) { return precision_names.at(static_cast<std::size_t>(precision)); }

Precision parse_precision(std::string_view name) {
    const auto* found = std::ranges::find(precision_names, name);
    require(found != precision_names.end(), "unknown precision '", name, "'; choose f32, tf32, f16 or bf16");
    return static_cast<Precision>(found - precision_names.begin());
}

namespace net {

Blueprint::Blueprint(std::shared_ptr<Device> chosen_device, Model chosen_model, const NetworkOptions& chosen_options)
    : device(std::move(chosen_device)), model(std::move(chosen_model)), options(chosen_options) {
    require(device != nullptr, "a network needs a device");
    require(!model.graph.outputs().empty(), "the graph has no output");
    require(options.precision != Precision::tf32 || options.mode != Mode::exact,
            "exact mode cannot use tf32; choose f32, f16 or bf16");
    // The layout decides which values pass a threshold, so exact mode has the same one on every device.
    constexpr std::int64_t exact_alignment = 16;
    const Target target{dtype_of(options.precision),
                        options.mode == Mode::exact ? exact_alignment : device->pixel_alignment()};
    Program program = fuse(model.graph);
    if (std::ranges::count(device->kernels(), detail::DecodeCells::op_name, &Kernel::op) > 0) {
        grid_head = find_grid_head(program, model);
    }
    assign_storage_types(program, target.dtype);
    fuse_separable_blocks(program, *device, target, {.mode = options.mode});
    read_upsamplings_in_place(program, *device, target, {.mode = options.mode});
    Schedule layout = lay_out(std::move(program), target);
    if (options.native_inputs) {
        make_inputs_native(layout, target);
    }
    set_output_form(layout, options.native_outputs ? target.dtype : DType::float32, options.channels_last_outputs);
    if (options.outputs_in_place) {
        leave_outputs_in_place(layout, target);
    }
    keep_inputs_of_tail(layout);
    for (const Step& step : layout.steps) {
        layout.layers[step.layer].is_replaced_by_detector = step.in_tail;
    }
    schedules_ = {dense_schedule(layout), sparse_schedule(layout, target)};
    for (Schedule& schedule : schedules_) {
        mark_tail(schedule);
        set_pitches(schedule);
        assign_memory(schedule);
        for (const Step& step : schedules_[1].steps) {
            schedule.layers[step.layer].has_threshold |= step.has_threshold(ThresholdKind::share_of_rms);
        }
    }
}

PlanOptions Blueprint::plan_options(bool sparse) const {
    return {.mode = options.mode, .allow_tf32 = options.precision == Precision::tf32, .sparse = sparse};
}

std::shared_ptr<const Plan> Blueprint::plan(const Step& step) const {
    std::vector<Operand> inputs;
    for (const auto& [view, constant] : step.inputs) {
        if (constant) {
            inputs.emplace_back(step.op->takes_any_type(inputs.size()) ? constant
                                                                       : constant.converted(view.desc.dtype));
        } else {
            inputs.emplace_back(view.desc);
        }
    }
    std::vector<TensorDesc> outputs(step.outputs.size());
    std::ranges::transform(step.outputs, outputs.begin(), &View::desc);
    try {
        return device->plan(*step.op, inputs, std::move(outputs), plan_options(bool(step.sparsity)));
    } catch (const Error& error) {
        fail(error.kind(), schedules_[0].layers[step.layer].name, ": ", error.what());
    }
}

std::shared_ptr<const Plan> Blueprint::plan(bool sparse, std::size_t step, std::int64_t streams,
                                            std::int64_t radius) const {
    const std::lock_guard lock(planning_);
    std::shared_ptr<const Plan>& made = plans_[{sparse, step, streams, radius}];
    if (made) {
        return made;
    }
    if (std::optional<Step> batched = batched_step(schedule(sparse), schedule(sparse).steps[step], streams)) {
        if (batched->finds_input_changes()) {
            batched->op = std::make_shared<const DetectChanges>(DetectChangesOptions{.radius = radius});
            batched->inputs.push_back({{.desc = mask_desc(batched->outputs[0].desc.shape)}});
        }
        made = plan(*batched);
    }
    return made;
}

Speed Blueprint::speed(const Step& step) const {
    return device->speed(*step.op, step.input_descs(), dtype_of(options.precision),
                         options.precision == Precision::tf32);
}

} // namespace net

Network::Network(std::shared_ptr<Device> device, Model model, const NetworkOptions& options)
    : impl_(std::make_shared<const Impl>(std::move(device), std::move(model), options)) {}

Network::Network(std::shared_ptr<Device> device, Graph graph, const NetworkOptions& options)
    : Network(std::move(device), model_of(std::move(graph)), options) {}

Device& Network::device() const { return *impl_->device; }
const Model& Network::model() const { return impl_->model; }
const NetworkOptions& Network::options() const { return impl_->options; }
const std::vector<Layer>& Network::layers() const { return impl_->schedule(false).layers; }

std::int64_t Network::flops() const {
    double total = 0;
    for (const Layer& layer : layers()) {
        total += static_cast<double>(layer.flops);
    }
    return static_cast<std::int64_t>(std::min(total, 0x1p62));
}

MemoryUse Network::memory() const {
    MemoryUse use{.dense_runner = impl_->schedule(false).bytes, .sparse_runner = impl_->schedule(true).bytes};
    for (const net::Step& step : impl_->schedule(false).steps) {
        for (const auto& [view, constant] : step.inputs) {
            use.weights += constant ? view.desc.span_bytes() : 0;
        }
    }
    use.kept_activations = net::kept_activation_bytes(impl_->schedule(true));
    return use;
}

} // namespace convoy
