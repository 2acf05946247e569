#include "cpu/offers.hpp"
#include "cpu/ops/arrays/tiles.hpp"
#include "reference/reduce/reduce_builder.hpp"

namespace convoy::cpu {
namespace {

using namespace portable;

/// Does the general kernel's rounds, each on one block of many lines at a time.
class ReducePlan final : public ArrayPlan {
public:
    ReducePlan(Device& device, const Problem& problem) : ArrayPlan(device, problem), builder_(device, problem) {
        reserve_scratch(builder_.scratch_bytes());
        const std::int64_t elements = problem.inputs[0].elements();
        reserve_room(divide_up(elements, ReduceTask::block), std::min(most_lines * ReduceTask::block, elements));
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        builder_.run({*this, arguments}, arguments, [&](const ReduceTask& task, std::int64_t count) {
            TileGrid<2> grid{.planes = task.lines, .tile_columns = most_lines};
            grid.columns = take_axis(grid.planes, innermost_axis(task.lines, 1));
            const std::int64_t tiles = grid.count();
            const std::int64_t parts = tiles * (count / task.line_count);
            share(arguments, parts, task.line_count * task.length, [&](Worker::Share own, float* room) {
                for (std::int64_t part = own.first; part < own.end; ++part) {
                    reduce_block(task, grid.columns, grid[part % tiles], part / tiles, room);
                }
            });
        });
    }

private:
    static constexpr std::int64_t most_lines = 64;

    void reduce_block(const ReduceTask& task, const Side<2>& lines, const TileGrid<2>::Tile& tile, std::int64_t block,
                      float* room) const {
        const std::int64_t count = tile.size.channels;
        std::array<float, most_lines> totals;
        totals.fill(task.neutral);
        // Each line is stretches of values at equal steps.
        const std::int64_t stretch = task.along.axes > 0 ? task.along.sizes[0] : 1;
        const std::int64_t step = task.along.strides[0].of[0];
        const bool by_rows = fast && step == 1 && stretch >= 2 * short_row;
        const std::int64_t end = std::min((block + 1) * ReduceTask::block, task.length);
        for (std::int64_t first = block * ReduceTask::block, length = 0; first < end; first += length) {
            length = std::min(end - first, stretch - first % stretch);
            const std::int64_t offset = tile.offsets.of[1] + task.along.offsets(first).of[0];
            const simd::StripSize size = by_rows ? simd::StripSize{count, length} : simd::StripSize{length, count};
            const Sheet values = by_rows ? Sheet(task.input, offset, lines.steps.of[1], step, size)
                                         : Sheet(task.input, offset, step, lines.steps.of[1], size);
            (by_rows ? arrays.fold_rows : arrays.fold_columns)(
                {totals.data(), values.read(kernels, room), size, task.kind, task.neutral, task.squares});
        }

        const simd::Strip results{totals.data(), count};
        const auto apply = [&](BinaryKind kind, float constant, Activation activation) {
            kernels.map({results, tile.size, {results}, {{&constant}, true}, kind, activation});
        };
        if (task.divisor != 1) {
            apply(BinaryKind::divide, static_cast<float>(task.divisor), {});
        }
        if (task.takes_root) {
            apply(BinaryKind::add, task.epsilon, ActivationKind::sqrt);
        }
        Sheet(task.output, tile.offsets.of[0] + block * task.line_count, 0, lines.steps.of[0], tile.size)
            .write(kernels, results);
    }

    ReduceBuilder builder_;
};

} // namespace

Offer offer_simd_reduce(Device& device, const Problem& problem) {
    return offer_array_plan<ReducePlan>(device, problem);
}

} // namespace convoy::cpu
