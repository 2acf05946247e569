#pragma once

#include "support/testing.hpp"

#include <convoy/core/error.hpp>
#include <convoy/core/readback.hpp>

#include <cstring>
#include <deque>
#include <map>

namespace convoy::testing {

/// Does its work as late as a GPU may: only when the host waits for it, and only as far as that wait reaches.
class DeferredStream final : public Stream {
public:
    explicit DeferredStream(Device& device) : Stream(device.shared_from_this()) {}

    static DeferredStream& of(Stream& stream) { return dynamic_cast<DeferredStream&>(stream); }

    /// Those that found work to do. A wait for work that is already done would not block.
    std::int64_t waits() const { return waits_; }
    bool is_idle() const { return work_.empty(); }

    /// Returns the mark that a wait for this work must reach.
    std::int64_t defer(std::function<void()> work) {
        work_.push_back(std::move(work));
        return done_ + std::ssize(work_);
    }
    void synchronize() override { wait_for(done_ + std::ssize(work_)); }

private:
    class LateReadback final : public Readback {
    public:
        LateReadback(DeferredStream& stream, const Tensor& source)
            : stream_(stream), source_(source), values_(source.dtype(), source.shape()) {}

        void start() override {
            mark_ = stream_.defer([source = source_, values = values_] {
                std::memcpy(values.data(), source.data(), source.desc().span_bytes());
            });
        }
        const void* wait() override {
            stream_.wait_for(mark_);
            return values_.data();
        }

    private:
        DeferredStream& stream_;
        Tensor source_;
        HostTensor values_;
        std::int64_t mark_ = 0;
    };

    static char* at(const Buffer& buffer, std::int64_t offset) { return static_cast<char*>(buffer.handle()) + offset; }

    void wait_for(std::int64_t mark) {
        waits_ += done_ < mark ? 1 : 0;
        for (; done_ < mark; ++done_, work_.pop_front()) {
            work_.front()();
        }
    }
    void upload(const Buffer& target, std::int64_t offset, const void* source, std::int64_t bytes) override {
        defer([to = at(target, offset), staged = std::string(static_cast<const char*>(source), bytes)] {
            staged.copy(to, staged.size());
        });
    }
    void download(const Buffer& source, std::int64_t offset, void* target, std::int64_t bytes) override {
        wait_for(defer([=, from = at(source, offset)] { std::memcpy(target, from, bytes); }));
    }
    void fill(const Buffer& target, std::int64_t offset, std::uint8_t byte, std::int64_t bytes) override {
        defer([=, to = at(target, offset)] { std::memset(to, byte, bytes); });
    }
    std::unique_ptr<Readback> make_readback(const Tensor& source) override {
        return std::make_unique<LateReadback>(*this, source);
    }

    std::deque<std::function<void()>> work_;
    std::int64_t done_ = 0, waits_ = 0;
};

/// The CPU's kernels on `DeferredStream`s. A missed wait, or memory that is reused too early, gives wrong results.
class DeferredDevice final : public Device {
public:
    explicit DeferredDevice(double call_seconds = 1e-6) : Device("deferred", {}), call_seconds_(call_seconds) {
        const std::vector<Kernel>& kernels = test_device()->kernels();
        for (auto kernel = kernels.rbegin(); kernel != kernels.rend(); ++kernel) {
            add_kernel({kernel->op, kernel->name, [offer = kernel->offer](Device& device, const Problem& problem) {
                            const Offer own = offer(*test_device(), problem);
                            return own.plan ? Offer(std::make_shared<LatePlan>(device, problem, own.plan)) : own;
                        }});
        }
    }

    std::string description() const override { return "the CPU, running late"; }
    std::int64_t pixel_alignment() const override { return test_device()->pixel_alignment(); }
    /// Calls cost time to start, as on a GPU.
    Speed speed(const Op& /*op*/, Descs /*inputs*/, DType /*dtype*/, bool /*allow_tf32*/) const override {
        return {.call_seconds = call_seconds_, .sparse_call_seconds = call_seconds_};
    }
    std::unique_ptr<Stream> create_stream() override { return std::make_unique<DeferredStream>(*this); }
    std::unique_ptr<Stream> borrow_stream(void* /*native_handle*/) override { return create_stream(); }

    /// How many calls of an op have been enqueued. Sparse ones are counted under "sparse " and its name.
    std::int64_t calls(const std::string& op) { return calls_[op]; }

private:
    class LatePlan final : public Plan {
    public:
        LatePlan(Device& device, const Problem& problem, std::shared_ptr<const Plan> plan)
            : Plan(device, problem), plan_(std::move(plan)),
              name_(text(problem.options.sparse ? "sparse " : "", problem.op.name())) {
            reserve_scratch(plan_->scratch_bytes());
        }
        void execute(Stream& stream, const Arguments& arguments) const override {
            ++dynamic_cast<DeferredDevice&>(stream.device()).calls_[name_];
            DeferredStream::of(stream).defer(
                [plan = plan_, arguments] { plan->execute(*test_device()->create_stream(), arguments); });
        }

    private:
        std::shared_ptr<const Plan> plan_;
        std::string name_;
    };

    /// It is kept for as long as the device, since a GPU frees memory only once the work on it is done.
    std::shared_ptr<void> allocate_memory(std::int64_t bytes) override {
        const std::shared_ptr<Buffer>& buffer = buffers_.emplace_back(test_device()->allocate(bytes));
        return {buffer, buffer->handle()};
    }

    double call_seconds_;
    std::map<std::string, std::int64_t> calls_;
    std::vector<std::shared_ptr<Buffer>> buffers_;
};

} // namespace convoy::testing
