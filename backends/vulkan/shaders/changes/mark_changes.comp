#version 460
#extension GL_GOOGLE_include_directive : require

// MarkChanges. See reference/changes/mark_changes_task.hpp.

#include "common/tensors.glsl"
#include "changes/bytes.glsl"

// Of 8-bit samples in rows without gaps, or zero for floats.
layout(constant_id = 0) const int sample_channels = 0;

const int block_side = 4, cell_blocks = 8, sample_side = 8, samples = 64, least_cells = 12;
const float most_steps = 65536;
const int blocks_pass = 0, cells_pass = 1, picture_pass = 2, marks_pass = 3;

struct Limits {
    vec2 multiple; // Each pair is for a block's mean and for its peak.
    float daylight, picture_deviation, local_deviation, flat_share;
    vec2 noise_multiple, least;
    float full_floor_level, most_rise, noise_spread;
};

struct Block {
    float mean, peak, brightness;
};
struct Cell {
    float brightness, square, drift;
    vec2 noise;
    int is_flat;
};
struct Picture {
    float black, deviation, mean_noise, peak_noise;
};
layout(buffer_reference, scalar, buffer_reference_align = 4) buffer Blocks { Block at[]; };
layout(buffer_reference, scalar, buffer_reference_align = 4) buffer Cells { Cell at[]; };
layout(buffer_reference, scalar, buffer_reference_align = 4) buffer Pictures { Picture at[]; };

PARAMETERS {
    int count, pass, per_image;
    Image frame, published;
    Size size;
    Address settings;
    int settings_stride, field_stride;
    Address mask;
    ivec3 mask_strides;
    Address blocks, cells, pictures;
    float black, steps_per_unit;
    Limits limits;
};

int block_rows, block_columns, cell_rows, cell_columns, image;

#define BLOCK(row, column) Blocks(blocks).at[(image * block_rows + (row)) * block_columns + (column)]
#define CELL(row, column) Cells(cells).at[(image * cell_rows + (row)) * cell_columns + (column)]
#define PICTURE Pictures(pictures).at[image]

float setting(int field) { return Floats(settings).at[image * settings_stride + field * field_stride]; }

bool is_swept(int cell_row, int cell_column) {
    const float number = cell_row * cell_columns + cell_column;
    return number >= setting(1) && number < setting(2);
}

bool is_compared(int cell_row, int cell_column) { return setting(0) > 0 || is_swept(cell_row, cell_column); }

float difference(float fresh, float old) {
    if (is_finite(fresh) && is_finite(old)) {
        return fresh - old;
    }
    return floatBitsToUint(fresh) == floatBitsToUint(old) || (is_nan(fresh) && is_nan(old)) ? 0 : INFINITY;
}

void store_block(int row, int column, float sum, float peak, float first_pixel) {
    peak *= steps_per_unit;
    const float brightness = (first_pixel / size.channels - black) * steps_per_unit;
    BLOCK(row, column) = Block(peak < most_steps ? sum * steps_per_unit / (block_side * block_side) : 0,
                               min(peak, most_steps), abs(brightness) < most_steps ? brightness : 0);
}

void compare_sample_block(int row, int column) {
    const int bytes = min(size.width - column * block_side, block_side) * sample_channels;
    uvec3 fresh[block_side], old[block_side];
    [[unroll]] for (int y = 0; y < block_side; ++y) {
        const Pixel first = Pixel(image, min(row * block_side + y, size.height - 1), column * block_side);
        fresh[y] = load_bytes(frame.data.address, offset_of(frame, first, 0), bytes);
        old[y] = load_bytes(published.data.address, offset_of(published, first, 0), bytes);
    }
    int sum = 0, peak = 0, first_pixel = 0;
    [[unroll]] for (int channel = 0; channel < sample_channels; ++channel) {
        int own_sum = 0;
        [[unroll]] for (int index = 0; index < block_side * block_side; ++index) {
            const int y = index / block_side, at = index % block_side * sample_channels + channel;
            const bool is_inside = at < bytes && row * block_side + y < size.height;
            const int apart = is_inside ? byte_in(fresh[y], at) - byte_in(old[y], at) : 0;
            own_sum += apart;
            peak = max(peak, abs(apart));
        }
        sum = abs(own_sum) > abs(sum) ? own_sum : sum;
        first_pixel += byte_in(fresh[0], channel);
    }
    store_block(row, column, sum, peak, first_pixel);
}

