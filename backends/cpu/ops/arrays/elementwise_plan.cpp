#include "cpu/offers.hpp"
#include "cpu/ops/arrays/tiles.hpp"
#include "cpu/simd/value_function.hpp"

namespace convoy::cpu {
namespace {

using namespace portable;

constexpr int most_tensors = 4; ///< The output, and then the inputs.
constexpr std::int64_t tile_floats = 2048;
using Grid = TileGrid<most_tensors>;

/// A tile's columns run along the output's memory. Where an input lies another way its rows run along that, so that
/// both stay in the cache.
Grid cut_into_tiles(const Problem& problem) {
    const TensorDesc& output = problem.outputs[0];
    Grid grid;
    for (const std::size_t axis : axes_by_stride(output)) {
        StridedIndex<most_tensors>::Offsets steps{{output.strides[axis]}};
        for (std::size_t input = 0; input < problem.inputs.size(); ++input) {
            steps.of[input + 1] = broadcast(problem.inputs[input], output.shape).strides[axis];
        }
        grid.planes.add_outer(output.shape[axis], steps);
    }
    grid.columns = take_axis(grid.planes, 0);
    const auto& steps = grid.columns.steps.of;
    const auto crossing = static_cast<int>(std::ranges::max_element(steps + 1, std::end(steps)) - steps);
    const bool transposes = steps[crossing] > 1;
    grid.rows = take_axis(grid.planes, transposes ? innermost_axis(grid.planes, crossing) : 0);
    // Colours are split into planes most quickly as they are stored.
    if (transposes && grid.rows.size == 3 && grid.rows.steps.of[crossing] == 1) {
        std::swap(grid.rows, grid.columns);
    }
    constexpr std::int64_t transposed_rows = 32;
    const std::int64_t least_rows = transposes ? std::min(transposed_rows, grid.rows.size) : 1;
    grid.tile_columns = std::min(grid.columns.size, tile_floats / least_rows / simd::most_lanes * simd::most_lanes);
    grid.tile_rows = std::min(grid.rows.size, tile_floats / grid.tile_columns);
    return grid;
}

class ElementwisePlan final : public ArrayPlan {
public:
    ElementwisePlan(Device& device, const Problem& problem)
        : ArrayPlan(device, problem), function_(problem), grid_(cut_into_tiles(problem)),
          copies_(problem.op.converts()), inputs_(static_cast<int>(problem.inputs.size())),
          elements_(problem.outputs[0].elements()) {
        reserve_room(grid_.count(), (inputs_ + 1) * room_floats());
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        Data data = {data_of(arguments.outputs[0])};
        for (int index = 0; index < inputs_; ++index) {
            data[index + 1] = data_of(input(arguments, index));
        }
        share(arguments, grid_.count(), elements_, [&](Worker::Share tiles, float* room) {
            for (std::int64_t index = tiles.first; index < tiles.end; ++index) {
                copies_ ? copy(grid_[index], data, room) : compute(grid_[index], data, room);
            }
        });
    }

private:
    using Data = std::array<TypedData, most_tensors>;

    std::int64_t room_floats() const { return grid_.tile_rows * grid_.tile_columns; }

    void copy(const Grid::Tile& tile, const Data& data, float* room) const {
        const Sheet output = grid_.sheet(tile, 0, data[0]);
        const Sheet source = grid_.sheet(tile, 1, data[1]);
        if (output.in_place()) {
            source.read_into(kernels, output.target(room));
        } else {
            output.write(kernels, source.read(kernels, room));
        }
    }

    void compute(const Grid::Tile& tile, const Data& data, float* room) const {
        // Without gaps, short rows are computed as one long one.
        const bool packs = grid_.columns.size < short_row;
        ValueFunction::Operands operands{};
        for (int tensor = 1; tensor <= inputs_; ++tensor) {
            float* own_room = room + tensor * room_floats();
            const std::int64_t row_step = grid_.rows.steps.of[tensor];
            if (grid_.columns.steps.of[tensor] == 0 && (!packs || row_step == 0)) {
                const Sheet column(data[tensor], tile.offsets.of[tensor], row_step, 0, {tile.size.pixels, 1});
                const simd::Strip values = column.read(kernels, own_room);
                operands[tensor - 1] = {{values.data, row_step == 0 ? 0 : values.stride}, true};
            } else {
                operands[tensor - 1] = {grid_.sheet(tile, tensor, data[tensor]).packed(packs).read(kernels, own_room)};
            }
        }
        const Sheet output = grid_.sheet(tile, 0, data[0]).packed(packs);
        function_.apply(output.target(room), tile.size, operands);
        output.write(kernels, output.target(room));
    }

    ValueFunction function_;
    Grid grid_;
    bool copies_;
    int inputs_;
    std::int64_t elements_;
};

} // namespace

Offer offer_tiled_elementwise(Device& device, const Problem& problem) {
    return offer_array_plan<ElementwisePlan>(device, problem);
}

} // namespace convoy::cpu
