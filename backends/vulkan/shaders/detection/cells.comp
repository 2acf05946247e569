#version 460
#extension GL_GOOGLE_include_directive : require

// SelectCells, and the two passes of DecodeCells. See reference/detection/cell_tasks.hpp.
// A group takes a word of a mask. Four threads share each cell: each has a range of the classes, and a side of the box.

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

shared uint marks;
shared int rows_before;
shared float best_values[threads], sides[threads];
shared int numbers[threads]; // Each thread's best class, or its count of rows.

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

// The thread's first class, and its end.
ivec2 own_classes() { return min(((THREAD & 3) + ivec2(0, 1)) * 4 * divide_up(classes, 16), classes); }

void find_own_best(Pixel cell) {
    const ivec2 range = own_classes();
    float best = -INFINITY;
    int found = 0;
    for (int first = range.x; first < range.y; first += 4) {
        const vec4 values = load_quad(levels[level].classes, cell, first, min(range.y - first, 4));
        [[unroll]] for (int lane = 0; lane < 4; ++lane) {
            if (first + lane < range.y && !is_nan(values[lane]) && values[lane] > best) {
                best = values[lane];
                found = first + lane;
            }
        }
    }
    best_values[THREAD] = best;
    numbers[THREAD] = found;
}

// For a cell's first thread, after a barrier: the thread that found the cell's best class.
int best_thread() {
    int best = THREAD;
    [[unroll]] for (int other = 1; other < 4; ++other) {
        best = best_values[THREAD + other] > best_values[best] ? THREAD + other : best;
    }
    return best;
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
    const int first = THREAD & ~3;
    const vec4 own = vec4(sides[first], sides[first + 1], sides[first + 2], sides[first + 3]);
    vec2 shift = (own.zw - own.xy) * 0.5;
    if (rotated) {
        const vec2 by = turn(extra(cell, 0));
        shift = vec2(shift.x * by.x - shift.y * by.y, shift.x * by.y + shift.y * by.x);
    }
    const vec2 centre = vec2(cell.column, cell.row) + 0.5 + shift, half_size = (own.xy + own.zw) * 0.5;
    const vec4 box = vec4(centre - half_size, centre + half_size) * levels[level].stride;
    [[dont_unroll]] for (int field = 0; field < 6 + extra_fields; ++field) {
        const float value = field == 0   ? class_index
                            : field == 1 ? score
                            : field < 6  ? box[field - 2 & 3]
                                         : extra(cell, field - 6);
        store(result, cell.image * image_stride + row * row_stride + field * field_stride, value);
    }
}

uint marked_cells() { return Words(levels[level].mask).at[mask_offset] & ~0u >> 32 - word_cells; }

// Adds up the rows of the words before this one, which `rows_before` holds after the next barrier.
void count_rows_before(int image, int word) {
    int total = 0;
    for (int index = THREAD; index < word; index += threads) {
        find_word(image, index);
        total += best_class_only ? bitCount(marked_cells()) : Ints(word_counts).at[image * words + index];
    }
    if (total > 0) {
        atomicAdd(rows_before, total);
    }
}

void clear_rows(int image, int first) {
    count_rows_before(image, words);
    barrier();
    if (first + THREAD == 0) {
        Pairs(totals).at[image * total_stride] = uvec2(rows_before, 0);
    }
    const int row = first + (THREAD >> 2);
    for (int field = THREAD & 3; row >= rows_before && row < capacity && field < 6 + extra_fields; field += 4) {
        store(result, image * image_stride + row * row_stride + field * field_stride, 0);
    }
}

// Counts the thread's classes that pass. With a row that is not negative, it writes them from there on.
int list_classes(Pixel cell, int row) {
    const ivec2 range = own_classes();
    int count = 0;
    for (int index = range.x; index < range.y; ++index) {
        const float value = load(levels[level].classes, cell, index);
        if (passes(value)) {
            if (row >= 0 && row + count < capacity) {
                write_row(cell, row + count, index, score_of(value));
            }
            ++count;
        }
    }
    return count;
}

void decode(int image, int word) {
    find_word(image, word);
    const uint marked = marked_cells();
    if (marked == 0) {
        if (!writes && THREAD == 0) {
            Ints(word_counts).at[image * words + word] = 0;
        }
        return;
    }
    const int bit = THREAD >> 2;
    const bool is_marked = (marked >> bit & 1u) != 0;
    const Pixel cell = cell_at(bit);
    if (writes) {
        count_rows_before(image, word);
        find_word(image, word);
        sides[THREAD] = is_marked ? side_distance(cell, THREAD & 3) : 0;
    }
    if (!best_class_only) {
        numbers[THREAD] = is_marked ? list_classes(cell, -1) : 0;
    } else if (is_marked) {
        find_own_best(cell);
    }
    barrier();
    int row = rows_before;
    if (best_class_only) {
        row += bitCount(marked & (1u << bit) - 1);
        if (is_marked && (THREAD & 3) == 0 && row < capacity) {
            write_row(cell, row, numbers[best_thread()], score_of(best_values[best_thread()]));
        }
        return;
    }
    for (int other = 0; other < THREAD; ++other) {
        row += numbers[other];
    }
    if (writes && numbers[THREAD] > 0) {
        list_classes(cell, row);
    } else if (!writes && THREAD == threads - 1) {
        Ints(word_counts).at[image * words + word] = row + numbers[THREAD];
    }
}

void select_cells(int image, int word) {
    find_word(image, word);
    const int bit = THREAD >> 2;
    if (bit < word_cells) {
        find_own_best(cell_at(bit));
    }
    barrier();
    if (bit < word_cells && (THREAD & 3) == 0 &&
        passes(load(levels[level].classes, cell_at(bit), numbers[best_thread()]))) {
        atomicOr(marks, 1u << bit);
    }
    barrier();
    if (THREAD == 0) {
        Words(levels[level].mask).at[mask_offset] = marks;
    }
}

void main() {
    const int items = decodes ? per_image : words;
    FOR_TURNS(task, 1, tasks) {
        const int image = task / items, item = task - image * items;
        if (THREAD == 0) {
            marks = 0;
            rows_before = 0;
        }
        barrier();
        if (!decodes) {
            select_cells(image, item);
        } else if (item < words) {
            decode(image, item);
        } else {
            clear_rows(image, (item - words) * rows_to_clear);
        }
        barrier();
    }
}
