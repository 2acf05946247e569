// Links the core and nothing else, and runs an op on a backend of its own.

#include "mock_device.hpp"

#include <convoy/core/backend.hpp>

#include <array>

int main() {
    using namespace convoy;
    const std::array backends = {Backend{"mock", [](int) { return std::make_shared<mock::HostDevice>(); }}};
    const std::shared_ptr<Device> device = select_device(backends, "mock");
    const Tensor input = device->upload({{2}, {1, 2}});
    const Tensor sum = device->empty(input.desc());
    const auto plan = device->plan(mock::Add(), {input.desc(), HostTensor({2}, {10, 20})}, {sum.desc()});
    const auto stream = device->create_stream();
    stream->replay(*device->record({{plan, {{input, {}}, {sum}}}}));
    const HostTensor result = stream->read(sum);
    return result.get(0) == 11 && result.get(1) == 22 ? 0 : 1;
}
