// Aggregation, and the gradients of offsets and masks. See `SampleTeams`.

#include "cuda/deform/samples.cuh"

namespace convoy::cuda {
namespace {

/// A thread with nothing to do repeats another's work, for the sake of the shuffles, and stores nothing.
struct TeamPlace {
    Pixel pixel;
    int team, lane;
    bool stores;
};

__device__ __forceinline__ TeamPlace place_in(const SampleTeams& teams) {
    std::int32_t patch_number = blockIdx.x;
    const int lane =
        teams.pixel_blocks.split(patch_number) * SampleTeams::block_lanes + threadIdx.x % SampleTeams::block_lanes;
    const int team = lane >> (__ffs(teams.team_lanes) - 1);
    const Pixel patch = teams.patches.pixel(patch_number);
    const int slot = threadIdx.x / SampleTeams::block_lanes;
    const int row = patch.row * SampleTeams::patch_height + slot / SampleTeams::patch_width;
    const int column = patch.column * SampleTeams::patch_width + slot % SampleTeams::patch_width;
    return {{patch.image, min(row, teams.size.height - 1), min(column, teams.size.width - 1)},
            min(team, teams.teams - 1),
            lane & (teams.team_lanes - 1),
            row < teams.size.height && column < teams.size.width && team < teams.teams};
}

template <class T>
__device__ __forceinline__ void store_piece(const ImageView& view, Pixel pixel, int channel, const Widened<T>& piece) {
    T* first = static_cast<T*>(view.data) + view.offset(pixel, channel);
    if (view.aligned) {
        *reinterpret_cast<uint4*>(first) = piece.rounded();
        return;
    }
#pragma unroll
    for (int i = 0; i < piece_values<T>; ++i) {
        first[i * view.channel_stride] = narrow<T>(piece.values[i]);
    }
}

template <class T>
__global__ void __launch_bounds__(SampleTeams::threads, 4) aggregate(const __grid_constant__ AggregateParams p) {
    const TeamPlace place = place_in(p.teams);
    const int lanes = p.teams.team_lanes, taps = p.sampled.field.layout.taps;
    const int group = p.teams.group_teams.quotient(place.team);
    const int piece = place.team * lanes + place.lane;
    const char* source = p.sampled.image.data + piece * piece_bytes;
    const auto read = [&](int first_tap) {
        return read_displacement<T>(p.sampled.field, place.pixel, group, min(first_tap + place.lane, taps - 1));
    };
    await_earlier_kernels();

    Widened<T> sums{};
    Displacement by = read(0);
    for (int first_tap = 0; first_tap < taps; first_tap += lanes) {
        const auto own = WeightedCorners::of(
            p.sampled, place.pixel.image,
            place_sample(p.sampled, place.pixel, min(first_tap + place.lane, taps - 1), by), by.mask);
        if (first_tap + lanes < taps) {
            by = read(first_tap + lanes);
        }
#pragma unroll 1
        for (int lane = 0, count = min(lanes, taps - first_tap); lane < count; ++lane) {
            const WeightedCorners sample = own.from_lane(lane, lanes);
            uint4 values[bilinear_corners];
            sample.corners.load<false>(p.sampled, source, piece_bytes, values);
#pragma unroll
            for (int corner = 0; corner < bilinear_corners; ++corner) {
                sums.add(values[corner], sample.weights[corner]);
            }
        }
    }
    if (place.stores) {
        store_piece(p.output, place.pixel, piece * piece_values<T>, sums);
    }
}

template <class T> __device__ __forceinline__ float add_products(float sum, const Widened<T>& a, uint4 b) {
    const auto other = Widened<T>::of(b);
#pragma unroll
    for (int i = 0; i < piece_values<T>; ++i) {
        sum = fused(a.values[i], other.values[i], sum);
    }
    return sum;
}

__device__ __forceinline__ void store_if_wanted(const ImageView& view, Pixel pixel, int channel, float value) {
    if (view.data != nullptr) {
        store(view.data, view.dtype, view.offset(pixel, channel), value);
    }
}

template <class T>
__global__ void __launch_bounds__(SampleTeams::threads, 3)
    offset_gradient(const __grid_constant__ OffsetGradientParams p) {
    const TeamPlace place = place_in(p.teams);
    const SampleLayout& layout = p.sampled.field.layout;
    const int lanes = p.teams.team_lanes, group = place.team;
    const int group_pieces = layout.group_channels / piece_values<T>;
    const std::int64_t pixel_number =
        (place.pixel.image * p.teams.size.height + place.pixel.row) * p.teams.size.width + place.pixel.column;
    const auto* gradients =
        reinterpret_cast<const uint4*>(p.gradients.rows.data + pixel_number * p.gradients.rows.pixel_bytes);
    await_earlier_kernels();

    for (int first_tap = 0; first_tap < layout.taps; first_tap += lanes) {
        const int own_tap = min(first_tap + place.lane, layout.taps - 1);
        const Displacement by = read_displacement<T>(p.sampled.field, place.pixel, group, own_tap);
        const Bilinear<float> at = place_sample(p.sampled, place.pixel, own_tap, by);
        float own_sums[bilinear_corners] = {};
#pragma unroll 1
        for (int lane = 0, count = min(lanes, layout.taps - first_tap); lane < count; ++lane) {
            const Corners corners = Corners::of(p.sampled, place.pixel.image, at).from_lane(lane, lanes);
            float sums[bilinear_corners] = {};
#pragma unroll 2
            for (int piece = group * group_pieces + place.lane; piece < (group + 1) * group_pieces; piece += lanes) {
                const uint4 gradient =
                    gradients[(first_tap + lane) * p.gradients.tap_stride + p.gradients.position(piece)];
                uint4 values[bilinear_corners];
                corners.load<false>(p.sampled, p.sampled.image.data + piece * piece_bytes, piece_bytes, values);
#pragma unroll
                for (int corner = 0; corner < bilinear_corners; ++corner) {
                    sums[corner] = add_products(sums[corner], Widened<T>::of(gradient), values[corner]);
                }
            }
#pragma unroll
            for (int corner = 0; corner < bilinear_corners; ++corner) {
#pragma unroll
                for (int distance = 1; distance < SampleTeams::block_lanes; distance *= 2) {
                    sums[corner] += distance < lanes ? __shfl_xor_sync(all_lanes, sums[corner], distance) : 0;
                }
                own_sums[corner] = lane == place.lane ? sums[corner] : own_sums[corner];
            }
        }
        if (place.stores && first_tap + place.lane < layout.taps) {
            const SampleGradient<float> result =
                sample_gradient(at, own_sums, layout.aggregates ? by.mask * layout.scale : by.mask);
            store_if_wanted(p.offset_gradient, place.pixel, layout.dy_channel(group, own_tap), result.dy);
            store_if_wanted(p.offset_gradient, place.pixel, layout.dx_channel(group, own_tap), result.dx);
            store_if_wanted(p.mask_gradient, place.pixel, layout.mask_channel(group, own_tap), result.mask);
        }
    }
    if (layout.packed && place.stores && group == 0 && place.lane == 0) {
        for (int channel = 3 * layout.groups * layout.taps; channel < p.offset_channels; ++channel) {
            store_if_wanted(p.offset_gradient, place.pixel, channel, 0);
        }
    }
}

} // namespace

void launch_aggregate(const Launch& launch, const AggregateParams& params) {
    with_kernel_type(params.output.dtype, [&](auto type) {
        start(launch, aggregate<decltype(type)>, {params.teams.blocks(), SampleTeams::threads}, params);
    });
}

void launch_offset_gradient(const Launch& launch, const OffsetGradientParams& params, DType dtype) {
    with_kernel_type(dtype, [&](auto type) {
        start(launch, offset_gradient<decltype(type)>, {params.teams.blocks(), SampleTeams::threads}, params);
    });
}

} // namespace convoy::cuda
