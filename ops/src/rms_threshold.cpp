#include <convoy/ops/rms_threshold.hpp>

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

#include <numbers>
#include <numeric>

namespace convoy {

std::int64_t RmsThreshold::sample_step(const Shape& image) {
    const std::int64_t elements = image[1] * image[2] * image[3];
    auto step = static_cast<std::int64_t>(static_cast<double>(elements) / std::numbers::phi);
    while (std::gcd(step, elements) != 1) {
        ++step;
    }
    return step;
}

std::vector<TensorDesc> RmsThreshold::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, 2);
    require_image(op_name, inputs[0]);
    TensorDesc output = TensorDesc::contiguous(DType::float32, {inputs[0].shape[0]});
    require(inputs[1].dtype == output.dtype && inputs[1].shape == output.shape, op_name, ": the shares are ", inputs[1],
            " but ", inputs[0], " needs ", output);
    return {std::move(output)};
}

} // namespace convoy
