#include "reference/calls/access.hpp"

#include <numeric>

namespace convoy::portable {

Access::Access(const void* address, std::int64_t bytes, bool is_write)
    : first(reinterpret_cast<std::intptr_t>(address)), end(first + bytes), writes(is_write) {}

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

std::vector<std::pair<Tensor, bool>> used_tensors(const Arguments& arguments) {
    std::vector<std::pair<Tensor, bool>> used;
    const auto add = [&](const std::vector<Tensor>& tensors, bool writes) {
        for (const Tensor& tensor : tensors) {
            if (tensor && tensor.desc().elements() > 0) {
                used.emplace_back(tensor, writes);
            }
        }
    };
    add(arguments.inputs, false);
    add(arguments.outputs, true);
    if (const std::optional<Changes>& changes = arguments.changes) {
        for (const InputMask& input : changes->inputs) {
            add({input.mask}, false);
        }
        add({changes->threshold}, false);
        add({changes->output, changes->recomputed}, true);
    }
    return used;
}

} // namespace convoy::portable
