#include "vulkan/runtime/hazards.hpp"

#include "vulkan/runtime/memory.hpp"

#include <algorithm>
#include <numeric>

namespace convoy::vulkan {

Access::Access(const void* address, std::int64_t bytes, bool is_write)
    : first(static_cast<std::int64_t>(number_of(address))), end(first + bytes), writes(is_write) {}

Access::Access(const Tensor& tensor, bool is_write) : Access(tensor.data(), tensor.desc().span_bytes(), is_write) {
    const TensorDesc& desc = tensor.desc();
    const std::int64_t element = size_of(desc.dtype);
    width = element;
    for (std::size_t axis = 0; axis < desc.shape.size(); ++axis) {
        if (desc.strides[axis] == 1) {
            width += (desc.shape[axis] - 1) * element;
        } else if (desc.shape[axis] > 1) {
            pitch = std::gcd(pitch, desc.strides[axis] * element);
        }
    }
}

bool Access::conflicts_with(const Access& other) const {
    if (!(writes || other.writes) || end <= other.first || other.end <= first) {
        return false;
    }
    if (pitch == 0 || pitch != other.pitch) {
        return true;
    }
    const std::int64_t apart = ((other.first - first) % pitch + pitch) % pitch;
    return apart < width || apart + other.width > pitch;
}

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
