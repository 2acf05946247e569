#pragma once

#include <convoy/core/device.hpp>
#include <convoy/core/error.hpp>

#include <cstring>
#include <new>

/// A backend and an op made from the core's public headers alone.
namespace convoy::mock {

class HostStream final : public Stream {
public:
    explicit HostStream(Device& device) : Stream(device.shared_from_this()) {}
    void synchronize() override {}

private:
    static char* at(const Buffer& buffer, std::int64_t offset) { return static_cast<char*>(buffer.handle()) + offset; }
    void upload(const Buffer& to, std::int64_t offset, const void* from, std::int64_t bytes) override {
        std::memcpy(at(to, offset), from, bytes);
    }
    void download(const Buffer& from, std::int64_t offset, void* to, std::int64_t bytes) override {
        std::memcpy(to, at(from, offset), bytes);
    }
    void fill(const Buffer& to, std::int64_t offset, std::uint8_t byte, std::int64_t bytes) override {
        std::memset(at(to, offset), byte, bytes);
    }
};

/// The sum of two tensors of one shape. Its first input takes a change mask.
class Add final : public Op {
public:
    std::string_view name() const override { return "add"; }
    std::vector<TensorDesc> outputs(Descs inputs) const override {
        require(inputs.size() == 2 && inputs[0].shape == inputs[1].shape, "add: needs two inputs of one shape");
        return {TensorDesc::contiguous(inputs[0].dtype, inputs[0].shape)};
    }
    bool runs_sparse(Descs inputs) const override { return inputs[0].rank() == 4; }
    std::optional<Reach> reach(Descs /*inputs*/, std::size_t input) const override {
        return input == 0 ? std::optional(Reach()) : std::nullopt;
    }
};

/// For contiguous float32. A sparse run computes everything.
class AddPlan final : public Plan {
public:
    AddPlan(Device& device, const Problem& problem, std::int64_t scratch = 0) : Plan(device, problem) {
        keep_constants(problem);
        reserve_scratch(scratch);
    }
    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const Tensor& sum = arguments.outputs[0];
        for (std::int64_t index = 0; index < sum.desc().elements(); ++index) {
            sum.data<float>()[index] =
                input(arguments, 0).data<float>()[index] + input(arguments, 1).data<float>()[index];
        }
    }
};

inline Offer offer_add(Device& device, const Problem& problem) {
    if (problem.inputs[0].dtype != DType::float32) {
        return Offer::decline("float32 only");
    }
    return std::make_shared<AddPlan>(device, problem);
}

class HostDevice final : public Device {
public:
    explicit HostDevice(std::string name = "mock") : Device(std::move(name), {{"add", "plain", offer_add}}) {}

    std::string description() const override { return "host memory"; }
    std::unique_ptr<Stream> create_stream() override { return std::make_unique<HostStream>(*this); }
    std::unique_ptr<Stream> borrow_stream(void* /*native_handle*/) override { return create_stream(); }

    int live_allocations = 0;

private:
    std::shared_ptr<void> allocate_memory(std::int64_t bytes) override {
        static constexpr std::align_val_t alignment{scratch_alignment};
        ++live_allocations;
        return {new (alignment) char[bytes], [this](void* memory) {
                    --live_allocations;
                    ::operator delete[](memory, alignment);
                }};
    }
};

} // namespace convoy::mock
