// A backend that Convoy lacks. It has the host's memory and two kernels, which are enough for a network of one ReLU.

#include <convoy/backends/backends.hpp>
#include <convoy/net/runner.hpp>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <new>

using namespace convoy;

/// Does its work as it is enqueued.
class ToyStream final : public Stream {
public:
    explicit ToyStream(Device& device) : Stream(device.shared_from_this()) {}
    void synchronize() override {}

private:
    static char* at(const Buffer& buffer, std::int64_t offset) { return static_cast<char*>(buffer.handle()) + offset; }
    void upload(const Buffer& target, std::int64_t offset, const void* source, std::int64_t bytes) override {
        std::memcpy(at(target, offset), source, bytes);
    }
    void download(const Buffer& source, std::int64_t offset, void* target, std::int64_t bytes) override {
        std::memcpy(target, at(source, offset), bytes);
    }
    void fill(const Buffer& target, std::int64_t offset, std::uint8_t byte, std::int64_t bytes) override {
        std::memset(at(target, offset), byte, bytes);
    }
};

/// Applies a function to each element.
class MapPlan final : public Plan {
public:
    using Function = float (*)(float);

    MapPlan(Device& device, const Problem& problem, Function function) : Plan(device, problem), function_(function) {
        keep_constants(problem);
    }

    static Offer offer(Device& device, const Problem& problem, Function function) {
        if (problem.options.sparse || problem.inputs[0].dtype != DType::float32 ||
            problem.outputs[0].dtype != DType::float32) {
            return Offer::decline("dense float32 only");
        }
        return std::make_shared<MapPlan>(device, problem, function);
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const Tensor& output = arguments.outputs[0];
        const Tensor source = input(arguments, 0).broadcast(output.shape());
        for (std::int64_t index = 0; index < output.desc().elements(); ++index) {
            element(output, index) = function_(element(source, index));
        }
    }

private:
    static float& element(const Tensor& tensor, std::int64_t index) {
        float* place = tensor.data<float>();
        for (std::size_t axis = tensor.shape().size(); axis-- > 0; index /= tensor.shape()[axis]) {
            place += index % tensor.shape()[axis] * tensor.strides()[axis];
        }
        return *place;
    }

    Function function_;
};

Offer offer_copy(Device& device, const Problem& problem) {
    return MapPlan::offer(device, problem, [](float value) { return value; });
}

Offer offer_relu(Device& device, const Problem& problem) {
    if (problem.as<Activate>().activation().kind != ActivationKind::relu) {
        return Offer::decline("ReLU only");
    }
    return MapPlan::offer(device, problem, [](float value) { return std::max(value, 0.0F); });
}

class ToyDevice final : public Device {
public:
    ToyDevice() : Device("toy", {{Copy::op_name, "loop", offer_copy}, {Activate::op_name, "loop", offer_relu}}) {}

    std::string description() const override { return "plain loops"; }
    std::unique_ptr<Stream> create_stream() override { return std::make_unique<ToyStream>(*this); }
    std::unique_ptr<Stream> borrow_stream(void* /*native_handle*/) override { return create_stream(); }

private:
    std::shared_ptr<void> allocate_memory(std::int64_t bytes) override {
        static constexpr std::align_val_t alignment{scratch_alignment};
        return {::operator new(bytes, alignment), [](void* memory) { ::operator delete(memory, alignment); }};
    }
};

int main() {
    std::vector<Backend> backends(builtin_backends().begin(), builtin_backends().end());
    backends.push_back({"toy", [](int /*index*/) { return std::make_shared<ToyDevice>(); }});
    const std::shared_ptr<Device> device = select_device(backends, "toy");

    Graph graph;
    const Shape shape = {1, 2, 1, 2};
    graph.output("positive", graph.activate("relu", graph.input("frame", shape), ActivationKind::relu));
    Runner runner(Network(device, graph));
    const HostTensor result = runner.infer(HostTensor(shape, {-1, 2, 3, -4}))[0];
    std::printf("%s: %g %g %g %g\n", device->name().c_str(), result.get(0), result.get(1), result.get(2),
                result.get(3));
}