void compare_block(int row, int column) {
    const int rows = min(size.height - row * block_side, block_side);
    const int columns = min(size.width - column * block_side, block_side);
    float sum = 0, peak = 0, first_pixel = 0;
    for (int channel = 0; channel < size.channels; channel += 4) {
        const int lanes = min(size.channels - channel, 4);
        vec4 sums = vec4(0);
        for (int y = 0; y < rows; ++y) {
            for (int x = 0; x < columns; ++x) {
                const Pixel pixel = Pixel(image, row * block_side + y, column * block_side + x);
                const vec4 fresh = rounded(published.data.type, load_quad(frame, pixel, channel, lanes));
                const vec4 old = load_quad(published, pixel, channel, lanes);
                [[unroll]] for (int lane = 0; lane < 4; ++lane) {
                    const float apart = lane < lanes ? difference(fresh[lane], old[lane]) : 0;
                    sums[lane] += apart;
                    peak = max(peak, abs(apart));
                    first_pixel += x + y == 0 && lane < lanes ? fresh[lane] : 0;
                }
            }
        }
        [[unroll]] for (int lane = 0; lane < 4; ++lane) {
            sum = abs(sums[lane]) > abs(sum) ? sums[lane] : sum;
        }
    }
    store_block(row, column, sum, peak, first_pixel);
}

Block row_blocks[cell_blocks];

// Starts the loads of a cell's blocks in one row, all at once. Past the image's edge the last one is repeated.
void load_blocks(int row, int cell_column) {
    [[unroll]] for (int x = 0; x < cell_blocks; ++x) {
        row_blocks[x] = BLOCK(row, min(cell_column * cell_blocks + x, block_columns - 1));
    }
}

void measure_cell(int row, int column) {
    const int rows = min(block_rows - row * cell_blocks, cell_blocks);
    const int columns = min(block_columns - column * cell_blocks, cell_blocks);
    const float corner = BLOCK(row * cell_blocks, column * cell_blocks).brightness;
    Cell sums = Cell(0, 0, 0, vec2(0), 1);
    for (int y = 0; y < rows; ++y) {
        float left = 0;
        load_blocks(row * cell_blocks + y, column);
        [[unroll]] for (int x = 0; x < cell_blocks; ++x) {
            if (x >= columns) {
                continue;
            }
            const Block block = row_blocks[x];
            sums.brightness += block.brightness;
            sums.square += block.brightness * block.brightness;
            sums.drift += block.mean;
            sums.noise += vec2(x > 0 ? abs(block.mean - left) : 0, block.peak);
            sums.is_flat &= int(block.brightness == corner);
            left = block.mean;
        }
    }
    const float total = rows * columns, pairs = max(rows * (columns - 1), 1);
    CELL(row, column) = Cell(sums.brightness / total, sums.square / total, sums.drift / total,
                             sums.noise / vec2(pairs, total), sums.is_flat);
}

Cell sampled(int number) {
    return CELL((2 * (number / sample_side) + 1) * cell_rows / (2 * sample_side),
                (2 * modulo(number, sample_side) + 1) * cell_columns / (2 * sample_side));
}

float deviation(float sum, float squares, float total) {
    const float mean = sum / total;
    return sqrt(max(squares / total - mean * mean, 0));
}

// The samples of the images that the group's threads take.
shared Cell sampled_cells[threads];

