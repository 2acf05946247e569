#pragma once

#include <convoy/core/tensor.hpp>

#include <vector>

namespace convoy::vulkan {

/// The bytes that a tensor may touch: runs of `width` that start at multiples of `pitch`, between two addresses. So the
/// channel slices of one image do not overlap.
struct Access {
    Access(const void* address, std::int64_t bytes, bool is_write);
    Access(const Tensor& tensor, bool is_write);

    bool conflicts_with(const Access& other) const;

    std::int64_t first, end, pitch = 0, width = 0;
    bool writes;
};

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
