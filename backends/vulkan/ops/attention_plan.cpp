#include "reference/attention/attention_builder.hpp"
#include "vulkan/ops/plans.hpp"
#include "vulkan/runtime/vulkan_device.hpp"

namespace convoy::vulkan {
namespace {

// As in shaders/attention.
constexpr std::int32_t tile_queries = 32, matrix_tile_queries = 64;
constexpr std::uint32_t matrix_shared_bytes = 36 << 10;

/// How many quads of a head's channels a thread holds.
std::int32_t quads_for(std::int32_t channels) { return channels <= 32 ? 8 : 16; }

/// Whether each run of `count` channels is one load.
bool has_runs(const HeadMatrices& matrices, std::int32_t channels, DType type, std::int32_t count) {
    const std::int64_t sizes =
        matrices.outer_stride | matrices.inner_stride | matrices.head_stride | matrices.row_stride | channels;
    return matrices.values.dtype == type && matrices.column_stride == 1 && channels > 0 && sizes % count == 0 &&
           number_of(matrices.values.data) % (count * size_of(type)) == 0;
}

bool inputs_have_runs(const AttentionTask& task, DType type, std::int32_t count) {
    return has_runs(task.query, task.key_channels, type, count) && has_runs(task.key, task.key_channels, type, count) &&
           has_runs(task.value, task.value_channels, type, count);
}

bool suits_matrices(const AttentionTask& task) {
    return std::max(task.key_channels, task.value_channels) <= 64 && task.keys > 0 &&
           inputs_have_runs(task, DType::float16, 8) && has_runs(task.output, task.value_channels, DType::float16, 8);
}

class AttentionPlan final : public VulkanPlan {
public:
    AttentionPlan(Device& device, const Problem& problem, bool has_matrices)
        : VulkanPlan(device, problem), builder_(device, problem) {
        const AttentionTask& task = builder_.geometry();
        const std::int32_t depth = quads_for(task.key_channels), width = quads_for(task.value_channels);
        const auto type = static_cast<std::int32_t>(problem.inputs[0].dtype);
        general_ = pipeline({"attention", {depth, width, type, task.bias_count > 0}});
        if (has_matrices) {
            matrices_ = pipeline({"matrix_attention", {depth / 2, width / 2, type, task.bias_count > 0}, 32});
        }
        keep_constants(problem);
    }

private:
    void write(Commands& commands, const Inputs& inputs, const Arguments& arguments) const override {
        const AttentionTask task = builder_.bind(inputs, arguments);
        // Only now are the addresses known.
        const bool on_matrices = matrices_.valid() && suits_matrices(task);
        const std::int64_t tiles = task.all_heads() *
                                   divide_up(task.queries, on_matrices ? matrix_tile_queries : tile_queries) *
                                   divide_up(task.value_channels, 4 * quads_for(task.value_channels));
        commands.dispatch(on_matrices ? matrices_ : general_, {tiles}) << tiles;
        for (const HeadMatrices& matrices :
             {task.output, task.query, task.key, task.value, task.biases[0], task.biases[1]}) {
            commands << matrices.values << matrices.outer_stride << matrices.inner_stride << matrices.head_stride
                     << matrices.row_stride << matrices.column_stride << matrices.sharing_heads;
        }
        commands << task.inner << task.heads << task.queries << task.keys << task.key_channels << task.value_channels
                 << task.bias_count << task.scale << task.zeroes_masked_rows
                 << inputs_have_runs(task, task.query.values.dtype, 4);
    }

    AttentionBuilder builder_;
    Pipeline general_, matrices_;
};

Offer offer_matrices(Device& device, const Problem& problem) {
    const Hardware& hardware = gpu_of(device).hardware;
    if (hardware.matrices != MatrixShape{16, 16, 32} ||
        hardware.properties.limits.maxComputeSharedMemorySize < matrix_shared_bytes) {
        return Offer::decline("needs cooperative matrices of 16x16 in subgroups of 32, and 36 KiB of shared memory");
    }
    if (!suits_matrices(AttentionBuilder(device, problem).geometry())) {
        return Offer::decline("needs float16 heads of up to 64 channels, in aligned rows");
    }
    return std::make_shared<AttentionPlan>(device, problem, true);
}

Offer offer_general(Device& device, const Problem& problem) {
    return std::make_shared<AttentionPlan>(device, problem, false);
}

} // namespace

std::vector<Kernel> attention_kernels() {
    return {{"attention", "matrices", offer_matrices}, {"attention", "general", offer_general}};
}

} // namespace convoy::vulkan
