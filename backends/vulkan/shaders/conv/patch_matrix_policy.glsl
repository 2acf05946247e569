// The MMA policy that multiplies the float16 tiles of patch.comp as cooperative matrices, of any shape that the device
// offers. The subgroups divide the tile's slots and its filters among them.

layout(constant_id = 21) const int matrix_rows = 16;
layout(constant_id = 22) const int matrix_columns = 16;
layout(constant_id = 23) const int slot_subgroups = 4;
layout(constant_id = 24) const int filter_subgroups = 1;

const int own_rows = tile_slots / slot_subgroups / matrix_rows;
const int own_columns = tile_filters / filter_subgroups / matrix_columns;

SumMatrix(matrix_rows, matrix_columns) sums[own_rows * own_columns];

uint first_slot(int row) { return (gl_SubgroupID % slot_subgroups * own_rows + row) * matrix_rows; }
uint first_filter(int column) { return (gl_SubgroupID / slot_subgroups * own_columns + column) * matrix_columns; }

void clear_sums() {
    [[unroll]] for (int index = 0; index < own_rows * own_columns; ++index) {
        sums[index] = SumMatrix(matrix_rows, matrix_columns)(0.0);
    }
}

void multiply_row(int ky) {
    [[unroll]] for (int kx = 0; kx < halo_column_taps; ++kx) {
        const int tap = ky * halo_column_taps + kx, start = tap_start(ky, kx);
        [[unroll]] for (int octet = 0; octet < step_octets; octet += 2) {
            const int first_term = weights_start + (tap * step_octets + octet) * 8 * weight_pitch;
            InputMatrix(matrix_rows) inputs[own_rows];
            [[unroll]] for (int i = 0; i < own_rows; ++i) {
                load_matrix(inputs[i], staged, start + first_slot(i) * halo_pitch + octet, halo_pitch);
            }
            [[unroll]] for (int j = 0; j < own_columns; ++j) {
                WeightMatrix(matrix_columns) weights;
                load_matrix(weights, staged, first_term + first_filter(j) / 8, weight_pitch);
                [[unroll]] for (int i = 0; i < own_rows; ++i) {
                    sums[i * own_columns + j] = multiply_add(inputs[i], weights, sums[i * own_columns + j]);
                }
            }
        }
    }
}

void multiply_step() {
    [[dont_unroll]] for (int ky = 0; ky < halo_row_taps; ++ky) {
        multiply_row(ky);
    }
}

void hand_over() {
    [[unroll]] for (int index = 0; index < own_rows * own_columns; ++index) {
        const uint first = first_slot(index / own_columns) * sum_pitch + first_filter(index % own_columns) / 4;
        store_matrix(sums[index], staged, first, sum_pitch);
    }
}

mat2x4 next_sums(int pass) {
    const int first = own_slot(pass) * sum_pitch + 2 * own_lane();
    return mat2x4(uintBitsToFloat(staged[first]), uintBitsToFloat(staged[first + 1]));
}
