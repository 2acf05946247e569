#include "vision/results/prototype_copies.hpp"

#include <convoy/ops/functions.hpp>

#include <algorithm>

namespace convoy::net {
namespace {

Call copy_to_new_memory(const Tensor& image) {
    Device& device = image.device();
    const TensorDesc desc = image.desc().is_channels_last()
                                ? TensorDesc::channels_last(image.dtype(), image.shape(), device.pixel_alignment())
                                : TensorDesc::contiguous(image.dtype(), image.shape());
    return prepare(Copy(), {image}, {device.zeros(desc)});
}

} // namespace

PrototypeCopies::Copy::Copy(const Tensor& prototypes, const InputFormat& format)
    : copying_(copy_to_new_memory(prototypes)), reader_(copying_.arguments.outputs[0], format),
      stream_(prototypes.device().create_stream()) {}

std::shared_ptr<PrototypeCopies::Copy> PrototypeCopies::take(Stream& stream) {
    const auto unused = std::ranges::find_if(copies_, [](const auto& copy) { return !copy->is_in_use_; });
    const std::shared_ptr<Copy> copy =
        unused != copies_.end() ? *unused : copies_.emplace_back(std::make_shared<Copy>(prototypes_, format_));
    stream.enqueue(copy->copying_);
    copy->is_in_use_ = true;
    return {copy.get(), [copy](Copy* /*released*/) { copy->is_in_use_ = false; }};
}

} // namespace convoy::net
