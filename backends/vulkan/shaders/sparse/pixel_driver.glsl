// Runs `vec4 formula(Pixel, int channel, int count)` for the parameter `target`. A thread takes a quad of channels, and
// the parameter `lanes` says how many threads share a pixel. They publish together.

shared uint moved_steps[threads];

void main() {
    const int group_pixels = threads / lanes, total = pixel_count(target);
    const int slot = THREAD / lanes, lane = THREAD - slot * lanes;
    const int channel = (int(gl_WorkGroupID.y) * lanes + lane) * 4, count = min(target.size.channels - channel, 4);
    const uint limit = step_limit(target, min(target.size.channels - int(gl_WorkGroupID.y) * lanes * 4, lanes * 4));
    FOR_TURNS(first, group_pixels, total) {
        bool stores = slot < group_pixels && first + slot < total && count > 0;
        Pixel pixel = Pixel(0, 0, 0);
        uvec4 bits = uvec4(0);
        if (stores) {
            pixel = listed_pixel(target, first + slot);
            bits = encoded(target.image.data.type, formula(pixel, channel, count));
        }
        if (exists(target.thresholds)) {
            moved_steps[THREAD] = 0;
            barrier();
            if (stores) {
                atomicAdd(moved_steps[slot], steps_moved(target, pixel, channel, count, bits));
            }
            barrier();
            stores = stores && moved_steps[slot] > limit;
            barrier();
            if (stores && lane == 0) {
                mark(target, pixel);
            }
        }
        if (stores) {
            store_quad(target.image, pixel, channel, count, bits);
        }
    }
}
