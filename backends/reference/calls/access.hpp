#pragma once

#include <convoy/core/plan.hpp>

namespace convoy::portable {

/// The bytes that a tensor may touch: runs of `width` that start at multiples of `pitch`, between two addresses. So the
/// channel slices of one image do not overlap. It is for backends that have addresses.
struct Access {
    Access(const void* address, std::int64_t bytes, bool is_write);
    Access(const Tensor& tensor, bool is_write);

    bool conflicts_with(const Access& other) const;

    std::int64_t first, end, pitch = 0, width = 0;
    bool writes;
};

/// The tensors that a call uses, but for its scratch, and whether it writes each.
std::vector<std::pair<Tensor, bool>> used_tensors(const Arguments& arguments);

} // namespace convoy::portable
