#version 460
#extension GL_GOOGLE_include_directive : require

// The ops on tensors of any rank. A thread takes an element, a line, or a block of a line.

#include "common/tensors.glsl"
#include "common/functions.glsl"

const int elementwise_op = 0, pointwise_op = 1, reduce_op = 2, softmax_op = 3;
layout(constant_id = 0) const int op = elementwise_op;

// An axis with its stride in up to four tensors, of which the first is the output. The innermost comes first.
struct Level {
    int size;
    ivec4 strides;
};

PARAMETERS {
    int tasks;
    int axes;
    Level levels[8];
    Data result, a, b, c;
    int kind;
    Activation activation;
    // Only for lines.
    int line_length, result_step, input_step;
    // Only for reductions.
    int line_axes;
    Level line_levels[8];
    int lines;
    float neutral, divisor, epsilon;
    bool squares, takes_root;
};

ivec4 offsets_of(int index) {
    ivec4 offsets = ivec4(0);
    for (int axis = 0; axis < axes; ++axis) {
        const int outer = index / levels[axis].size;
        offsets += (index - outer * levels[axis].size) * levels[axis].strides;
        index = outer;
    }
    return offsets;
}

int offset_in_line(int index) {
    int offset = 0;
    for (int axis = 0; axis < line_axes; ++axis) {
        const int outer = index / line_levels[axis].size;
        offset += (index - outer * line_levels[axis].size) * line_levels[axis].strides.x;
        index = outer;
    }
    return offset;
}

void reduce(int task) {
    const int block = 256, part = task / lines;
    const ivec4 start = offsets_of(task - part * lines);
    float total = neutral;
    for (int index = part * block; index < min((part + 1) * block, line_length); ++index) {
        const float value = load(a, start.y + offset_in_line(index));
        total = combined(kind, total, squares ? value * value : value);
    }
    total = divisor == 1 ? total : quotient(total, divisor);
    store(result, start.x + part * lines, takes_root ? root(total + epsilon) : total);
}

void softmax(ivec4 start) {
    float highest = -INFINITY, sum = 0;
    for (int index = 0; index < line_length; ++index) {
        highest = combined(maximum, highest, load(a, start.y + index * input_step));
    }
    for (int index = 0; index < line_length; ++index) {
        sum += exp_of(load(a, start.y + index * input_step) - highest);
    }
    for (int index = 0; index < line_length; ++index) {
        const float grown = exp_of(load(a, start.y + index * input_step) - highest);
        store(result, start.x + index * result_step, quotient(grown, sum));
    }
}

void run(int task) {
    if (op == reduce_op) {
        reduce(task);
        return;
    }
    const ivec4 at = offsets_of(task);
    if (op == softmax_op) {
        softmax(at);
    } else if (op == pointwise_op) {
        store(result, at.x, pointwise(kind, load(a, at.y), load(b, at.z), load(c, at.w)));
    } else {
        const float first = load(a, at.y);
        const float value = exists(b.address) ? combined(kind, first, load(b, at.z)) : first;
        store(result, at.x, activated(vec4(value), activation).x);
    }
}

void main() {
    FOR_TURNS(first, threads, tasks) {
        if (first + THREAD < tasks) {
            run(first + THREAD);
        }
    }
}
