#include <convoy/ops/update_thresholds.hpp>

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

#include <numbers>
#include <numeric>

namespace convoy::detail {

std::int64_t UpdateThresholds::sample_step(const Shape& image) {
    const std::int64_t elements = image[1] * image[2] * image[3];
    auto step = static_cast<std::int64_t>(static_cast<double>(elements) / std::numbers::phi);
    while (std::gcd(step, elements) != 1) {
        ++step;
    }
    return step;
}

std::vector<TensorDesc> UpdateThresholds::outputs(Descs inputs) const {
    require(inputs.size() > first_image, op_name, ": needs commands, shares, a state and images, but has ",
            inputs.size(), " inputs");
    const TensorDesc& commands = inputs[0];
    require(commands.dtype == DType::float32 && commands.rank() == 1 && commands.shape[0] > 0, op_name,
            ": the commands are ", commands, " but must be a float32 for each stream");
    std::int64_t rows = 0;
    for (const TensorDesc& image : inputs.subspan(first_image)) {
        require_image(op_name, image);
        require(image.shape[0] % commands.shape[0] == 0, op_name, ": ", image, " does not divide into ",
                commands.shape[0], " streams");
        rows += image.shape[0];
    }
    const auto require_table = [&](const char* role, const TensorDesc& given, const Shape& shape) {
        require(given.dtype == DType::float32 && given.shape == shape, op_name, ": ", role, given, " but ", rows,
                " images need float32 ", to_string(shape));
    };
    require_table("the shares are ", inputs[1], {rows});
    require_table("the state is ", inputs[2], {fields, rows});
    return {TensorDesc::contiguous(DType::float32, {fields, rows})};
}

} // namespace convoy::detail
