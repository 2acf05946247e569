#pragma once

namespace convoy {

enum class HeadKind {
    // Darknet's: an image with the fields of each anchor's box as channels.
    yolo,
    yolo_new_coords,
    gaussian_yolo,
    region,
    // Lists of boxes, each with its centre and size first and its scores as probabilities.
    yolov5, ///< [N, boxes, 5 + classes], in pixels, with an objectness.
    yolov8, ///< [N, 4 + classes, boxes], in pixels.
    yolox,  ///< As `yolov5`, with offsets and logarithms of sizes in the cells of a pyramid of grids.
};

/// A box's usual size, in the network's pixels.
struct Anchor {
    float width = 0;
    float height = 0;
};

} // namespace convoy
