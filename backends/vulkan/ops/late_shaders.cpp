#include "vulkan/runtime/vulkan_device.hpp"

namespace convoy::vulkan {

void request_late_shaders(Gpu& gpu) {
    std::vector<Shader> shaders = {{"strided", {0}}, {"elementwise", {0}}, {"preprocess"}, {"mark_changes"},
                                   {"picture_conv"}, {"work_list"},        {"boxes"},      {"cells", {0}},
                                   {"cells", {1}},   {"strided", {2}},     {"mask_logits"}};
    if (gpu.hardware.rounds_to_nearest) {
        shaders.push_back({"exact_preprocess"});
    }
    if (gpu.hardware.stores_bytes) {
        shaders.push_back({"sample_preprocess"});
        for (const std::int32_t channels : {1, 3}) {
            shaders.push_back({"mark_changes", {channels}});
            shaders.push_back({"sample_changes", {channels}});
        }
    }
    if (gpu.hardware.stores_bytes && gpu.hardware.rounds_to_nearest) {
        shaders.push_back({"exact_sample_preprocess"});
    }
    for (const Shader& shader : shaders) {
        gpu.pipelines.get(shader);
    }
}

} // namespace convoy::vulkan
