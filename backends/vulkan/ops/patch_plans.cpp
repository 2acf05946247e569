// Plans for shaders/conv/patch.comp.

#include "reference/conv/upsampled_builder.hpp"
#include "reference/pictures/picture_conv_builder.hpp"
#include "vulkan/ops/packed_weight.hpp"
#include "vulkan/ops/plans.hpp"
#include "vulkan/ops/tile_work.hpp"

#include <convoy/ops/picture_conv2d.hpp>
#include <convoy/ops/upsampled_conv2d.hpp>

#include <algorithm>
#include <bit>

namespace convoy::vulkan {
namespace {

constexpr std::size_t most_images = 16; // As in the shader.
/// Loads of 16 bytes that a thread holds in registers, while the step before is multiplied.
constexpr std::int32_t most_loads = 16;

/// A convolution of images or of a picture, in the terms that the kernel needs.
struct Convolution {
    Convolution(Device& device, const Problem& problem) : output(size_of_image(problem.outputs[0].shape)) {
        if (problem.op.name() == detail::PictureConv2d::op_name) {
            const PictureConvFormula& formula = picture.emplace(device, problem).formula();
            reads_samples = true;
            op = {.window = formula.window, .activation = formula.activation.kind};
        } else {
            op = tiled_op_of(plain.emplace(as_convolution(problem)), upsampling_of(problem));
        }
        for (std::size_t image = 0; image < op.images.size(); ++image) {
            channels.push_back(size_of_image(problem.inputs[image].shape).channels);
            octets += divide_up(channels.back(), 8);
        }
    }

    std::int32_t taps() const { return op.window.rows.taps * op.window.columns.taps; }

    std::optional<ConvLayout> plain;
    std::optional<PictureConvBuilder> picture;
    bool reads_samples = false;
    TiledOp op;
    ImageSize output;
    std::vector<std::int32_t> channels; ///< Of each image.
    std::int32_t octets = 0;            ///< Of all images, each padded to whole ones.
};

/// How far the windows of a tile reach past its slots, along one axis of the halo.
std::int32_t overhang(const WindowAxis& axis) { return (span_of(axis) - 1) / axis.stride; }

/// A tile, with the steps of its sum and their layout in shared memory.
struct Patch {
    TileShape tile;
    std::int32_t step_octets = 2, steps = 1;
    std::int32_t step_rows = 1; ///< Of a picture's window.
    std::int32_t taps = 1, row_planes = 1, column_planes = 1, plane_slots = 0;
    /// Zero without cooperative matrices.
    std::int32_t slot_subgroups = 0, filter_subgroups = 0;

