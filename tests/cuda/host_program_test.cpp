// The CUDA backend inside a program that has its own streams, graphs and memory.

#include "support/testing.hpp"

#include <convoy/ops/conv2d_backward.hpp>
#include <convoy/ops/deform_conv2d.hpp>
#include <convoy/ops/functions.hpp>

#include <cuda_runtime_api.h>

#include <algorithm>

namespace convoy {
namespace {

using testing::test_device;

/// Quarters from -1 to 1.
Tensor pattern(const Shape& shape) {
    const HostTensor values(DType::float16, shape);
    for (std::int64_t index = 0; index < values.elements(); ++index) {
        values.set(index, static_cast<double>(index * index % 11 % 9) / 4 - 1);
    }
    return test_device()->upload(values);
}

Call prepared(const Op& op, const std::vector<Tensor>& inputs) {
    std::vector<TensorDesc> descs(inputs.size());
    std::ranges::transform(inputs, descs.begin(), &Tensor::desc);
    std::vector<Tensor> outputs;
    for (const TensorDesc& desc : op.outputs(descs)) {
        outputs.push_back(test_device()->zeros(desc));
    }
    return prepare(op, {inputs.begin(), inputs.end()}, outputs);
}

/// Every output, end to end. It leaves them zero.
std::vector<float> take_outputs(Stream& stream, const std::vector<Call>& calls) {
    std::vector<float> all;
    for (const Call& call : calls) {
        for (const Tensor& output : call.arguments.outputs) {
            const HostTensor values = stream.read(output).converted(DType::float32);
            all.insert(all.end(), values.floats().begin(), values.floats().end());
            stream.fill_span(output, 0);
        }
    }
    stream.synchronize();
    return all;
}

TEST_CASE("calls and recordings run on the caller's stream, also while it is being captured") {
    const Tensor image = pattern({2, 64, 24, 24});
    const Tensor weight = pattern({16, 64, 3, 3});
    const std::vector calls = {
        prepared(Conv2d({.padding = 1}), {image, weight}),
        prepared(Conv2dBackward({.stride = 2, .padding = 1}), {pattern({2, 16, 12, 12}), image, weight}),
        prepared(DeformConv2dBackward({.padding = 1}),
                 {pattern({2, 16, 24, 24}), image, pattern({2, 18, 24, 24}), weight}),
    };
    const auto recording = test_device()->record({calls[0]});
    const auto own = test_device()->create_stream();
    for (const Call& call : calls) {
        own->enqueue(call);
    }
    const std::vector<float> expected = take_outputs(*own, calls);
    const std::vector<float> nothing(expected.size());
    REQUIRE(expected != nothing);

    cudaStream_t native = nullptr;
    REQUIRE(cudaStreamCreateWithFlags(&native, cudaStreamNonBlocking) == cudaSuccess);
    const auto side = test_device()->borrow_stream(native);
    const auto start_all = [&] {
        side->replay(*recording);
        side->enqueue(calls[1]);
        side->enqueue(calls[2]);
    };
    start_all();
    CHECK(take_outputs(*side, calls) == expected);

    // The global mode fails the capture on any call that allocates or waits.
    cudaGraph_t graph = nullptr;
    REQUIRE(cudaStreamBeginCapture(native, cudaStreamCaptureModeGlobal) == cudaSuccess);
    start_all();
    REQUIRE(cudaStreamEndCapture(native, &graph) == cudaSuccess);
    CHECK(take_outputs(*side, calls) == nothing);

    cudaGraphExec_t executable = nullptr;
    REQUIRE(cudaGraphInstantiateWithFlags(&executable, graph, 0) == cudaSuccess);
    REQUIRE(cudaGraphLaunch(executable, native) == cudaSuccess);
    CHECK(take_outputs(*side, calls) == expected);
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
    cudaStreamDestroy(native);
}

TEST_CASE("borrowed scratch at a misaligned address is refused") {
    Call call = prepared(Conv2d({.padding = 1}), {pattern({1, 64, 8, 8}), pattern({16, 64, 3, 3})});
    const std::int64_t bytes = call.plan->scratch_bytes();
    const auto memory = test_device()->allocate(bytes + 4);
    call.arguments.scratch = Tensor(test_device()->borrow(static_cast<char*>(memory->handle()) + 4, bytes),
                                    TensorDesc::contiguous(DType::uint8, {bytes}));
    CHECK_ERROR(test_device()->create_stream()->enqueue(call), "conv2d: the scratch's address");
}

TEST_CASE("a batch of more than 2^31 pixels" * doctest::test_suite("large") * doctest::skip()) {
    constexpr std::int64_t images = 2049;
    const Tensor batch = pattern({1, 1, 1024, 1024}).broadcast({images, 1, 1024, 1024});
    const Tensor weight = pattern({1, 1, 1, 3});
    const Tensor output = conv2d(batch, weight, {}, {.padding = {0, 1}});
    const auto stream = test_device()->create_stream();
    const HostTensor expected =
        stream->read(conv2d(batch.slice(0, 0, 1), weight, {}, {.padding = {0, 1}})).converted(DType::float32);
    for (const std::int64_t image : {std::int64_t{0}, images - 18, images - 17, images - 1}) {
        const HostTensor values = stream->read(output.slice(0, image, 1)).converted(DType::float32);
        CHECK(std::ranges::equal(values.floats(), expected.floats()));
    }
}

} // namespace
} // namespace convoy
