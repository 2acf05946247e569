// An op that Convoy lacks, with a kernel for the CPU, between two layers of a sparse network.

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>
#include <convoy/net/runner.hpp>
#include <convoy/ops/geometry.hpp>

#include <cmath>
#include <cstdio>

using namespace convoy;

/// The length of each pixel's vector of channels. It has no sparse form, so a runner computes all of it and then finds
/// what changed.
class Magnitude final : public Op {
public:
    static constexpr const char* op_name = "magnitude";

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override {
        require_input_count(op_name, inputs, 1);
        require_image(op_name, inputs[0]);
        const Shape& shape = inputs[0].shape;
        return {laid_out_like(inputs[0], {shape[0], 1, shape[2], shape[3]})};
    }
};

/// A kernel must take any strides, or decline them.
float& at(const Tensor& image, std::int64_t index, std::int64_t channel, std::int64_t row, std::int64_t column) {
    const Shape& strides = image.strides();
    return image.data<float>()[index * strides[0] + channel * strides[1] + row * strides[2] + column * strides[3]];
}

class MagnitudePlan final : public Plan {
public:
    MagnitudePlan(Device& device, const Problem& problem) : Plan(device, problem) { keep_constants(problem); }

    static Offer offer(Device& device, const Problem& problem) {
        if (problem.inputs[0].dtype != DType::float32) {
            return Offer::decline("float32 only");
        }
        return std::make_shared<MagnitudePlan>(device, problem);
    }

    // On CUDA, this would launch a kernel on `stream.native_handle()`.
    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const Tensor& image = input(arguments, 0);
        const Shape& shape = image.shape();
        for (std::int64_t index = 0; index < shape[0]; ++index) {
            for (std::int64_t row = 0; row < shape[2]; ++row) {
                for (std::int64_t column = 0; column < shape[3]; ++column) {
                    float length = 0;
                    for (std::int64_t channel = 0; channel < shape[1]; ++channel) {
                        length = std::hypot(length, at(image, index, channel, row, column));
                    }
                    at(arguments.outputs[0], index, 0, row, column) = length;
                }
            }
        }
    }
};

int main() {
    const std::shared_ptr<Device> device = open_device("cpu");
    device->add_kernel({Magnitude::op_name, "loops", MagnitudePlan::offer});

    Graph graph;
    const Shape shape = {1, 1, 64, 64};
    const Value pair = graph.conv2d("pair", graph.input("frame", shape), HostTensor({2, 1, 1, 1}, {3, 4}));
    const Value length = graph.apply("length", Magnitude(), {pair});
    graph.output("twice", graph.conv2d("twice", length, HostTensor({1, 1, 1, 1}, {2})));

    Runner runner(Network(device, graph), ChangeRule::lossless().without_back_off());
    const HostTensor frame(DType::float32, shape);
    for (const double value : {1, 2}) {
        frame.set(0, value);
        std::printf("%g becomes %g\n", value, runner.infer(frame)[0].get(0));
    }
}
