#version 460
#extension GL_GOOGLE_include_directive : require

// A thread takes one query and `width` quads of its output. Its group brings the keys and the values to shared memory,
// a few at a time, and `depth` quads of each key at a time.

#include "common/tensors.glsl"
#include "common/functions.glsl"

layout(constant_id = 0) const int depth = 8;
layout(constant_id = 1) const int width = 8;
const int tile_keys = 16;
const float least_exponent = -64;

struct Matrices {
    Data values;
    int outer_stride, inner_stride, head_stride, row_stride, column_stride, sharing_heads;
};

PARAMETERS {
    int tiles;
    Matrices result, query, key, value, first_bias, second_bias;
    int inner, heads, queries, keys, key_channels, value_channels, bias_count;
    float scale;
    bool zeroes_masked_rows;
};

shared vec4 key_tile[tile_keys * depth], value_tile[tile_keys * width];
// A column for each thread. It holds scores, and passes the query in and the output out, so that the loops over those
// need not be unrolled for the sake of registers.
shared float spare[tile_keys][threads];

int start_of(Matrices matrices, int head) {
    const int member = head / heads;
    return member / inner * matrices.outer_stride + modulo(member, inner) * matrices.inner_stride +
           modulo(head, heads) / matrices.sharing_heads * matrices.head_stride;
}

// Returns zero outside the matrix. `size` holds its rows and columns.
float element_of(Matrices matrices, int start, ivec2 size, int row, int column) {
    return row < size.x && column < size.y
               ? load(matrices.values, start + row * matrices.row_stride + column * matrices.column_stride)
               : 0;
}

// Loads four channels of a key or a value.
vec4 quad_of(Matrices matrices, int start, int channels, int row, int column) {
    vec4 quad;
    [[unroll]] for (int lane = 0; lane < 4; ++lane) {
        quad[lane] = element_of(matrices, start, ivec2(keys, channels), row, column + lane);
    }
    return quad;
}

float weight_of(float exponent) { return exponent < least_exponent ? 0 : exp_of(exponent); }

vec4 own_query[depth], sums[width];

void load_query(int head, int row, int first_channel) {
    const int start = start_of(query, head);
    [[unroll]] for (int first = 0; first < 4 * depth; first += tile_keys) {
        [[dont_unroll]] for (int at = 0; at < tile_keys; ++at) {
            spare[at][THREAD] = element_of(query, start, ivec2(queries, key_channels), row, first_channel + first + at);
        }
        [[unroll]] for (int at = 0; at < tile_keys; ++at) {
            own_query[(first + at) / 4][at % 4] = spare[at][THREAD];
        }
    }
}

void store_output(int head, int row, int first_channel, float factor) {
    const int start = start_of(result, head) + row * result.row_stride;
    [[unroll]] for (int first = 0; first < 4 * width; first += tile_keys) {
        [[unroll]] for (int at = 0; at < tile_keys; ++at) {
            spare[at][THREAD] = sums[(first + at) / 4][at % 4] * factor;
        }
        const int channel = first_channel + first;
        [[dont_unroll]] for (int at = 0; at < min(value_channels - channel, tile_keys); ++at) {
            store(result.values, start + (channel + at) * result.column_stride, spare[at][THREAD]);
        }
    }
}

// Leaves the query's products with a tile of keys in `spare`, and brings their values.
void multiply_keys(int head, int row, int first_key, int first_channel) {
    const int key_start = start_of(key, head), value_start = start_of(value, head);
    for (int first = 0; first < key_channels; first += 4 * depth) {
        if (first_key == 0 || key_channels > 4 * depth) {
            float earlier[tile_keys];
            [[unroll]] for (int at = 0; at < tile_keys; ++at) {
                earlier[at] = first == 0 ? 0 : spare[at][THREAD];
            }
            load_query(head, row, first);
            [[unroll]] for (int at = 0; at < tile_keys; ++at) {
                spare[at][THREAD] = earlier[at];
            }
        }
        barrier();
        [[dont_unroll]] for (int at = THREAD; at < tile_keys * depth; at += threads) {
            key_tile[at] = quad_of(key, key_start, key_channels, first_key + at / depth, first + 4 * modulo(at, depth));
        }
        [[dont_unroll]] for (int at = THREAD; first == 0 && at < tile_keys * width; at += threads) {
            value_tile[at] = quad_of(value, value_start, value_channels, first_key + at / width,
                                     first_channel + 4 * modulo(at, width));
        }
        barrier();
        [[dont_unroll]] for (int at = 0; at < tile_keys; ++at) {
            vec4 products = vec4(first == 0 ? 0 : spare[at][THREAD], 0, 0, 0);
            [[unroll]] for (int quad = 0; quad < depth; ++quad) {
                products += own_query[quad] * key_tile[at * depth + quad];
            }
            spare[at][THREAD] = products.x + products.y + products.z + products.w;
        }
    }
}

void attend(int head, int row, int first_channel) {
    const ivec2 bias_starts = ivec2(bias_count > 0 ? start_of(first_bias, head) : 0,
                                    bias_count > 1 ? start_of(second_bias, head) : 0);
    [[unroll]] for (int quad = 0; quad < width; ++quad) {
        sums[quad] = vec4(0);
    }
    float highest = -INFINITY, total = 0;
    for (int first_key = 0; first_key < keys; first_key += tile_keys) {
        multiply_keys(head, row, first_key, first_channel);
        const int count = min(keys - first_key, tile_keys);
        const float before = highest;
        [[dont_unroll]] for (int at = 0; at < count; ++at) {
            float score = spare[at][THREAD] * scale;
            if (bias_count > 0) {
                score += element_of(first_bias, bias_starts.x, ivec2(queries, keys), row, first_key + at);
            }
            if (bias_count > 1) {
                score += element_of(second_bias, bias_starts.y, ivec2(queries, keys), row, first_key + at);
            }
            spare[at][THREAD] = score;
            highest = score > highest ? score : highest;
        }
        const float shift = highest == -INFINITY ? 0 : highest, kept = weight_of(before - shift);
        total *= kept;
        [[unroll]] for (int quad = 0; quad < width; ++quad) {
            sums[quad] *= kept;
        }
        [[dont_unroll]] for (int at = 0; at < count; ++at) {
            const float weight = weight_of(spare[at][THREAD] - shift);
            total += weight;
            [[unroll]] for (int quad = 0; quad < width; ++quad) {
                sums[quad] += weight * value_tile[at * width + quad];
            }
        }
    }
    if (row < queries) {
        store_output(head, row, first_channel, total != 0 ? quotient(1, total) : zeroes_masked_rows ? 1 : NOT_A_NUMBER);
    }
}

void main() {
    const int parts = divide_up(value_channels, 4 * width), row_tiles = divide_up(queries, threads);
    FOR_TURNS(tile, 1, tiles) {
        attend(tile / parts / row_tiles, modulo(tile / parts, row_tiles) * threads + THREAD,
               modulo(tile, parts) * 4 * width);
    }
}
