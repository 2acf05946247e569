// The MMA policy that multiplies the tiles of patch.comp in registers. Each thread sums an octet of filters for a few
// slots: those that it will finish.

mat2x4 sums[passes];

void clear_sums() {
    [[unroll]] for (int pass = 0; pass < passes; ++pass) {
        sums[pass] = mat2x4(0);
    }
}

void multiply_step() {
    [[dont_unroll]] for (int octet = 0; octet < step_terms / 8; ++octet) {
        const int tap = octet / step_octets;
        const int start = tap_start(tap / halo_column_taps, tap % halo_column_taps) + octet % step_octets;
        uvec4 inputs[passes];
        [[unroll]] for (int pass = 0; pass < passes; ++pass) {
            inputs[pass] = staged[start + own_slot(pass) * halo_pitch];
        }
        [[unroll]] for (int term = 0; term < 8; ++term) {
            const mat2x4 weights = widened(staged[weights_start + (8 * octet + term) * weight_pitch + own_lane()]);
            [[unroll]] for (int pass = 0; pass < passes; ++pass) {
                const vec4 value = vec4(widened(inputs[pass][term >> 1])[term & 1]);
                sums[pass] = mat2x4(fma(value, weights[0], sums[pass][0]), fma(value, weights[1], sums[pass][1]));
            }
        }
    }
}

void hand_over() {}

mat2x4 next_sums(int pass) {
    const mat2x4 first = sums[0];
    ROTATE(sums, first)
    return first;
}
