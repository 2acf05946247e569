#pragma once

#include <cstdint>

namespace convoy::net {

/// A limit on the values that a small file can make a reader compute. A fuzzer's build shrinks it, so that any slow or
/// large run shows work that no limit counts.
constexpr std::int64_t budget(std::int64_t values) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    return values >> 13;
#else
    return values;
#endif
}

} // namespace convoy::net
