#version 460
#extension GL_GOOGLE_include_directive : require

// Attention in float16, on cooperative matrices of 16x16. A group takes 64 queries, and each of its four subgroups 16
// of those. For each tile of 64 keys the products go to shared memory, where two threads turn each query's into
// weights. Those are multiplied by the values.

#include "common/matrices.glsl"
#include "common/tensors.glsl"
#include "common/functions.glsl"
#include "attention/heads.glsl"

// SignedZeroInfNanPreserve and RoundingModeRTE for 16 bits.
spirv_execution_mode(capabilities = [4466], 4461, 16);
spirv_execution_mode(capabilities = [4467], 4462, 16);

// In octets. Each is 4 or 8.
layout(constant_id = 0) const int depth = 4;
layout(constant_id = 1) const int width = 4;

// In units of 16 bytes. A row of products is later one of weights, followed by the factor for its earlier sums.
const int side = 64, product_pitch = side / 4 + 1, factors_start = side / 8;
shared uvec4 key_tile[side * (depth + 1)], value_tile[side * (width + 1)], products[side * product_pitch];
shared float partials[threads];

uvec4 fetched_keys[depth / 2], fetched_values[width / 2];

// The thread's part of a tile whose rows have `octets`. Outside the matrix it gives zeros.
uvec4 own_octet(Matrices matrices, int start, ivec2 size, int first_row, int octets, int index) {
    const int at = THREAD + index * threads;
    const ivec2 place = ivec2(first_row + at / octets, 8 * (at & octets - 1)), safe = min(place, size - ivec2(1, 8));
    const uvec4 bits = Quads(matrices.values.address).at[uint(start + safe.x * matrices.row_stride + safe.y) >> 3];
    return mix(uvec4(0), bits, bvec4(place == safe));
}

int own_place(int octets, int index) { return THREAD + index * threads + (THREAD + index * threads) / octets; }

void fetch(ivec2 starts, int first_key) {
    [[unroll]] for (int index = 0; index < depth / 2; ++index) {
        fetched_keys[index] = own_octet(key, starts.x, ivec2(keys, key_channels), first_key, depth, index);
    }
    [[unroll]] for (int index = 0; index < width / 2; ++index) {
        fetched_values[index] = own_octet(value, starts.y, ivec2(keys, value_channels), first_key, width, index);
    }
}

uvec2 narrowed(vec4 values) { return uvec2(packFloat2x16(f16vec2(values.xy)), packFloat2x16(f16vec2(values.zw))); }

// The built-in function is exact enough for weights of 16 bits.
float weight_of(float exponent) { return exponent < -64 ? 0 : exp2(exponent * 1.44269504); }

float highest, total; // The total is of the thread's own keys.

void weigh(ivec2 bias_starts, int row, int first_key) {
    const int own_row = (THREAD >> 1) * product_pitch, own_half = THREAD & 1;
    float scores[side / 2], top = highest;
    [[unroll]] for (int at = 0; at < side / 2; ++at) {
        const float product = uintBitsToFloat(products[own_row + own_half * side / 8 + (at >> 2)][at & 3]);
        scores[at] = score_of(product, bias_starts, row, first_key + own_half * side / 2 + at);
        top = scores[at] > top ? scores[at] : top;
    }
    partials[THREAD] = top;
    barrier();
    top = max(top, partials[THREAD ^ 1]);
    const float shift = top == -INFINITY ? 0 : top, kept = weight_of(highest - shift);
    highest = top;
    total *= kept;
    [[unroll]] for (int octet = 0; octet < side / 16; ++octet) {
        mat2x4 weights;
        [[unroll]] for (int at = 0; at < 8; ++at) {
            weights[at >> 2][at & 3] = weight_of(scores[8 * octet + at] - shift);
            total += weights[at >> 2][at & 3];
        }
        products[own_row + own_half * side / 16 + octet] = uvec4(narrowed(weights[0]), narrowed(weights[1]));
    }
    [[unroll]] for (int quad = 0; quad < 2; ++quad) {
        products[own_row + factors_start + 2 * own_half + quad] = uvec4(floatBitsToUint(kept));
    }
}

