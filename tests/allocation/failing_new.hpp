#pragma once

#include <cstdint>

namespace convoy::testing {

/// While it lives, the allocation that follows so many others fails. Those after it succeed.
class FailingAllocation {
public:
    explicit FailingAllocation(std::int64_t successes);
    ~FailingAllocation();
    FailingAllocation(const FailingAllocation&) = delete;
    FailingAllocation& operator=(const FailingAllocation&) = delete;

    static bool has_failed();
};

/// Blocks from operator new that are not yet deleted.
std::int64_t live_allocations();

} // namespace convoy::testing
