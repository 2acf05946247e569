#pragma once

#include "cuda/runtime/cuda_speed.hpp"
#include "cuda/runtime/pinned_uploads.hpp"

#include <convoy/core/device.hpp>
#include <convoy/core/readback.hpp>

namespace convoy::cuda {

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

/// Lets this thread allocate and upload while the host program captures a graph on a stream of its own.
class BesideCapture {
public:
    BesideCapture() { check(cudaThreadExchangeStreamCaptureMode(&mode_), "work beside a graph's capture"); }
    ~BesideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
    BesideCapture(const BesideCapture&) = delete;
    BesideCapture& operator=(const BesideCapture&) = delete;

private:
    cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

class CudaDevice final : public Device {
public:
    CudaDevice(int index, const cudaDeviceProp& properties);

    static CudaDevice& of(Device& device) { return dynamic_cast<CudaDevice&>(device); }
    int index() const { return index_; }
    const Hardware& hardware() const { return hardware_; }
    PinnedUploads& uploads() { return uploads_; }

    std::string description() const override { return description_; }
    std::int64_t pixel_alignment() const override { return 16; }
    Speed speed(const Op& op, Descs inputs, DType dtype, bool allow_tf32) const override {
        return speed_on(hardware_, peaks_, op, inputs, dtype, allow_tf32);
    }
    std::unique_ptr<Stream> create_stream() override;
    std::unique_ptr<Stream> borrow_stream(void* native_handle) override;

private:
    std::shared_ptr<void> allocate_memory(std::int64_t bytes) override;
    std::shared_ptr<const Recording> make_recording(std::vector<Call> checked_calls) override;

    int index_;
    std::string description_;
    Hardware hardware_;
    Peaks peaks_;
    PinnedUploads uploads_;
};

inline cudaStream_t native(const Stream& stream) { return static_cast<cudaStream_t>(stream.native_handle()); }

/// Copies to pinned memory, and waits on an event.
std::unique_ptr<Readback> make_pinned_readback(Stream& stream, const Tensor& source);

} // namespace convoy::cuda
