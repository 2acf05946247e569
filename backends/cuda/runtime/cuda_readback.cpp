#include "cuda/runtime/cuda_device.hpp"

namespace convoy::cuda {
namespace {

class PinnedReadback final : public Readback {
public:
    PinnedReadback(Stream& stream, Tensor source)
        : index_(CudaDevice::of(stream.device()).index()), stream_(native(stream)), source_(std::move(source)),
          bytes_(source_.desc().span_bytes()) {
        const DeviceScope scope(index_);
        void* memory = nullptr;
        check(cudaMallocHost(&memory, bytes_), "allocate pinned memory");
        memory_.reset(memory, cudaFreeHost);
        cudaEvent_t event = nullptr;
        check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
        event_.reset(event, [](cudaEvent_t last) {
            cudaEventSynchronize(last); // The memory is freed next.
            cudaEventDestroy(last);
        });
    }

    void start() override {
        const DeviceScope scope(index_);
        check(cudaMemcpyAsync(memory_.get(), source_.data(), bytes_, cudaMemcpyDeviceToHost, stream_), "download");
        check(cudaEventRecord(event_.get(), stream_), "record an event");
    }

    const void* wait() override {
        check(cudaEventSynchronize(event_.get()), "finish a download");
        return memory_.get();
    }

private:
    int index_;
    cudaStream_t stream_;
    Tensor source_;
    std::int64_t bytes_;
    std::shared_ptr<void> memory_;
    std::shared_ptr<std::remove_pointer_t<cudaEvent_t>> event_;
};

} // namespace

std::unique_ptr<Readback> make_pinned_readback(Stream& stream, const Tensor& source) {
    return std::make_unique<PinnedReadback>(stream, source);
}

} // namespace convoy::cuda
