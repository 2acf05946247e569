// The loader of patch.comp for images. In each step a thread loads one octet of several of the halo's slots.

layout(constant_id = 27) const bool joins = false; // Several images, or one that is upsampled.

const int halo_lanes = threads / step_octets;
const int input_loads = (halo_slots + halo_lanes - 1) / halo_lanes;

// The offset of each load's pixel; or with `joins`, its row and column in 16 bits each. Negative for a zero.
int input_places[input_loads];
uvec4 fetched_inputs[input_loads];
int source, fetched_count;

int own_octet() { return THREAD & step_octets - 1; }
int halo_slot(int load) { return int(uint(THREAD) / step_octets) + load * halo_lanes; }

void locate_inputs() {
    const ivec2 strides = ivec2(row_stride, column_stride);
    const ivec2 first = ivec2(corner.row, corner.column) * strides - tiling.padding;
    const ivec2 span = ivec2((row_taps - 1) * row_dilation + 1, (column_taps - 1) * column_dilation + 1);
    const ivec2 end = clamp(first + (ivec2(tiling.rows, tiling.columns) - 1) * strides + span, ivec2(0), tiling.inputs);
    [[unroll]] for (int i = 0; i < input_loads; ++i) {
        const uint plane = row_planes * column_planes == 1 ? 0 : uint(halo_slot(i)) / plane_slots;
        const ivec2 place = place_of(halo_slot(i) - int(plane) * plane_slots);
        const ivec2 at = first + place * strides + ivec2(plane / column_planes, plane % column_planes);
        bool is_read = all(lessThan(uvec2(at), uvec2(end)));
        if (is_sparse && row_taps * column_taps == 1) {
            is_read = all(bvec2(is_read, is_computed(place)));
        }
        const int offset = int(element_offset(sources[0].image, Pixel(corner.image, at.x, at.y), 0));
        input_places[i] = mix(-1, joins ? at.x << 16 | at.y : offset, is_read);
    }
    source = 0;
}

// A zero's load reads the image's first value, since a branch would make the thread wait for the loads before it.
void fetch_inputs(int step) {
    const int octet = step * step_octets + own_octet();
    if (joins) {
        while (source + 1 < source_count && octet >= sources[source].end_octet) {
            ++source;
        }
    }
    const Source own = sources[joins ? source : 0];
    const int channel = joins ? (octet - own.end_octet) * 8 + (own.channels + 7 & ~7) : octet * 8;
    const ivec2 shifts = upsampling_shifts(own.form);
    fetched_count = own.channels - channel;
    [[unroll]] for (int i = 0; i < input_loads; ++i) {
        const int place = input_places[i];
        const Pixel pixel = Pixel(corner.image, place >> 16 + shifts.x, (place & 0xffff) >> shifts.y);
        const uint offset = joins ? element_offset(own.image, pixel, channel) : place + channel;
        const bool is_read = (place | fetched_count - 1) >= 0;
        fetched_inputs[i] = load_octet(own.image, mix(0u, offset, is_read), mix(1, fetched_count, is_read));
    }
}

void stage_inputs() {
    const uvec4 kept = first_of_octet(fetched_count);
    [[unroll]] for (int i = 0; i < input_loads; ++i) {
        if ((i + 1) * halo_lanes <= halo_slots || halo_slot(i) < halo_slots) {
            staged[halo_slot(i) * halo_pitch + own_octet()] = fetched_inputs[i] & kept & ~uint(input_places[i] >> 31);
        }
    }
}
