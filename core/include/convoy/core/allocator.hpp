#pragma once

#include <convoy/core/device.hpp>

namespace convoy {

/// Gives that many bytes of a device's memory, ready for any stream and aligned to `scratch_alignment`; or null. Any
/// thread may call it. On a GPU, the deleter must keep the memory from other use until the work already enqueued is
/// done.
using Allocator = std::function<std::shared_ptr<void>(std::int64_t bytes)>;

/// From now on, this device object takes all of its buffers from the host program. An empty function undoes that.
/// It is for backends that have addresses.
void set_allocator(Device& device, Allocator allocator);

} // namespace convoy
