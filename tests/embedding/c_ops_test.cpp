#include "embedding/c_handles.hpp"

#include <convoy/ops/conv2d_backward.hpp>
#include <convoy/ops/deform_aggregate.hpp>
#include <convoy/ops/deform_conv2d.hpp>
#include <convoy/ops/functions.hpp>
#include <convoy/ops/involution2d.hpp>

namespace convoy::testing {
namespace {

// Programs that are already compiled depend on these. A struct may only grow at its end, and has no padding there.
static_assert(sizeof(convoy_device_options) == 48 && offsetof(convoy_device_options, context) == 40);
static_assert(sizeof(convoy_op) == 144 && offsetof(convoy_op, gradients) == 136);
static_assert(sizeof(convoy_plan_options) == 24 && offsetof(convoy_plan_options, allow_tf32) == 20);
static_assert(sizeof(convoy_model_options) == 96 && offsetof(convoy_model_options, deviation) == 68 &&
              offsetof(convoy_model_options, crop_fraction) == 80);
static_assert(sizeof(convoy_runner_options) == 56 && offsetof(convoy_runner_options, native_stream) == 40);
static_assert(sizeof(convoy_picture) == 88 && offsetof(convoy_picture, full_range) == 84);
static_assert(sizeof(convoy_shape) == 72 && sizeof(convoy_detection) == 24 && sizeof(convoy_status) == 4);

/// The C op must give the bits of the C++ one.
void check_same(convoy_op described, const Op& op, const std::vector<Shape>& shapes, std::uint64_t constants = 0,
                DType dtype = DType::float32) {
    INFO(op.name());
    Device& device = *test_device();
    std::vector<Input> inputs;
    for (const Shape& shape : shapes) {
        const HostTensor values = random_tensor(shape, inputs.size()).converted(dtype);
        inputs.push_back((constants >> inputs.size() & 1U) != 0 ? Input(values) : Input(device.upload(values)));
    }
    const std::vector<Tensor> expected = evaluate(op, inputs, {.mode = Mode::exact});

    described = sized(described);
    std::vector<DLTensor> c_inputs, c_outputs;
    for (const Input& input : inputs) {
        c_inputs.push_back(std::visit([](const auto& tensor) { return dl_tensor(tensor); }, input));
    }
    std::vector<Tensor> outputs(expected.size());
    for (std::size_t index = 0; index < outputs.size(); ++index) {
        convoy_shape shape{};
        REQUIRE_OK(convoy_op_output_shape(&described, c_inputs.data(), c_inputs.size(), index, &shape));
        const Shape sizes(shape.sizes, shape.sizes + shape.rank);
        outputs[index] = device.zeros(shape.rank == 4 ? TensorDesc::channels_last(dtype, sizes)
                                                      : TensorDesc::contiguous(dtype, sizes));
        c_outputs.push_back(dl_tensor(outputs[index]));
    }
    const auto options = sized(convoy_plan_options{.constants = constants, .exact = 1});
    convoy_plan* plan = nullptr;
    REQUIRE_OK(convoy_plan_create(open_c_device().get(), &described, c_inputs.data(), c_inputs.size(), c_outputs.data(),
                                  c_outputs.size(), &options, &plan));
    const std::shared_ptr<convoy_plan> owner(plan, convoy_plan_release);
    const std::size_t bytes = convoy_plan_scratch_bytes(plan);
    const auto scratch = device.allocate(bytes + 1);
    const auto run = [&](std::size_t scratch_bytes) {
        return convoy_plan_run(plan, c_inputs.data(), c_inputs.size(), c_outputs.data(), c_outputs.size(),
                               static_cast<char*>(scratch->handle()) + 1, scratch_bytes, nullptr);
    };
    if (bytes > 0) {
        CHECK_FAILS(run(bytes - 1), CONVOY_INVALID_ARGUMENT, "bytes of scratch");
    }
    REQUIRE_OK(run(bytes));
    const auto stream = device.borrow_stream(nullptr);
    for (std::size_t index = 0; index < outputs.size(); ++index) {
        CHECK(same_bits({stream->read(outputs[index])}, {stream->read(expected[index])}));
    }
}

TEST_CASE("each op of the C API, and its gradients, are those of C++" * needs_shared_memory) {
    const Shape image = {2, 4, 6, 7};
    check_same({.kind = CONVOY_OP_CONV2D,
                .stride = {2, 1},
                .dilation = {1, 2},
                .padding = {0, 1, 2, 3},
                .groups = 2,
                .has_bias = 1,
                .activation = CONVOY_ACTIVATION_LEAKY_RELU,
                .slope = 0.25F},
               Conv2d({{2, 1}, {0, 1, 2, 3}, {1, 2}, 2, {ActivationKind::leaky_relu, 0.25F}}, {.bias = true}),
               {image, {6, 2, 3, 3}, {6}}, 0b110);
    for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16, DType::float64}) {
        check_same({.kind = CONVOY_OP_CONV2D, .images = 2}, Conv2d({}, {.images = 2}),
                   {image, {2, 1, 6, 7}, {3, 5, 3, 3}}, 0, dtype);
    }
    check_same({.kind = CONVOY_OP_CONV2D, .images = 2, .has_bias = 1, .gradients = 0b1010},
               Conv2dBackward({}, {.images = 2, .bias = true}, {0b10, false, true}),
               {{2, 3, 4, 5}, image, {2, 1, 6, 7}, {3, 5, 3, 3}, {3}});

