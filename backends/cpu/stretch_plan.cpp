#include "common/recipes.hpp"
#include "cpu/float_image.hpp"
#include "cpu/simd_plans.hpp"

#include <array>

namespace convoy::cpu {
namespace {

using namespace portable;

/// Works along the axis of the output that is innermost in memory, a piece at a time.
class StretchPlan final : public Plan {
public:
    StretchPlan(Device& device, const Problem& problem, const ElementwiseTaskRecipe& recipe)
        : Plan(device, problem), kernels_(*simd::kernels()), recipe_(recipe) {
        keep_constants(problem);
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const ElementwiseTask task = recipe_.bind({*this, arguments}, arguments);
        const std::int64_t elements = recipe_.count();
        const std::int64_t length = task.index.sizes[0];
        run_on_team(team_, static_cast<double>(elements), [&](const Worker& worker) {
            for (auto [first, end] = worker.share_of(elements); first < end;) {
                const std::int64_t count = std::min({piece, end - first, length - first % length});
                run_piece(task, first, count);
                first += count;
            }
        });
    }

private:
    static constexpr std::int64_t piece = 1024;
    using Floats = std::array<float, piece>;

    /// Adjacent values, as the channels of one pixel.
    static ImageView view_at(const TypedData& values, std::int64_t offset) {
        return {.data = static_cast<std::byte*>(values.data) + offset * size_of(values.dtype),
                .channel_stride = 1,
                .dtype = values.dtype};
    }

    simd::MapOperand operand(const TypedData& values, std::int64_t offset, bool repeats, std::int64_t count,
                             Floats& converted) const {
        if (values.data == nullptr) {
            return {};
        }
        if (values.dtype == DType::float32) {
            return {{static_cast<float*>(values.data) + offset}, repeats};
        }
        kernels_.load(view_at(values, offset), {}, {1, repeats ? 1 : count}, {converted.data()});
        return {{converted.data()}, repeats};
    }

    void run_piece(const ElementwiseTask& task, std::int64_t first, std::int64_t count) const {
        const auto offsets = task.index.offsets(first);
        const auto& steps = task.index.strides[0];
        const ImageView output = view_at(task.output, offsets.of[0]);
        const bool direct = output.dtype == DType::float32;
        Floats a;
        Floats b;
        Floats results;
        const simd::Strip target{direct ? static_cast<float*>(output.data) : results.data()};
        kernels_.map({target,
                      {1, count},
                      operand(task.a, offsets.of[1], steps.of[1] == 0, count, a),
                      operand(task.b, offsets.of[2], steps.of[2] == 0, count, b),
                      task.kind,
                      task.activation});
        if (!direct) {
            kernels_.store(output, {}, {1, count}, target);
        }
    }

    const simd::Kernels& kernels_;
    ElementwiseTaskRecipe recipe_;
    Team team_{device()};
};

} // namespace

Offer offer_simd_stretches(Device& device, const Problem& problem) {
    if (const char* reason = simd_refusal(problem)) {
        return Offer::decline(reason);
    }
    if (problem.options.sparse) {
        return Offer::decline("dense only");
    }
    const ElementwiseTaskRecipe recipe(device, problem);
    const StridedIndex<3>& index = recipe.index();
    // Where the channels are innermost, the image kernel has less to do for each short stretch.
    const std::int64_t shortest =
        problem.op.runs_sparse(problem.inputs) && is_float_image(problem.outputs[0]) ? 256 : 8;
    const auto& steps = index.strides[0].of;
    if (index.sizes[0] < shortest || steps[0] != 1 || steps[1] > 1 || steps[2] > 1) {
        return Offer::decline("the tensors share no long stretches of memory");
    }
    return std::make_shared<StretchPlan>(device, problem, recipe);
}

} // namespace convoy::cpu
