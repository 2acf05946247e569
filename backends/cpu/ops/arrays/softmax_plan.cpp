#include "cpu/offers.hpp"
#include "cpu/ops/arrays/tiles.hpp"

#include <convoy/ops/softmax.hpp>

namespace convoy::cpu {
namespace {

using namespace portable;

/// A tile holds whole lines: as its columns, a lane for each, or in fast mode as its rows if they are long and
/// adjacent.
class SoftmaxPlan final : public ArrayPlan {
public:
    SoftmaxPlan(Device& device, const Problem& problem) : ArrayPlan(device, problem) {
        const TensorDesc& input = problem.inputs[0];
        const TensorDesc& output = problem.outputs[0];
        const std::size_t along = problem.as<Softmax>().options().axis;
        const Side<2> line{input.shape[along], {{output.strides[along], input.strides[along]}}};
        for (const std::size_t axis : axes_by_stride(input)) {
            if (axis != along) {
                grid_.planes.add_outer(input.shape[axis], {{output.strides[axis], input.strides[axis]}});
            }
        }
        const Side<2> lines = take_axis(grid_.planes, 0);
        constexpr std::int64_t tile_floats = 4096;
        by_rows_ = fast && line.steps.of[1] == 1 && line.size >= 2 * simd::most_lanes;
        const std::int64_t unit = by_rows_ ? 1 : simd::most_lanes;
        const std::int64_t in_tile = std::min(std::max(tile_floats / line.size / unit * unit, unit), lines.size);
        grid_ = by_rows_ ? TileGrid<2>{grid_.planes, lines, line, in_tile, line.size}
                         : TileGrid<2>{grid_.planes, line, lines, line.size, in_tile};
        operations_ = problem.op.flops(problem.inputs);
        reserve_room(grid_.count(), in_tile * line.size);
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const std::array data = {data_of(arguments.outputs[0]), data_of(input(arguments, 0))};
        share(arguments, grid_.count(), operations_, [&](Worker::Share tiles, float* room) {
            for (std::int64_t index = tiles.first; index < tiles.end; ++index) {
                const TileGrid<2>::Tile tile = grid_[index];
                // Columns are passed over three times, and far-apart rows would push each other out of the cache.
                const Sheet output = grid_.sheet(tile, 0, data[0]).packed(!by_rows_);
                const Sheet source = grid_.sheet(tile, 1, data[1]).packed(!by_rows_);
                const simd::SoftmaxWork work{output.target(room), source.read(kernels, room), tile.size, fast};
                by_rows_ ? arrays.softmax_rows(work) : arrays.softmax_columns(work);
                output.write(kernels, work.target);
            }
        });
    }

private:
    TileGrid<2> grid_; ///< Over the output and the input.
    bool by_rows_;
    std::int64_t operations_;
};

} // namespace

Offer offer_simd_softmax(Device& device, const Problem& problem) {
    return offer_array_plan<SoftmaxPlan>(device, problem);
}

} // namespace convoy::cpu