    const Shape offset = {2, 18, 4, 5}, mask = {2, 9, 4, 5}, weight = {3, 4, 3, 3};
    check_same({.kind = CONVOY_OP_DEFORM_CONV2D, .has_mask = 1, .has_bias = 1, .activation = CONVOY_ACTIVATION_RELU},
               DeformConv2d({.activation = ActivationKind::relu}, {true, true}), {image, offset, weight, mask, {3}});
    check_same({.kind = CONVOY_OP_DEFORM_CONV2D, .has_bias = 1, .gradients = 0b1010},
               DeformConv2dBackward({}, {false, true}, {false, true, false, false, true}),
               {{2, 3, 4, 5}, image, offset, weight, {3}});
    check_same({.kind = CONVOY_OP_DEFORM_AGGREGATE, .groups = 2, .offset_scale = 2, .remove_center = 1},
               DeformAggregate({.groups = 2, .offset_scale = 2, .remove_center = true}, {.packed = true}),
               {image, {2, 48, 4, 5}});
    check_same({.kind = CONVOY_OP_DEFORM_AGGREGATE, .has_mask = 1, .gradients = 0b101},
               DeformAggregateBackward({}, {}, {true, false, true}), {{2, 4, 4, 5}, image, offset, mask});

    const Involution2dOptions window = {.padding = 0, .kernel_size = 3};
    check_same({.kind = CONVOY_OP_INVOLUTION2D, .has_bias = 1}, Involution2d({.padding = 0}, true),
               {image, {2, 2, 3, 3, 4, 5}, {4}});
    check_same({.kind = CONVOY_OP_INVOLUTION2D, .kernel_size = {3, 3}, .gradients = 0b10},
               Involution2dBackward(window, false, {false, true, false}), {{2, 4, 4, 5}, image, offset});
    check_same({.kind = CONVOY_OP_FUSED_INVOLUTION2D, .kernel_size = {3, 3}}, FusedInvolution2d(window),
               {image, {2, 5, 4, 5}, {18, 5, 1, 1}});
}

