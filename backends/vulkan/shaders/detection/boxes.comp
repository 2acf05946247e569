#version 460
#extension GL_GOOGLE_include_directive : require

// From a detector's head to its candidates, in the four passes of reference/detection/decode_boxes_tasks.hpp.

#include "common/tensors.glsl"
#include "common/functions.glsl"

const int count_box = 0, count_group = 1, place_group = 2, write_box = 3;
const int yolo = 0, yolo_new_coords = 1, gaussian_yolo = 2, region = 3, yolov5 = 4, yolov8 = 5, yolox = 6;
const int group_boxes = 64;

PARAMETERS {
    int tasks, pass, per_image;
    Data head;
    int image_stride, anchor_stride, row_stride, column_stride, field_stride;
    int rows, columns, boxes, first_class, classes, extra_fields, kind;
    bool softmax, best_class_only;
    float scale_xy;
    ivec2 input_size;
    Address anchors, strides; // The strides have 64 bits.
    Address thresholds;
    int threshold_stride, groups;
    Address box_counts, group_counts, group_starts;
    Data result;
    int capacity, result_image_stride, result_row_stride, result_field_stride;
    Address totals;
    int total_stride;
};

int box_start;

float field(int index) { return load(head, box_start + index * field_stride); }
bool is_activated() { return kind == yolo_new_coords || kind >= yolov5; }
float logistic(float x) { return quotient(1, 1 + exp_of(-x)); }
float probability(float x) { return is_activated() ? x : logistic(x); }
vec4 around(vec2 centre, vec2 size) { return vec4(centre - size * 0.5, centre + size * 0.5); }

vec4 corners_of(ivec2 cell, int anchor) {
    const int step = kind == gaussian_yolo ? 2 : 1;
    const vec2 place = vec2(field(0), field(step)), size = vec2(field(2 * step), field(3 * step));
    const vec2 grown = vec2(exp_of(size.x), exp_of(size.y));
    if (kind == yolox) {
        for (int level = 0;; ++level) {
            const int stride = Ints(strides).at[2 * level];
            const ivec2 grid = (input_size + stride - 1) / stride;
            if (cell.x < grid.x * grid.y) {
                return around((place + vec2(modulo(cell.x, grid.x), cell.x / grid.x)) * stride, grown * stride);
            }
            cell.x -= grid.x * grid.y;
        }
    }
    if (kind >= yolov5) {
        return around(place, size);
    }
    const vec2 within = vec2(probability(place.x), probability(place.y)) * scale_xy - (scale_xy - 1) * 0.5;
    const vec2 cells = vec2(cell) + within;
    const vec2 usual = vec2(Floats(anchors).at[2 * anchor], Floats(anchors).at[2 * anchor + 1]);
    return around(vec2(quotient(cells.x, columns), quotient(cells.y, rows)) * vec2(input_size),
                  (is_activated() ? 4 * size * size : grown) * usual);
}

// A row with a score of zero is an empty one.
void write_row(int image, int row, float class_index, float score, vec4 box) {
    const int offset = image * result_image_stride + row * result_row_stride;
    [[dont_unroll]] for (int index = 0; index < 6 + extra_fields; ++index) {
        float value = index == 0 ? class_index : index == 1 ? score : box[index - 2 & 3];
        if (index >= 6 && score > 0) {
            value = field(first_class + classes + index - 6);
        }
        store(result, offset + index * result_field_stride, value);
    }
}

// Returns the index of the next row.
int add_row(int image, int row, int class_index, float score, vec4 box) {
    if (pass == write_box && row < capacity) {
        write_row(image, row, class_index, score, box);
    }
    return row + 1;
}

// Counts the box's candidates from `row` on, and writes them in the last pass.
int visit(int image, int box, int row) {
    const int line = box / columns, anchor = line / rows;
    const ivec2 cell = ivec2(box - line * columns, line - anchor * rows);
    box_start = image * image_stride + anchor * anchor_stride + cell.y * row_stride + cell.x * column_stride;
    float threshold = Floats(thresholds).at[image * threshold_stride];
    const bool normalises = kind == region && softmax;
    float confidence = kind == yolov8 ? 1 : probability(field(first_class - 1));
    // A region's classes without softmax are unbounded, so its objectness rules nothing out.
    if (is_nan(confidence) || confidence <= (kind == region && !softmax ? -INFINITY : threshold)) {
        return row;
    }
    const vec4 corners = corners_of(cell, anchor);
    if (!is_finite(corners.z - corners.x) || !is_finite(corners.w - corners.y)) {
        return row;
    }
    float doubt = 0, highest = -INFINITY, sum = 0;
    for (int index = 1; kind == gaussian_yolo && index < 8; index += 2) {
        doubt += logistic(field(index));
    }
    confidence *= 1 - doubt * 0.25;
    for (int index = 0; normalises && index < classes; ++index) {
        highest = combined(maximum, highest, field(first_class + index));
    }
    for (int index = 0; normalises && index < classes; ++index) {
        sum += exp_of(field(first_class + index) - highest);
    }
    int best_class = -1;
    for (int index = 0; index < classes; ++index) {
        const float value = field(first_class + index);
        const float score = confidence * (normalises       ? quotient(exp_of(value - highest), sum)
                                          : kind == region ? value
                                                           : probability(value));
        if (is_finite(score) && score > threshold) {
            if (best_class_only) {
                best_class = index;
                threshold = score;
            } else {
                row = add_row(image, row, index, score, corners);
            }
        }
    }
    return best_class < 0 ? row : add_row(image, row, best_class, threshold, corners);
}

int sum_of(Address counts, int first, int count) {
    int total = 0;
    for (int index = first; index < first + count; ++index) {
        total += Ints(counts).at[index];
    }
    return total;
}

void run(int task) {
    const int image = task / per_image, item = task - image * per_image, box = image * boxes + item;
    if (pass == count_group) {
        const int first = item * group_boxes;
        Ints(group_counts).at[task] = sum_of(box_counts, image * boxes + first, min(group_boxes, boxes - first));
    } else if (pass == place_group) {
        const int start = sum_of(group_counts, image * groups, item);
        Ints(group_starts).at[task] = start;
        if (item == groups) {
            Pairs(totals).at[image * total_stride] = uvec2(start, 0);
        }
    } else if (item >= boxes) {
        if (item - boxes >= Ints(group_starts).at[image * (groups + 1) + groups]) {
            write_row(image, item - boxes, 0, 0, vec4(0));
        }
    } else if (pass == count_box || Ints(box_counts).at[box] != 0) {
        const int before = modulo(item, group_boxes);
        const int start = pass == count_box ? 0
                                            : Ints(group_starts).at[image * (groups + 1) + item / group_boxes] +
                                                  sum_of(box_counts, box - before, before);
        const int end = visit(image, item, start);
        if (pass == count_box) {
            Ints(box_counts).at[box] = end;
        }
    }
}

void main() {
    FOR_TURNS(first, threads, tasks) {
        if (first + THREAD < tasks) {
            run(first + THREAD);
        }
    }
}
