// Convoy inside a program that has its own allocator, threads, settings and console.

#include "embedding/c_handles.hpp"

#include <convoy/backends/backends.hpp>

#include <omp.h>
#include <unistd.h>

#include <cfenv>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <thread>

namespace convoy::testing {
namespace {

/// An allocator that counts, and takes its memory from another object of the same device.
struct Heap {
    std::map<void*, std::shared_ptr<Buffer>> live;
    std::int64_t calls = 0;
    std::int64_t most_calls = INT64_MAX;

    convoy_device_options options(std::int64_t threads = 0) {
        return {.threads = threads, .allocate = allocate, .release = release, .context = this};
    }
    static void* allocate(void* context, std::size_t bytes) {
        Heap& heap = *static_cast<Heap*>(context);
        if (++heap.calls > heap.most_calls) {
            return nullptr;
        }
        const auto buffer = test_device()->allocate(bytes);
        return heap.live.emplace(buffer->handle(), buffer).first->first;
    }
    static void release(void* context, void* memory) { CHECK(static_cast<Heap*>(context)->live.erase(memory) == 1); }
};

void play_frames(const convoy_device* device) {
    const auto model = load_c_model(device, {.width = 96, .height = 64});
    const auto runner = create_c_runner(model.get(), {.delta = CONVOY_DELTA_AUTO});
    const HostTensor frame = random_tensor({1, 3, 64, 96}, 1);
    for (int index = 0; index < 4; ++index) {
        infer_in_c(model.get(), runner.get(), dl_tensor(with_patch(frame, index, index, 4, 1)));
    }
}

TEST_CASE("the host's allocator gives a model's memory, and has all of it back" * needs_shared_memory) {
    Heap heap;
    auto model = load_c_model(open_c_device(heap.options()).get(), {.exact = 1});
    auto runner = create_c_runner(model.get(), {.delta = CONVOY_DELTA_LOSSLESS});
    const HostTensor frame = random_tensor(detector_input, 1);
    CHECK(same_bits(infer_in_c(model.get(), runner.get(), dl_tensor(frame)), Runner(exact_detector()).infer(frame)));
    DLTensor output{};
    REQUIRE_OK(convoy_runner_output(runner.get(), 0, 0, &output));
    CHECK(heap.live.contains(output.data));

    const std::int64_t calls = heap.calls;
    for (int index = 0; index < 8; ++index) {
        infer_in_c(model.get(), runner.get(), dl_tensor(with_patch(frame, index, index, 2, 1)));
    }
    CHECK(heap.calls == calls);
    model.reset();
    REQUIRE_OK(convoy_runner_run(runner.get()));
    runner.reset();
    CHECK(heap.live.empty());
}

TEST_CASE("an allocator may refuse at any point" * needs_shared_memory) {
    Heap heap;
    const auto device = open_c_device(heap.options());
    const auto options = sized(convoy_runner_options{.delta = CONVOY_DELTA_LOSSLESS});
    convoy_status status = CONVOY_OUT_OF_MEMORY;
    for (heap.most_calls = 0; status == CONVOY_OUT_OF_MEMORY; ++heap.most_calls) {
        heap.calls = 0;
        convoy_runner* runner = nullptr;
        status = convoy_runner_create(load_c_model(device.get()).get(), &options, &runner);
        CHECK((runner == nullptr) == (heap.calls > heap.most_calls));
        convoy_runner_release(runner);
        CHECK(heap.live.empty());
    }
    CHECK(status == CONVOY_OK);
    CHECK(heap.most_calls > 3);
}

TEST_CASE("an allocator serves one device object, must align, and can be taken away") {
    const auto device = open_device("cpu");
    alignas(scratch_alignment) static char memory[2 * scratch_alignment];
    char* given = memory;
    device->set_allocator([&](std::int64_t /*bytes*/) { return std::shared_ptr<void>(given, [](void*) {}); });
    CHECK(device->allocate(1)->handle() == static_cast<void*>(memory));
    CHECK(open_device("cpu")->allocate(1)->handle() != static_cast<void*>(memory));
    ++given;
    CHECK_ERROR(device->allocate(1), "no multiple of 256");
    device->set_allocator({});
    CHECK(device->allocate(1)->handle() != static_cast<void*>(given));
}

TEST_CASE("a device's thread count holds inside its calls, and the host's outside" * needs_cpu) {
    const auto threads_alive = [] { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); };
    // A new thread has no helpers yet.
    std::thread([&] {
        omp_set_num_threads(3);
        const auto before = threads_alive();
        Heap heap;
        play_frames(open_c_device(heap.options(1)).get());
        CHECK(threads_alive() <= before);
        CHECK(omp_get_max_threads() == 3);
    }).join();
}

std::string global_settings() {
    std::ostringstream settings;
    volatile float tiny = std::numeric_limits<float>::min();
    settings << std::fegetround() << (tiny / 2 > 0) << std::setlocale(LC_ALL, nullptr) << std::locale().name()
             << std::cout.flags() << omp_get_max_threads() << omp_get_dynamic() << omp_get_max_active_levels()
             << std::filesystem::current_path();
    for (const int signal : {SIGINT, SIGTERM, SIGPIPE, SIGCHLD, SIGSEGV, SIGFPE}) {
        struct sigaction action {};
        sigaction(signal, nullptr, &action);
        settings << reinterpret_cast<void*>(action.sa_handler);
    }
    return settings.str();
}

constexpr Needs needs_silence{"CONVOY_VERBOSE unset", [] { return std::getenv("CONVOY_VERBOSE") == nullptr; }};

TEST_CASE("it changes no global setting, and prints nothing" * needs_silence) {
    const std::string before = global_settings();
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> console(std::tmpfile(), std::fclose);
    const auto redirect = [](int output, int errors) {
        std::cout.flush();
        std::fflush(nullptr);
        dup2(output, STDOUT_FILENO);
        dup2(errors, STDERR_FILENO);
    };
    {
        const std::shared_ptr<void> restore(nullptr,
                                            [&, output = dup(STDOUT_FILENO), errors = dup(STDERR_FILENO)](void*) {
                                                redirect(output, errors);
                                                close(output);
                                                close(errors);
                                            });
        redirect(fileno(console.get()), fileno(console.get()));
        const auto device = open_c_device({.threads = 2});
        play_frames(device.get());
        convoy_model* model = nullptr;
        convoy_model_load(device.get(), "missing.onnx", nullptr, &model);
    }
    CHECK(lseek(fileno(console.get()), 0, SEEK_END) == 0);
    CHECK(global_settings() == before);
}

} // namespace
} // namespace convoy::testing