void store_outputs(int head, int row) {
    const float factor = factor_for(partials[THREAD & ~1] + partials[THREAD | 1]);
    const int start = start_of(result, head) + row * result.row_stride >> 3;
    for (int octet = THREAD & 1; row < queries && 8 * octet < value_channels; octet += 2) {
        const int first = (THREAD >> 1) * product_pitch + 2 * octet;
        Quads(result.values.address).at[start + octet] = uvec4(narrowed(uintBitsToFloat(products[first]) * factor),
                                                               narrowed(uintBitsToFloat(products[first + 1]) * factor));
    }
}

void attend(int head, int first_row) {
    const ivec2 starts = ivec2(start_of(key, head), start_of(value, head)), bias_starts = bias_starts_of(head);
    const uint own_rows = gl_SubgroupID * 16, own_products = own_rows * product_pitch;
    fetch(starts, 0);
    [[unroll]] for (int index = 0; index < depth / 2; ++index) {
        key_tile[own_place(depth, index)] =
            own_octet(query, start_of(query, head), ivec2(queries, key_channels), first_row, depth, index);
    }
    barrier();
    InputMatrix(16) own_queries[depth / 2];
    [[unroll]] for (int k = 0; k < depth / 2; ++k) {
        load_matrix(own_queries[k], key_tile, own_rows * (depth + 1) + 2 * k, depth + 1);
    }
    SumMatrix(16, 16) sums[width / 2];
    [[unroll]] for (int j = 0; j < width / 2; ++j) {
        sums[j] = SumMatrix(16, 16)(0.0);
    }
    highest = -INFINITY;
    total = 0;
    [[dont_unroll]] for (int first_key = 0; first_key < keys; first_key += side) {
        barrier();
        [[unroll]] for (int index = 0; index < depth / 2; ++index) {
            key_tile[own_place(depth, index)] = fetched_keys[index];
        }
        [[unroll]] for (int index = 0; index < width / 2; ++index) {
            value_tile[own_place(width, index)] = fetched_values[index];
        }
        barrier();
        fetch(starts, first_key + side);
        WeightMatrix(16) factor;
        [[unroll]] for (int j = 0; j < side / 16; ++j) {
            SumMatrix(16, 16) product = SumMatrix(16, 16)(0.0);
            [[unroll]] for (int k = 0; k < depth / 2; ++k) {
                load_transposed(factor, key_tile, 16 * j * (depth + 1) + 2 * k, depth + 1);
                product = multiply_add(own_queries[k], factor, product);
            }
            store_matrix(product, products, own_products + 4 * j, product_pitch);
        }
        barrier();
        weigh(bias_starts, first_row + (THREAD >> 1), first_key);
        barrier();
        SumMatrix(16, 16) kept;
        load_matrix(kept, products, own_products + factors_start, product_pitch);
        [[unroll]] for (int j = 0; j < width / 2; ++j) {
            [[unroll]] for (int element = 0; element < kept.length(); ++element) {
                sums[j][element] *= kept[element];
            }
        }
        [[unroll]] for (int k = 0; k < side / 16; ++k) {
            InputMatrix(16) weights;
            load_matrix(weights, products, own_products + 2 * k, product_pitch);
            [[unroll]] for (int j = 0; j < width / 2; ++j) {
                load_matrix(factor, value_tile, 16 * k * (width + 1) + 2 * j, width + 1);
                sums[j] = multiply_add(weights, factor, sums[j]);
            }
        }
    }
    barrier();
    [[unroll]] for (int j = 0; j < width / 2; ++j) {
        store_matrix(sums[j], products, own_products + 4 * j, product_pitch);
    }
    partials[THREAD] = total;
    barrier();
    store_outputs(head, first_row + (THREAD >> 1));
}

void main() {
    const int row_tiles = divide_up(queries, side);
    FOR_TURNS(turn, 1, tiles) {
        attend(turn / row_tiles, modulo(turn, row_tiles) * side);
    }
}
