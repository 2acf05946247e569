#include "cpu/offers.hpp"
#include "cpu/ops/changes/sample_rows.hpp"
#include "cpu/runtime/float_image.hpp"
#include "cpu/runtime/workers.hpp"
#include "reference/changes/mark_changes_builder.hpp"
#include "reference/views/packed_rows.hpp"

#include <array>

namespace convoy::cpu {
namespace {

using namespace portable;
using Task = MarkChangesTask;

/// `MarkChanges`, with vectors for the one pass that reads every pixel.
class MarkPlan final : public Plan {
public:
    MarkPlan(Device& device, const Problem& problem)
        : Plan(device, problem), kernels_(*simd::kernels()), builder_(device, problem),
          size_(size_of_image(problem.inputs[0].shape)),
          piece_(32 * std::clamp(piece_floats / 32 / size_.channels, 1, size_.mask_words())),
          line_floats_(round_up<std::int64_t>(std::int64_t{piece_ + Task::block_side} * size_.channels + 16, 64)) {
        reserve_scratch(builder_.scratch_bytes());
        lines_ = reserve_scratch(thread_budget_.size() * lines_per_thread * line_floats_ * size_of(DType::float32));
        keep_constants(problem);
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const Task task = builder_.bind({*this, arguments}, arguments);
        const std::int32_t cell_rows = task.cell_rows();
        const auto for_cell_rows = [&](double operations, const auto& action) {
            run_in_parallel(thread_budget_, operations, [&](const Worker& worker) {
                const auto [first, end] = worker.share_of(std::int64_t{size_.images} * cell_rows);
                for (std::int64_t line = first; line < end; ++line) {
                    action(worker, static_cast<std::int32_t>(line / cell_rows),
                           static_cast<std::int32_t>(line % cell_rows));
                }
            });
        };
        const auto pixels = static_cast<double>(size_.pixels());
        for_cell_rows(pixels * size_.channels, [&](const Worker& worker, std::int32_t image, std::int32_t row) {
            compare_cells(task, image, row,
                          scratch_at<float>(arguments, lines_) + worker.index * lines_per_thread * line_floats_);
            for (std::int32_t column = 0; task.level(image) > 0 && column < task.cell_columns(); ++column) {
                task.measure_cell(image, row, column);
            }
        });
        for (std::int32_t image = 0; image < size_.images; ++image) {
            for (int sample = 0; task.level(image) > 0 && sample < Task::samples; ++sample) {
                task.measure_picture(image, sample);
            }
        }
        for_cell_rows(pixels / 4, [&](const Worker& /*worker*/, std::int32_t image, std::int32_t row) {
            for (std::int32_t column = 0; column < task.cell_columns(); ++column) {
                task.mark(image, row * Task::cell_blocks, Task::cell_blocks, column);
            }
        });
    }

private:
    static constexpr std::int32_t piece_floats = 2048;
    /// For the rows of both frames where they need converting, and for the sums and the peaks.
    static constexpr std::int64_t lines_per_thread = 2 * Task::block_side + 2;

    void compare_cells(const Task& task, std::int32_t image, std::int32_t cell_row, float* lines) const {
        const std::int32_t first_row = cell_row * Task::cell_blocks;
        for (std::int32_t row = first_row; row < std::min(first_row + Task::cell_blocks, task.block_rows()); ++row) {
            for (std::int32_t column = 0; column < size_.width; column += piece_) {
                const std::int32_t count = std::min(piece_, size_.width - column);
                bool is_wanted = false;
                for (std::int32_t word = column / 32; !is_wanted && word * 32 < column + count; ++word) {
                    is_wanted = task.is_compared(image, cell_row, word);
                }
                const Pixel first{image, row * Task::block_side, column};
                if (is_wanted && task.frame.dtype == DType::uint8) {
                    compare_sample_blocks(task, first, count);
                } else if (is_wanted) {
                    compare_piece(task, first, count, lines);
                }
            }
        }
    }

    void compare_piece(const Task& task, Pixel first, std::int32_t count, float* lines) const {
        const auto line = [&](int index) { return lines + index * line_floats_; };
        const std::int32_t channels = size_.channels;
        simd::BlockDifferences work{.rows = std::min(size_.height - first.row, Task::block_side),
                                    .size = {count, channels},
                                    .sums = line(0),
                                    .peaks = line(1)};
        for (int y = 0; y < work.rows; ++y) {
            const Pixel start{first.image, first.row + y, first.column};
            const DType precision = task.published.dtype;
            work.fresh.at(y) = packed_pixels(kernels_, task.frame, start, work.size, precision, line(2 + 2 * y));
            work.published.at(y) =
                packed_pixels(kernels_, task.published, start, work.size, precision, line(3 + 2 * y));
        }
        kernels_.sum_block_differences(work);

        const std::int32_t row = first.row / Task::block_side;
        Task::Block* blocks = &task.block(first.image, row, 0);
        const Task local = task; // Stores to the blocks cannot change a copy, so its fields stay in registers.
        for (std::int32_t x = 0; x < count; x += Task::block_side) {
            float sum = 0, peak = 0, first_pixel = 0, total = 0;
            for (std::int64_t at = std::int64_t{x} * channels, end = at + channels; at < end; ++at) {
                sum = Task::larger_magnitude(sum, work.sums[at]);
                peak = std::max(peak, work.peaks[at]);
                first_pixel += work.fresh[0][at];
                total += work.sums[at];
            }
            const std::int32_t column = (first.column + x) / Task::block_side;
            if (std::isfinite(total)) {
                blocks[column] = local.in_steps(sum, peak, first_pixel);
            } else {
                blocks[column] = task.compare_block(first.image, row, column);
            }
        }
    }

    const simd::Kernels& kernels_;
    ThreadBudget thread_budget_{device()};
    MarkChangesBuilder builder_;
    ImageSize size_;
    std::int32_t piece_; ///< The columns that are compared at once: whole cells.
    std::int64_t line_floats_;
    std::int64_t lines_ = 0; ///< An offset in the scratch.
};

} // namespace

Offer offer_simd_mark_changes(Device& device, const Problem& problem) {
    if (const char* reason = simd_refusal(problem)) {
        return Offer::decline(reason);
    }
    if (const char* reason = samples_refusal(problem.inputs[0], problem.inputs[1])) {
        return Offer::decline(reason);
    }
    return std::make_shared<MarkPlan>(device, problem);
}

} // namespace convoy::cpu
