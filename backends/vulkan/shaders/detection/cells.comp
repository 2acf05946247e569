#version 460
#extension GL_GOOGLE_include_directive : require

// SelectCells, and the two passes of DecodeCells. See reference/detection/cell_tasks.hpp.
// In SelectCells a thread takes one cell, and 32 threads fill a word; in DecodeCells a thread takes a word.

#include "common/tensors.glsl"
#include "common/functions.glsl"

layout(constant_id = 0) const bool decodes = false;
const int rows_to_clear = 32;

struct Level {
    Image classes, distances, extras;
    Address mask;
    int mask_image_stride, mask_row_stride, mask_word_stride, width, first_word;
    float stride;
};

PARAMETERS {
    int tasks;
    Level levels[6];
    int level_count, words, classes;
    bool logits;
    Address thresholds;
    int threshold_stride;
    bool writes;
    int per_image;
    bool best_class_only, rotated;
    int bins, extra_fields;
    Address extras, word_counts;
    Data result;
    int capacity, image_stride, row_stride, field_stride;
    Address totals;
    int total_stride;
};

shared uint marks[threads / 32];

// The word that the thread works on.
int level, mask_offset, word_cells;
Pixel first_cell;

void find_word(int image, int number) {
    for (level = 0; level + 1 < level_count && number >= levels[level + 1].first_word;) {
        ++level;
    }
    const int in_row = divide_up(levels[level].width, 32), row = (number - levels[level].first_word) / in_row;
    const int column = number - levels[level].first_word - row * in_row;
    word_cells = min(levels[level].width - 32 * column, 32);
    first_cell = Pixel(image, row, 32 * column);
    mask_offset = image * levels[level].mask_image_stride + row * levels[level].mask_row_stride +
                  column * levels[level].mask_word_stride;
}

Pixel cell_at(int bit) { return Pixel(first_cell.image, first_cell.row, first_cell.column + bit); }
float logistic(float x) { return quotient(1, 1 + exp_of(-x)); }
float score_of(float value) { return logits ? logistic(value) : value; }

bool passes(float value) {
    return !is_nan(value) && score_of(value) > Floats(thresholds).at[first_cell.image * threshold_stride];
}

int best_class(Pixel cell) {
    float best = -INFINITY;
    int found = 0;
    for (int index = 0; index < classes; ++index) {
        const float value = load(levels[level].classes, cell, index);
        if (!is_nan(value) && value > best) {
            best = value;
            found = index;
        }
    }
    return found;
}

float side_distance(Pixel cell, int side) {
    if (bins == 1) {
        return load(levels[level].distances, cell, side);
    }
    float highest = -INFINITY, sum = 0, weighted = 0;
    for (int bin = 0; bin < bins; ++bin) {
        highest = combined(maximum, highest, load(levels[level].distances, cell, side * bins + bin));
    }
    for (int bin = 0; bin < bins; ++bin) {
        const float weight = exp_of(load(levels[level].distances, cell, side * bins + bin) - highest);
        sum += weight;
        weighted += weight * bin;
    }
    return quotient(weighted, sum);
}

float extra(Pixel cell, int field) {
    Floats formulas = Floats(extras);
    const int at = 5 * (level * extra_fields + field);
    const float value = load(levels[level].extras, cell, field);
    return formulas.at[at + 1] * (formulas.at[at] != 0 ? logistic(value) : value) +
           (formulas.at[at + 2] * cell.column + formulas.at[at + 3] * cell.row + formulas.at[at + 4]);
}

// The cosine and the sine. The built-in ones promise only 11 bits.
vec2 turn(float angle) {
    const float circle = 6.28318531;
    const float x = (angle - circle * floor(angle / circle + 0.5)) * 0.25, square = x * x;
    vec2 both = vec2(1 - square / 2 * (1 - square / 12 * (1 - square / 30 * (1 - square / 56))),
                     x * (1 - square / 6 * (1 - square / 20 * (1 - square / 42 * (1 - square / 72)))));
    for (int doubling = 0; doubling < 2; ++doubling) {
        both = vec2(1 - 2 * both.y * both.y, 2 * both.x * both.y);
    }
    return both;
}

void write_row(Pixel cell, int row, int class_index, float score) {
    vec4 sides;
    [[dont_unroll]] for (int side = 0; side < 4; ++side) {
        sides = vec4(sides.yzw, side_distance(cell, side));
    }
    vec2 shift = (sides.zw - sides.xy) * 0.5;
    if (rotated) {
        const vec2 by = turn(extra(cell, 0));
        shift = vec2(shift.x * by.x - shift.y * by.y, shift.x * by.y + shift.y * by.x);
    }
    const vec2 centre = vec2(cell.column, cell.row) + 0.5 + shift, half_size = (sides.xy + sides.zw) * 0.5;
    const vec4 box = vec4(centre - half_size, centre + half_size) * levels[level].stride;
    [[dont_unroll]] for (int field = 0; field < 6 + extra_fields; ++field) {
        const float value = field == 0   ? class_index
                            : field == 1 ? score
                            : field < 6  ? box[field - 2 & 3]
                                         : extra(cell, field - 6);
        store(result, cell.image * image_stride + row * row_stride + field * field_stride, value);
    }
}

int rows_before(int image, int word) {
    int total = 0;
    for (int index = 0; index < word; ++index) {
        total += Ints(word_counts).at[image * words + index];
    }
    return total;
}

void clear_rows(int image, int first) {
    const int total = rows_before(image, words);
    if (first == 0) {
        Pairs(totals).at[image * total_stride] = uvec2(total, 0);
    }
    for (int row = max(first, total); row < min(first + rows_to_clear, capacity); ++row) {
        for (int field = 0; field < 6 + extra_fields; ++field) {
            store(result, image * image_stride + row * row_stride + field * field_stride, 0);
        }
    }
}

void decode(int task) {
    const int image = task / per_image, item = task - image * per_image;
    if (item >= words) {
        clear_rows(image, (item - words) * rows_to_clear);
        return;
    }
    find_word(image, item);
    const uint marked = Words(levels[level].mask).at[mask_offset];
    int row = writes && marked != 0 ? rows_before(image, item) : 0;
    for (int bit = 0; bit < word_cells; ++bit) {
        if ((marked >> bit & 1u) == 0) {
            continue;
        }
        const int first = best_class_only ? best_class(cell_at(bit)) : 0;
        for (int index = first; index < (best_class_only ? first + 1 : classes); ++index) {
            const float value = load(levels[level].classes, cell_at(bit), index);
            if (best_class_only || passes(value)) {
                if (writes && row < capacity) {
                    write_row(cell_at(bit), row, index, score_of(is_nan(value) ? -INFINITY : value));
                }
                ++row;
            }
        }
    }
    if (!writes) {
        Ints(word_counts).at[task] = row;
    }
}

// Every thread of the workgroup must call this.
void select_cell(int task) {
    const int bit = THREAD & 31, slot = THREAD >> 5;
    if (bit == 0) {
        marks[slot] = 0;
    }
    barrier();
    if (task < tasks) {
        find_word(task / 32 / words, modulo(task / 32, words));
        if (bit < word_cells && passes(load(levels[level].classes, cell_at(bit), best_class(cell_at(bit))))) {
            atomicOr(marks[slot], 1u << bit);
        }
    }
    barrier();
    if (task < tasks && bit == 0) {
        Words(levels[level].mask).at[mask_offset] = marks[slot];
    }
}

void main() {
    FOR_TURNS(first, threads, tasks) {
        if (!decodes) {
            select_cell(first + THREAD);
        } else if (first + THREAD < tasks) {
            decode(first + THREAD);
        }
    }
}
