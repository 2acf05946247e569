// The C API on the streams and memory of a CUDA program.

#include "embedding/c_handles.hpp"

#include <convoy/ops/functions.hpp>

#include <cuda_runtime_api.h>

#include <chrono>
#include <thread>

namespace convoy::testing {
namespace {

constexpr Needs needs_first_gpu{"cuda:0", [] { return test_device()->name() == "cuda:0"; }};

std::shared_ptr<CUstream_st> new_stream() {
    cudaStream_t stream = nullptr;
    REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    return {stream, cudaStreamDestroy};
}

/// Copies after a pause, so that work on any other stream would come too early.
void copy_late(const Tensor& target, const Tensor& source, cudaStream_t stream) {
    const auto pause = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
    REQUIRE(cudaLaunchHostFunc(stream, pause, nullptr) == cudaSuccess);
    REQUIRE(cudaMemcpyAsync(target.data(), source.data(), source.desc().span_bytes(), cudaMemcpyDeviceToDevice,
                            stream) == cudaSuccess);
}

TEST_CASE("a C runner reads and writes in the order of the caller's stream" * needs_first_gpu) {
    const auto stream = new_stream();
    const auto model = load_c_model(open_c_device().get(), {.exact = 1});
    const auto runner = create_c_runner(model.get(), {.delta = CONVOY_DELTA_LOSSLESS, .native_stream = stream.get()});
    DLTensor output{};
    REQUIRE_OK(convoy_runner_output(runner.get(), 0, 0, &output));
    CHECK(output.device.device_type == kDLCUDA);

    Runner reference(exact_detector());
    const Tensor resident = test_device()->zeros(TensorDesc::contiguous(DType::float32, detector_input));
    const DLTensor input = dl_tensor(resident);
    for (int index = 0; index < 3; ++index) {
        const HostTensor frame = with_patch(random_tensor(detector_input, 1), index, index, 3, 1);
        const std::vector<HostTensor> expected = reference.infer(frame);
        const Tensor source = test_device()->upload(frame);
        copy_late(resident, source, stream.get());
        REQUIRE_OK(convoy_runner_write(runner.get(), 0, 0, &input));
        REQUIRE_OK(convoy_runner_run(runner.get()));
        const HostTensor values(DType::float32, expected[0].shape());
        cudaMemcpyAsync(values.data(), output.data, values.desc().span_bytes(), cudaMemcpyDeviceToHost, stream.get());
        REQUIRE(cudaStreamSynchronize(stream.get()) == cudaSuccess);
        CHECK(same_bits({values}, expected));
    }
}

TEST_CASE("a C plan can be captured in the caller's graph, and refuses the host's memory" * needs_first_gpu) {
    const HostTensor values = random_tensor({2, 32, 20, 20}, 1).converted(DType::float16);
    const Tensor image = test_device()->upload(values);
    const Tensor weight = test_device()->upload(random_tensor({16, 32, 3, 3}, 2).converted(DType::float16));
    const Tensor expected = conv2d(image, weight), result = test_device()->zeros(expected.desc());
    DLTensor inputs[] = {dl_tensor(image), dl_tensor(weight)};
    const DLTensor output = dl_tensor(result);
    const auto op = sized(convoy_op{.kind = CONVOY_OP_CONV2D});
    convoy_plan* plan = nullptr;
    REQUIRE_OK(convoy_plan_create(open_c_device().get(), &op, inputs, 2, &output, 1, nullptr, &plan));
    const std::shared_ptr<convoy_plan> owner(plan, convoy_plan_release);
    const auto scratch = test_device()->allocate(convoy_plan_scratch_bytes(plan));
    const auto stream = new_stream();
    const auto run = [&] {
        return convoy_plan_run(plan, inputs, 2, &output, 1, scratch->handle(), scratch->bytes(), stream.get());
    };

    // The global mode fails the capture on any call that allocates or waits.
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    REQUIRE(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal) == cudaSuccess);
    const convoy_status status = run();
    REQUIRE(cudaStreamEndCapture(stream.get(), &graph) == cudaSuccess);
    REQUIRE_OK(status);
    const auto reader = test_device()->borrow_stream(stream.get());
    CHECK(root_mean_square(reader->read(result).converted(DType::float32)) == 0);
    REQUIRE(cudaGraphInstantiateWithFlags(&executable, graph, 0) == cudaSuccess);
    REQUIRE(cudaGraphLaunch(executable, stream.get()) == cudaSuccess);
    CHECK(same_bits({reader->read(result)}, {reader->read(expected)}));
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);

    inputs[0] = dl_tensor(values);
    CHECK_FAILS(run(), CONVOY_INVALID_ARGUMENT, "not on cuda:0");
}

TEST_CASE("a C program can ask why it got no GPU" * doctest::test_suite("old-driver") * doctest::skip()) {
    const auto device = open_c_device({.backend = "auto"});
    const char* reason = convoy_device_fallback_reason(device.get());
    REQUIRE(reason != nullptr);
    CHECK(std::string(reason).starts_with("cuda: the NVIDIA driver is for CUDA 11"));
    CHECK(convoy_device_fallback_reason(open_c_device({.backend = "cpu"}).get()) == nullptr);
    CHECK(convoy_device_fallback_reason(nullptr) == nullptr);
}

} // namespace
} // namespace convoy::testing
