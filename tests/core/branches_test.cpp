// Which recorded calls may run side by side.

#include "reference/calls/access.hpp"
#include "reference/calls/branches.hpp"
#include "reference/calls/dependencies.hpp"
#include "support/testing.hpp"

#include <convoy/ops/functions.hpp>

#include <algorithm>
#include <random>
#include <set>

namespace convoy {
namespace {

using portable::find_dependencies;
using Dependencies = std::vector<std::vector<std::size_t>>;

Tensor image(const Shape& shape) {
    return testing::test_device()->zeros(TensorDesc::channels_last(DType::float32, shape));
}

Call call_of(std::vector<Tensor> inputs, const Tensor& output) { return {nullptr, {std::move(inputs), {output}}}; }

std::set<std::int64_t> bytes_of(const Tensor& tensor) {
    std::set<std::int64_t> bytes;
    for (std::int64_t element = 0; element < tensor.desc().elements(); ++element) {
        std::int64_t offset = 0, rest = element;
        for (std::size_t axis = 0; axis < tensor.desc().rank(); rest /= tensor.shape()[axis++]) {
            offset += rest % tensor.shape()[axis] * tensor.strides()[axis];
        }
        for (std::int64_t byte = 0; byte < size_of(tensor.dtype()); ++byte) {
            bytes.insert(tensor.byte_offset() + offset * size_of(tensor.dtype()) + byte);
        }
    }
    return bytes;
}

TEST_CASE("views that share a byte are never taken to lie apart") {
    const Tensor memory = image({1, 1, 1, 400});
    std::minstd_rand random(1);
    const auto below = [&](int end) { return static_cast<std::int64_t>(random() % end); };
    const auto draw = [&](std::int64_t pitch) {
        const DType dtype = below(2) == 0 ? DType::float32 : DType::float16;
        const TensorDesc desc{dtype, {1 + below(3), 1 + below(4)}, {pitch / size_of(dtype), below(3)}};
        return Tensor(memory.buffer(), desc, below(16) * size_of(dtype));
    };
    int interleaved = 0;
    for (int turn = 0; turn < 3000; ++turn) {
        const std::int64_t pitch = 4 * below(12);
        const Tensor a = draw(pitch), b = draw(below(2) == 0 ? pitch : 4 * below(12));
        const std::set<std::int64_t> first = bytes_of(a), second = bytes_of(b);
        if (!portable::Access(a, true).conflicts_with({b, false})) {
            REQUIRE(std::ranges::find_first_of(first, second) == first.end());
            interleaved += *first.begin() < *second.rbegin() && *second.begin() < *first.rbegin() ? 1 : 0;
        }
    }
    CHECK(interleaved > 100);
}

TEST_CASE("a call waits for those that write what it uses, or use what it writes") {
    const Tensor input = image({2, 4, 3, 3}), joined = image({2, 8, 3, 3}), output = image({2, 8, 3, 3});
    const std::vector<Call> calls = {call_of({input}, joined.slice(1, 0, 4)), call_of({input}, joined.slice(1, 4, 4)),
                                     call_of({joined}, output), call_of({Tensor(), output}, input),
                                     call_of({}, joined.slice(1, 0, 4))};
    CHECK(find_dependencies(calls) == Dependencies{{}, {}, {1, 0}, {2}, {2}});
}

TEST_CASE("masks, thresholds and counters order sparse calls too") {
    const Tensor mask = image({1, 1, 1, 1}), thresholds = image({1, 1, 1, 1}), counters = image({1, 1, 1, 1});
    std::vector<Call> calls = {call_of({}, thresholds), call_of({}, {}), call_of({}, {}), call_of({counters}, {})};
    calls[1].arguments.changes = {.output = mask, .threshold = thresholds};
    calls[2].arguments.changes = {.inputs = {{0, mask}}, .recomputed = counters};
    CHECK(find_dependencies(calls) == Dependencies{{}, {0}, {1}, {2}});
}

TEST_CASE("scratch orders calls only where it is another call's tensor") {
    const Tensor spent = image({1, 1, 1, 1}), shared = image({1, 1, 1, 1});
    std::vector<Call> calls = {call_of({spent}, {}), call_of({}, {}), call_of({}, {}), call_of({}, spent)};
    calls[0].arguments.scratch = calls[1].arguments.scratch = shared;
    calls[2].arguments.scratch = spent;
    CHECK(find_dependencies(calls) == Dependencies{{}, {}, {0}, {2}});
}

TEST_CASE("the longest chain keeps to the first branch, and a head gets its own") {
    const Dependencies detector = {{}, {0}, {1}, {0}, {3}, {4}, {5, 2}};
    std::vector<std::size_t> branches;
    std::vector<int> at_once;
    Dependencies awaited;
    for (const portable::BranchPlace& place : portable::place_in_branches(detector, 4)) {
        branches.push_back(place.branch);
        at_once.push_back(place.calls_at_once);
        awaited.push_back(place.awaited);
    }
    CHECK(branches == std::vector<std::size_t>{0, 1, 1, 0, 0, 0, 0});
    CHECK(at_once == std::vector{1, 2, 2, 2, 2, 1, 1});
    CHECK(awaited == Dependencies{{}, {0}, {}, {}, {}, {}, {2}});
    CHECK(std::ranges::count(portable::place_in_branches(Dependencies(9), 4), 0, &portable::BranchPlace::branch) == 6);
    CHECK(portable::place_in_branches({}, 4).empty());
}

TEST_CASE("a recording with branches that share scratch gives what its calls give in turn") {
    Device& device = *testing::test_device();
    const Shape shape = {2, 24, 40, 40};
    const HostTensor values(DType::float32, shape), weight(DType::float32, {24, 24, 3, 3});
    for (const HostTensor& tensor : {values, weight}) {
        for (std::int64_t index = 0; index < tensor.elements(); ++index) {
            tensor.set(index, static_cast<double>(index * index % 13 % 3 - 1));
        }
    }
    // Planar images pass through scratch on a GPU.
    const Tensor input = device.upload(values), joined = image({2, 72, 40, 40});
    std::vector<Call> calls;
    for (std::int64_t branch = 0; branch < 3; ++branch) {
        const Tensor hidden = device.zeros(input.desc());
        const Conv2d conv({.padding = 1 + branch, .dilation = 1 + branch}, {});
        calls.push_back(prepare(conv, {input, weight}, {hidden}));
        calls.push_back(prepare(conv, {hidden, weight}, {joined.slice(1, 24 * branch, 24)}));
    }
    const auto stream = device.create_stream();
    std::int64_t scratch_bytes = 0;
    for (const Call& call : calls) {
        stream->enqueue(call);
        scratch_bytes = std::max(scratch_bytes, call.plan->scratch_bytes());
    }
    const HostTensor expected = stream->read(joined);
    const Tensor scratch = device.empty(TensorDesc::contiguous(DType::uint8, {scratch_bytes}));
    for (Call& call : calls) {
        call.arguments.scratch = scratch;
        stream->fill_span(call.arguments.outputs[0], 0);
    }
    const auto recording = device.record(calls);
    stream->replay(*recording);
    const HostTensor replayed = stream->read(joined);
    CHECK(std::ranges::equal(replayed.floats(), expected.floats()));
}

} // namespace
} // namespace convoy
