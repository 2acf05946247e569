#include "reference/calls/dependencies.hpp"

#include <algorithm>

namespace convoy::portable {
namespace {

std::int64_t address_of(const Tensor& tensor) { return reinterpret_cast<std::intptr_t>(tensor.data()); }

/// If memory is cut into rows of `pitch` bytes, the tensor lies in so many columns from that of its first byte.
std::int64_t width_in_rows(const TensorDesc& desc, std::int64_t pitch) {
    std::int64_t width = size_of(desc.dtype);
    for (std::size_t axis = 0; axis < desc.rank(); ++axis) {
        width += (desc.shape[axis] - 1) * (desc.strides[axis] * size_of(desc.dtype) % pitch);
    }
    return width;
}

struct Accesses {
    explicit Accesses(const Arguments& arguments) : read(arguments.inputs), written(arguments.outputs) {
        if (const std::optional<Changes>& changes = arguments.changes) {
            for (const InputMask& input : changes->inputs) {
                read.push_back(input.mask);
            }
            read.push_back(changes->threshold);
            written.insert(written.end(), {changes->output, changes->recomputed});
        }
    }

    bool conflict_with(const Accesses& other) const {
        const auto meet = [](const std::vector<Tensor>& some, const std::vector<Tensor>& others) {
            return std::ranges::find_first_of(some, others, may_overlap) != some.end();
        };
        return meet(written, other.read) || meet(written, other.written) || meet(read, other.written);
    }

    std::vector<Tensor> read, written;
};

} // namespace

bool may_overlap(const Tensor& a, const Tensor& b) {
    if (!a || !b) {
        return false;
    }
    const std::int64_t distance = address_of(b) - address_of(a);
    if (distance >= 0 ? distance >= a.desc().span_bytes() : -distance >= b.desc().span_bytes()) {
        return false;
    }
    return std::ranges::none_of(a.strides(), [&](std::int64_t stride) {
        const std::int64_t pitch = stride * size_of(a.dtype());
        if (pitch == 0) {
            return false;
        }
        const std::int64_t column = (distance % pitch + pitch) % pitch;
        return column >= width_in_rows(a.desc(), pitch) && pitch - column >= width_in_rows(b.desc(), pitch);
    });
}

std::vector<std::vector<std::size_t>> find_dependencies(std::span<const Call> calls) {
    std::vector<Accesses> accesses;
    std::vector<std::vector<std::size_t>> dependencies(calls.size());
    for (std::size_t call = 0; call < calls.size(); ++call) {
        accesses.emplace_back(calls[call].arguments);
        std::vector<bool> is_awaited(call);
        for (std::size_t earlier = call; earlier-- > 0;) {
            if (!is_awaited[earlier]) {
                if (!accesses[call].conflict_with(accesses[earlier])) {
                    continue;
                }
                dependencies[call].push_back(earlier);
            }
            for (const std::size_t indirect : dependencies[earlier]) {
                is_awaited[indirect] = true;
            }
        }
    }
    return dependencies;
}

} // namespace convoy::portable
