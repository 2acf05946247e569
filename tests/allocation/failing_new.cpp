#include "allocation/failing_new.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <limits>
#include <new>

namespace {

constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();
constexpr std::align_val_t plain{alignof(std::max_align_t)};

std::atomic<std::int64_t> successes_left = never;
std::atomic<std::int64_t> live = 0;

void* allocate_or_null(std::size_t bytes, std::align_val_t alignment) {
    void* block = nullptr;
    const auto multiple = static_cast<std::size_t>(std::max(alignment, plain));
    if (successes_left-- == 0 || posix_memalign(&block, multiple, std::max<std::size_t>(bytes, 1)) != 0) {
        return nullptr;
    }
    ++live;
    return block;
}

void* allocate(std::size_t bytes, std::align_val_t alignment) {
    void* block = allocate_or_null(bytes, alignment);
    return block != nullptr ? block : throw std::bad_alloc();
}

void release(void* block) {
    live -= block != nullptr ? 1 : 0;
    std::free(block);
}

} // namespace

// The standard library's other forms call these, but a sanitizer's do not.
// NOLINTBEGIN(readability-named-parameter, readability-inconsistent-declaration-parameter-name)
void* operator new(std::size_t bytes) { return allocate(bytes, plain); }
void* operator new(std::size_t bytes, std::align_val_t alignment) { return allocate(bytes, alignment); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept { return allocate_or_null(bytes, plain); }
void* operator new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t&) noexcept {
    return allocate_or_null(bytes, alignment);
}
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, std::size_t) noexcept { release(block); }
void operator delete(void* block, std::align_val_t) noexcept { release(block); }
void operator delete(void* block, std::size_t, std::align_val_t) noexcept { release(block); }
// NOLINTEND(readability-named-parameter, readability-inconsistent-declaration-parameter-name)

namespace convoy::testing {

FailingAllocation::FailingAllocation(std::int64_t successes) { successes_left = successes; }
FailingAllocation::~FailingAllocation() { successes_left = never; }
bool FailingAllocation::has_failed() { return successes_left < 0; }

std::int64_t live_allocations() { return live; }

} // namespace convoy::testing
