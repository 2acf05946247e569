#pragma once

#include <convoy/core/tensor.hpp>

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

} // namespace convoy::portable
