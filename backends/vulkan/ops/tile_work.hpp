#pragma once

#include "reference/conv/upsampled_formula.hpp"
#include "reference/images/builders.hpp"
#include "vulkan/ops/pixel_work.hpp"

namespace convoy::vulkan {

/// The windows of an op that runs on shaders/sparse/tile_driver.glsl, and what follows them.
struct TiledOp {
    Window window;
    std::vector<Upsampling> images = {{}}; ///< For the first inputs. The windows lie over those.
    ActivationKind activation = ActivationKind::identity, residual_activation = ActivationKind::identity;
};

TiledOp tiled_op_of(const ConvLayout& conv, std::vector<Upsampling> images);

/// What one workgroup computes.
struct TileShape {
    /// Finds the rows and columns that cover an image best. Each row is followed by `spare_slots`.
    TileShape(const Problem& problem, const Window& window, std::int32_t slot_count, std::int32_t spare_slots,
              std::int32_t octets);

    std::int32_t slots, lanes; ///< A lane is an octet of channels.
    std::int32_t rows = 1, columns = 1, pitch = 1;
    std::int32_t threads = group_threads;

    std::int32_t passes() const { return divide_up(slots, threads / lanes); }
};

inline std::int32_t span_of(const WindowAxis& axis) { return (axis.taps - 1) * axis.dilation + 1; }

/// Whether it is an image of 16 bits in which each octet of channels is one load, if its address is aligned.
bool has_octets(const TensorDesc& desc);
/// Empty if the driver takes these windows and this output.
std::string why_not_tiled(const Problem& problem, const Window& window);

/// Puts the constants of shaders/sparse/tiling.glsl before the shader's own.
Shader tiled_shader(const Problem& problem, const TiledOp& op, const TileShape& shape, Shader own,
                    bool is_aligned = true);

/// The tiles that a call computes: all of them, or in a sparse call those that its groups find dirty.
class TileWork {
public:
    TileWork(VulkanPlan& plan, const Problem& problem, TiledOp op, const TileShape& shape, const Shader& own);

    /// Adds the dispatch, with its `TILE_PARAMETERS`. The shader's own follow, and then `end`.
    Commands& begin(Commands& commands, const Arguments& arguments, const ConvEpilogue& epilogue,
                    const ImageView& bias) const;
    void end(Commands& commands, const Arguments& arguments) const;
    /// The `form` of the shaders' `InputMask`.
    std::int32_t form_of(std::size_t input) const;

private:
    TiledOp op_;
    TileShape shape_;
    ImageSize size_;
    Gpu& gpu_;
    Pipeline pipeline_, clearer_;
    Shader misaligned_; ///< Few callers need it, so it is compiled for the first that does.
};

} // namespace convoy::vulkan
