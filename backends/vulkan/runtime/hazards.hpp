#pragma once

#include "reference/calls/access.hpp"

#include <vector>

namespace convoy::vulkan {

using portable::Access;

/// Sorts work into levels. The dispatches of a level run side by side, and a barrier comes before each level.
class Hazards {
public:
    void clear();
    /// The first level that follows all the noted accesses which conflict with this one.
    std::int32_t level_for(const Access& access) const;
    void note(const Access& access, std::int32_t level);

private:
    std::vector<std::pair<Access, std::int32_t>> noted_;
    std::int32_t floor_ = 0; ///< Above the levels of the accesses that were forgotten.
};

} // namespace convoy::vulkan
