#include "boundary.hpp"
#include "tensors.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/backends/threads.hpp>

using namespace convoy;
using namespace convoy::capi;

convoy_status convoy_device_open(const convoy_device_options* options, convoy_device** device) {
    return guarded([&] {
        convoy_device*& result = cleared(device, "device");
        const convoy_device_options given =
            read_options(options, "convoy_device_options", &convoy_device_options::context);
        require((given.allocate == nullptr) == (given.release == nullptr), "`allocate` and `release` go together");
        auto [opened, fallback_reason] = choose_device(given.backend != nullptr ? given.backend : "");
        set_threads(*opened, given.threads);
        if (given.allocate != nullptr) {
            require_addresses(*opened);
            opened->set_allocator([given](std::int64_t bytes) -> std::shared_ptr<void> {
                void* memory = given.allocate(given.context, bytes);
                if (memory == nullptr) {
                    return nullptr;
                }
                return {memory, [given](void* block) { given.release(given.context, block); }};
            });
        }
        result = new convoy_device{std::move(opened), std::move(fallback_reason)};
    });
}

void convoy_device_release(convoy_device* device) { delete device; }

const char* convoy_device_fallback_reason(const convoy_device* device) {
    return device == nullptr || device->fallback_reason.empty() ? nullptr : device->fallback_reason.c_str();
}

convoy_status convoy_device_location(const convoy_device* device, DLDevice* location) {
    return guarded([&] { required(location, "location") = location_of(*required(device, "device").device); });
}
