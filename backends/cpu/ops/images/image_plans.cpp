#include "cpu/offers.hpp"
#include "cpu/simd/value_function.hpp"
#include "cpu/sparse/batch_plan.hpp"
#include "reference/images/builders.hpp"

#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/shuffle2d.hpp>

namespace convoy::cpu {
namespace {

using namespace portable;

/// Calls `action(pixel, target)` for each pixel of a batch.
template <class Action> void for_each_pixel(const Batch& batch, std::int32_t channels, Action&& action) {
    for (const Run& run : batch.runs) {
        preload(run, channels);
        for (std::int32_t index = 0; index < run.count; ++index) {
            action(Pixel{run.first.image, run.first.row, run.first.column + index}, run.target[index]);
        }
    }
}

class PoolPlan final : public BatchPlan {
public:
    PoolPlan(Device& device, const Problem& problem) : BatchPlan(device, problem), builder_(device, problem) {
        read_as_floats(problem, 0);
        reserve_thread_scratch(0);
    }

private:
    void compute(const Batch& batch) const override {
        const PoolFormula formula = builder_.bind({*this, batch.arguments});
        const WindowAxis& rows = formula.window.rows;
        const WindowAxis& columns = formula.window.columns;
        const FloatImage& input = batch.inputs[0];
        simd::PoolWork work{.row_step = input.row_stride * rows.dilation,
                            .column_step = input.column_stride * columns.dilation,
                            .channels = size().channels,
                            .takes_maximum = formula.takes_maximum};
        for_each_pixel(batch, size().channels, [&](Pixel pixel, float* target) {
            const auto down = PoolFormula::taps_within(rows, pixel.row, 0, rows.input);
            const auto across = PoolFormula::taps_within(columns, pixel.column, 0, columns.input);
            work.target = target;
            work.columns = across.last - across.first;
            work.rows = work.columns > 0 ? down.last - down.first : 0;
            if (work.rows > 0) {
                work.first_cell = input.at({pixel.image, tap_position(rows, pixel.row, down.first),
                                            tap_position(columns, pixel.column, across.first)});
            }
            if (!work.takes_maximum) {
                const std::int64_t cells = formula.counted(rows, pixel.row) * formula.counted(columns, pixel.column);
                work.divisor = static_cast<float>(std::max<std::int64_t>(cells, 1));
            }
            kernels().pool(work);
        });
    }

    PoolBuilder builder_;
};

class ResamplePlan final : public BatchPlan {
public:
    ResamplePlan(Device& device, const Problem& problem)
        : BatchPlan(device, problem), options_(problem.as<Resample2d>().options()),
          fill_(size().channels, options_.fill) {
        read_as_floats(problem, 0);
        reserve_thread_scratch(std::int64_t{options_.rows.taps} * options_.columns.taps * std::int64_t{sizeof(float*)});
    }

private:
    static const float* weights_of(const AxisSampling& axis, std::int64_t output) {
        static constexpr float one = 1;
        return axis.weights.empty() ? &one : &axis.weights[output * axis.taps];
    }

    void compute(const Batch& batch) const override {
        const AxisSampling& rows = options_.rows;
        const AxisSampling& columns = options_.columns;
        auto* cells = reinterpret_cast<const float**>(batch.scratch);
        for_each_pixel(batch, size().channels, [&](Pixel pixel, float* target) {
            const float** cell = cells;
            for (std::int64_t ky = 0; ky < rows.taps; ++ky) {
                for (std::int64_t kx = 0; kx < columns.taps; ++kx) {
                    const Pixel source{pixel.image, rows.indices[std::int64_t{pixel.row} * rows.taps + ky],
                                       columns.indices[std::int64_t{pixel.column} * columns.taps + kx]};
                    *cell++ = source.row < 0 || source.column < 0 ? fill_.data() : batch.inputs[0].at(source);
                }
            }
            if (rows.weights.empty() && columns.weights.empty()) {
                std::copy_n(cells[0], size().channels, target);
            } else {
                kernels().blend({target, cells, weights_of(rows, pixel.row), weights_of(columns, pixel.column),
                                 rows.taps, columns.taps, size().channels});
            }
        });
    }

