#include "cpu/cpu_device.hpp"

#include "cpu/simd/kernels.hpp"

#include <convoy/core/error.hpp>

#include <omp.h>
#if __has_include(<sys/mman.h>)
#include <sys/mman.h>
#endif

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

    std::string description() const override {
        const simd::Kernels* vectors = simd::kernels();
        return text(omp_get_max_threads(), " threads, ", vectors != nullptr ? vectors->instruction_set : "no SIMD");
    }
    std::unique_ptr<Stream> create_stream() override { return std::make_unique<CpuStream>(shared_from_this()); }
    std::unique_ptr<Stream> borrow_stream(void* native_handle) override {
        require(native_handle == nullptr, "the cpu backend has no native streams");
        return create_stream();
    }

private:
    std::shared_ptr<void> allocate_memory(std::int64_t bytes) override {
        constexpr std::int64_t huge_page = 2 << 20;
        const auto alignment = static_cast<std::align_val_t>(bytes >= huge_page ? huge_page : scratch_alignment);
        void* memory = ::operator new(static_cast<std::size_t>(bytes), alignment, std::nothrow);
        if (memory == nullptr) {
            fail(ErrorKind::out_of_memory, "cpu: cannot allocate ", bytes, " bytes");
        }
#ifdef MADV_HUGEPAGE
        // A sparse run hops over far more small pages than the processor can keep translations for.
        if (bytes >= huge_page) {
            madvise(memory, static_cast<std::size_t>(bytes / huge_page * huge_page), MADV_HUGEPAGE);
        }
#endif
        return {memory, [alignment](void* block) { ::operator delete(block, alignment); }};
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
