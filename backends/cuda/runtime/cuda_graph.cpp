#include "cuda/runtime/cuda_device.hpp"
#include "cuda/runtime/planner.hpp"
#include "reference/calls/branches.hpp"
#include "reference/calls/dependencies.hpp"

#include <algorithm>

namespace convoy::cuda {
namespace {

constexpr std::size_t most_branches = 4;

using Event = std::shared_ptr<CUevent_st>;

Event event_after(const Stream& stream) {
    cudaEvent_t made = nullptr;
    check(cudaEventCreateWithFlags(&made, cudaEventDisableTiming), "create an event");
    const Event event(made, cudaEventDestroy);
    check(cudaEventRecord(made, native(stream)), "record an event");
    return event;
}

void await(const Stream& stream, const Event& event) {
    check(cudaStreamWaitEvent(native(stream), event.get()), "wait for an event");
}

/// Calls that do not depend on each other, such as those of a detector's heads, run side by side.
class CudaGraph final : public Recording {
public:
    CudaGraph(CudaDevice& device, std::vector<Call> checked_calls)
        : Recording(device.shared_from_this(), std::move(checked_calls)), index_(device.index()) {
        const DeviceScope scope(index_);
        const BesideCapture beside_capture;
        // A kernel of the host program's may rely on the order for memory that is not among its arguments.
        const bool has_own_kernels =
            std::ranges::all_of(calls(), [](const Call& call) { return is_built_in(*call.plan); });
        const std::vector<BranchPlace> places =
            place_in_branches(find_dependencies(calls()), has_own_kernels ? most_branches : 1);
        allocate_scratch(places);
        std::vector<std::unique_ptr<Stream>> streams(scratch_.size());
        std::ranges::generate(streams, [&] { return device.create_stream(); });
        cudaGraph_t graph = nullptr;
        check(cudaStreamBeginCapture(native(*streams[0]), cudaStreamCaptureModeRelaxed), "begin a graph");
        try {
            enqueue_branches(streams, places);
        } catch (...) {
            if (cudaStreamEndCapture(native(*streams[0]), &graph) == cudaSuccess) {
                cudaGraphDestroy(graph);
            }
            cudaGetLastError();
            throw;
        }
        check(cudaStreamEndCapture(native(*streams[0]), &graph), "end a graph");
        cudaGraphExec_t executable = nullptr;
        const cudaError_t status = cudaGraphInstantiateWithFlags(&executable, graph, 0);
        cudaGraphDestroy(graph);
        check(status, "instantiate a graph");
        executable_.reset(executable, cudaGraphExecDestroy);
        // The first launch would otherwise do this, in the middle of a stream.
        check(cudaGraphUpload(executable, native(*streams[0])), "upload a graph");
        streams[0]->synchronize();
    }

    void execute(Stream& stream) const override {
        const DeviceScope scope(index_);
        cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
        check(cudaStreamIsCapturing(native(stream), &capture), "query a stream");
        if (capture == cudaStreamCaptureStatusNone) {
            check(cudaGraphLaunch(executable_.get(), native(stream)), "replay a graph");
        } else {
            Recording::execute(stream); // The host program's own capture takes kernels, and no graph.
        }
    }

private:
    void allocate_scratch(const std::vector<BranchPlace>& places) {
        std::vector<std::int64_t> bytes(1);
        for (std::size_t call = 0; call < places.size(); ++call) {
            const std::size_t branch = places[call].branch;
            bytes.resize(std::max(bytes.size(), branch + 1));
            bytes[branch] = std::max(bytes[branch], calls()[call].plan->scratch_bytes());
        }
        scratch_.resize(bytes.size());
        for (std::size_t branch = 1; branch < bytes.size(); ++branch) {
            if (bytes[branch] > 0) {
                scratch_[branch] = device().empty(TensorDesc::contiguous(DType::uint8, {bytes[branch]}));
            }
        }
    }

    void enqueue_branches(const std::vector<std::unique_ptr<Stream>>& streams,
                          const std::vector<BranchPlace>& places) const {
        const auto others = std::span(streams).subspan(1);
        for (const auto& other : others) {
            await(*other, event_after(*streams[0]));
        }
        std::vector<Event> ends;
        for (std::size_t call = 0; call < places.size(); ++call) {
            const auto& [branch, awaited, calls_at_once] = places[call];
            Stream& stream = *streams[branch];
            for (const std::size_t earlier : awaited) {
                await(stream, ends[earlier]);
            }
            Arguments arguments = calls()[call].arguments;
            if (scratch_[branch]) {
                arguments.scratch = scratch_[branch];
            }
            // A sparse kernel that starts early holds whole multiprocessors while it waits, which the first branch
            // needs.
            const bool starts_early = branch == 0 || !arguments.changes;
            execute_beside_others(*calls()[call].plan, stream, arguments, {calls_at_once, starts_early});
            ends.push_back(others.empty() ? nullptr : event_after(stream));
        }
        for (const auto& other : others) {
            await(*streams[0], event_after(*other));
        }
    }

    int index_;
    std::vector<Tensor> scratch_; ///< For each branch. The first keeps the calls' own.
    std::shared_ptr<CUgraphExec_st> executable_;
};

} // namespace

std::shared_ptr<const Recording> CudaDevice::make_recording(std::vector<Call> checked_calls) {
    return std::make_shared<CudaGraph>(*this, std::move(checked_calls));
}

} // namespace convoy::cuda