    Resample2dOptions options_;
    std::vector<float> fill_;
};

class ShufflePlan final : public BatchPlan {
public:
    ShufflePlan(Device& device, const Problem& problem)
        : BatchPlan(device, problem),
          input_block_(static_cast<std::int32_t>(problem.as<Shuffle2d>().options().input_block)),
          output_block_(static_cast<std::int32_t>(problem.as<Shuffle2d>().options().output_block)) {
        const FloatImage strides = read_as_floats(problem, 0);
        for (const auto& [channel, row, column] : problem.as<Shuffle2d>().options().sources) {
            offsets_.push_back(channel + row * strides.row_stride + column * strides.column_stride);
        }
        for (std::size_t index = 0; index < offsets_.size(); ++index) {
            copies_pixels_ &= index % size().channels == 0 || offsets_[index] == offsets_[index - 1] + 1;
        }
        reserve_thread_scratch(0);
    }

private:
    void compute(const Batch& batch) const override {
        const std::int64_t channels = size().channels;
        for (const Run& run : batch.runs) {
            preload(run, size().channels);
            const auto [image, row, column] = run.first;
            const simd::Strip input = batch.inputs[0].strip({image, row / output_block_ * input_block_, 0});
            const std::int64_t* of_row = &offsets_[channels * output_block_ * (row % output_block_)];
            std::int64_t block = column / output_block_;
            std::int64_t cell = column % output_block_;
            for (std::int32_t pixel = 0; pixel < run.count; ++pixel) {
                const float* source = input[block * input_block_];
                if (copies_pixels_) {
                    std::copy_n(source + of_row[cell * channels], channels, run.target[pixel]);
                } else {
                    std::transform(of_row + cell * channels, of_row + (cell + 1) * channels, run.target[pixel],
                                   [&](std::int64_t offset) { return source[offset]; });
                }
                if (++cell == output_block_) {
                    cell = 0;
                    ++block;
                }
            }
        }
    }

    std::int32_t input_block_, output_block_;
    std::vector<std::int64_t> offsets_;         ///< Of each source, from its block's first element.
    bool copies_pixels_ = size().channels >= 8; ///< Each output pixel is many adjacent channels of an input's.
};

class ConcatPlan final : public BatchPlan {
public:
    ConcatPlan(Device& device, const Problem& problem) : BatchPlan(device, problem) {
        keep_constants(problem);
        reserve_thread_scratch(0);
    }

private:
    void compute(const Batch& batch) const override {
        for (const Run& run : batch.runs) {
            preload(run, size().channels);
        }
        std::int64_t first_channel = 0;
        for (std::size_t index = 0; index < batch.arguments.inputs.size(); ++index) {
            const Tensor& image = input(batch.arguments, index);
            const ImageView view = view_of(image);
            const std::int64_t channels = image.shape()[1];
            for (const Run& run : batch.runs) {
                kernels().load(view, run.first, {run.count, channels},
                               {run.target.data + first_channel, run.target.stride});
            }
            first_channel += channels;
        }
    }
};

class ElementwisePlan final : public BatchPlan {
public:
    ElementwisePlan(Device& device, const Problem& problem) : BatchPlan(device, problem), function_(problem) {
        for (std::size_t index = 0; index < problem.inputs.size(); ++index) {
            read_as_floats(problem, index);
            const Shape& shape = problem.inputs[index].shape;
            repeats_.push_back(size().channels > 1 && (shape.size() < 3 || shape[shape.size() - 3] == 1));
        }
        reserve_thread_scratch(0);
    }

private:
    void compute(const Batch& batch) const override {
        for (const Run& run : batch.runs) {
            preload(run, size().channels);
            const auto operand = [&](std::size_t index) {
                return index < repeats_.size() ? simd::MapOperand{batch.inputs[index].strip(run.first), repeats_[index]}
                                               : simd::MapOperand();
            };
            function_.apply(run.target, {run.count, size().channels}, {operand(0), operand(1), operand(2)});
        }
    }

    ValueFunction function_;
    std::vector<bool> repeats_; ///< For each input, whether it broadcasts along the channels.
};

} // namespace

Offer offer_simd_pool(Device& device, const Problem& problem) { return offer_batches<PoolPlan>(device, problem); }

Offer offer_simd_resample(Device& device, const Problem& problem) {
    const Resample2dOptions& options = problem.as<Resample2d>().options();
    if (std::int64_t{options.rows.taps} * options.columns.taps > BatchPlan::most_taps) {
        return Offer::decline("too many taps");
    }
    return offer_batches<ResamplePlan>(device, problem);
}

Offer offer_simd_shuffle(Device& device, const Problem& problem) { return offer_batches<ShufflePlan>(device, problem); }

Offer offer_simd_concat(Device& device, const Problem& problem) { return offer_batches<ConcatPlan>(device, problem); }

Offer offer_simd_elementwise(Device& device, const Problem& problem) {
    return offer_batches<ElementwisePlan>(device, problem);
}

} // namespace convoy::cpu
