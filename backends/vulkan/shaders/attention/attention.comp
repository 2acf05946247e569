#version 460
#extension GL_GOOGLE_include_directive : require

// A group takes 32 queries and `width` quads of their outputs. It brings the keys and the values to shared memory, a
// tile at a time, and `depth` quads of each key at a time. Four threads share a query: each takes a slice of every
// tile, and they merge their sums at the end.

#include "common/tensors.glsl"
#include "common/functions.glsl"
#include "attention/heads.glsl"

layout(constant_id = 0) const int depth = 8;
layout(constant_id = 1) const int width = 8;
layout(constant_id = 2) const int quad_type = float32;
const int tile_queries = 32, slices = threads / tile_queries, slice_keys = 8, tile_keys = slices * slice_keys;
const float least_exponent = -64;

// The keys, and then the values. The merge reuses it.
const int values_start = tile_keys * depth;
shared vec4 tile[tile_keys * (depth + width)];

// Outside the matrix it gives zeros.
vec4 quad_of(Matrices matrices, int start, ivec2 size, int row, int column, bool is_one_load) {
    vec4 quad = vec4(0);
    if (is_one_load) {
        const uint at = start + min(row, size.x - 1) * matrices.row_stride + min(column, size.y - 4) >> 2;
        quad = quad_type == float32 ? uintBitsToFloat(Quads(matrices.values.address).at[at])
                                    : decoded(quad_type, unpacked(Pairs(matrices.values.address).at[at]));
        return mix(vec4(0), quad, bvec4(row < size.x && column < size.y));
    }
    [[dont_unroll]] for (int lane = 0; lane < 4; ++lane) {
        quad = vec4(quad.yzw, element_of(matrices, start, size, row, column + lane));
    }
    return quad;
}

float weight_of(float exponent) { return exponent < least_exponent ? 0 : exp_of(exponent); }

int row, slice, query_start, key_start, value_start;
vec4 own_query[depth], sums[width];
float scores[slice_keys];

// Takes the keys' channels from `first`, and with their first ones the values' from `first_channel`.
void load_tile(int first_key, int first, int first_channel, bool is_one_load) {
    if (first_key == 0 || key_channels > 4 * depth) {
        [[unroll]] for (int quad = 0; quad < depth; ++quad) {
            own_query[quad] =
                quad_of(query, query_start, ivec2(queries, key_channels), row, first + 4 * quad, is_one_load);
        }
    }
    const int tile_loads = tile_keys * (depth + width) / threads;
    vec4 fetched[tile_loads];
    [[unroll]] for (int index = 0; index < tile_loads; ++index) {
        const int at = THREAD + index * threads, value_at = at - values_start;
        fetched[index] = index * threads < values_start
                             ? quad_of(key, key_start, ivec2(keys, key_channels), first_key + at / depth,
                                       first + 4 * (at & depth - 1), is_one_load)
                             : quad_of(value, value_start, ivec2(keys, value_channels), first_key + value_at / width,
                                       first_channel + 4 * (value_at & width - 1), is_one_load);
    }
    [[unroll]] for (int index = 0; index < tile_loads; ++index) {
        tile[THREAD + index * threads] = fetched[index];
    }
}

void multiply_keys(int first_key, int first_channel) {
    [[unroll]] for (int at = 0; at < slice_keys; ++at) {
        scores[at] = 0;
    }
    [[dont_unroll]] for (int first = 0; first < key_channels; first += 4 * depth) {
        barrier();
        if (has_quads) {
            load_tile(first_key, first, first_channel, true);
        } else {
            load_tile(first_key, first, first_channel, false);
        }
        barrier();
        [[unroll]] for (int index = 0; index < slice_keys * depth; ++index) {
            const int at = index % slice_keys, quad = index / slice_keys;
            const vec4 own_key = tile[(slice * slice_keys + at) * depth + quad];
            [[unroll]] for (int lane = 0; lane < 4; ++lane) {
                scores[at] = fma(own_query[quad][lane], own_key[lane], scores[at]);
            }
        }
    }
}

void merge(int head, int first_channel, float highest, float total) {
    const int own = THREAD - slice * tile_queries;
    barrier();
    tile[THREAD] = vec4(highest, total, 0, 0);
    barrier();
    float shift = -INFINITY;
    [[unroll]] for (int other = 0; other < slices; ++other) {
        shift = tile[own + other * tile_queries].x > shift ? tile[own + other * tile_queries].x : shift;
    }
    shift = shift == -INFINITY ? 0 : shift;
    total = 0;
    [[dont_unroll]] for (int other = 0; other < slices; ++other) {
        total += tile[own + other * tile_queries].y * weight_of(tile[own + other * tile_queries].x - shift);
    }
    const float kept = weight_of(highest - shift);
    const float factor = factor_for(total);
    const int start = start_of(result, head) + row * result.row_stride;
    [[unroll]] for (int first = 0; first < width; first += slices) {
        barrier();
        [[unroll]] for (int quad = 0; quad < slices; ++quad) {
            tile[quad * threads + THREAD] = sums[first + quad] * kept;
        }
        barrier();
        vec4 merged = vec4(0);
        [[unroll]] for (int other = 0; other < slices; ++other) {
            merged += tile[slice * threads + own + other * tile_queries];
        }
        const int channel = first_channel + 4 * (first + slice);
        [[dont_unroll]] for (int lane = 0; row < queries && lane < min(value_channels - channel, 4); ++lane) {
            store(result.values, start + (channel + lane) * result.column_stride, merged.x * factor);
            merged = merged.yzwx;
        }
    }
}

void attend(int head, int first_channel) {
    query_start = start_of(query, head);
    key_start = start_of(key, head);
    value_start = start_of(value, head);
    const ivec2 bias_starts = bias_starts_of(head);
    [[unroll]] for (int quad = 0; quad < width; ++quad) {
        sums[quad] = vec4(0);
    }
    float highest = -INFINITY, total = 0;
    for (int first_key = 0; first_key < keys; first_key += tile_keys) {
        multiply_keys(first_key, first_channel);
        const int own_key = first_key + slice * slice_keys;
        const float before = highest;
        [[unroll]] for (int at = 0; at < slice_keys; ++at) {
            scores[at] = score_of(scores[at], bias_starts, row, own_key + at);
            highest = scores[at] > highest ? scores[at] : highest;
        }
        const float shift = highest == -INFINITY ? 0 : highest, kept = weight_of(before - shift);
        total *= kept;
        [[unroll]] for (int quad = 0; quad < width; ++quad) {
            sums[quad] *= kept;
        }
        [[unroll]] for (int at = 0; at < slice_keys; ++at) {
            const float weight = weight_of(scores[at] - shift);
            total += weight;
            [[unroll]] for (int quad = 0; quad < width; ++quad) {
                sums[quad] += weight * tile[values_start + (slice * slice_keys + at) * width + quad];
            }
        }
    }
    merge(head, first_channel, highest, total);
}

void main() {
    const int parts = divide_up(value_channels, 4 * width), row_tiles = divide_up(queries, tile_queries);
    slice = THREAD / tile_queries;
    FOR_TURNS(turn, 1, tiles) {
        row = modulo(turn / parts, row_tiles) * tile_queries + THREAD - slice * tile_queries;
        attend(turn / parts / row_tiles, modulo(turn, parts) * 4 * width);
    }
}
