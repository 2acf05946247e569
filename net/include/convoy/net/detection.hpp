#pragma once

#include <convoy/core/device.hpp>
#include <convoy/net/model.hpp>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace convoy {

class Runner;

struct Box {
    float left = 0;
    float top = 0;
    float right = 0;
    float bottom = 0;
};

struct Point {
    float x = 0;
    float y = 0;
};

struct Keypoint {
    float x = 0;
    float y = 0;
    float score = 1; ///< How likely it is to be visible; 1 if the model does not say.
};

/// An object's mask as the network gives it: a coarse grid around the box, with a logit at the centre of each cell.
struct MaskGrid {
    Box extent; ///< The outer edges of the cells.
    std::int64_t columns = 0;
    std::int64_t rows = 0;
    std::vector<float> logits; ///< Row by row.
};

struct Detection {
    std::int64_t class_index = 0;
    float score = 0;
    Box box; ///< For a rotated box, the upright one around it.
    std::vector<Keypoint> keypoints;
    std::optional<MaskGrid> mask;
    std::optional<std::array<Point, 4>> corners; ///< Of a rotated box, in order around it.
};

struct DetectionOptions {
    /// Leaves an option to `Model::detection`.
    static constexpr float from_model = -1;

    /// A score must be above this.
    float threshold = from_model;
    /// A box is dropped when it overlaps a better one of its class by more than this. Zero drops none, as in Darknet.
    float nms = from_model;
    /// Only so many of the best scores enter suppression, which bounds its time.
    std::size_t max_candidates = 4096;
    /// Only so many of the best boxes are given. Unset leaves it to the model.
    std::optional<std::size_t> max_detections;
    /// Only boxes of these classes are given. Empty means all.
    std::vector<std::int64_t> classes;

    bool operator==(const DetectionOptions&) const = default;
};

/// Finds the objects in a detector's outputs where they lie. The device decodes the boxes and sends back only those
/// that score above the threshold; the host suppresses overlaps. Of masks, only the cells around each box come back.
class Detector {
public:
    /// The host's part of `detect`, left for later. It holds all that it needs, so any thread may call it at any time.
    using Suppression = std::function<std::vector<std::vector<Detection>>()>;

    /// For a runner's streams, whose images follow each other. The runner must outlive it. Where it can, it reads the
    /// head's last convolutions and decodes only the cells that pass; the layers that make the model's own list of
    /// boxes are then skipped until someone asks the runner for its outputs. A frame that changed nothing gives the
    /// last results.
    explicit Detector(Runner& runner, const DetectionOptions& options = {});
    /// `outputs` are the graph's, of any floating type and layout, with any number of images.
    Detector(const Model& model, std::vector<Tensor> outputs, const DetectionOptions& options = {});

    /// Enqueues the device's part of `detect` for a runner's new frames, and does not wait. Call it after `Runner::run`
    /// if the host has other work to do first. It does nothing for a detector that was given outputs.
    void decode(Stream& stream);
    /// For each of those images, its objects, best first. Boxes are in the network's pixels, not clipped. It reads the
    /// outputs in the stream's order, and waits. A score outside 0 to 1 is an error, since it shows a misread head.
    std::vector<std::vector<Detection>> detect(Stream& stream, std::span<const std::int64_t> images);
    std::vector<Detection> detect(Stream& stream, std::int64_t image = 0);
    /// `detect` in two parts. This one waits for the candidates. Start the next frame, and then call the result, which
    /// suppresses overlaps and reads the masks while the device works.
    Suppression collect(Stream& stream, std::span<const std::int64_t> images);

private:
    struct Impl;
    std::shared_ptr<Impl> impl_;
};

/// The same for one image of outputs on the host. It plans on each call.
std::vector<Detection> detect(Device& device, const Model& model, std::span<const HostTensor> outputs,
                              const DetectionOptions& options = {}, std::int64_t image = 0);

/// From the network's pixels to those of a picture of this size, clipped to it.
Box to_source(const Box& box, const InputFormat& format, std::int64_t source_width, std::int64_t source_height);
/// Cut to the network's input, for a frame that was a tensor.
Box clipped(const Box& box, const InputFormat& format);

/// The same for a whole object, with its key points, its mask and its corners, which alone are not clipped. A size of
/// zero stands for a frame that was a tensor.
Detection in_source(Detection object, const InputFormat& format, std::int64_t source_width, std::int64_t source_height);
/// The same for all of a frame's objects. Those whose masks have no pixel in the source are dropped.
std::vector<Detection> in_source(std::vector<Detection> objects, const InputFormat& format, std::int64_t source_width,
                                 std::int64_t source_height);

/// The pixels of a box, row by row: 1 where the object is, and 0 elsewhere.
struct Mask {
    std::int64_t left = 0;
    std::int64_t top = 0;
    std::int64_t width = 0;
    std::int64_t height = 0;
    std::vector<std::uint8_t> pixels;
};

/// The pixels in the object's box where its grid, enlarged bilinearly, is above zero. Empty if it has no mask.
Mask mask_of(const Detection& object);
/// The `counts` of COCO's compressed run-length encoding, for a picture of this size that holds the mask.
std::string coco_counts(const Mask& mask, std::int64_t width, std::int64_t height);

/// The numbers of the classes that `wanted` gives, each by one of `names` or else by its number under `classes`.
std::vector<std::int64_t> find_classes(std::span<const std::string> wanted, std::span<const std::string> names,
                                       std::int64_t classes);

/// A classifier's float32 output as probabilities. Unless the graph ends in them, it goes through a softmax, or for a
/// single class a sigmoid.
HostTensor class_probabilities(const Model& model, const HostTensor& output);

struct ClassScore {
    std::int64_t class_index = 0;
    float score = 0;
};

/// The highest scores in one image of a classifier's output, best first. NaN never counts.
std::vector<ClassScore> top_classes(const HostTensor& output, std::size_t count, std::int64_t image = 0);

} // namespace convoy
