#include "common/recipes.hpp"
#include "cpu/change_kernels.hpp"
#include "cpu/cpu_device.hpp"
#include "cpu/general_plans.hpp"

namespace convoy::cpu {

std::vector<Kernel> kernel_table() {
    using namespace portable;
    return {
        {"conv2d", "general", PixelPlan<ConvRecipe>::offer},
        {"pool2d", "general", PixelPlan<PoolRecipe>::offer},
        {"resample2d", "general", PixelPlan<ResampleRecipe>::offer},
        {"shuffle2d", "general", PixelPlan<ShuffleRecipe>::offer},
        {"concat", "general", PixelPlan<ConcatRecipe>::offer},
        {"binary", "image", PixelPlan<ElementwiseRecipe>::offer},
        {"binary", "general", TaskPlan<ElementwiseTaskRecipe>::offer},
        {"activate", "image", PixelPlan<ElementwiseRecipe>::offer},
        {"activate", "general", TaskPlan<ElementwiseTaskRecipe>::offer},
        {"copy", "image", PixelPlan<ElementwiseRecipe>::offer},
        {"copy", "general", TaskPlan<ElementwiseTaskRecipe>::offer},
        {"detect_changes", "general", offer_detect_changes},
        {"rms_threshold", "general", offer_rms_threshold},
    };
}

} // namespace convoy::cpu
