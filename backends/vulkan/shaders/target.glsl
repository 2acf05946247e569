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

// For a shared flag that several threads may set at once. Plain stores would race, even of equal values.
#define raise_flag(flag) atomicStore(flag, 1u, gl_ScopeWorkgroup, gl_StorageSemanticsNone, gl_SemanticsRelaxed)

// Whether these values moved enough that the pixel must be published.
bool must_publish(Target target, Pixel pixel, int channel, int count, uvec4 bits) {
    const float threshold = Floats(target.thresholds).at[pixel.image];
    return threshold < 0 ||
           has_moved(target.image, pixel, channel, count, decoded(target.image.data.type, bits), threshold);
}

void mark(Target target, Pixel pixel) {
    const int line = pixel.image * target.size.height + pixel.row;
    atomicOr(Words(target.marks).at[line * divide_up(target.size.width, 32) + (pixel.column >> 5)],
             1u << (pixel.column & 31));
}
