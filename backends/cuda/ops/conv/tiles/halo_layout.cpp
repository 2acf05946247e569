#include "cuda/ops/conv/tiles/halo_layout.hpp"

#include <algorithm>

namespace convoy::cuda {
namespace {

/// The order of a halo's pixels within a plane.
struct Slots {
    explicit Slots(const Window& window)
        : height(static_cast<std::int32_t>(input_extent(window.rows, tile_side))),
          width(static_cast<std::int32_t>(input_extent(window.columns, tile_side))), stride(window.columns.stride) {}

    std::int32_t count() const { return height * width; }
    std::int32_t of(std::int32_t row, std::int32_t column) const {
        return row * width + place_in_row(column, width, stride);
    }

    std::int32_t height, width, stride;
};

std::vector<std::int32_t> slot_tables(const Slots& slots, const HaloParams& halo, std::int32_t image_width) {
    std::vector<std::int32_t> tables(halo.table_bytes / 4, -1);
    for (std::int32_t row = 0; row < slots.height; ++row) {
        for (std::int32_t column = 0; column < slots.width; ++column) {
            const std::int32_t slot = slots.of(row, column), pass = slot / halo.pass_pixels;
            tables[(pass / 4 * halo.pass_pixels + slot % halo.pass_pixels) * 4 + pass % 4] = row * image_width + column;
            tables[halo.coordinates_offset / 4 + slot] = row << 16 | column;
        }
    }
    return tables;
}

/// The longest that wastes little.
std::int32_t slot_vectors_for(std::int32_t vectors) { return vectors <= 2 ? vectors : (vectors - 1) % 8 < 4 ? 4 : 8; }

} // namespace

std::vector<ChannelVector> channel_vectors(std::span<const std::int32_t> image_channels, DType dtype) {
    const auto longest = static_cast<std::int32_t>(vector_bytes / size_of(dtype));
    std::vector<ChannelVector> vectors;
    std::int32_t before = 0;
    for (std::int32_t image = 0; image < std::ssize(image_channels); before += image_channels[image++]) {
        for (std::int32_t channel = 0; channel < image_channels[image]; channel += longest) {
            vectors.push_back({image, channel, before + channel, std::min(longest, image_channels[image] - channel)});
        }
    }
    return vectors;
}

std::int32_t place_in_row(std::int32_t column, std::int32_t width, std::int32_t stride) {
    const std::int32_t remainder = column % stride;
    return remainder * (width / stride) + std::min(remainder, width % stride) + column / stride;
}

bool has_compact_halo(const Window& window) {
    constexpr std::int64_t longest = 64;
    const std::int64_t height = input_extent(window.rows, tile_side), width = input_extent(window.columns, tile_side);
    return height <= longest && width <= longest && height * window.columns.input < max_pixels &&
           height * width <= std::int64_t{tile_side} * tile_side * tap_count(window);
}

HaloLayout::HaloLayout(const Window& window, std::span<const ChannelVector> vectors) {
    const Slots slots(window);
    const auto count = static_cast<std::int32_t>(vectors.size());
    const std::int32_t slot_vectors = slot_vectors_for(count);
    params.vector_count = Divisor(count);
    params.height = slots.height;
    params.width = slots.width;
    params.slot_vectors = slot_vectors;
    // The swizzle repeats after 8 slots.
    params.plane_bytes = round_up(slots.count(), 8) * slot_vectors * vector_bytes;
    params.bytes = divide_up(count, slot_vectors) * params.plane_bytes;
    params.pass_pixels = warpgroup_threads / count / 8 * 8;
    params.pass_bytes = params.pass_pixels * slot_vectors * vector_bytes;
    params.rounds = divide_up(slots.count(), 4 * params.pass_pixels);
    params.coordinates_offset = params.rounds * params.pass_pixels * 16;
    params.table_bytes = params.coordinates_offset + round_up((slots.count() + params.pass_pixels) * 4, vector_bytes);
    tables = slot_tables(slots, params, window.columns.input);

    // Addresses count vectors, and leave the swizzle to the hardware.
    std::vector<std::pair<std::int32_t, WeightVector>> starts;
    for (std::int32_t index = 0; index < (count == 1 ? 1 : round_up(count, 2)); ++index) {
        const ChannelVector vector = index < count ? vectors[index] : ChannelVector{};
        for (std::int32_t row = 0; row < window.rows.taps; ++row) {
            for (std::int32_t column = 0; column < window.columns.taps; ++column) {
                const std::int32_t slot = slots.of(row * window.rows.dilation, column * window.columns.dilation);
                starts.emplace_back(params.offset(0, index) / vector_bytes + slot * slot_vectors,
                                    WeightVector{row, column, vector.weight_channel, vector.count});
            }
        }
    }
    // Without a swizzle, a step's second vector may lie anywhere after its first. So single vectors pair up across
    // taps, and an odd one out with a plane of zeros.
    std::ranges::sort(starts, {}, [](const auto& start) { return start.first; });
    if (starts.size() % 2 != 0) {
        starts.emplace_back(params.bytes / vector_bytes, WeightVector{});
        params.bytes += params.plane_bytes;
    }
    params.needs_zeros = count % 2 != 0;
    const std::uint32_t swizzle = slot_vectors == 8 ? 1 : slot_vectors == 4 ? 2 : slot_vectors == 2 ? 3 : 0;
    high_descriptor = window.rows.stride * slots.width * slot_vectors | swizzle << 30;
    for (std::size_t index = 0; index < starts.size(); index += 2) {
        low_descriptors.push_back(starts[index].first | (starts[index + 1].first - starts[index].first) << 16);
        depth.insert(depth.end(), {starts[index].second, starts[index + 1].second});
    }
}

} // namespace convoy::cuda
