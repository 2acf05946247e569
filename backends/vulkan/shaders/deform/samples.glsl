// Where the deformable ops sample their image. See reference/deform/deform_formulas.hpp.

struct SampleField {
    int groups, group_channels, taps;
    bool aggregates, is_packed;
    int removed_tap;
    float scale;
    Image offset, mask;
};

// The four pixels around a position: top left, top right, bottom left and bottom right.
struct Corners {
    Pixel first;
    uint present; // One bit for each corner that lies inside the image.
    vec4 weights;
};

bool has_corner(Corners corners, int corner) { return (corners.present >> corner & 1u) != 0; }

Pixel corner_pixel(Corners corners, int corner) {
    return Pixel(corners.first.image, corners.first.row + (corner >> 1), corners.first.column + (corner & 1));
}

float scaled_displacement(float offset, float scale, int tap, Axis axis) {
    return fma(offset, scale, float(tap * axis.dilation - (axis.taps - 1) * axis.dilation / 2) * (scale - 1));
}

Corners locate(SampleField field, Window window, Pixel pixel, int group, int tap) {
    const int place = tap + int(tap >= field.removed_tap);
    const int ky = field.aggregates ? modulo(place, window.rows.taps) : place / window.columns.taps;
    const int kx = field.aggregates ? place / window.rows.taps : modulo(place, window.columns.taps);
    const int pair = (field.is_packed ? 3 : 2) * group * field.taps + 2 * tap;
    float dy = load(field.offset, pixel, pair + int(field.aggregates));
    float dx = load(field.offset, pixel, pair + int(!field.aggregates));
    if (field.scale != 1) {
        dy = scaled_displacement(dy, field.scale, ky, window.rows);
        dx = scaled_displacement(dx, field.scale, kx, window.columns);
    }
    const float beyond_any_image = 1 << 30;
    const bool is_near = abs(dy) < beyond_any_image && abs(dx) < beyond_any_image;
    const float down = dy - floor(dy), right = dx - floor(dx);
    Pixel first = tap_pixel(window, pixel, ky, kx);
    first.row += int(floor(is_near ? dy : 0));
    first.column += int(floor(is_near ? dx : 0));
    const int height = window.rows.inputs, width = window.columns.inputs;
    if (!is_near || first.row < -int(down > 0) || first.row >= height || first.column < -int(right > 0) ||
        first.column >= width) {
        return Corners(first, 0, vec4(0));
    }
    const uint rows = (first.row >= 0 ? 3u : 0u) | (first.row + 1 < height ? 12u : 0u);
    const uint columns = (first.column >= 0 ? 5u : 0u) | (first.column + 1 < width ? 10u : 0u);
    const int mask_channel = (field.is_packed ? 3 * group + 2 : group) * field.taps + tap;
    const float mask = exists(field.mask) ? load(field.mask, pixel, mask_channel) : 1;
    return Corners(first, rows & columns, vec2(1 - down, down).xxyy * vec2(1 - right, right).xyxy * mask);
}

vec4 sample_quad(Image image, Corners corners, int channel, int count) {
    vec4 sums = vec4(0);
    for (int corner = 0; corner < 4; ++corner) {
        if (has_corner(corners, corner)) {
            sums += load_quad(image, corner_pixel(corners, corner), channel, count) * corners.weights[corner];
        }
    }
    return sums;
}
