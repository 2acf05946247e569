// Runs an ONNX model for the Python tests, on tensors of any rank, once dense and once sparse.
//
//   convoy-run-onnx MODEL FOLDER [WIDTH HEIGHT] [PRECISION]
//
// It reads FOLDER/input0.npy and so on, and writes dense0.npy, sparse0.npy and so on, all flat. It prints the sparse
// run's share of the work, the ops of the layers, and each output's shape, a line each.

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>
#include <convoy/net/npy.hpp>
#include <convoy/net/runner.hpp>

#include <iostream>

namespace convoy {
namespace {

constexpr int skipped = 77;

void run_frame(Runner& runner, const std::vector<HostTensor>& inputs) {
    for (std::size_t index = 0; index < inputs.size(); ++index) {
        runner.upload(inputs[index], Layout::nchw, index);
    }
    runner.run();
}

void write_outputs(Runner& runner, const std::string& prefix) {
    std::size_t index = 0;
    for (const HostTensor& output : runner.outputs()) {
        write_npy(text(prefix, index++, ".npy"), output.reshaped({output.elements()}));
    }
}

/// So that the next frame differs from it in one place.
HostTensor with_first_value_changed(const HostTensor& input) {
    std::vector<float> values(input.floats().begin(), input.floats().end());
    if (!values.empty()) {
        values[0] = values[0] == 0 ? 1 : 0;
    }
    return {input.shape(), values};
}

void run_model(const std::shared_ptr<Device>& device, const std::vector<std::string>& words) {
    require(words.size() >= 2 && words.size() <= 5, "usage: convoy-run-onnx MODEL FOLDER [WIDTH HEIGHT] [PRECISION]");
    LoadOptions options;
    if (words.size() >= 4) {
        options.width = std::stoi(words[2]);
        options.height = std::stoi(words[3]);
    }
    const Precision precision = words.size() % 2 == 1 ? parse_precision(words.back()) : Precision::f32;
    const Network network(device, load_model(words[0], options), {precision});
    const Graph& graph = network.model().graph;
    std::vector<HostTensor> inputs, earlier;
    for (const Port& port : graph.inputs()) {
        inputs.push_back(read_npy(text(words[1], "/input", inputs.size(), ".npy")).reshaped(graph.shape(port.value)));
        earlier.push_back(with_first_value_changed(inputs.back()));
    }

    Runner dense(network);
    run_frame(dense, inputs);
    write_outputs(dense, words[1] + "/dense");
    Runner sparse(network, ChangeRule::lossless().without_back_off());
    run_frame(sparse, earlier);
    sparse.clear_statistics();
    run_frame(sparse, inputs);
    write_outputs(sparse, words[1] + "/sparse");

    std::cout << sparse.statistics().work_share << '\n';
    for (const Layer& layer : network.layers()) {
        std::cout << layer.op << ' ';
    }
    for (const Port& port : graph.outputs()) {
        std::cout << '\n' << to_string(graph.shape(port.value));
    }
    std::cout << '\n';
}

} // namespace
} // namespace convoy

int main(int argc, char** argv) {
    try {
        convoy::run_model(convoy::open_device(), {argv + 1, argv + argc});
    } catch (const convoy::Error& error) {
        std::cerr << error.what() << '\n';
        return error.kind() == convoy::ErrorKind::unavailable ? convoy::skipped : 1;
    }
}
