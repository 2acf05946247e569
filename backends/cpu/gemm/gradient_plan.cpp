#include "cpu/gemm/gradient_plan.hpp"

namespace convoy::cpu {

using namespace portable;

namespace {

/// Calls `action` with the first pixel of each line in the worker's share, which is the one that `StagedInput` copies.
template <class Action> void for_each_line(const ImageSize& size, const Worker& worker, const Action& action) {
    const auto [first, end] = worker.share_of(std::int64_t{size.images} * size.height);
    for (std::int64_t line = first; line < end; ++line) {
        action(pixel_at(line, size.height, 1));
    }
}

} // namespace

const char* GradientPlan::refusal(const Problem& problem) {
    return problem.inputs[0].elements() == 0 ? "the batch is empty" : simd_refusal(problem);
}

GradientPlan::GradientPlan(Device& device, const Problem& problem)
    : Plan(device, problem), kernels_(*simd::kernels()), backward_(problem), inputs_(problem.inputs.size()),
      outputs_(problem.outputs.size()), forward_output_(problem.as<Backward>().forward_output_index()),
      operations_(static_cast<double>(problem.op.flops(problem.inputs)) / 4 +
                  static_cast<double>(problem.inputs[0].elements())) {
    keep_constants(problem);
    read_as_floats(problem, 0);
    if (forward_output_) {
        read_as_floats(problem, *forward_output_);
        if (is_float_image(problem.inputs[0])) {
            gated_ = place_in_scratch(problem.inputs[0].shape);
        }
    }
}

FloatImage GradientPlan::FloatStorage::image(const Tensor& tensor, const Arguments& arguments) const {
    FloatImage found = strides;
    found.data = scratch_offset ? scratch_at<float>(arguments, *scratch_offset) : tensor.data<float>();
    return found;
}

GradientPlan::FloatStorage GradientPlan::place_in_scratch(const Shape& shape) {
    const TensorDesc copy = TensorDesc::channels_last(DType::float32, shape);
    return {float_image(copy, nullptr), reserve_scratch(copy.span_bytes())};
}

void GradientPlan::read_as_floats(const Problem& problem, std::size_t input) {
    if (!inputs_[input]) {
        StagedInput& staged = inputs_[input].emplace(problem, input);
        staged.place_in_scratch(reserve_scratch(staged.scratch_bytes()));
    }
}

void GradientPlan::write_as_floats(const Problem& problem, std::size_t input) {
    if (const auto output = backward_.output_for(input); output && !outputs_[*output]) {
        const TensorDesc& desc = problem.outputs[*output];
        outputs_[*output] =
            is_float_image(desc) ? FloatStorage{float_image(desc, nullptr)} : place_in_scratch(desc.shape);
    }
}

void GradientPlan::reserve_thread_scratch(std::int64_t bytes) {
    thread_bytes_ = round_up(bytes + 1, scratch_alignment);
    threads_offset_ = reserve_scratch(thread_budget_.size() * thread_bytes_);
}

FloatImage GradientPlan::floats_of(std::optional<std::size_t> input, const Arguments& arguments) const {
    if (!input) {
        return {};
    }
    const std::optional<StagedInput>& staged = inputs_[*input];
    return staged ? staged->image(Plan::input(arguments, *input), arguments) : FloatImage{};
}

FloatImage GradientPlan::gradient_of(std::optional<std::size_t> input, const Arguments& arguments) const {
    const auto output = backward_.output_for(input);
    if (!output) {
        return {};
    }
    const std::optional<FloatStorage>& place = outputs_[*output];
    return place ? place->image(arguments.outputs[*output], arguments) : FloatImage{};
}

std::byte* GradientPlan::thread_scratch(const Arguments& arguments, int thread) const {
    return scratch_at<std::byte>(arguments, threads_offset_ + thread * thread_bytes_);
}

FloatImage GradientPlan::gated_gradient(const Arguments& arguments) const {
    return gated_ ? gated_->image({}, arguments) : floats_of(0, arguments);
}

void GradientPlan::gate_gradient(const Arguments& arguments, const Worker& worker) const {
    if (!forward_output_) {
        return;
    }
    const FloatImage gradient = floats_of(0, arguments);
    const FloatImage output = floats_of(forward_output_, arguments);
    const FloatImage target = gated_gradient(arguments);
    const OutputGradient rule = backward_.output_gradient({*this, arguments});
    const ImageSize size = size_of_image(input(arguments, 0).shape());
    for_each_line(size, worker, [&](Pixel first) {
        kernels_.deform->gate({target.strip(first),
                               gradient.strip(first),
                               output.strip(first),
                               {size.width, size.channels},
                               rule.leaks,
                               rule.slope});
    });
}

void GradientPlan::store_gradients(const Arguments& arguments, const Worker& worker) const {
    for (std::size_t index = 0; index < outputs_.size(); ++index) {
        const std::optional<FloatStorage>& place = outputs_[index];
        if (!place || !place->scratch_offset) {
            continue;
        }
        const Tensor& output = arguments.outputs[index];
        const FloatImage copy = place->image(output, arguments);
        const ImageView view = view_of(output);
        const ImageSize size = size_of_image(output.shape());
        for_each_line(size, worker, [&](Pixel first) {
            kernels_.store(view, first, {size.width, size.channels}, copy.strip(first));
        });
    }
}

void GradientPlan::execute(Stream& /*stream*/, const Arguments& arguments) const {
    const WorkerGroup workers = thread_budget_.fixed_workers(operations_);
    workers.run([&](const Worker& worker) {
        for (const std::optional<StagedInput>& staged : inputs_) {
            if (staged) {
                staged->stage(kernels_, input(arguments, staged->index()), arguments, nullptr, worker);
            }
        }
        gate_gradient(arguments, worker);
        prepare(arguments, worker);
    });
    compute({*this, arguments, workers});
    workers.run([&](const Worker& worker) { store_gradients(arguments, worker); });
}

} // namespace convoy::cpu
