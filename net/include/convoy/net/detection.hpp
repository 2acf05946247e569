#pragma once

#include <convoy/net/model.hpp>

#include <span>
#include <vector>

namespace convoy {

struct Box {
    float left = 0;
    float top = 0;
    float right = 0;
    float bottom = 0;
};

struct Detection {
    std::int64_t class_index = 0;
    float score = 0;
    Box box;
};

struct DetectionOptions {
    /// A score must be above this.
    float threshold = 0.25F;
    /// A box is dropped when it overlaps a better one of its class by more than this. Zero drops none, as in Darknet.
    float nms = 0.45F;
    /// Only so many of the best scores enter suppression, which bounds its time.
    std::size_t max_candidates = 4096;
};

/// The objects in one image of a detector's outputs, best first. Boxes are in the network's pixels, not clipped.
std::vector<Detection> detect(const Model& model, std::span<const HostTensor> outputs,
                              const DetectionOptions& options = {}, std::int64_t image = 0);

/// From the network's pixels to those of a picture of this size, clipped to it.
Box to_source(const Box& box, const InputFormat& format, std::int64_t source_width, std::int64_t source_height);

struct ClassScore {
    std::int64_t class_index = 0;
    float score = 0;
};

/// The highest scores in one image of a classifier's output, best first. NaN never counts.
std::vector<ClassScore> top_classes(const HostTensor& output, std::size_t count, std::int64_t image = 0);

} // namespace convoy
