#include "vulkan/ops/tile_work.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <bit>

namespace convoy::vulkan {
namespace {

// As in shaders/sparse/tiling.glsl.
constexpr std::int32_t most_rows = 16, most_span = 32, most_turn_tiles = 8;
constexpr std::size_t most_masks = 512;

constexpr std::int64_t groups_for_a_unit = 8;

std::int32_t most_columns(const WindowAxis& axis) { return (most_span - span_of(axis)) / axis.stride + 1; }

void write_divisor(Commands& commands, std::int32_t value) { commands << value << divide_up(1 << 16, value); }

} // namespace

TiledOp tiled_op_of(const ConvLayout& conv, std::vector<Upsampling> images) {
    return {conv.window, std::move(images), conv.options.activation.kind,
            conv.operands.residual ? conv.options.residual_activation.kind : ActivationKind::identity};
}

TileShape::TileShape(const Problem& problem, const Window& window, std::int32_t slot_count, std::int32_t spare_slots,
                     std::int32_t octets)
    : slots(slot_count), lanes(octets) {
    const ImageSize size = size_of_image(problem.outputs[0].shape);
    // A tile costs its halo too. In a sparse call, it is computed when any change of about this side touches it.
    const double margin = problem.options.sparse ? 8 : 1;
    double least = std::numeric_limits<double>::infinity();
    for (std::int32_t width = 1; width <= std::min({most_columns(window.columns), size.width, slots}); ++width) {
        const std::int32_t down =
            divide_up(size.height, std::min((slots + spare_slots) / (width + spare_slots), most_rows));
        const std::int32_t height = divide_up(size.height, down);
        const double cost = double(down) * divide_up(size.width, width) * (1 + margin / height) * (1 + margin / width);
        if (cost <= least) {
            least = cost;
            rows = height;
            columns = width;
        }
    }
    pitch = columns + spare_slots;
}

bool has_octets(const TensorDesc& desc) {
    if (size_of(desc.dtype) != 2 || desc.shape.size() != 4 || (desc.strides[1] != 1 && desc.shape[1] > 1)) {
        return false;
    }
    return std::ranges::all_of(std::array{0, 2, 3},
                               [&](int axis) { return desc.shape[axis] == 1 || desc.strides[axis] % 8 == 0; });
}

std::string why_not_tiled(const Problem& problem, const Window& window) {
    if (!has_octets(problem.outputs[0])) {
        return "needs an output of 16 bits whose pixels are aligned";
    }
    const ImageSize size = size_of_image(problem.outputs[0].shape);
    if (std::int64_t{size.height} * size.width < 16 || std::min(window.rows.input, window.columns.input) == 0 ||
        std::max(window.rows.input, window.columns.input) > INT16_MAX) {
        return "needs images of 16 pixels or more, and under 32,768 on a side";
    }
    for (const WindowAxis& axis : {window.rows, window.columns}) {
        if (std::int64_t{axis.taps - 1} * axis.dilation + 3 * std::int64_t{axis.stride} >= most_span) {
            return "its windows are too large, or too far apart";
        }
    }
    return {};
}

Shader tiled_shader(const Problem& problem, const TiledOp& op, const TileShape& shape, Shader own, bool is_aligned) {
    const TensorDesc& output = problem.outputs[0];
    std::vector<std::int32_t> first = {problem.options.sparse, static_cast<std::int32_t>(output.dtype)};
    for (const WindowAxis& axis : {op.window.rows, op.window.columns}) {
        first.insert(first.end(), {axis.taps, axis.stride, axis.dilation});
    }
    first.insert(first.end(),
                 {static_cast<std::int32_t>(op.activation), static_cast<std::int32_t>(op.residual_activation),
                  static_cast<std::int32_t>(std::bit_ceil<std::uint32_t>(shape.slots)), shape.passes(),
                  output.shape[1] % 8 == 0, is_aligned, shape.threads, shape.threads});
    own.constants.insert(own.constants.begin(), first.begin(), first.end());
    return own;
}

TileWork::TileWork(VulkanPlan& plan, const Problem& problem, TiledOp op, const TileShape& shape, const Shader& own)
    : op_(std::move(op)), shape_(shape), size_(size_of_image(problem.outputs[0].shape)), gpu_(gpu_of(plan.device())),
      pipeline_(plan.pipeline(tiled_shader(problem, op_, shape, own))),
      clearer_(problem.options.sparse ? plan.pipeline({"clear_masks"}) : Pipeline()),
      misaligned_(tiled_shader(problem, op_, shape, own, false)) {}

Commands& TileWork::begin(Commands& commands, const Arguments& arguments, const ConvEpilogue& epilogue,
                          const ImageView& bias) const {
    const std::int32_t down = divide_up(size_.height, shape_.rows), across = divide_up(size_.width, shape_.columns);
    const std::int64_t count = std::int64_t{size_.images} * down * across;
    Target target{{count, divide_up(size_.channels, 8 * shape_.lanes)}, view_of(arguments.outputs[0]), size_};
    const void* recomputed = nullptr;
    std::size_t masks = 0;
    if (const auto& changes = arguments.changes) {
        masks = changes->inputs.size();
        if (masks > most_masks) {
            fail(ErrorKind::unsupported, "on Vulkan this call takes at most ", most_masks, " masks");
        }
        commands.clear_mask(clearer_, changes->output);
        target.marks = changes->output.data();
        target.thresholds = changes->threshold.data();
        recomputed = changes->recomputed.data();
        // A group whose tiles are clean only waits for memory. So only a few times as many start as the device holds.
        const std::int64_t turn_tiles = count * target.grid.height / (groups_for_a_unit * gpu_.hardware.compute_units);
        target.grid.width = divide_up(count, std::clamp<std::int64_t>(turn_tiles, 1, most_turn_tiles));
    }
    const auto is_aligned = [](const Tensor& image) {
        return !image || size_of(image.dtype()) == 1 || number_of(image.data()) % 16 == 0;
    };
    const bool all_aligned = std::ranges::all_of(std::span(arguments.inputs).first(op_.images.size()), is_aligned) &&
                             (number_of(target.image.data) | number_of(epilogue.residual.data)) % 16 == 0;
    commands.dispatch(all_aligned ? pipeline_ : gpu_.pipelines.get(misaligned_), target.grid)
        << target << shape_.rows << shape_.columns;
    write_divisor(commands, shape_.pitch);
    write_divisor(commands, shape_.lanes);
    const auto& [rows, columns] = op_.window;
    return commands << down << UINT32_MAX / down << across << UINT32_MAX / across << count << target.grid.width
                    << divide_up(count, target.grid.width) << rows.input << columns.input << rows.padding
                    << columns.padding << recomputed << masks << epilogue << bias;
}

void TileWork::end(Commands& commands, const Arguments& arguments) const {
    if (arguments.changes) {
        for (const auto& [input, mask] : arguments.changes->inputs) {
            commands << mask.data() << form_of(input);
        }
    }
}

std::int32_t TileWork::form_of(std::size_t input) const {
    if (input >= op_.images.size()) {
        return -1;
    }
    const Upsampling& factors = op_.images[input];
    return std::countr_zero<std::uint32_t>(factors.rows) | std::countr_zero<std::uint32_t>(factors.columns) << 8;
}

} // namespace convoy::vulkan
