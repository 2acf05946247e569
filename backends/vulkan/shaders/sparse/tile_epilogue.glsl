// Finishes, compares and stores a tile's sums. See tiling.glsl.
// In a sparse call the passes go through a list of the dirty slots. Their loop is not unrolled: a small layer takes
// longer to fetch its code than to run it.

// A bit for each dirty pixel, for each row of the tiles of a turn.
shared uint dirty_rows[turn_rows];
shared uint published_rows[most_rows];
shared int dirty_counts[most_turn_tiles];
shared int dirty_slots[tile_slots]; // In any order.
shared uint moved_steps[tile_slots];
shared float biases[8 * most_lanes];

Pixel corner;  // The tile's first pixel.
int turn_tile; // Its number in the turn.

int own_lane() { return THREAD - divided(THREAD, tiling.lanes) * tiling.lanes.value; }
int block_channel() { return int(gl_WorkGroupID.y) * tiling.lanes.value * 8; }
int own_channel() { return block_channel() + own_lane() * 8; }
int pass_slots() { return divided(threads, tiling.lanes); }
int own_index(int pass) { return divided(THREAD, tiling.lanes) + pass * pass_slots(); }
int slot_count() { return is_sparse ? dirty_counts[turn_tile] : tile_slots; }

// Past the end it gives the last one.
int own_slot(int pass) {
    const int index = min(own_index(pass), slot_count() - 1);
    return is_sparse ? dirty_slots[index] : index;
}

// A slot's row and column in the tile.
ivec2 place_of(int slot) {
    const int row = divided(slot, tiling.pitch);
    return ivec2(row, slot - row * tiling.pitch.value);
}

Pixel pixel_of(ivec2 place) { return Pixel(corner.image, corner.row + place.x, corner.column + place.y); }

// Here and below, `all` takes the place of branches, which would keep loads apart.
bool is_computed(ivec2 place) {
    if (is_sparse) {
        const uint row = dirty_rows[turn_tile * most_rows + (place.x & most_rows - 1)];
        return all(bvec2(place.x < tiling.rows, row >> place.y & 1u));
    }
    const ivec2 left = ivec2(target.size.height - corner.row, target.size.width - corner.column);
    return all(lessThan(place, min(ivec2(tiling.rows, tiling.columns), left)));
}

// A barrier must come between this and `own_slot`. It waits for memory, so call it with other loads under way.
void prepare_epilogue() {
    const int channel = block_channel() + THREAD;
    if (THREAD < tiling.lanes.value * 8) {
        // Adding minus zero changes no value.
        const bool has_bias = exists(bias) && channel < target.size.channels;
        biases[THREAD] = has_bias ? load(bias, Pixel(0, 0, 0), channel) : uintBitsToFloat(0x80000000u);
    }
    if (is_sparse) {
        [[dont_unroll]] for (int slot = THREAD; slot < tile_slots; slot += threads) {
            moved_steps[slot] = 0;
            if (is_computed(place_of(slot))) {
                dirty_slots[atomicAdd(dirty_counts[turn_tile], 1)] = slot;
            }
        }
        if (THREAD < most_rows) {
            published_rows[THREAD] = 0;
        }
    }
}

// A bit for each of the two activations that has no quick form.
const int slow_kinds =
    (1 << activation_kind | 1 << residual_kind) & ~(1 << identity | 1 << relu | 1 << leaky_relu | 1 << swish);

// The built-in functions are exact enough for results of 16 bits.
vec4 quickly_activated(vec4 x, int kind, Activation f) {
    if (slow_kinds != 0) { // Spares the driver's compiler most of its work.
        if ((slow_kinds >> kind & 1) != 0) {
            return activated(x, Activation(kind, f.alpha, f.beta));
        }
    }
    if (kind == swish) {
        return x * (1 / (1 + exp2(x * -1.44269504)));
    }
    return kind == identity ? x : mix(x, kind == relu ? vec4(0) : x * f.alpha, lessThan(x, vec4(0)));
}

mat2x4 quickly_activated(mat2x4 x, int kind, Activation f) {
    return mat2x4(quickly_activated(x[0], kind, f), quickly_activated(x[1], kind, f));
}

uint octet_steps(Meter meter, uvec4 fresh, uvec4 old) {
    const mat2x4 apart = (widened(fresh) - widened(old)) * meter.scale;
    const float squares = dot(apart[0], apart[0]) + dot(apart[1], apart[1]);
    if (is_finite(squares)) {
        return meter.compares_bits ? uint(fresh != old) * most_steps : uint(min(squares + 0.5, float(most_steps)));
    }
    uint steps = 0;
    [[dont_unroll]] while (fresh != old && steps < most_steps) {
        steps += steps_of(meter, widened(fresh.x).x, widened(old.x).x);
        fresh = fresh >> 16 | uvec4(fresh.yzw, 0) << 16;
        old = old >> 16 | uvec4(old.yzw, 0) << 16;
    }
    return min(steps, most_steps);
}

