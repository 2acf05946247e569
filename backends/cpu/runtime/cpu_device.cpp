#include "cpu/runtime/cpu_device.hpp"

#include "cpu/runtime/usable_cpus.hpp"
#include "cpu/runtime/workers.hpp"
#include "cpu/simd/kernels.hpp"

#include <convoy/core/concurrent_stream.hpp>
#include <convoy/core/error.hpp>

#include <sys/mman.h>

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <new>

namespace convoy::cpu {
namespace {

int default_thread_count() {
    const char* variable = std::getenv("CONVOY_THREADS");
    const std::string_view word = variable != nullptr ? variable : "";
    if (word.empty()) {
        return std::min(usable_cpus(), Threads::most);
    }
    int count = 0;
    const char* end = std::from_chars(word.data(), word.data() + word.size(), count).ptr;
    require(end == word.data() + word.size() && count >= 1 && count <= Threads::most,
            "CONVOY_THREADS is a whole number from 1 to ", Threads::most, ", not '", word, "'");
    return count;
}

/// Does its work as it is enqueued.
class CpuStream final : public ConcurrentStream {
public:
    explicit CpuStream(std::shared_ptr<Device> device) : ConcurrentStream(std::move(device)) {}
    void synchronize() override {}

    int most_jobs() const override { return thread_budget_.size(); }
    void run_jobs(int count, const std::function<void(int)>& job) override {
        thread_budget_.run_jobs(count, Task(&job));
    }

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

    ThreadBudget thread_budget_{device()};
};

class CpuDevice final : public Device {
public:
    CpuDevice() : Device("cpu", kernel_table()) {}

    Threads threads() const { return threads_; }
    void set_threads(Threads threads) {
        threads_ = threads;
        threads_.count = threads.count > 0 ? threads.count : default_thread_count();
    }

    std::string description() const override {
        const simd::Kernels* vectors = simd::kernels();
        return text(threads_.from_openmp ? "OpenMP's" : text(threads_.count), " threads, ",
                    vectors != nullptr ? vectors->instruction_set : "no SIMD");
    }
    bool is_synchronous() const override { return true; }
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
        // A sparse run hops over far more small pages than the processor can keep translations for.
        if (bytes >= huge_page) {
            madvise(memory, static_cast<std::size_t>(bytes / huge_page * huge_page), MADV_HUGEPAGE);
        }
        return {memory, [alignment](void* block) { ::operator delete(block, alignment); }};
    }

    Threads threads_{default_thread_count()};
};

} // namespace

std::shared_ptr<Device> open_device(int index) {
    if (index != 0) {
        fail(ErrorKind::unavailable, "the CPU is one device, number 0");
    }
    return std::make_shared<CpuDevice>();
}

void set_threads(Device& device, Threads threads) {
    if (auto* cpu = dynamic_cast<CpuDevice*>(&device)) {
        cpu->set_threads(threads);
    }
}

Threads threads_of(const Device& device) {
    const auto* cpu = dynamic_cast<const CpuDevice*>(&device);
    return cpu != nullptr ? cpu->threads() : Threads{default_thread_count()};
}

} // namespace convoy::cpu