void measure_picture(int number) {
    const Cell own = sampled_cells[THREAD];
    int total = 0;
    ivec2 rank = ivec2(0);
    float sum = 0, squares = 0, darkest = 0;
    for (int index = 0; index < samples; ++index) {
        const Cell other = sampled_cells[THREAD - number + index];
        darkest = min(darkest, other.brightness);
        if (other.is_flat == 0) {
            ++total;
            rank += ivec2(index < number ? lessThanEqual(other.noise, own.noise) : lessThan(other.noise, own.noise));
            sum += other.brightness;
            squares += other.square;
        }
    }
    const bool shows_noise = 4 * total >= samples && cell_rows * cell_columns >= least_cells;
    if (shows_noise ? own.is_flat == 0 && rank.x == total / 4 : number == 0) {
        PICTURE.mean_noise = shows_noise ? own.noise.x : 0;
    }
    if (shows_noise ? own.is_flat == 0 && rank.y == total / 4 : number == 0) {
        PICTURE.peak_noise = shows_noise ? own.noise.y : 0;
    }
    if (number == 0) {
        PICTURE.black = darkest;
        PICTURE.deviation = deviation(sum, squares, max(total, 1));
    }
}

// The limits of a block's mean and peak, the lower one for a faint figure, and the neighbourhood's drift.
vec4 test_in(int row, int column) {
    float sum = 0, squares = 0, drift = 0;
    vec2 noise = vec2(0);
    [[unroll]] for (int index = 0; index < 9; ++index) {
        const Cell near =
            CELL(clamp(row + index / 3 - 1, 0, cell_rows - 1), clamp(column + index % 3 - 1, 0, cell_columns - 1));
        sum += near.brightness;
        squares += near.square;
        drift += near.drift;
        noise = max(noise, near.noise);
    }
    const Picture picture = PICTURE;
    const float brightness = min(CELL(row, column).brightness, sum / 9) - picture.black;
    const float light = min(min(brightness / limits.daylight, picture.deviation / limits.picture_deviation), 1);
    const float contrast = min(light, max(deviation(sum, squares, 9) / limits.local_deviation, limits.flat_share));
    noise = min(noise, limits.noise_spread * vec2(picture.mean_noise, picture.peak_noise));
    const vec2 wanted = max(noise * limits.noise_multiple, limits.least) * min(setting(0) / limits.full_floor_level, 1);
    const vec2 in_daylight = limits.multiple * setting(0);
    const vec2 floors = min(wanted, in_daylight * limits.most_rise);
    return vec4(max(in_daylight * light, floors), max(in_daylight.x * contrast, floors.x), drift / 9);
}

void mark(int row, int word) {
    const int cell_row = row / cell_blocks, pixels = min(size.width - 32 * word, 32);
    uint bits = 0;
    if (is_compared(cell_row, word)) {
        const vec4 test = is_swept(cell_row, word) ? vec4(0) : test_in(cell_row, word);
        load_blocks(row, word);
        [[unroll]] for (int x = 0; x < cell_blocks; ++x) {
            const Block block = row_blocks[x];
            const bool is_faint_figure = min(abs(block.mean), abs(block.mean - test.w)) > test.z;
            bits |= abs(block.mean) > test.x || block.peak > test.y || is_faint_figure ? 15u << x * block_side : 0u;
        }
    }
    for (int y = row * block_side; y < min((row + 1) * block_side, size.height); ++y) {
        Words(mask).at[image * mask_strides.x + y * mask_strides.y + word * mask_strides.z] = bits & ~0u >> 32 - pixels;
    }
}

void main() {
    block_rows = divide_up(size.height, block_side);
    block_columns = divide_up(size.width, block_side);
    cell_rows = divide_up(block_rows, cell_blocks);
    cell_columns = divide_up(block_columns, cell_blocks);
    FOR_TURNS(first, threads, count) {
        const int index = first + THREAD, item = modulo(index, per_image);
        image = index / per_image;
        if (pass == picture_pass) {
            barrier();
            if (index < count && setting(0) > 0) {
                sampled_cells[THREAD] = sampled(item);
            }
            barrier();
        }
        if (index >= count) {
            continue;
        }
        if (pass == blocks_pass) {
            const int row = item / block_columns, column = modulo(item, block_columns);
            if (is_compared(row / cell_blocks, column / cell_blocks)) {
                sample_channels > 0 ? compare_sample_block(row, column) : compare_block(row, column);
            }
        } else if (pass == marks_pass) {
            mark(item / cell_columns, modulo(item, cell_columns));
        } else if (setting(0) > 0 && pass == cells_pass) {
            measure_cell(item / cell_columns, modulo(item, cell_columns));
        } else if (setting(0) > 0) {
            measure_picture(item);
        }
    }
}
