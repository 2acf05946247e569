#include "ops/harness/by_hand.hpp"

#include "support/testing.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/backward.hpp>
#include <convoy/ops/functions.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::cases {

using testing::test_device;

Tensor tensor_of(const Shape& shape, const Values& values, DType dtype) {
    const HostTensor host(dtype, shape);
    for (std::int64_t index = 0; index < host.elements(); ++index) {
        host.set(index, values[index % values.size()]);
    }
    return test_device()->upload(host);
}

Values values_of(const Tensor& tensor) {
    const HostTensor host = test_device()->create_stream()->read(tensor);
    Values values(host.elements());
    for (std::int64_t index = 0; index < host.elements(); ++index) {
        values[index] = host.get(index);
    }
    return values;
}

Values drawn(const Shape& shape, Random& random, double limit) {
    Values values(element_count(shape));
    std::ranges::generate(values, [&] { return random.real(-limit, limit); });
    return values;
}

void check_differences(const Case& tested) {
    INFO(tested.name);
    const auto& op = dynamic_cast<const Backward&>(*tested.op);
    Random random(tested.name);
    const Values gradient = drawn(tested.inputs[0].shape, random);
    const std::size_t count = tested.inputs.size() - (op.forward_output_index() ? 2 : 1);
    std::vector<Values> values;
    std::vector<Input> inputs;
    for (std::size_t index = 0; index < count; ++index) {
        const Shape& shape = tested.inputs[Backward::input_index(index)].shape;
        inputs.emplace_back(tensor_of(shape, values.emplace_back(drawn(shape, random, 1.5)), DType::float64));
    }
    std::vector<Input> all{tensor_of(tested.inputs[0].shape, gradient, DType::float64)};
    all.insert(all.end(), inputs.begin(), inputs.end());
    if (op.forward_output_index()) {
        all.emplace_back(evaluate(op.forward(), inputs)[0]);
    }
    const std::vector<Tensor> gradients = evaluate(op, all);

    const auto stream = test_device()->create_stream();
    const Tensor output = test_device()->empty(std::get<Tensor>(all[0]).desc());
    const Call forward = prepare(op.forward(), inputs, {output});
    constexpr double step = 1e-6;
    for (std::size_t index = 0; index < count; ++index) {
        const Values found = values_of(gradients[index]);
        const auto loss_with = [&](std::size_t element, double shift) {
            Values moved = values[index];
            moved[element] += shift;
            stream->write_span(std::get<Tensor>(inputs[index]), moved.data());
            stream->enqueue(forward);
            const HostTensor result = stream->read(output);
            double loss = 0;
            for (std::int64_t place = 0; place < result.elements(); ++place) {
                loss += result.get(place) * gradient[place];
            }
            return loss;
        };
        int wrong = 0;
        for (std::size_t element = 0; element < found.size(); ++element) {
            const double slope = (loss_with(element, step) - loss_with(element, -step)) / (2 * step);
            wrong += std::abs(found[element] - slope) <= 1e-7 ? 0 : 1;
        }
        loss_with(0, 0);
        CHECK_MESSAGE(wrong == 0, "in the gradient of input ", index);
        CHECK(std::ranges::any_of(found, [](double value) { return std::abs(value) > 0.1; }));
    }
}

void check_error(const std::function<void()>& call, std::initializer_list<const char*> parts) {
    const std::string message = testing::error_of(call);
    CHECK_MESSAGE(message.starts_with(text(*parts.begin(), ": ")), message);
    for (const char* part : parts) {
        CHECK_MESSAGE(message.find(part) != std::string::npos, message, " lacks ", std::string(part));
    }
}

} // namespace convoy::cases
