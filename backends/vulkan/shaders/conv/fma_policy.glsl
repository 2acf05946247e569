// The MMA policy that multiplies the tiles of tiles.comp in registers.
// Each thread sums a few pixels by a few quads of filters.

layout(constant_id = 4) const int thread_quads = 1;

const int step_quads = 4;
const int filter_lanes = tile_quads / thread_quads;
const int pixel_lanes = threads / filter_lanes;
const int thread_pixels = tile_pixels / pixel_lanes;
const int rounds = thread_quads;

// The results reuse the shared memory of the inputs and the weights. The padding avoids bank conflicts.
const int input_pitch = tile_pixels + 2;
const int weights_start = step_quads * input_pitch;
const int factors_end = weights_start + 4 * step_quads * tile_quads;
const int results_end = tile_pixels / rounds * tile_quads;
shared uvec4 results[factors_end > results_end ? factors_end : results_end];

vec4 sums[thread_pixels * thread_quads];

void stage_input(int slot, int quad, vec4 values) { results[quad * input_pitch + slot] = floatBitsToUint(values); }
void stage_weights(int index, uvec4 bits) { results[weights_start + index] = bits; }

void stage_fetched(int slot, int quad, int type, uvec4 bits, int count) {
    const vec4 values = type == float32 ? uintBitsToFloat(bits) : decoded(type, unpacked(bits.xy));
    stage_input(slot, quad, mix(vec4(0), values, lanes_within(0, 0, count)));
}

void clear_sums() {
    [[unroll]] for (int index = 0; index < thread_pixels * thread_quads; ++index) {
        sums[index] = vec4(0);
    }
}

void multiply_step() {
    const int pixel_lane = THREAD / filter_lanes, filter_lane = modulo(THREAD, filter_lanes);
    for (int quad = 0; quad < step_quads; ++quad) {
        vec4 weights[4 * thread_quads];
        [[unroll]] for (int index = 0; index < 4 * thread_quads; ++index) {
            const int row = 4 * quad + (index & 3), column = filter_lane + (index >> 2) * filter_lanes;
            weights[index] = uintBitsToFloat(results[weights_start + row * tile_quads + column]);
        }
        [[unroll]] for (int i = 0; i < thread_pixels; ++i) {
            const vec4 values = uintBitsToFloat(results[quad * input_pitch + pixel_lane + i * pixel_lanes]);
            [[unroll]] for (int j = 0; j < thread_quads; ++j) {
                vec4 sum = sums[i * thread_quads + j];
                sum = fma(values.xxxx, weights[4 * j], sum);
                sum = fma(values.yyyy, weights[4 * j + 1], sum);
                sum = fma(values.zzzz, weights[4 * j + 2], sum);
                sums[i * thread_quads + j] = fma(values.wwww, weights[4 * j + 3], sum);
            }
        }
    }
}

// Stores the next round's pixels in `results`. The other sums shift down, so that register indices stay constant.
void hand_over() {
    const int pixel_lane = THREAD / filter_lanes, filter_lane = modulo(THREAD, filter_lanes);
    const int round_sums = thread_pixels / rounds * thread_quads;
    [[unroll]] for (int index = 0; index < round_sums; ++index) {
        const int slot = pixel_lane + index / thread_quads * pixel_lanes;
        results[slot * tile_quads + filter_lane + index % thread_quads * filter_lanes] = floatBitsToUint(sums[index]);
    }
    [[unroll]] for (int index = round_sums; index < thread_pixels * thread_quads; ++index) {
        sums[index - round_sums] = sums[index];
    }
}
