#pragma once

#include <convoy/net/graph.hpp>
#include <convoy/ops/box_coding.hpp>
#include <convoy/ops/resizing.hpp>

#include <array>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace convoy {

enum class ChannelOrder { rgb, bgr };

/// How a picture is brought to the network's size.
enum class Fit {
    stretch,
    letterbox,          ///< Keeps the aspect, and centres the picture.
    letterbox_top_left, ///< Keeps the aspect, and fills to the right or below.
    crop,               ///< Keeps the aspect, covers the whole input, and keeps the centre.
};

/// How pictures become the first input: channel c holds `(sample * scale - mean[c]) / deviation[c]`, for samples from 0
/// to 255.
struct InputFormat {
    std::int64_t width = 0;
    std::int64_t height = 0;
    std::int64_t channels = 3; ///< 1 is grey.
    ChannelOrder channel_order = ChannelOrder::rgb;
    float scale = 1.0F / 255;
    std::array<float, 3> mean = {0, 0, 0};
    std::array<float, 3> deviation = {1, 1, 1};
    Fit fit = Fit::stretch;
    float fill = 127.5F; ///< The sample in a letterbox's bars.
    Resizing resizing = Resizing::darknet;
    /// With `Fit::crop`, how much of the picture's shorter side is kept.
    double crop_fraction = 1;
    /// Above zero, a letterbox scales pictures to fit this size and not the input's, as long as the input holds them.
    std::int64_t fit_width = 0;
    std::int64_t fit_height = 0;

    /// From black to white, in the channel where that is least.
    float range() const;
    /// Where the rows are, if an output of this shape has the input's proportions: 2 for NCHW, and 1 for NHWC or NHW.
    std::optional<std::size_t> row_axis_in(const Shape& output) const;
};

/// What follows the classes in each box of a list.
enum class Extras {
    none,
    keypoints,    ///< For each point its x and y in the network's pixels, and then its score if it has one.
    mask_weights, ///< One for each prototype.
    angle,        ///< In radians, clockwise in the picture. The box is turned by it about its centre.
};

/// An output that holds boxes.
struct Head {
    HeadKind kind = HeadKind::yolo;
    std::size_t output = 0; ///< Which of the graph's outputs.
    std::int64_t classes = 0;
    std::vector<Anchor> anchors; ///< One for each box of a cell.
    float scale_xy = 1;
    bool softmax = false; ///< Whether a region's classes go through softmax.
    /// A list's boxes and fields lie on each other's axis, such as [N, boxes, 4 + classes] for `yolov8`.
    bool transposed = false;
    /// The graph keeps a list's scores from 0 to 1, so a `Detector` need not check them all.
    bool has_bounded_scores = false;
    /// A box is a candidate for its best class alone, and not for each class that scores above the threshold.
    bool best_class_only = false;
    Extras extras = Extras::none;
    std::int64_t extra_fields = 0;    ///< How many numbers the extras are.
    std::int64_t keypoint_fields = 3; ///< For each key point: 2, or 3 with a score.
    /// With `Extras::mask_weights`, the graph's output of [N, extra_fields, rows, columns] that covers the input.
    std::size_t prototypes = 0;
};

/// How a detector's makers choose among its boxes. `DetectionOptions` explains the fields, and can override them.
struct DetectionDefaults {
    float threshold = 0.25F;
    float nms = 0.45F;
    std::size_t max_detections = std::numeric_limits<std::size_t>::max();
    /// A box is also dropped for a better one of another class.
    bool suppresses_across_classes = false;
};

struct Model {
    Graph graph;
    InputFormat input;
    std::vector<Head> heads; ///< Empty unless it is a detector.
    /// When set, suppression takes `(centre distance^2 / enclosing diagonal^2)` to this power off each overlap.
    std::optional<float> suppression_exponent;
    /// The first output is a picture, or a map of classes, that covers the first input.
    bool is_image_to_image = false;
    /// The files of an ONNX model's external data.
    std::vector<std::string> data_files;
    /// Of the weights as the model's files hold them, for `fingerprint`. Reset it if you change the graph's weights.
    std::optional<std::uint64_t> weights_hash;
    /// A name for each class, if the model's file has them.
    std::vector<std::string> class_names;
    DetectionDefaults detection;

    /// The classes of a detector or a classifier; zero for any other model.
    std::int64_t classes() const;
    /// It has no heads, and one output with a single number for each channel of each image.
    bool is_classifier() const;
};

/// How to read an ONNX model's output. `automatic` goes by how the graph makes it, and by the metadata.
enum class Decoder { automatic, none, yolov5, yolov8, yolox };

struct LoadOptions {
    /// Of a Darknet model. Empty means `default_weights_path`.
    std::string weights;
    /// Zero keeps the file's.
    std::int64_t width = 0;
    std::int64_t height = 0;
    std::int64_t batch = 1;
    /// When set, no weights file is read. The weights are drawn so that activations keep their scale at any depth.
    /// It has no effect on an ONNX model.
    std::optional<std::uint64_t> random_weights_seed;

    // The rest are for ONNX models.

    /// For an image whose size the file leaves open, while `width` and `height` are zero: the pictures' size. An
    /// Ultralytics export scales it to fit its `imgsz` and pads it to its `stride`, and takes `imgsz` without it.
    std::int64_t open_width = 0;
    std::int64_t open_height = 0;
    /// By an input's name, the sizes for the axes that the file leaves open.
    std::map<std::string, Shape> input_shapes;
    /// Tensors to give in place of the file's outputs. What follows them is left off, and may hold any op.
    std::vector<std::string> end_at;
    Decoder decoder = Decoder::automatic;
};

/// Reads a Darknet .cfg or an .onnx file, by its name's extension.
Model load_model(const std::string& path, const LoadOptions& options = {});
/// The .weights beside a .cfg.
std::string default_weights_path(const std::string& model_path);

/// A name on each line, or the `names` of a YAML file such as a data.yaml. With `classes` above zero, a file of any
/// other length is an error.
std::vector<std::string> read_class_names(const std::string& path, std::int64_t classes = 0);

} // namespace convoy
