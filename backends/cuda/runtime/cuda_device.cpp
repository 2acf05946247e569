#include "cuda/runtime/cuda_device.hpp"

#include "cuda/runtime/cuda_backend.hpp"
#include "cuda/runtime/planner.hpp"

#include <convoy/core/backend.hpp>

#include <algorithm>
#include <charconv>
#include <cstdlib>

namespace convoy::cuda {
namespace {

class CudaStream final : public Stream {
public:
    CudaStream(CudaDevice& device, std::shared_ptr<void> handle)
        : Stream(device.shared_from_this()), index_(device.index()), handle_(std::move(handle)) {}

    void* native_handle() const override { return handle_.get(); }

    void synchronize() override {
        const DeviceScope scope(index_);
        check(cudaStreamSynchronize(native(*this)), "finish a stream's work");
    }

    std::unique_ptr<Readback> make_readback(const Tensor& source) override {
        return make_pinned_readback(*this, source);
    }

private:
    static void* address(const Buffer& buffer, std::int64_t offset) {
        return static_cast<std::byte*>(buffer.handle()) + offset;
    }

    void upload(const Buffer& target, std::int64_t offset, const void* source, std::int64_t bytes) override {
        const DeviceScope scope(index_);
        cudaPointerAttributes attributes{};
        check(cudaPointerGetAttributes(&attributes, source), "upload");
        const bool pageable = attributes.type == cudaMemoryTypeUnregistered;
        if (pageable && bytes > PinnedUploads::inline_bytes) {
            CudaDevice::of(device()).uploads().upload(native(*this), address(target, offset), source, bytes);
            return;
        }
        check(cudaMemcpyAsync(address(target, offset), source, bytes, cudaMemcpyHostToDevice, native(*this)), "upload");
        // Pageable memory has been staged by now. Pinned memory is read later, so the caller could not yet reuse it.
        if (!pageable) {
            synchronize();
        }
    }

    void download(const Buffer& source, std::int64_t offset, void* target, std::int64_t bytes) override {
        const DeviceScope scope(index_);
        check(cudaMemcpyAsync(target, address(source, offset), bytes, cudaMemcpyDeviceToHost, native(*this)),
              "download");
        synchronize();
    }

    void fill(const Buffer& target, std::int64_t offset, std::uint8_t byte, std::int64_t bytes) override {
        const DeviceScope scope(index_);
        check(cudaMemsetAsync(address(target, offset), byte, bytes, native(*this)), "fill a buffer");
    }

    int index_;
    std::shared_ptr<void> handle_;
};

[[noreturn]] void fail_to_count_devices(cudaError_t status) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    cudaGetLastError();
    if (status == cudaErrorStubLibrary || (status == cudaErrorInsufficientDriver && driver == 0)) {
        fail(ErrorKind::unavailable, "no NVIDIA driver is installed");
    }
    if (status == cudaErrorNoDevice) {
        fail(ErrorKind::unavailable, cudaGetErrorString(status));
    }
    throw BrokenDevice(status == cudaErrorInsufficientDriver ? text("the NVIDIA driver is for CUDA ", driver / 1000,
                                                                    " and this build needs ", CUDART_VERSION / 1000)
                                                             : cudaGetErrorString(status));
}

/// `CONVOY_CUDA_PORTABLE` has a large card run what a smaller one would, for tests and timings.
void apply_portable_limit(Hardware& hardware) {
    const char* variable = std::getenv("CONVOY_CUDA_PORTABLE");
    const std::string_view word = variable != nullptr ? variable : "";
    if (word.empty()) {
        return;
    }
    constexpr int least_kib = 64;
    int kib = 0;
    const char* end = std::from_chars(word.data(), word.data() + word.size(), kib).ptr;
    require(end == word.data() + word.size() && kib >= least_kib,
            "CONVOY_CUDA_PORTABLE is a block's shared memory in KiB, from ", least_kib, " on, not '", word, "'");
    hardware.hopper = false;
    hardware.shared_bytes_per_block = std::min(hardware.shared_bytes_per_block >> 10, kib) << 10;
}

} // namespace

DeviceScope::DeviceScope(int index) : index_(index) {
    check(cudaGetDevice(&previous_), "find the current GPU");
    if (previous_ != index_) {
        check(cudaSetDevice(index_), "select a GPU");
    }
}

DeviceScope::~DeviceScope() {
    if (previous_ != index_) {
        cudaSetDevice(previous_);
    }
}

CudaDevice::CudaDevice(int index, const cudaDeviceProp& properties)
    : Device(text("cuda:", index), kernels_on(index)), index_(index),
      description_(text(&properties.name[0], ", sm_", properties.major, properties.minor, ", ",
                        properties.totalGlobalMem >> 20, " MiB")) {
    const DeviceScope scope(index);
    hardware_ = {.multiprocessors = properties.multiProcessorCount,
                 .shared_bytes_per_block = static_cast<int>(properties.sharedMemPerBlockOptin),
                 .architecture = code_architecture()};
    hardware_.hopper = hopper_is_built && properties.major == 9 && hardware_.architecture == 90;
    apply_portable_limit(hardware_);
    // Asking for a clock takes 0.4 ms, under a lock that all processes share, so it is asked for once.
    const auto kilohertz = [&](cudaDeviceAttr clock) {
        int value = 0;
        check(cudaDeviceGetAttribute(&value, clock, index), "query the GPU");
        return value;
    };
    peaks_ = peaks_of(properties, kilohertz(cudaDevAttrClockRate), kilohertz(cudaDevAttrMemoryClockRate));
}

std::unique_ptr<Stream> CudaDevice::create_stream() {
    const DeviceScope scope(index_);
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    return std::make_unique<CudaStream>(*this, std::shared_ptr<void>(stream, cudaStreamDestroy));
}

std::unique_ptr<Stream> CudaDevice::borrow_stream(void* native_handle) {
    return std::make_unique<CudaStream>(*this, std::shared_ptr<void>(std::shared_ptr<void>(), native_handle));
}

std::shared_ptr<void> CudaDevice::allocate_memory(std::int64_t bytes) {
    const DeviceScope scope(index_);
    void* memory = nullptr;
    check(cudaMalloc(&memory, round_up(bytes, pixel_alignment())), text("allocate ", bytes, " bytes").c_str());
    return {memory, cudaFree};
}

std::shared_ptr<Device> open_device(int index) {
    int count = 0;
    if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
        fail_to_count_devices(status);
    }
    if (index >= count) {
        fail(ErrorKind::unavailable, "there is no GPU ", index, " among the ", count, " here");
    }
    try {
        cudaDeviceProp properties{};
        check(cudaGetDeviceProperties(&properties, index), "query the GPU");
        return std::make_shared<CudaDevice>(index, properties);
    } catch (const Error& error) {
        throw BrokenDevice(error.what());
    }
}

} // namespace convoy::cuda
