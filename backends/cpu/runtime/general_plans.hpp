#pragma once

#include "cpu/runtime/workers.hpp"
#include "cpu/sparse/dirty_pixels.hpp"
#include "reference/changes/change_meter.hpp"
#include "reference/views/views.hpp"

namespace convoy::cpu {

/// About how many scalar operations a general kernel spends on a value that it reads, writes or multiplies.
inline constexpr double general_cost = 10;

inline double general_operations(const Problem& problem) {
    std::int64_t values = problem.outputs[0].elements();
    for (const TensorDesc& input : problem.inputs) {
        values += input.elements();
    }
    return general_cost * (static_cast<double>(values) + static_cast<double>(problem.op.flops(problem.inputs)));
}

template <class Real, class Formula>
void store_pixel(const Formula& formula, const portable::ImageView& output, portable::Pixel pixel,
                 std::int32_t channels) {
    for (std::int32_t chunk = 0; chunk * portable::chunk_channels < channels; ++chunk) {
        const auto range = portable::chunk_range(chunk, channels);
        portable::store_chunk(output, pixel, range, formula.template at<Real>(pixel, range));
    }
}

template <class Real, class Formula>
bool pixel_moved(const Formula& formula, const portable::ImageView& output, portable::Pixel pixel,
                 std::int32_t channels, float threshold) {
    if (threshold < 0) {
        return true;
    }
    const portable::ChangeMeter meter(threshold);
    const std::uint32_t limit = meter.limit(channels);
    std::uint32_t steps = 0;
    for (std::int32_t chunk = 0; steps <= limit && chunk * portable::chunk_channels < channels; ++chunk) {
        const auto range = portable::chunk_range(chunk, channels);
        portable::Chunk<Real> fresh = formula.template at<Real>(pixel, range);
        for (Real& value : fresh.values) {
            value = portable::rounded_to(output.dtype, value);
        }
        steps += meter.steps(fresh, portable::load_chunk<Real>(output, pixel, range), range.count);
    }
    return steps > limit;
}

template <class Task> void run_tasks(const WorkerGroup& workers, const Task& task, std::int64_t count, bool in_double) {
    // Tasks can differ widely in cost, as when a few cells hold all the objects, so each worker has several turns.
    constexpr int turns = 8;
    const auto shares = static_cast<int>(std::min<std::int64_t>(count, std::int64_t{turns} * workers.count()));
    workers.share_out(shares, [&](int share, const Worker& /*worker*/) {
        for (auto [index, end] = Worker{share, shares}.share_of(count); index < end; ++index) {
            in_double ? task.template run<double>(index) : task.template run<float>(index);
        }
    });
}

/// Runs a pixel formula, dense or sparse. A builder with scratch first fills that by tasks.
template <class Builder> class PixelPlan final : public Plan {
public:
    static Offer offer(Device& device, const Problem& problem) {
        if (!problem.op.runs_sparse(problem.inputs)) {
            return Offer::decline("the output is not an image");
        }
        return std::make_shared<PixelPlan>(device, problem);
    }

    PixelPlan(Device& device, const Problem& problem)
        : Plan(device, problem), builder_(device, problem), dirty_(problem),
          in_double_(portable::needs_double(problem)), operations_(general_operations(problem)) {
        reserve_scratch(portable::scratch_bytes_of(builder_));
        keep_constants(problem);
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        in_double_ ? run<double>(arguments) : run<float>(arguments);
    }

private:
    auto bound_formula(const Arguments& arguments) const {
        if constexpr (requires { builder_.scratch_bytes(); }) {
            builder_.run({*this, arguments}, arguments, [&](const auto& task, std::int64_t count) {
                run_tasks(thread_budget_.at_most(count).workers(operations_), task, count, in_double_);
            });
            return builder_.bind({*this, arguments}, arguments);
        } else {
            return builder_.bind({*this, arguments});
        }
    }

    template <class Real> void run(const Arguments& arguments) const {
        const auto formula = bound_formula(arguments);
        const portable::ImageView output = portable::view_of(arguments.outputs[0]);
        const portable::ImageSize size = portable::size_of_image(arguments.outputs[0].shape());
        const auto run_line = [&](std::int64_t line, const Worker& /*worker*/) {
            const auto image = static_cast<std::int32_t>(line / size.height);
            const auto row = static_cast<std::int32_t>(line % size.height);
            if (!arguments.changes) {
                for (std::int32_t column = 0; column < size.width; ++column) {
                    store_pixel<Real>(formula, output, {image, row, column}, size.channels);
                }
                return;
            }
            const float threshold = arguments.changes->threshold.data<float>()[image];
            std::uint32_t* marks = dirty_.mark_row(*arguments.changes, {*this, arguments}, image, row);
            for_each_column(marks, size.mask_words(), [&](std::int32_t column) {
                if (pixel_moved<Real>(formula, output, {image, row, column}, size.channels, threshold)) {
                    store_pixel<Real>(formula, output, {image, row, column}, size.channels);
                } else {
                    marks[column / 32] &= ~(1U << (column % 32));
                }
            });
        };
        thread_budget_.workers(operations_).share_out(std::int64_t{size.images} * size.height, run_line);
    }

    Builder builder_;
    DirtyPixels dirty_;
    bool in_double_;
    double operations_;
    ThreadBudget thread_budget_{device()};
};

/// Runs a task for each of a builder's indices.
template <class Builder> class TaskPlan final : public Plan {
public:
    static Offer offer(Device& device, const Problem& problem) {
        if (problem.options.sparse) {
            return Offer::decline("dense only");
        }
        return std::make_shared<TaskPlan>(device, problem);
    }

    TaskPlan(Device& device, const Problem& problem)
        : Plan(device, problem), builder_(device, problem), in_double_(portable::needs_double(problem)),
          operations_(general_operations(problem)) {
        reserve_scratch(portable::scratch_bytes_of(builder_));
        keep_constants(problem);
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        portable::start_tasks(builder_, {*this, arguments}, arguments, [&](const auto& task, std::int64_t count) {
            run_tasks(thread_budget_.at_most(count).workers(operations_), task, count, in_double_);
        });
    }

private:
    Builder builder_;
    bool in_double_;
    double operations_;
    ThreadBudget thread_budget_{device()};
};

} // namespace convoy::cpu
