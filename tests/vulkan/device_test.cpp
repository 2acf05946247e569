#include "replaced.hpp"
#include "support/testing.hpp"
#include "vulkan/runtime/memory.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>
#include <convoy/core/readback.hpp>
#include <convoy/ops/conv2d_backward.hpp>
#include <convoy/ops/elementwise.hpp>
#include <convoy/ops/functions.hpp>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <thread>

namespace convoy::testing {
namespace {

using vulkan::vk;

// These tests replace the driver's functions, so they would crash on another backend's device.
[[maybe_unused]] const bool on_vulkan = [] {
    const char* named = std::getenv("CONVOY_BACKEND");
    return (named != nullptr && std::string_view(named).starts_with("vulkan")) ||
           setenv("CONVOY_BACKEND", "vulkan", 1) == 0;
}();

std::optional<ErrorKind> kind_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const Error& error) {
        return error.kind();
    }
    return std::nullopt;
}

HostTensor counting(const Shape& shape, float first = 0) {
    HostTensor values(DType::float32, shape);
    std::iota(values.floats().begin(), values.floats().end(), first);
    return values;
}

bool same(const HostTensor& a, const HostTensor& b) { return std::ranges::equal(a.floats(), b.floats()); }

Call adding_one(const Tensor& input, const Tensor& output) {
    return prepare(Activate({ActivationKind::affine, 1, 1}), {input}, {output});
}

bool adds_one(Device& device, const Shape& shape) {
    const Tensor input = device.upload(counting(shape)), output = device.empty(input.desc());
    const auto stream = device.create_stream();
    stream->replay(*device.record({adding_one(input, output)}));
    return same(stream->read(output), counting(shape, 1));
}

