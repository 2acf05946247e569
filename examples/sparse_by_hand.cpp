// A sparse network made of calls: it finds the pixels that changed, and blurs those that they reach.

#include <convoy/backends/backends.hpp>
#include <convoy/ops/detect_changes.hpp>
#include <convoy/ops/functions.hpp>

#include <cstdio>

using namespace convoy;

int main() {
    constexpr std::int64_t side = 256;
    const std::shared_ptr<Device> device = open_device();
    const auto image = [&](std::int64_t channels) {
        return device->empty(
            TensorDesc::channels_last(DType::float32, {1, channels, side, side}, device->pixel_alignment()));
    };
    const Tensor frame = image(1), published = image(1), blurred = image(1);
    const Tensor moved = device->empty(mask_desc(frame.shape())), updated = device->empty(mask_desc(blurred.shape()));
    const Tensor threshold = device->upload(HostTensor({1}, {refresh_threshold}));
    const Tensor recomputed = device->zeros(TensorDesc::contiguous(DType::int64, {1}));
    const HostTensor weight({1, 1, 3, 3}, std::vector<float>(9, 1.0F / 9));

    // Masks and thresholds live on the device, so one recording serves every frame.
    const auto network = device->record({
        prepare(DetectChanges(), {frame}, {published}, Changes{.output = moved, .threshold = threshold}),
        prepare(Conv2d({.padding = 1}), {published, weight}, {blurred},
                Changes{.inputs = {{0, moved}}, .output = updated, .threshold = threshold, .recomputed = recomputed}),
    });

    const std::unique_ptr<Stream> stream = device->create_stream();
    const HostTensor values(DType::float32, frame.shape());
    for (int index = 0; index < 3; ++index) {
        const std::int64_t spot = 100 * side + 10 * (index + 1);
        values.set(spot, 9 * (index + 1));
        stream->write(frame, values);
        stream->fill_span(recomputed, 0);
        stream->replay(*network);
        std::printf("frame %d: recomputed %g pixels; beside the new spot: %g\n", index, stream->read(recomputed).get(0),
                    stream->read(blurred).get(spot + 1));
        stream->write(threshold, HostTensor({1}, {0.05F})); // Only the first frame refreshes everything.
    }
}