    std::int32_t filters() const { return 8 * tile.lanes; }
    std::int32_t halo_slots() const { return row_planes * column_planes * plane_slots; }
    std::int32_t loads() const {
        return divide_up(halo_slots() * step_octets, tile.threads) +
               divide_up(filters() * taps * step_octets, tile.threads);
    }
    std::int64_t shared_bytes() const {
        const std::int32_t factors = halo_slots() * (step_octets + 1) + taps * 8 * step_octets * (tile.lanes + 1);
        return 16 * std::max(factors, slot_subgroups > 0 ? tile.slots * (filters() / 4 + 1) : 0) + 8 * tile.slots +
               1280;
    }
};

/// Gives each subgroup the squarest part of the tile, which loads least.
void divide_among_subgroups(Patch& patch, const MatrixShape& matrix, std::int32_t threads) {
    const std::int32_t subgroups = threads / matrix.subgroup_size;
    std::int32_t least = INT32_MAX;
    for (std::int32_t down = subgroups; down > 0; down /= 2) {
        const std::int32_t across = subgroups / down, loaded = patch.tile.slots / down + patch.filters() / across;
        if (patch.tile.slots % (down * matrix.rows) == 0 && patch.filters() % (across * matrix.columns) == 0 &&
            loaded < least) {
            least = loaded;
            patch.tile.threads = threads;
            patch.slot_subgroups = down;
            patch.filter_subgroups = across;
        }
    }
}

/// With the deepest steps that fit.
std::optional<Patch> patch_of(const Hardware& hardware, const Problem& problem, const Convolution& conv,
                              std::int32_t slots, std::int32_t filters) {
    const auto& [rows, columns] = conv.op.window;
    Patch patch{{problem, conv.op.window, slots, conv.reads_samples ? 0 : overhang(columns), filters / 8}};
    const auto fits = [&] {
        return patch.loads() <= most_loads &&
               patch.shared_bytes() <= hardware.properties.limits.maxComputeSharedMemorySize;
    };
    if (hardware.matrices && problem.outputs[0].dtype == DType::float16) {
        // More threads finish a tile sooner, and fewer load each factor less often. That counts where much is loaded.
        const bool loads_much = rows.stride * columns.stride > 1 || (slots > 64 && filters > 32);
        const std::int32_t most_threads = std::min(loads_much ? 128 : 256, hardware.most_matrix_threads);
        for (std::int32_t threads = group_threads; threads <= most_threads; threads *= 2) {
            divide_among_subgroups(patch, *hardware.matrices, threads);
        }
    }
    patch.plane_slots = slots;
    if (conv.reads_samples) {
        const std::int32_t row_samples = columns.taps * conv.channels[0];
        patch.steps = divide_up(rows.taps, std::max(48 / row_samples, 1));
        patch.step_rows = divide_up(rows.taps, patch.steps);
        patch.step_octets = 2 * divide_up(patch.step_rows * row_samples, 16);
        return fits() ? std::optional(patch) : std::nullopt;
    }
    patch.taps = conv.taps();
    patch.row_planes = std::min(rows.stride, span_of(rows));
    patch.column_planes = std::min(columns.stride, span_of(columns));
    // Rounded, so that layers of other sizes share the pipeline.
    patch.plane_slots += round_up(overhang(rows) * patch.tile.pitch + overhang(columns), patch.row_planes > 1 ? 8 : 32);
    for (patch.step_octets = 16; patch.step_octets >= 2; patch.step_octets /= 2) {
        if ((patch.step_octets < 2 * conv.octets || patch.step_octets == 2) && fits()) {
            patch.steps = divide_up(conv.octets, patch.step_octets);
            return patch;
        }
    }
    return std::nullopt;
}

/// The choice does not depend on the batch, so a layer's pipeline serves any number of streams. Small images get small
/// tiles, to fill the device.
std::optional<Patch> choose_patch(const Hardware& hardware, const Problem& problem, const Convolution& conv) {
    const bool is_large = std::int64_t{conv.output.height} * conv.output.width >= 4096;
    for (std::int32_t widest = is_large || conv.taps() > 1 ? 80 : 128; widest >= 16; widest = widest / 32 * 16) {
        const std::int32_t blocks = divide_up(conv.output.channels, widest);
        const std::int32_t filters = round_up(divide_up(conv.output.channels, blocks), 16);
        for (std::int32_t slots = !is_large ? 64 : filters <= 32 ? 256 : 128; slots >= 64; slots /= 2) {
            if (const std::optional<Patch> patch = patch_of(hardware, problem, conv, slots, filters)) {
                return patch;
            }
        }
    }
    return std::nullopt;
}

WeightLayout layout_of(const Problem& problem, const Convolution& conv, const Patch& patch) {
    const DType type = problem.outputs[0].dtype;
    const std::int32_t step_channels = 8 * patch.step_octets, run = patch.taps * step_channels;
    std::vector<WeightTerm> terms(static_cast<std::size_t>(patch.steps) * run);
    const std::int32_t step_taps = patch.step_rows * conv.op.window.columns.taps;
    for (std::int32_t tap = 0; tap < conv.taps(); ++tap) {
        std::int32_t channel = 0, padded = 0;
        for (const std::int32_t count : conv.channels) {
            for (std::int32_t own = 0; own < count; ++own, ++padded) {
                terms[conv.reads_samples ? tap / step_taps * run + tap % step_taps * count + own
                                         : padded / step_channels * run + tap * step_channels +
                                               padded % step_channels] = {channel++, tap};
            }
            padded = round_up(padded, 8);
        }
    }
    return {type, type, 1, patch.filters(), std::move(terms)};
}

Shader shader_for(const Hardware& hardware, const Convolution& conv, const Patch& patch) {
    const MatrixShape matrix = patch.slot_subgroups > 0 ? hardware.matrices.value_or(MatrixShape()) : MatrixShape();
    const char* of_images = matrix.rows > 0 ? "matrix_patch" : "patch";
    const char* of_picture = matrix.rows > 0 ? "matrix_picture_patch" : "picture_patch";
    return {conv.reads_samples ? of_picture : of_images,
            {patch.filters(), patch.step_octets, patch.row_planes, patch.column_planes, patch.plane_slots, matrix.rows,
             matrix.columns, patch.slot_subgroups, patch.filter_subgroups, conv.reads_samples ? conv.channels[0] : 0,
             patch.step_rows, conv.channels.size() > 1 || !conv.op.images[0].is_identity()},
            static_cast<std::uint32_t>(matrix.subgroup_size)};
}

class PatchPlan final : public VulkanPlan {
public:
    PatchPlan(Device& device, const Problem& problem, const Convolution& conv, const Patch& patch)
        : VulkanPlan(device, problem), conv_(conv), steps_(patch.steps),
          work_(*this, problem, conv.op, patch.tile, shader_for(gpu().hardware, conv, patch)),
          weight_(*this, problem, conv.channels.size(), layout_of(problem, conv, patch)) {}

private:
    void write(Commands& commands, const Inputs& inputs, const Arguments& arguments) const override {
        const void* weights = weight_.address(commands, arguments);
        PictureConvFormula picture{};
        if (conv_.picture) {
            picture = conv_.picture->bind(inputs);
            work_.begin(commands, arguments, {picture.activation}, picture.bias);
        } else if (conv_.plain) {
            const Conv2dOperands& operands = conv_.plain->operands;
            work_.begin(commands, arguments, conv_.plain->epilogue(inputs),
                        operands.bias ? channel_view_of(inputs[operands.bias_index()]) : ImageView());
        }
        commands << weights << steps_ << conv_.channels.size();
        for (const float* values : {picture.gains, picture.offsets}) {
            commands << values[0] << values[1] << values[2];
        }
        for (std::size_t image = 0, end_octet = 0; image < most_images; ++image) {
            const std::int32_t channels = image < conv_.channels.size() ? conv_.channels[image] : 0;
            end_octet += divide_up(channels, 8);
            commands << (channels > 0 ? view_of(inputs[image]) : ImageView()) << channels << end_octet
                     << work_.form_of(image);
        }
        work_.end(commands, arguments);
    }