VkResult refuse_to_submit(VkQueue, std::uint32_t, const VkSubmitInfo*, VkFence) {
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

// The validation layers must report this, or their silence elsewhere proves nothing. The device never runs it.
TEST_CASE("a call is recorded without its barriers" * doctest::test_suite("hazard") * doctest::skip()) {
    const Tensor input = test_device()->upload(counting({3})), output = test_device()->empty(input.desc());
    const Call call = adding_one(input, output);
    const Replaced barrier(vk().CmdPipelineBarrier, [](auto...) {});
    const Replaced submit(vk().QueueSubmit, refuse_to_submit);
    CHECK(kind_of([&] { test_device()->create_stream()->enqueue(call); }) == ErrorKind::out_of_memory);
}

TEST_CASE("Vulkan runs only when it is named") {
    CHECK_FALSE(open_device("auto")->name().starts_with("vulkan"));
    CHECK_ERROR(open_device("vulkan:63"), "there is no Vulkan device 63");
}

TEST_CASE("what Vulkan cannot do is refused with the reason") {
    Device& device = *test_device();
    const auto plan = [&](DType dtype, const Shape& shape, Mode mode) {
        const TensorDesc desc = TensorDesc::contiguous(dtype, shape);
        return device.plan(Copy(), {desc}, {desc}, {mode});
    };
    CHECK_ERROR(plan(DType::float32, {4}, Mode::exact), "no exact mode");
    CHECK_ERROR(plan(DType::float64, {4}, Mode::fast), "no float64");
    CHECK_ERROR(plan(DType::float32, {1 << 29}, Mode::fast), "under 2 GiB");

    const Tensor image = device.zeros(TensorDesc::contiguous(DType::float32, {1, 1, 1, 1}));
    CHECK_ERROR(cat_conv2d_backward(image, {image}, image), "no backward passes");

    float on_host = 0;
    const Tensor foreign(device.borrow(&on_host, sizeof on_host), image.desc());
    CHECK_ERROR(device.create_stream()->enqueue(adding_one(image, foreign)), "only memory that it allocated");
    CHECK_ERROR(device.create_stream()->read(foreign), "only memory that it allocated");
    CHECK_ERROR(device.borrow_stream(&on_host), "the caller's queue");
}

TEST_CASE("fills of any range leave the bytes around it") {
    const Tensor bytes = test_device()->empty(TensorDesc::contiguous(DType::uint8, {16}));
    const auto stream = test_device()->create_stream();
    for (std::int64_t first = 0; first < 5; ++first) {
        for (std::int64_t count = 1; count < 11; ++count) {
            stream->fill_span(bytes, 1);
            stream->fill_span(bytes.slice(0, first, count), 2);
            const HostTensor found = stream->read(bytes);
            for (std::int64_t index = 0; index < 16; ++index) {
                REQUIRE(found.get(index) == (index >= first && index < first + count ? 2 : 1));
            }
        }
    }
}

TEST_CASE("thousands of tensors take few allocations, and never overlap") {
    static const PFN_vkAllocateMemory real = vk().AllocateMemory;
    static int allocations = 0;
    const Replaced counted(vk().AllocateMemory, [](VkDevice device, const VkMemoryAllocateInfo* info,
                                                   const VkAllocationCallbacks* host, VkDeviceMemory* memory) {
        ++allocations;
        return real(device, info, host, memory);
    });
    std::vector<std::shared_ptr<Buffer>> buffers(5000);
    for (std::size_t turn = 0; turn < 8 * buffers.size(); ++turn) {
        buffers[turn * 7919 % buffers.size()] = test_device()->allocate(static_cast<std::int64_t>(turn * 613 % 20011));
    }
    CHECK(allocations <= 3);
    std::ranges::sort(buffers, {}, [](const auto& buffer) { return buffer->handle(); });
    CHECK(std::ranges::adjacent_find(buffers, [](const auto& low, const auto& high) {
              return static_cast<char*>(low->handle()) + low->bytes() > high->handle();
          }) == buffers.end());
}

TEST_CASE("no more allocations are made than the device allows") {
    vulkan::Hardware hardware(0);
    hardware.properties.limits.maxMemoryAllocationCount = 2;
    const auto block = [&] { return std::make_unique<vulkan::Block>(hardware, 256, vulkan::Block::Side::device); };
    auto first = block(), second = block();
    CHECK_ERROR(block(), "only 2 allocations");
    first.reset();
    CHECK_NOTHROW(block());
}

TEST_CASE("work of more groups than a dispatch may have, and transfers of several pieces") {
    CHECK(adds_one(*test_device(), {65536 * 128 + 5}));
}

TEST_CASE("threads share the device, each with its own stream") {
    std::vector<int> right(3);
    {
        std::vector<std::jthread> threads;
        threads.reserve(right.size());
        for (int& count : right) {
            threads.emplace_back([&count] {
                for (std::int64_t size = 1; size <= 20; ++size) {
                    count += adds_one(*open_device(), {1, size, 3, 5}) ? 1 : 0;
                }
            });
        }
    }
    CHECK(right == std::vector{20, 20, 20});
}

TEST_CASE("a readback has the values of its place in the stream") {
    const Tensor tensor = test_device()->upload(counting({5}));
    const auto stream = test_device()->create_stream();
    const auto readback = Readback::create(*stream, tensor);
    readback->start();
    stream->fill_span(tensor, 0);
    CHECK(std::memcmp(readback->wait(), counting({5}).data(), 20) == 0);
}

TEST_CASE("running out of memory is an error that leaves the device usable") {
    Device& device = *test_device();
    const Tensor input = device.upload(counting({3})), output = device.empty(input.desc());
    const Call call = adding_one(input, output);
    {
        const Replaced memory(vk().AllocateMemory,
                              [](VkDevice, const VkMemoryAllocateInfo*, const VkAllocationCallbacks*, VkDeviceMemory*) {
                                  return VK_ERROR_OUT_OF_DEVICE_MEMORY;
                              });
        CHECK(kind_of([&] { device.allocate(64 << 20); }) == ErrorKind::out_of_memory);
        CHECK(kind_of([&] { device.record({call}); }) == ErrorKind::out_of_memory);
    }
    {
        const Replaced submit(vk().QueueSubmit, refuse_to_submit);
        CHECK(kind_of([&] { device.create_stream()->enqueue(call); }) == ErrorKind::out_of_memory);
    }
    CHECK(adds_one(device, {7}));
}

TEST_CASE("a recording is not freed until a wait for its work has succeeded") {
    const Tensor input = test_device()->upload(counting({3})), output = test_device()->empty(input.desc());
    const auto stream = test_device()->create_stream();
    auto recording = test_device()->record({adding_one(input, output)});
    stream->replay(*recording);
    static const PFN_vkWaitSemaphores real = vk().WaitSemaphores;
    static int waits = 0;
    const Replaced wait(vk().WaitSemaphores, [](VkDevice device, const VkSemaphoreWaitInfo* info, std::uint64_t limit) {
        return ++waits <= 2 ? VK_ERROR_OUT_OF_HOST_MEMORY : real(device, info, limit);
    });
    recording.reset();
    CHECK(waits >= 3);
    CHECK(same(stream->read(output), counting({3}, 1)));
}

// In a run of its own, since the device stays lost.
TEST_CASE("a lost device fails every later call, and what it held can be released" * doctest::test_suite("lost") *
          doctest::skip()) {
    Device& device = *test_device();
    const Tensor input = device.upload(counting({3})), output = device.empty(input.desc());
    const Call call = adding_one(input, output);
    const auto recording = device.record({call});
    const auto stream = device.create_stream();
    stream->replay(*recording);
    stream->synchronize();
    {
        const Replaced wait(vk().WaitSemaphores,
                            [](VkDevice, const VkSemaphoreWaitInfo*, std::uint64_t) { return VK_ERROR_DEVICE_LOST; });
        CHECK_ERROR(stream->synchronize(), "the Vulkan device was lost");
    }
    CHECK(kind_of([&] { stream->synchronize(); }) == ErrorKind::device_failure);
    CHECK(kind_of([&] { stream->enqueue(call); }) == ErrorKind::device_failure);
    CHECK(kind_of([&] { stream->replay(*recording); }) == ErrorKind::device_failure);
    CHECK(kind_of([&] { stream->read(output); }) == ErrorKind::device_failure);
    CHECK(adds_one(*open_device("cpu"), {7}));
}

} // namespace
} // namespace convoy::testing
