// Plans with the same weights in the same layout hold one packed copy of them.

#include "net/frames.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>

#include <atomic>
#include <future>

namespace convoy::testing {
namespace {

constexpr std::int64_t channels = 128;
constexpr std::int64_t weight_bytes = channels * channels * 9 * 4;
constexpr Needs needs_allocator{"a backend that takes an allocator",
                                [] { return !test_device()->name().starts_with("vulkan"); }};

HostTensor weight_of(unsigned seed) { return random_tensor({channels, channels, 3, 3}, seed, -0.1F, 0.1F); }

Network network_of(const std::shared_ptr<Device>& device, const HostTensor& weight, std::int64_t side = 16,
                   const HostTensor& bias = {}) {
    Graph graph;
    graph.output("y", graph.conv2d("conv", graph.input("x", {1, channels, side, side}), weight, bias, {.padding = 1}));
    return {device, std::move(graph)};
}

/// Leaves the network with its plans, and nothing else on the device.
std::vector<HostTensor> run_once(const Network& network, const RunnerOptions& options = {}) {
    Runner runner(network, options);
    for (std::size_t stream = 0; stream < runner.stream_count(); ++stream) {
        runner.stream(stream).upload(random_tensor(input_shape(network.model()), 1, 0, 1));
    }
    runner.run();
    return runner.outputs();
}

/// Another object of the tested device, which counts the bytes that it holds.
struct CountingDevice {
    CountingDevice() {
        device->set_allocator([this](std::int64_t bytes) -> std::shared_ptr<void> {
            if (bytes > largest_allowed) {
                return nullptr;
            }
            const std::shared_ptr<Buffer> buffer = test_device()->allocate(bytes);
            live_bytes += bytes;
            return {buffer->handle(), [this, buffer](void*) { live_bytes -= buffer->bytes(); }};
        });
    }

    /// Tables and padding come to less than a copy.
    std::int64_t copies() const { return live_bytes / weight_bytes; }

    std::atomic<std::int64_t> live_bytes = 0;
    std::int64_t largest_allowed = INT64_MAX;
    std::shared_ptr<Device> device = open_device(test_device()->name());
};

} // namespace

// A GPU chooses its kernel, and so the layout, by the size and by the path.
TEST_CASE("Dense and sparse runners, stream counts and sizes hold one copy of the weights" * needs_cpu) {
    const CountingDevice counting;
    const Network small = network_of(counting.device, weight_of(1)),
                  large = network_of(counting.device, weight_of(1), 24);
    for (const Network& network : {small, large}) {
        for (const std::size_t streams : {1, 3}) {
            run_once(network, {.streams = streams});
            run_once(network, {.rule = ChangeRule::lossless().without_back_off(), .streams = streams});
            CHECK(counting.copies() == 1);
        }
    }
}

TEST_CASE("A model that is loaded twice holds one copy of its weights, until its last plan goes" * needs_allocator) {
    const CountingDevice counting;
    std::optional first = network_of(counting.device, weight_of(1)), second = network_of(counting.device, weight_of(1));
    const std::vector<HostTensor> expected = run_once(*first);
    run_once(*second);
    CHECK(counting.copies() == 1);
    first.reset();
    CHECK(counting.copies() == 1);
    CHECK(same_bits(run_once(*second), expected));
    second.reset();
    CHECK(counting.live_bytes == 0);
}

TEST_CASE("Device objects do not share weights" * needs_allocator) {
    const CountingDevice one, other;
    const HostTensor weight = weight_of(1);
    const Network first = network_of(one.device, weight), second = network_of(other.device, weight);
    CHECK(same_bits(run_once(first), run_once(second)));
    CHECK(one.copies() == 1);
    CHECK(other.copies() == 1);
}

TEST_CASE("A weight or a bias that changes between two plans gives new results") {
    const HostTensor weight = weight_of(1), bias = random_tensor({channels}, 2);
    std::vector<Network> networks{network_of(test_device(), weight, 16, bias)};
    std::vector<HostTensor> before = run_once(networks.back());
    const std::int64_t count = weight.elements();
    for (const auto& [values, index] : {std::pair{weight, count - 1}, {weight, count / 2}, {weight, 0}, {bias, 5}}) {
        values.set(index, -values.get(index));
        const std::vector<HostTensor> after =
            run_once(networks.emplace_back(network_of(test_device(), weight, 16, bias)));
        CHECK_FALSE(same_bits(after, before));
        CHECK(same_bits(after, run_once(network_of(open_device(test_device()->name()), weight, 16, bias))));
        before = after;
    }
}

TEST_CASE("Threads that plan at once end with one copy of the weights" * needs_allocator) {
    const CountingDevice counting;
    const std::vector<HostTensor> expected = run_once(network_of(test_device(), weight_of(1)));
    std::vector<Network> networks;
    std::vector<std::future<std::vector<HostTensor>>> results;
    for (int thread = 0; thread < 4; ++thread) {
        const Network network = networks.emplace_back(network_of(counting.device, weight_of(1)));
        results.push_back(std::async(std::launch::async, [network] { return run_once(network); }));
    }
    for (auto& result : results) {
        CHECK(same_bits(result.get(), expected));
    }
    CHECK(counting.copies() == 1);
}

TEST_CASE("Weights that found no memory are packed by the next plan" * needs_allocator) {
    CountingDevice counting;
    const Network network = network_of(counting.device, weight_of(1));
    counting.largest_allowed = weight_bytes - 1;
    CHECK_ERROR(run_once(network), "allocator refused");
    counting.largest_allowed = INT64_MAX;
    CHECK(same_bits(run_once(network), run_once(network_of(test_device(), weight_of(1)))));
    CHECK(counting.copies() == 1);
}

} // namespace convoy::testing