TEST_CASE("the C API names what is wrong with an op or a tensor") {
    const HostTensor image = filled({1, 2, 5, 5}, 1), weight = filled({3, 2, 3, 3}, 1);
    std::vector<DLTensor> inputs = {dl_tensor(image), dl_tensor(weight)};
    const auto shape_of = [&](convoy_op op, std::size_t output = 0) {
        op = sized(op);
        convoy_shape shape{};
        return convoy_op_output_shape(&op, inputs.data(), inputs.size(), output, &shape);
    };
    constexpr convoy_status invalid = CONVOY_INVALID_ARGUMENT;
    CHECK_FAILS(shape_of({}), invalid, "there is no kind 0");
    CHECK_FAILS(shape_of({.kind = CONVOY_OP_CONV2D}, 1), invalid, "has no output 1");
    CHECK_FAILS(shape_of({.kind = CONVOY_OP_CONV2D, .stride = {-1, 1}}), invalid, "stride");
    CHECK_FAILS(shape_of({.kind = CONVOY_OP_CONV2D, .has_mask = 1}), invalid, "has no `has_mask`");
    CHECK_FAILS(shape_of({.kind = CONVOY_OP_CONV2D, .has_bias = 1}), invalid, "conv2d");
    CHECK_FAILS(shape_of({.kind = CONVOY_OP_CONV2D, .activation = 6}), invalid, "there is no activation 6");
    CHECK_FAILS(shape_of({.kind = CONVOY_OP_CONV2D, .images = 62}), invalid, "up to 61");
    CHECK_FAILS(shape_of({.kind = CONVOY_OP_CONV2D, .gradients = 0b100}), invalid, "beyond the op's 2 inputs");
    CHECK_FAILS(convoy_op_output_shape(nullptr, inputs.data(), 2, 0, nullptr), invalid, "`op` is null");

    Shape backwards = {50, 25, -5, 1};
    inputs[0].strides = backwards.data();
    CHECK_FAILS(shape_of({.kind = CONVOY_OP_CONV2D}), invalid, "axis 2 of a tensor runs backwards");
    inputs[0].strides = nullptr;
    REQUIRE_OK(shape_of({.kind = CONVOY_OP_CONV2D}));
    inputs[0].dtype.code = kDLInt;
    CHECK_FAILS(shape_of({.kind = CONVOY_OP_CONV2D}), invalid, "must hold floats");
    inputs[0].ndim = -1;
    CHECK_FAILS(shape_of({.kind = CONVOY_OP_CONV2D}), invalid, "up to 8 axes");
}

TEST_CASE("a plan takes only the tensors that it was made for") {
    const HostTensor storage({5}, {0, 1, 2, 3, 4}), weight = filled({1, 1, 1, 1}, 2), result = filled({1, 1, 2, 2}, 0);
    std::vector<DLTensor> inputs = {dl_tensor(storage.data(), result.desc(), kDLCPU), dl_tensor(weight)};
    inputs[0].byte_offset = sizeof(float);
    const DLTensor output = dl_tensor(result);
    const auto op = sized(convoy_op{.kind = CONVOY_OP_CONV2D});
    convoy_plan* plan = nullptr;
    REQUIRE_OK(
        convoy_plan_create(open_c_device({.backend = "cpu"}).get(), &op, inputs.data(), 2, &output, 1, nullptr, &plan));
    std::vector<char> scratch(convoy_plan_scratch_bytes(plan));
    const auto run = [&](std::size_t count) {
        return convoy_plan_run(plan, inputs.data(), count, &output, 1, scratch.data(), scratch.size(), nullptr);
    };
    REQUIRE_OK(run(2));
    CHECK(same_bits({result}, {HostTensor(result.shape(), {2, 4, 6, 8})}));

    CHECK_FAILS(run(1), CONVOY_INVALID_ARGUMENT, "the plan is for 2 inputs");
    inputs[0].byte_offset = 1;
    CHECK_FAILS(run(2), CONVOY_INVALID_ARGUMENT, "not aligned");
    inputs[0].data = nullptr;
    CHECK_FAILS(run(2), CONVOY_INVALID_ARGUMENT, "is null");
    inputs[0].device = {kDLCUDA, 0};
    CHECK_FAILS(run(2), CONVOY_INVALID_ARGUMENT, "not on cpu");
    inputs[0] = inputs[1];
    CHECK_FAILS(run(2), CONVOY_INVALID_ARGUMENT, "but the plan is for");
    convoy_plan_release(plan);
}

TEST_CASE("options from a later header are taken while their new fields are zero") {
    struct {
        convoy_device_options known;
        std::int64_t added;
    } later{};
    convoy_device* device = nullptr;
    CHECK_FAILS(convoy_device_open(&later.known, &device), CONVOY_INVALID_ARGUMENT, "sizeof(convoy_device_options)");
    later.known.size = offsetof(convoy_device_options, context);
    CHECK_FAILS(convoy_device_open(&later.known, &device), CONVOY_INVALID_ARGUMENT, "sizeof(convoy_device_options)");
    later.known.size = sizeof later;
    REQUIRE_OK(convoy_device_open(&later.known, &device));
    convoy_device_release(device);
    later.added = 1;
    CHECK_FAILS(convoy_device_open(&later.known, &device), CONVOY_UNSUPPORTED, "sets a field that Convoy");
    CHECK(device == nullptr);
}

} // namespace
} // namespace convoy::testing