int own_count() { return target.size.channels - own_channel(); }

void store_values(uint offset, uvec4 bits) {
    const int count = min(own_count(), 8);
    [[dont_unroll]] for (int at = 0; at < count; at += 2, bits = bits.yzwx) {
        if (at + 1 < count && is_aligned) {
            Words(target.image.data.address).at[offset + at >> 1] = bits.x;
            continue;
        }
        Halves(target.image.data.address).at[offset + at] = uint16_t(bits.x);
        if (at + 1 < count) {
            Halves(target.image.data.address).at[offset + at + 1] = uint16_t(bits.x >> 16);
        }
    }
}

void store_octet(uint offset, uvec4 bits) {
    if (is_aligned && has_whole_octets) {
        Quads(target.image.data.address).at[offset >> 3] = bits;
    } else if (is_aligned && own_count() >= 8) {
        Quads(target.image.data.address).at[offset >> 3] = bits;
    } else {
        store_values(offset, bits);
    }
}

// What a pass needs from memory.
struct Operands {
    int offset; // In the output. Negative where the thread has nothing to compute.
    uvec4 residual, old;
};
Operands requested;
float threshold;
uint counted;

bool counts() { return is_sparse && THREAD == threads - 1 && gl_WorkGroupID.y == 0; }

// A thread that computes nothing loads the image's first value.
void request(int pass) {
    const ivec2 place = place_of(own_slot(pass));
    const bool computes = all(bvec4(divided(THREAD, tiling.lanes) < pass_slots(), own_count() > 0,
                                    own_index(pass) < slot_count(), is_sparse || is_computed(place)));
    const int count = computes ? own_count() : 1;
    requested.offset = mix(-1, int(element_offset(target.image, pixel_of(place), own_channel())), computes);
    if (is_sparse) {
        requested.old = load_octet(target.image, max(requested.offset, 0), count);
    }
    if (exists(epilogue.residual)) {
        const uint offset = element_offset(epilogue.residual, pixel_of(place), own_channel());
        requested.residual = load_octet(epilogue.residual, mix(0u, offset, computes), count);
    }
}

// Starts the loads that `publish` begins with.
void request_operands() {
    requested = Operands(0, uvec4(0), uvec4(0));
    threshold = is_sparse ? Floats(target.thresholds).at[corner.image] : 0;
    counted = counts() ? add_recomputed(tiling.recomputed, corner.image, slot_count()) : 0;
    request(0);
}

void mark_published() {
    const uint bits = THREAD < most_rows ? published_rows[THREAD] : 0;
    const int line = corner.image * target.size.height + corner.row + THREAD, shift = corner.column & 31;
    const int word = line * divide_up(target.size.width, 32) + (corner.column >> 5);
    if (bits << shift != 0) {
        atomicOr(Words(target.marks).at[word], bits << shift);
    }
    if (bits >> 1 >> 31 - shift != 0) {
        atomicOr(Words(target.marks).at[word + 1], bits >> 32 - shift);
    }
}

// The shader defines this. It is called for each pass in turn.
mat2x4 next_sums(int pass);

void publish() {
    mat2x4 added;
    [[unroll]] for (int index = 0; index < 8; ++index) {
        added[index >> 2][index & 3] = biases[own_lane() * 8 + index];
    }
    const Meter meter = meter_for(threshold);
    const uvec4 kept = has_whole_octets ? uvec4(~0u) : first_of_octet(own_count());
    const uint limit = step_limit(target, min(target.size.channels - block_channel(), tiling.lanes.value * 8));
    const int end = slot_count();
    [[dont_unroll]] for (int pass = 0; pass < passes && pass * pass_slots() < end; ++pass) {
        const Operands own = requested;
        request(pass + 1);
        mat2x4 values = quickly_activated(next_sums(pass) + added, activation_kind, epilogue.activation);
        if (exists(epilogue.residual)) {
            values = quickly_activated(values + widened(own.residual), residual_kind, epilogue.residual_activation);
        }
        const uvec4 result = narrowed(values);
        bool stores = own.offset >= 0;
        if (is_sparse) {
            if (stores) {
                atomicAdd(moved_steps[own_index(pass)],
                          threshold < 0 ? most_steps : octet_steps(meter, result & kept, own.old & kept));
            }
            barrier();
            stores = stores && moved_steps[own_index(pass)] > limit;
            if (stores && own_lane() == 0) {
                const ivec2 place = place_of(own_slot(pass));
                atomicOr(published_rows[place.x], 1u << place.y);
            }
        }
        if (stores) {
            store_octet(own.offset, result);
        }
    }
    if (is_sparse) {
        barrier();
        mark_published();
        carry_recomputed(tiling.recomputed, corner.image, end, counted);
    }
}
