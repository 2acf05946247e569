// The MMA policy that multiplies the float16 tiles of tiles.comp as cooperative matrices of 16x16, in subgroups
// of 32 threads.

const int step_quads = 8;
const int round_pixels = threads / 32 * 16;
const int rounds = tile_pixels / round_pixels;
const int columns = tile_quads / 4;

// Rows are padded by 16 bytes, to avoid bank conflicts.
const int input_pitch = step_quads + 2;
const int weight_pitch = tile_quads + 2;
shared uvec4 results[round_pixels * tile_quads];
shared uvec2 staged_inputs[tile_pixels * input_pitch];
shared uvec2 staged_weights[4 * step_quads * weight_pitch];

SumMatrix(16, 16) sums[rounds * columns];

void stage_input(int slot, int quad, vec4 values) {
    const uvec4 bits = encoded(float16, values);
    staged_inputs[slot * input_pitch + quad] = bits.xz | bits.yw << 16;
}

// The weights are already rounded.
void stage_weights(int index, uvec4 bits) {
    const vec4 values = uintBitsToFloat(bits);
    staged_weights[index / tile_quads * weight_pitch + modulo(index, tile_quads)] =
        uvec2(packHalf2x16(values.xy), packHalf2x16(values.zw));
}

void stage_fetched(int slot, int quad, int type, uvec4 bits, int count) {
    const uvec4 kept = mix(uvec4(0), uvec2(0xffffu, 0xffff0000u).xyxy, lanes_within(0, 0, count));
    staged_inputs[slot * input_pitch + quad] = bits.xy & (kept.xz | kept.yw);
}

void clear_sums() {
    [[unroll]] for (int index = 0; index < rounds * columns; ++index) {
        sums[index] = SumMatrix(16, 16)(0.0);
    }
}

void multiply_step() {
    [[unroll]] for (int quad = 0; quad < step_quads; quad += 4) {
        InputMatrix(16) inputs[rounds];
        [[unroll]] for (int i = 0; i < rounds; ++i) {
            const uint slot = i * round_pixels + gl_SubgroupID * 16;
            load_matrix(inputs[i], staged_inputs, slot * input_pitch + quad, input_pitch);
        }
        [[unroll]] for (int j = 0; j < columns; ++j) {
            WeightMatrix(16) weights;
            load_matrix(weights, staged_weights, 4 * quad * weight_pitch + 4 * j, weight_pitch);
            [[unroll]] for (int i = 0; i < rounds; ++i) {
                sums[i * columns + j] = multiply_add(inputs[i], weights, sums[i * columns + j]);
            }
        }
    }
}

// Stores the next round's pixels in `results`. The other sums shift down, so that register indices stay constant.
void hand_over() {
    [[unroll]] for (int j = 0; j < columns; ++j) {
        store_matrix(sums[j], results, gl_SubgroupID * 16 * tile_quads + 4 * j, tile_quads);
    }
    [[unroll]] for (int index = columns; index < rounds * columns; ++index) {
        sums[index - columns] = sums[index];
    }
}