    Convolution conv_;
    std::int32_t steps_;
    TileWork work_;
    PackedWeight weight_;
};

std::string why_unsuited(const Problem& problem, const Convolution& conv) {
    if (!conv.plain) {
        return has_packed_samples(problem.inputs[0]) ? "" : "needs rows of adjacent samples";
    }
    const Conv2dOperands& operands = conv.plain->operands;
    if (conv.plain->groups > 1 || operands.images > most_images || std::ranges::count(conv.channels, 0) > 0) {
        return "needs one group, and up to 16 images";
    }
    if (!std::ranges::all_of(std::span(problem.inputs).first(operands.images), has_octets) ||
        (operands.residual && !has_octets(problem.inputs.back()))) {
        return "needs images whose pixels are aligned";
    }
    const bool is_dilated = conv.op.window.rows.dilation > 1 || conv.op.window.columns.dilation > 1;
    const auto is_shift = [&](const Upsampling& factors) {
        return factors.is_identity() || (std::has_single_bit<std::uint32_t>(factors.rows) &&
                                         std::has_single_bit<std::uint32_t>(factors.columns) && !is_dilated);
    };
    return std::ranges::all_of(conv.op.images, is_shift) ? "" : "upsamples only by powers of two, without dilation";
}

/// A runner replaces a network's first convolution by the picture's when 8-bit frames first come.
void request_picture_form(Gpu& gpu, const Problem& problem, Convolution conv) {
    if (!conv.plain || conv.plain->groups > 1 || conv.plain->operands.residual || conv.channels.size() > 1 ||
        (conv.channels[0] != 1 && conv.channels[0] != 3) || !gpu.hardware.stores_bytes) {
        return;
    }
    conv.reads_samples = true;
    if (const std::optional<Patch> patch = choose_patch(gpu.hardware, problem, conv)) {
        gpu.pipelines.get(tiled_shader(problem, conv.op, patch->tile, shader_for(gpu.hardware, conv, *patch)));
    }
}

Offer offer(Device& device, const Problem& problem) {
    const Convolution conv(device, problem);
    if (std::string reason = why_not_tiled(problem, conv.op.window); !reason.empty()) {
        return Offer::decline(std::move(reason));
    }
    request_picture_form(gpu_of(device), problem, conv);
    if (std::string reason = why_unsuited(problem, conv); !reason.empty()) {
        return Offer::decline(std::move(reason));
    }
    const std::optional<Patch> patch = choose_patch(gpu_of(device).hardware, problem, conv);
    if (!patch || divide_up(conv.output.channels, patch->filters()) > most_groups ||
        std::int64_t{patch->steps} * patch->taps * patch->step_octets * 16 * (conv.output.channels + 128) > INT32_MAX) {
        return Offer::decline("too large for the device's limits");
    }
    return std::make_shared<PatchPlan>(device, problem, conv, *patch);
}

} // namespace

std::vector<Kernel> patch_kernels() {
    return {{Conv2d::op_name, "patch", offer},
            {UpsampledConv2d::op_name, "patch", offer},
            {detail::PictureConv2d::op_name, "patch", offer}};
}

} // namespace convoy::vulkan
