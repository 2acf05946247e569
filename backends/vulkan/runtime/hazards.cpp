#include "vulkan/runtime/hazards.hpp"

#include <algorithm>

namespace convoy::vulkan {

void Hazards::clear() {
    noted_.clear();
    floor_ = 0;
}

std::int32_t Hazards::level_for(const Access& access) const {
    std::int32_t first = floor_;
    for (const auto& [earlier, level] : noted_) {
        first = level >= first && earlier.conflicts_with(access) ? level + 1 : first;
    }
    return first;
}

void Hazards::note(const Access& access, std::int32_t level) {
    // Keeps the time to record linear in the number of calls.
    constexpr std::size_t most_noted = 2048;
    if (noted_.size() == most_noted) {
        for (const auto& forgotten : noted_) {
            floor_ = std::max(floor_, forgotten.second + 1);
        }
        noted_.clear();
    }
    noted_.emplace_back(access, level);
}

} // namespace convoy::vulkan
