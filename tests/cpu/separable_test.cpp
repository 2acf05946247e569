// The vectorised MobileNet block must give the bits of the general kernel, dense and sparse.

#include "trial.hpp"

#include <convoy/ops/geometry.hpp>
#include <convoy/ops/separable_conv2d.hpp>

namespace convoy {
namespace {

using testing::compare_trials;
using testing::Trial;

SeparableConv2d make_block(Trial& trial, const Shape& image, std::int64_t hidden, std::int64_t filters, Size2d kernel) {
    trial.use_float32();
    trial.add_input(image);
    for (const Shape& weight :
         {Shape{hidden, image[1], 1, 1}, {hidden, 1, kernel.height, kernel.width}, {filters, hidden, 1, 1}}) {
        trial.add_input(weight, !trial.chance(4));
        trial.add_input({weight[0]}, !trial.chance(4));
    }
    SeparableConv2dOptions options{trial.size(trial.one_of({1, 3})),
                                   trial.chance(8) ? Padding2d(6) : trial.padding(),
                                   1,
                                   trial.activation(),
                                   trial.activation(),
                                   trial.activation()};
    const bool residual = image[2] >= kernel.height && image[3] >= kernel.width && trial.chance(2);
    if (residual) {
        const auto [rows, columns] = make_window("test", TensorDesc::contiguous(DType::float32, image), kernel,
                                                 options.stride, options.padding, 1);
        trial.add_input({image[0], filters, rows.output, columns.output});
        options.residual_activation = trial.activation();
    }
    return SeparableConv2d(options, {.expansion = true, .residual = residual});
}

TEST_CASE("separable blocks") {
    compare_trials(100, [](Trial& trial) {
        const Shape image = trial.image_shape(trial.between(1, 3));
        const std::int64_t hidden = trial.channels();
        const std::int64_t filters = trial.between(1, 18);
        return make_block(trial, image, hidden, filters, trial.chance(3) ? trial.size(5) : 3);
    });
}

TEST_CASE("separable blocks whose ring of rows wraps") {
    compare_trials(12, [](Trial& trial) {
        const Shape image = {2, 2, 110, trial.between(1, 40)};
        return make_block(trial, image, 5, 3, {trial.one_of({1, 3, 15}), 3});
    });
    compare_trials(4, [](Trial& trial) { return make_block(trial, {1, 1, 9, 400}, 130, 2, 3); });
}

} // namespace
} // namespace convoy
