#pragma once

#include <convoy/core/plan.hpp>
#include <convoy/core/speed.hpp>
#include <convoy/core/stream.hpp>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace convoy {

/// A kernel's answer to a problem: a plan, or why it declines.
struct Offer {
    template <class PlanType> Offer(std::shared_ptr<PlanType> made) : plan(std::move(made)) {}
    static Offer decline(std::string reason) { return Offer(std::move(reason)); }

    std::shared_ptr<Plan> plan;
    std::string refusal;

private:
    explicit Offer(std::string reason) : refusal(std::move(reason)) {}
};

/// One row of a backend's table. Rows for an op stand fastest first, with a general one last.
struct Kernel {
    std::string op;
    std::string name;
    std::function<Offer(Device&, const Problem&)> offer;
};

/// Gives that many bytes of a device's memory, ready for any stream and aligned to `scratch_alignment`; or null. Any
/// thread may call it. On a GPU, the deleter must keep the memory from other use until the work already enqueued is
/// done.
using Allocator = std::function<std::shared_ptr<void>(std::int64_t bytes)>;

/// A processor with its memory and its kernels. Always held by a `shared_ptr`; safe to use from several threads,
/// `add_kernel` and `set_allocator` aside.
class Device : public std::enable_shared_from_this<Device> {
public:
    virtual ~Device() = default;
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;

    /// What selects it, such as "cpu" or "cuda:1". Two objects of one name share their memory.
    const std::string& name() const { return name_; }
    /// The hardware, for people.
    virtual std::string description() const = 0;
    /// Whether its streams finish each piece of work before they return, on the calling thread.
    virtual bool is_synchronous() const { return false; }
    /// The multiple of bytes between the pixels of a channels-last image that its kernels like best.
    virtual std::int64_t pixel_alignment() const { return 1; }
    /// Of its kernel for this op, in a network of that type. Backing off goes by it.
    virtual Speed speed(const Op& /*op*/, Descs /*inputs*/, DType /*dtype*/, bool /*allow_tf32*/) const { return {}; }

    /// From now on, this object takes all of its buffers from the host program. An empty function undoes that. It is
    /// for backends that have addresses.
    void set_allocator(Allocator allocator) { allocator_ = std::move(allocator); }
    /// Uninitialised memory, aligned to `scratch_alignment`.
    std::shared_ptr<Buffer> allocate(std::int64_t bytes);
    /// The caller's memory, which must outlive its use. `owner`, if given, is held until then.
    std::shared_ptr<Buffer> borrow(void* handle, std::int64_t bytes, const std::shared_ptr<void>& owner = nullptr);

    Tensor empty(const TensorDesc& desc);
    /// These two wait until the values are in place.
    Tensor zeros(const TensorDesc& desc);
    Tensor upload(const HostTensor& values);

    virtual std::unique_ptr<Stream> create_stream() = 0;
    /// Runs on the caller's stream, such as a `cudaStream_t`. Null is the backend's default stream.
    virtual std::unique_ptr<Stream> borrow_stream(void* native_handle) = 0;

    /// Plans with the first kernel that accepts, or with the one named. `CONVOY_VERBOSE=1` prints the choice.
    std::shared_ptr<const Plan> plan(const Op& op, const std::vector<Operand>& inputs, std::vector<TensorDesc> outputs,
                                     const PlanOptions& options = {}, std::string_view kernel = {});
    std::shared_ptr<const Recording> record(std::vector<Call> calls);

    const std::vector<Kernel>& kernels() const { return kernels_; }
    /// Puts a kernel ahead of the backend's own.
    void add_kernel(Kernel kernel);

protected:
    Device(std::string name, std::vector<Kernel> kernels) : name_(std::move(name)), kernels_(std::move(kernels)) {}

    /// Throws `out_of_memory` when it cannot. `bytes` is positive.
    virtual std::shared_ptr<void> allocate_memory(std::int64_t bytes) = 0;
    virtual std::shared_ptr<const Recording> make_recording(std::vector<Call> checked_calls);

private:
    std::shared_ptr<void> allocate_from_host(std::int64_t bytes) const;
    std::shared_ptr<Plan> choose_kernel(const Problem& problem, std::string_view wanted);

    std::string name_;
    std::vector<Kernel> kernels_;
    Allocator allocator_;
};

} // namespace convoy
