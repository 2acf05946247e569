#pragma once

#include <convoy/core/device.hpp>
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

/// Finds the objects in a detector's outputs where they lie. The device decodes the boxes and sends back only those
/// that score above the threshold; the host suppresses overlaps.
class Detector {
public:
    /// `outputs` are the graph's, of any floating type and layout, with any number of images.
    Detector(const Model& model, std::vector<Tensor> outputs, const DetectionOptions& options = {});

    /// For each of those images, its objects, best first. Boxes are in the network's pixels, not clipped. It reads the
    /// outputs in the stream's order, and waits. A score outside 0 to 1 is an error, since it shows a misread head.
    std::vector<std::vector<Detection>> detect(Stream& stream, std::span<const std::int64_t> images);
    std::vector<Detection> detect(Stream& stream, std::int64_t image = 0);

private:
    void record(std::int64_t capacity);
    void check_scores(Stream& stream, std::span<const std::int64_t> images) const;

    std::vector<Head> heads_;
    InputFormat format_;
    std::optional<float> suppression_exponent_;
    DetectionOptions options_;
    std::vector<Tensor> outputs_;

    std::vector<float> thresholds_; ///< As `thresholds_on_device_` has them: infinite for images not asked for.
    Tensor thresholds_on_device_;
    Tensor counts_;     ///< [heads, images]
    Tensor candidates_; ///< [capacity, heads, images, fields], so that the rows in use come first.
    std::shared_ptr<const Recording> decoding_;
    /// Each finds the least or the greatest score in every image of a list that the graph does not bound.
    std::vector<Call> extremes_;
};

/// The same for one image of outputs on the host. It plans on each call.
std::vector<Detection> detect(Device& device, const Model& model, std::span<const HostTensor> outputs,
                              const DetectionOptions& options = {}, std::int64_t image = 0);

/// From the network's pixels to those of a picture of this size, clipped to it.
Box to_source(const Box& box, const InputFormat& format, std::int64_t source_width, std::int64_t source_height);
/// Cut to the network's input, for a frame that was a tensor.
Box clipped(const Box& box, const InputFormat& format);

struct ClassScore {
    std::int64_t class_index = 0;
    float score = 0;
};

/// The highest scores in one image of a classifier's output, best first. NaN never counts.
std::vector<ClassScore> top_classes(const HostTensor& output, std::size_t count, std::int64_t image = 0);

} // namespace convoy
