#include "cpu/cpu_device.hpp"

#include <convoy/core/error.hpp>

#include <omp.h>

#include <cstring>
#include <new>

namespace convoy::cpu {
namespace {

/// Does its work as it is enqueued.
class CpuStream final : public Stream {
public:
    explicit CpuStream(std::shared_ptr<Device> device) : Stream(std::move(device)) {}
    void synchronize() override {}

private:
    static std::byte* address(const Buffer& buffer, std::int64_t offset) {
        return static_cast<std::byte*>(buffer.handle()) + offset;
    }
    void upload(const Buffer& target, std::int64_t offset, const void* source, std::int64_t bytes) override {
        std::memcpy(address(target, offset), source, bytes);
    }
    void download(const Buffer& source, std::int64_t offset, void* target, std::int64_t bytes) override {
        std::memcpy(target, address(source, offset), bytes);
    }
    void fill(const Buffer& target, std::int64_t offset, std::uint8_t byte, std::int64_t bytes) override {
        std::memset(address(target, offset), byte, bytes);
    }
};

class CpuDevice final : public Device {
public:
    CpuDevice() : Device("cpu", kernel_table()) {}

    std::string description() const override { return text(omp_get_max_threads(), " threads"); }
    std::unique_ptr<Stream> create_stream() override { return std::make_unique<CpuStream>(shared_from_this()); }
    std::unique_ptr<Stream> borrow_stream(void* native_handle) override {
        require(native_handle == nullptr, "the cpu backend has no native streams");
        return create_stream();
    }

private:
    std::shared_ptr<void> allocate_memory(std::int64_t bytes) override {
        static constexpr std::align_val_t alignment{scratch_alignment};
        void* memory = ::operator new(static_cast<std::size_t>(bytes), alignment, std::nothrow);
        if (memory == nullptr) {
            fail(ErrorKind::out_of_memory, "cpu: cannot allocate ", bytes, " bytes");
        }
        return {memory, [](void* block) { ::operator delete(block, alignment); }};
    }
};

} // namespace

std::shared_ptr<Device> open_device(int index) {
    if (index != 0) {
        fail(ErrorKind::unavailable, "the CPU is one device, number 0");
    }
    return std::make_shared<CpuDevice>();
}

} // namespace convoy::cpu
