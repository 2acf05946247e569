// Runs `compute_tile` for each tile of the output, or for each that holds a dirty pixel. A sparse call needs no list
// and no second dispatch: in each turn a group grows the masks over a few tiles, with a thread for each mask and row.
// Those tiles lie far apart, since changes come in clusters.

// The quotient and the remainder. The estimate is at most one too low.
ivec2 divided_with_rest(int number, ivec2 divisor) {
    uint estimate, ignored;
    umulExtended(uint(number), uint(divisor.y), estimate, ignored);
    const ivec2 both = ivec2(estimate, number - int(estimate) * divisor.x);
    return both.y >= divisor.x ? both + ivec2(1, -divisor.x) : both;
}

Pixel corner_of(int tile) {
    const ivec2 line = divided_with_rest(tile, tiling.across), image = divided_with_rest(line.x, tiling.down);
    return Pixel(image.x, image.y * tiling.rows, line.y * tiling.columns);
}

// The first of the input's columns that a row of pixels reads.
int first_column(InputMask mask, Pixel first) {
    return mask.form < 0 ? first.column : first.column * column_stride - tiling.padding.y;
}

// The two words that hold those columns, over all the rows that it reads. It has no branch, so its loads overlap.
uvec2 changed_words(InputMask mask, Pixel first) {
    const bool is_windowed = mask.form >= 0;
    const ivec2 shifts = upsampling_shifts(max(mask.form, 0));
    const ivec2 size = is_windowed ? tiling.inputs : ivec2(target.size.height, target.size.width);
    const int row_words = (size.y >> shifts.y) + 31 >> 5;
    const ivec2 words = (first_column(mask, first) >> shifts.y + 5) + ivec2(0, 1);
    const ivec2 safe_words = clamp(words, 0, row_words - 1);
    uvec2 changed = uvec2(0);
    [[unroll]] for (int tap = 0; tap < row_taps; ++tap) {
        const int row = is_windowed ? first.row * row_stride - tiling.padding.x + tap * row_dilation : first.row;
        const int safe_row = clamp(row, 0, size.x - 1);
        const int start = (first.image * (size.x >> shifts.x) + (safe_row >> shifts.x)) * row_words;
        changed |= uvec2(Words(mask.words).at[start + safe_words.x], Words(mask.words).at[start + safe_words.y]) &
                   (row == safe_row ? ~0u : 0u);
    }
    return mix(uvec2(0), changed, equal(words, safe_words));
}

// A tile's windows span at most 32 columns.
uint reached(InputMask mask, Pixel first, uvec2 words) {
    const int shift = upsampling_shifts(max(mask.form, 0)).y, column = first_column(mask, first);
    const int offset = column >> shift & 31;
    uint changed = words.x >> offset | words.y << 1 << 31 - offset;
    if (mask.form < 0 || changed == 0) {
        return changed;
    }
    if (shift > 0) {
        const uint coarse = changed;
        changed = 0;
        [[dont_unroll]] for (int bit = 0; bit < 32; ++bit) {
            changed |= (coarse >> (column + bit >> shift) - (column >> shift) & 1u) << bit;
        }
    }
    uint grown = 0, bits = 0;
    [[unroll]] for (int tap = 0; tap < column_taps; ++tap) {
        grown |= changed >> tap * column_dilation;
    }
    if (column_stride == 1) {
        return grown;
    }
    [[unroll]] for (int bit = 0; bit * column_stride < 32; ++bit) {
        bits |= grown >> bit * (column_stride - 1) & 1u << bit;
    }
    return bits;
}

shared uint dirty_tiles;

// An item is a row of one of the turn's tiles, and one mask.
void find_dirty(int turn, int item) {
    const int row = item & most_rows - 1, index = (item >> 4) / tiling.turn_tiles;
    const int own = (item >> 4) - index * tiling.turn_tiles, tile = turn + own * tiling.turns;
    Pixel first = corner_of(tile);
    first.row += row;
    if (tile >= tiling.count || row >= tiling.rows || first.row >= target.size.height) {
        return;
    }
    const float own_threshold = Floats(target.thresholds).at[first.image];
    uint bits = index < tiling.mask_count ? reached(masks[index], first, changed_words(masks[index], first)) : 0;
    bits = (own_threshold < 0 ? ~0u : bits) & ~0u >> 32 - min(tiling.columns, target.size.width - first.column);
    if (bits != 0) {
        atomicOr(dirty_rows[own * most_rows + row], bits);
        atomicOr(dirty_tiles, 1u << own);
    }
}

void run_turn(int turn) {
    if (THREAD < turn_rows) {
        dirty_rows[THREAD] = 0;
    }
    if (THREAD < most_turn_tiles) {
        dirty_counts[THREAD] = 0;
    }
    if (THREAD == 0) {
        dirty_tiles = 0;
    }
    barrier();
    const int items = max(tiling.mask_count, 1) * tiling.turn_tiles * most_rows;
    [[dont_unroll]] for (int item = THREAD; item < items; item += threads) {
        find_dirty(turn, item);
    }
    barrier();
    [[dont_unroll]] for (uint left = dirty_tiles; left != 0; left &= left - 1) {
        turn_tile = findLSB(left);
        corner = corner_of(turn + turn_tile * tiling.turns);
        compute_tile();
        barrier();
    }
}

void main() {
    FOR_TURNS(turn, 1, tiling.turns) {
        if (is_sparse) {
            run_turn(turn);
        } else {
            corner = corner_of(turn);
            compute_tile();
        }
        barrier();
    }
}
