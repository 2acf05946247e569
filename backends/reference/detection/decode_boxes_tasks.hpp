#pragma once

#include "reference/math/activate.hpp"
#include "reference/views/strided_index.hpp"

#include <convoy/ops/box_coding.hpp>

namespace convoy::portable {

template <class Real> struct Corners {
    Real left, top, right, bottom;

    CONVOY_PORTABLE bool is_finite() const { return std::isfinite(right - left) && std::isfinite(bottom - top); }
};

/// A detector's head. A list of boxes is one anchor on a grid of one row.
struct HeadView {
    TypedData values;
    std::int64_t image_stride, anchor_stride, row_stride, column_stride, field_stride;
    std::int64_t rows, columns, boxes;
    std::int64_t first_class, classes, extra_fields;
    HeadKind kind;
    bool softmax, best_class_only;
    float scale_xy;
    std::int64_t width, height; ///< Of the network's input.
    const Anchor* anchors;
    const std::int64_t* strides; ///< Of a pyramid's grids.
};

/// One box of one image of a head.
template <class Real> class HeadBox {
public:
    CONVOY_PORTABLE HeadBox(const HeadView& head, std::int64_t image, std::int64_t box)
        : head_(head), column_(box % head.columns), row_(box / head.columns % head.rows),
          anchor_(box / head.columns / head.rows), start_(image * head.image_stride + anchor_ * head.anchor_stride +
                                                          row_ * head.row_stride + column_ * head.column_stride),
          activated_(head.kind == HeadKind::yolo_new_coords || head.kind >= HeadKind::yolov5) {}

    CONVOY_PORTABLE bool may_pass(Real threshold) const { return objectness(threshold) > least_objectness(threshold); }

    /// Calls `found(class, score, corners)` for each class from `begin` up to `end` that scores above the threshold, or
    /// for the best of them.
    template <class Found>
    CONVOY_PORTABLE void find(Real threshold, std::int64_t begin, std::int64_t end, Found&& found) const {
        const bool is_region = head_.kind == HeadKind::region;
        const bool normalises = is_region && head_.softmax;
        Real confidence = objectness(threshold);
        if (!(confidence > least_objectness(threshold))) {
            return;
        }
        const Corners<Real> box = head_.kind >= HeadKind::yolov5 ? listed_corners() : anchored_corners();
        if (!box.is_finite()) {
            return;
        }
        if (head_.kind == HeadKind::gaussian_yolo) {
            confidence *= 1 - (sigmoid(field(1)) + sigmoid(field(3)) + sigmoid(field(5)) + sigmoid(field(7))) / 4;
        }
        Real highest = -INFINITY, sum = 0;
        for (std::int64_t index = 0; normalises && index < head_.classes; ++index) {
            highest = larger(highest, field(head_.first_class + index));
        }
        for (std::int64_t index = 0; normalises && index < head_.classes; ++index) {
            sum += exponential(field(head_.first_class + index) - highest);
        }
        const Real least_class = threshold / confidence;
        std::int64_t best_class = -1;
        for (std::int64_t first = begin; first < end; first += batch) {
            Real values[batch];
            load_classes(first, values);
            for (int index = 0; index < smaller<std::int64_t>(batch, end - first); ++index) {
                const Real value = values[index];
                const Real score = confidence * (normalises  ? exponential(value - highest) / sum
                                                 : is_region ? value
                                                             : probability_over(least_class, value));
                if (!(score > threshold && std::isfinite(score))) {
                    continue;
                }
                if (head_.best_class_only) {
                    best_class = first + index;
                    threshold = score;
                } else {
                    found(first + index, score, box);
                }
            }
        }
        if (best_class >= 0) {
            found(best_class, threshold, box);
        }
    }

    CONVOY_PORTABLE Real extra(std::int64_t index) const { return field(head_.first_class + head_.classes + index); }

private:
    /// Classes that are loaded together, so that a GPU waits for its memory once.
    static constexpr int batch = 16;

    CONVOY_PORTABLE static float exponential(float value) { return float_lanes::exp(value); }
    CONVOY_PORTABLE static double exponential(double value) { return ::exp(value); }
    CONVOY_PORTABLE static Real sigmoid(Real value) { return 1 / (1 + exponential(-value)); }
    CONVOY_PORTABLE static Corners<Real> around(Real x, Real y, Real width, Real height) {
        return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
    }

    CONVOY_PORTABLE Real field(std::int64_t index) const {
        return head_.values.template at<Real>(start_ + index * head_.field_stride);
    }
    CONVOY_PORTABLE Real probability(Real value) const { return activated_ ? value : sigmoid(value); }
    /// Zero where it is plainly under `least`: for x < 0, the sigmoid is below 1 / (2 - x + x^2 / 2).
    CONVOY_PORTABLE Real probability_over(Real least, Real value) const {
        return !activated_ && value < 0 && least * (2 - value + value * value / 2) > Real(1.01) ? 0
                                                                                                : probability(value);
    }

    /// A region's classes without softmax are unbounded, so its objectness rules nothing out.
    CONVOY_PORTABLE Real least_objectness(Real threshold) const {
        return head_.kind == HeadKind::region && !head_.softmax ? -INFINITY : threshold;
    }
    CONVOY_PORTABLE Real objectness(Real threshold) const {
        return head_.kind == HeadKind::yolov8
                   ? 1
                   : probability_over(least_objectness(threshold), field(head_.first_class - 1));
    }

    CONVOY_PORTABLE void load_classes(std::int64_t first, Real (&values)[batch]) const {
        with_storage_type(head_.values.dtype, [&](auto type) {
            const auto* classes = static_cast<const decltype(type)*>(head_.values.data) + start_;
            CONVOY_UNROLL
            for (int index = 0; index < batch; ++index) {
                const std::int64_t which = head_.first_class + smaller(first + index, head_.classes - 1);
                values[index] = static_cast<Real>(widen(classes[which * head_.field_stride]));
            }
        });
    }

    CONVOY_PORTABLE Real centre(Real value, std::int64_t cell, std::int64_t cells, std::int64_t pixels) const {
        const Real scale = head_.scale_xy;
        return (Real(cell) + (probability(value) * scale - (scale - 1) / 2)) / Real(cells) * Real(pixels);
    }
    CONVOY_PORTABLE Real stretch(Real value) const { return activated_ ? 4 * value * value : exponential(value); }

    CONVOY_PORTABLE Corners<Real> anchored_corners() const {
        const std::int64_t step = head_.kind == HeadKind::gaussian_yolo ? 2 : 1;
        const Anchor anchor = head_.anchors[anchor_];
        return around(centre(field(0), column_, head_.columns, head_.width),
                      centre(field(step), row_, head_.rows, head_.height), stretch(field(2 * step)) * anchor.width,
                      stretch(field(3 * step)) * anchor.height);
    }

    CONVOY_PORTABLE Corners<Real> listed_corners() const {
        if (head_.kind != HeadKind::yolox) {
            return around(field(0), field(1), field(2), field(3));
        }
        std::int64_t cell = column_;
        for (const std::int64_t* stride = head_.strides;; ++stride) {
            const std::int64_t columns = divide_up(head_.width, *stride), row = cell / columns;
            const std::int64_t rows = divide_up(head_.height, *stride);
            if (row < rows) {
                const auto pixels = static_cast<Real>(*stride);
                return around((field(0) + Real(cell % columns)) * pixels, (field(1) + Real(row)) * pixels,
                              exponential(field(2)) * pixels, exponential(field(3)) * pixels);
            }
            cell -= rows * columns;
        }
    }

    const HeadView& head_;
    std::int64_t column_, row_, anchor_, start_;
    bool activated_; ///< Its scores are probabilities already.
};

/// Four passes, which put the candidates in an order that does not depend on the threads.
struct DecodeBoxesTask {
    static constexpr std::int64_t group_boxes = 64;
    enum class Pass { count_box, count_group, place_group, write };

