#pragma once

#include "net/frames.hpp"

#include <convoy/convoy.h>

/// The C API, with handles that release themselves.
namespace convoy::testing {

#define REQUIRE_OK(call) REQUIRE_MESSAGE((call) == CONVOY_OK, std::string(convoy_last_error()))

/// Checks the status, and that the message holds `part`.
#define CHECK_FAILS(call, status, part)                                                                                \
    do {                                                                                                               \
        CHECK((call) == (status));                                                                                     \
        const std::string message = convoy_last_error();                                                               \
        CHECK_MESSAGE(message.find(part) != std::string::npos, message);                                               \
    } while (false)

inline constexpr const char* detector_path = "tests/data/darknet/yolo-new-coords/model.cfg";
inline const Shape detector_input = {1, 3, 16, 24};

template <class Options> Options sized(Options options) {
    options.size = sizeof options;
    return options;
}

inline std::shared_ptr<convoy_device> open_c_device(convoy_device_options options = {}) {
    options = sized(options);
    convoy_device* device = nullptr;
    REQUIRE_OK(convoy_device_open(&options, &device));
    return {device, convoy_device_release};
}

inline std::shared_ptr<convoy_model> load_c_model(const convoy_device* device, convoy_model_options options = {}) {
    options = sized(options);
    convoy_model* model = nullptr;
    REQUIRE_OK(convoy_model_load(device, detector_path, &options, &model));
    return {model, convoy_model_release};
}

inline std::shared_ptr<convoy_runner> create_c_runner(const convoy_model* model, convoy_runner_options options = {}) {
    options = sized(options);
    convoy_runner* runner = nullptr;
    REQUIRE_OK(convoy_runner_create(model, &options, &runner));
    return {runner, convoy_runner_release};
}

/// It points into `desc`.
inline DLTensor dl_tensor(void* data, const TensorDesc& desc, DLDeviceType place) {
    return {.data = data,
            .device = {place, 0},
            .ndim = static_cast<int>(desc.rank()),
            .dtype = {static_cast<std::uint8_t>(desc.dtype == DType::bfloat16 ? kDLBfloat : kDLFloat),
                      static_cast<std::uint8_t>(8 * size_of(desc.dtype)), 1},
            .shape = const_cast<std::int64_t*>(desc.shape.data()),
            .strides = const_cast<std::int64_t*>(desc.strides.data())};
}
inline DLTensor dl_tensor(const HostTensor& values) { return dl_tensor(values.data(), values.desc(), kDLCPU); }
inline DLTensor dl_tensor(const Tensor& tensor) {
    return dl_tensor(tensor.data(), tensor.desc(), tensor.device().name() == "cpu" ? kDLCPU : kDLCUDA);
}

/// Whether the C API can take this device's memory.
inline bool shares_memory(const Device& device) { return device.name() == "cpu" || device.name() == "cuda:0"; }
inline constexpr Needs needs_shared_memory{"the CPU or cuda:0", [] { return shares_memory(*test_device()); }};

inline std::vector<HostTensor> read_c_output(const convoy_model* model, convoy_runner* runner, std::size_t stream = 0) {
    convoy_shape shape{};
    REQUIRE_OK(convoy_model_output_shape(model, 0, &shape));
    const HostTensor values(DType::float32, Shape(shape.sizes, shape.sizes + shape.rank));
    REQUIRE_OK(convoy_runner_read(runner, stream, 0, values.floats().data(), values.elements()));
    return {values};
}

inline std::vector<HostTensor> infer_in_c(const convoy_model* model, convoy_runner* runner, const DLTensor& frame) {
    REQUIRE_OK(convoy_runner_write(runner, 0, 0, &frame));
    REQUIRE_OK(convoy_runner_run(runner));
    return read_c_output(model, runner);
}

inline Network exact_detector(const LoadOptions& options = {}) {
    return {test_device(), load_model(detector_path, options), {.mode = Mode::exact}};
}

} // namespace convoy::testing
