#include "cpu/tiled_copy.hpp"

#include "common/recipes.hpp"
#include "cpu/team.hpp"

namespace convoy::cpu {
namespace {

using namespace portable;

/// Copies tiles whose columns run along the output's memory and whose rows run along the input's, so that both stay in
/// the cache.
class TiledCopyPlan final : public Plan {
public:
    TiledCopyPlan(Device& device, const Problem& problem) : Plan(device, problem) {
        keep_constants(problem);
        const StridedIndex<3> index = ElementwiseTaskRecipe(device, problem).index();
        int across = 1;
        for (int axis = 2; axis < index.axes; ++axis) {
            across = index.strides[axis].of[1] < index.strides[across].of[1] ? axis : across;
        }
        for (int axis = 0; axis < index.axes; ++axis) {
            const Side side{index.sizes[axis], index.strides[axis].of[0], index.strides[axis].of[1]};
            if (axis == 0 || axis == across) {
                (axis == 0 ? columns_ : rows_) = side;
            } else {
                planes_.add_outer(side.size, {{side.output_step, side.input_step}});
            }
        }
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const float* source = input(arguments, 0).data<float>();
        auto* target = arguments.outputs[0].data<float>();
        const std::int64_t across = divide_up(columns_.size, tile), down = divide_up(rows_.size, tile);
        const auto elements = static_cast<double>(planes_.count() * rows_.size * columns_.size);
        run_on_team(team_, elements, [&](const Worker& worker) {
            for (auto [index, end] = worker.share_of(planes_.count() * down * across); index < end; ++index) {
                const auto plane = planes_.offsets(index / across / down);
                copy_tile(source + plane.of[1], target + plane.of[0], index / across % down * tile,
                          index % across * tile);
            }
        });
    }

private:
    static constexpr std::int64_t tile = 32;

    struct Side {
        std::int64_t size = 1, output_step = 0, input_step = 0;
    };

    void copy_tile(const float* source, float* target, std::int64_t top, std::int64_t left) const {
        const std::int64_t right = std::min(left + tile, columns_.size);
        for (std::int64_t row = top; row < std::min(top + tile, rows_.size); ++row) {
            const float* from = source + row * rows_.input_step;
            float* to = target + row * rows_.output_step;
            for (std::int64_t column = left; column < right; ++column) {
                to[column * columns_.output_step] = from[column * columns_.input_step];
            }
        }
    }

    Side rows_, columns_;
    StridedIndex<2> planes_; ///< Over the output and the input.
    Team team_{device()};
};

} // namespace

Offer offer_tiled_copy(Device& device, const Problem& problem) {
    if (problem.options.sparse) {
        return Offer::decline("dense only");
    }
    if (problem.inputs[0].dtype != DType::float32 || problem.outputs[0].dtype != DType::float32) {
        return Offer::decline("float32 only");
    }
    return std::make_shared<TiledCopyPlan>(device, problem);
}

} // namespace convoy::cpu
