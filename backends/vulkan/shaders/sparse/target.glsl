// The output image of a kernel that runs dense or sparse.

// The arguments of an indirect dispatch, and the pixels that it has to cover.
layout(buffer_reference, scalar, buffer_reference_align = 4) buffer WorkList {
    uint groups_x, groups_y, groups_z;
    int pixels;
};
layout(push_constant) uniform Dispatch { WorkList work; };

struct Target {
    Image image;
    Size size;
    Address list;       // The numbers of the pixels to compute. None in a dense run.
    Address marks;      // The mask of published pixels, which starts empty.
    Address thresholds; // None when every computed pixel is stored.
};

int pixel_count(Target target) {
    return exists(target.list) ? work.pixels : target.size.images * target.size.height * target.size.width;
}

Pixel listed_pixel(Target target, int slot) {
    return pixel_at(exists(target.list) ? Ints(target.list).at[slot] : slot, target.size);
}

// The change rule, as in reference/changes/change_meter.hpp: the threads of a pixel add up their channels' squared
// differences in whole steps. Fused multiply-adds are not promised here, so a step is a fixed share of the threshold.
const uint steps_per_channel = 1024, most_steps = 1u << 23;

struct Meter {
    float scale;
    bool compares_bits;
};

Meter meter_for(float threshold) {
    const float rms = min(threshold / 3, exp2(50.0));
    const bool compares_bits = rms < exp2(-50.0);
    return Meter(sqrt(float(steps_per_channel)) / (compares_bits ? 1 : rms), compares_bits);
}

uint steps_of(Meter meter, float fresh, float old) {
    if (!has_moved(fresh, old, 0)) {
        return 0;
    }
    const float apart = (fresh - old) * meter.scale, square = apart * apart;
    const bool is_finite_change = is_finite(fresh) && is_finite(old) && is_finite(square);
    return meter.compares_bits || !is_finite_change ? most_steps : uint(min(square + 0.5, float(most_steps)));
}

// Of up to four fresh values.
uint steps_moved(Target target, Pixel pixel, int channel, int count, uvec4 bits) {
    const float threshold = Floats(target.thresholds).at[pixel.image];
    if (threshold < 0) {
        return most_steps;
    }
    const Meter meter = meter_for(threshold);
    const vec4 fresh = decoded(target.image.data.type, bits);
    const vec4 old = load_output_quad(target.image, pixel, channel, count);
    uint steps = 0;
    [[unroll]] for (int lane = 0; lane < 4; ++lane) {
        steps += lane < count ? steps_of(meter, fresh[lane], old[lane]) : 0;
    }
    return min(steps, most_steps);
}

// A group's `count` channels of a pixel are published when their steps add up to more than this.
uint step_limit(Target target, int count) {
    return steps_per_channel * uint(count == target.size.channels ? max(count, 9) : count);
}

void mark(Target target, Pixel pixel) {
    const int line = pixel.image * target.size.height + pixel.row;
    atomicOr(Words(target.marks).at[line * divide_up(target.size.width, 32) + (pixel.column >> 5)],
             1u << (pixel.column & 31));
}

// The counters have 64 bits, and are optional. This returns the lower word as it was, which `carry_recomputed` takes.
uint add_recomputed(Address counters, int image, int pixels) {
    return exists(counters) ? atomicAdd(Words(counters).at[2 * image], uint(pixels)) : 0;
}

void carry_recomputed(Address counters, int image, int pixels, uint before) {
    if (before > ~uint(pixels)) {
        atomicAdd(Words(counters).at[2 * image + 1], 1u);
    }
}
