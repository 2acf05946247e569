#pragma once

#include "support/testing.hpp"

namespace convoy::testing {

/// The tested device, asking for another alignment.
class AlignedDevice final : public Device {
public:
    explicit AlignedDevice(std::int64_t alignment) : Device(test_device()->name(), {}), alignment_(alignment) {
        const std::vector<Kernel>& kernels = test_device()->kernels();
        for (auto kernel = kernels.rbegin(); kernel != kernels.rend(); ++kernel) {
            add_kernel({kernel->op, kernel->name, [offer = kernel->offer](Device&, const Problem& problem) {
                            return offer(*test_device(), problem);
                        }});
        }
    }

    std::string description() const override { return "aligned"; }
    bool is_synchronous() const override { return test_device()->is_synchronous(); }
    std::int64_t pixel_alignment() const override { return alignment_; }
    std::unique_ptr<Stream> create_stream() override { return test_device()->create_stream(); }
    std::unique_ptr<Stream> borrow_stream(void* handle) override { return test_device()->borrow_stream(handle); }

private:
    std::shared_ptr<void> allocate_memory(std::int64_t bytes) override {
        const std::shared_ptr<Buffer> buffer = test_device()->allocate(bytes);
        return {buffer, buffer->handle()};
    }
    std::shared_ptr<const Recording> make_recording(std::vector<Call> calls) override {
        return test_device()->record(std::move(calls));
    }

    std::int64_t alignment_;
};

} // namespace convoy::testing
