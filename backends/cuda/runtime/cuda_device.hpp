#pragma once

#include "cuda/runtime/pinned_uploads.hpp"
#include "cuda/runtime/runtime.hpp"
#include "reference/views/views.hpp"

#include <convoy/core/device.hpp>

namespace convoy::cuda {

#ifdef CONVOY_WITH_HOPPER
inline constexpr bool hopper_is_built = true;
#else
inline constexpr bool hopper_is_built = false;
#endif

/// Makes a GPU the thread's current one for a scope, and then restores the host program's choice.
class DeviceScope {
public:
    explicit DeviceScope(int index);
    ~DeviceScope();
    DeviceScope(const DeviceScope&) = delete;
    DeviceScope& operator=(const DeviceScope&) = delete;

private:
    int index_;
    int previous_ = 0;
};

class CudaDevice final : public Device {
public:
    CudaDevice(int index, const cudaDeviceProp& properties);

    static CudaDevice& of(Device& device) { return dynamic_cast<CudaDevice&>(device); }
    int index() const { return index_; }
    const Hardware& hardware() const { return hardware_; }
    PinnedUploads& uploads() { return uploads_; }

    /// Starts kernels and waits for them, for packing constants when planning.
    void run_now(const std::function<void(const Launch&)>& work);

    std::string description() const override { return description_; }
    std::int64_t pixel_alignment() const override { return 16; }
    Speed speed(const Op& op, Descs inputs, DType dtype, bool allow_tf32) const override;
    std::unique_ptr<Stream> create_stream() override;
    std::unique_ptr<Stream> borrow_stream(void* native_handle) override;

private:
    std::shared_ptr<void> allocate_memory(std::int64_t bytes) override;
    std::shared_ptr<const Recording> make_recording(std::vector<Call> checked_calls) override;
    Speed usual_speed(DType dtype, bool allow_tf32) const;

    int index_;
    std::string description_;
    Hardware hardware_;
    PinnedUploads uploads_;
};

inline const Hardware& hardware_of(Device& device) { return CudaDevice::of(device).hardware(); }

/// The base of this backend's plans. Their kernel table runs offers, and this runs `run`, with the right GPU current.
class CudaPlan : public Plan {
public:
    void execute(Stream& stream, const Arguments& arguments) const final;

    // For the parts that plans are made of.
    using Plan::keep_constant;
    using Plan::reserve_scratch;

protected:
    CudaPlan(Device& device, const Problem& problem) : Plan(device, problem) {}
    virtual void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const = 0;
};

} // namespace convoy::cuda