    Pass pass;
    std::int64_t per_image; ///< Tasks of this pass.
    HeadView head;
    const float* thresholds;
    std::int64_t threshold_stride;

    std::int64_t groups;
    std::int32_t* box_counts;   ///< [N, boxes]
    std::int64_t* group_counts; ///< [N, groups]
    std::int64_t* group_starts; ///< [N, groups + 1]

    TypedData rows;
    std::int64_t capacity, image_stride, row_stride, field_stride;
    std::int64_t* totals;
    std::int64_t total_stride;

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const std::int64_t image = index / per_image, item = index - image * per_image;
        if (pass == Pass::count_group) {
            const std::int64_t first = item * group_boxes;
            group_counts[index] =
                sum(box_counts + image * head.boxes + first, smaller(+group_boxes, head.boxes - first));
        } else if (pass == Pass::place_group) {
            group_starts[index] = sum(group_counts + image * groups, item);
            if (item == groups) {
                totals[image * total_stride] = group_starts[index];
            }
        } else if (item < head.boxes) {
            visit_box<Real>(image, item);
        } else if (item - head.boxes >= group_starts[image * (groups + 1) + groups]) {
            clear_row<Real>(image, item - head.boxes);
        }
    }

    /// Without a `source`, the extra fields are zero.
    template <class Real>
    CONVOY_PORTABLE void write_row(std::int64_t image, std::int64_t row, Real class_index, Real score,
                                   Corners<Real> box, const HeadBox<Real>* source) const {
        const Real fields[] = {class_index, score, box.left, box.top, box.right, box.bottom};
        std::int64_t offset = image * image_stride + row * row_stride;
        CONVOY_UNROLL
        for (const Real value : fields) {
            rows.set(offset, value);
            offset += field_stride;
        }
        for (std::int64_t index = 0; index < head.extra_fields; ++index) {
            rows.set(offset + index * field_stride, source != nullptr ? source->extra(index) : Real(0));
        }
    }

    template <class Real> CONVOY_PORTABLE void clear_row(std::int64_t image, std::int64_t row) const {
        write_row<Real>(image, row, 0, 0, {}, nullptr);
    }

private:
    template <class Count> CONVOY_PORTABLE static std::int64_t sum(const Count* counts, std::int64_t length) {
        std::int64_t total = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 16
#endif
        for (std::int64_t index = 0; index < length; ++index) {
            total += counts[index];
        }
        return total;
    }

    template <class Real> CONVOY_PORTABLE void visit_box(std::int64_t image, std::int64_t box) const {
        std::int32_t* const count = box_counts + image * head.boxes + box;
        const bool writes = pass == Pass::write;
        if (writes && *count == 0) {
            return;
        }
        const std::int64_t before = box % group_boxes;
        std::int64_t row =
            writes ? group_starts[image * (groups + 1) + box / group_boxes] + sum(count - before, before) : 0;
        const HeadBox<Real> source(head, image, box);
        const Real threshold = thresholds[image * threshold_stride];
        source.find(threshold, 0, head.classes, [&](std::int64_t index, Real score, Corners<Real> corners) {
            if (writes && row < capacity) {
                write_row(image, row, Real(index), score, corners, &source);
            }
            ++row;
        });
        if (!writes) {
            *count = static_cast<std::int32_t>(row);
        }
    }
};

} // namespace convoy::portable
