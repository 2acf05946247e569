#pragma once

#include <convoy/net/detection.hpp>

namespace convoy::net {

/// The strides, finest first, of the usual pyramid of grids that has so many cells over the input. Empty if none has.
Shape pyramid_strides(const InputFormat& format, std::int64_t cells);

/// One image of the output of a `yolov5`, `yolov8` or `yolox` head.
class BoxList {
public:
    BoxList(const Head& head, const InputFormat& format, const HostTensor& output, std::int64_t image);

    std::int64_t size() const { return size_; }
    float objectness(std::int64_t entry) const { return first_class_ > 4 ? field(entry, 4) : 1; }
    float class_score(std::int64_t entry, std::int64_t index) const { return field(entry, first_class_ + index); }
    Box box(std::int64_t entry) const;

private:
    float field(std::int64_t entry, std::int64_t index) const {
        return values_[entry * entry_step_ + index * field_step_];
    }

    const InputFormat& format_;
    const float* values_ = nullptr;
    std::int64_t size_ = 0, entry_step_ = 1, field_step_ = 1;
    std::int64_t first_class_;
    Shape strides_; ///< Empty when the boxes are in pixels.
};

} // namespace convoy::net
