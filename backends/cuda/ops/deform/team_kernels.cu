// Aggregation, and the gradients of offsets and masks. See `SampleTeams`.

#include "cuda/epilogue/publish_vector.cuh"
#include "cuda/ops/deform/samples.cuh"

namespace convoy::cuda {
namespace {

/// A thread with nothing to do repeats another's work, for the sake of the shuffles, and stores nothing.
struct TeamPlace {
    Pixel pixel;
    int team, lane;
    bool stores;
};

/// At one of the team's pixels, which `find(position, pixel)` looks up. That says whether there is such a position.
template <class Find>
__device__ __forceinline__ TeamPlace place_in(const SampleTeams& teams, std::int32_t run, int team_pixel, Find find) {
    const int lane = teams.pixel_blocks.split(run) * SampleTeams::block_lanes + threadIdx.x % SampleTeams::block_lanes;
    const int team = lane >> (__ffs(teams.team_lanes) - 1);
    const unsigned position =
        (run * teams.team_pixels + team_pixel) * SampleTeams::block_slots + threadIdx.x / SampleTeams::block_lanes;
    Pixel pixel;
    const bool exists = find(position, pixel);
    return {pixel, min(team, teams.teams - 1), lane & (teams.team_lanes - 1), exists && team < teams.teams};
}

__device__ __forceinline__ TeamPlace place_in_strips(const SampleTeams& teams, int team_pixel) {
    return place_in(teams, blockIdx.x, team_pixel, [&](unsigned position, Pixel& pixel) {
        std::int32_t strip = position / SampleTeams::strip_rows;
        pixel.column = teams.numbering.width.split(strip);
        const std::int32_t line = strip * SampleTeams::strip_rows + position % SampleTeams::strip_rows;
        const std::int32_t lines = teams.size.images * teams.size.height;
        pixel.image = min(line, lines - 1);
        pixel.row = teams.numbering.height.split(pixel.image);
        return line < lines;
    });
}

/// For each tap, a team's lanes place the sample of one pixel each, and then add their own vector of all those samples.
template <class T, class Place, class Store>
__device__ __forceinline__ void aggregate_block(const AggregateParams& p, Place place_at, Store store) {
    __shared__ Corners corners[SampleTeams::threads];
    __shared__ CornerWeights weights[SampleTeams::threads];
    const int pixels = p.teams.team_pixels, taps = p.sampled.field.layout.taps;
    const TeamPlace place = place_at(threadIdx.x & (pixels - 1));
    const int first_lane = threadIdx.x - place.lane;
    const int vector = place.team * p.teams.team_lanes + place.lane;
    const char* source = advanced(p.sampled.image.data, vector, vector_bytes);
    const GroupDisplacements<T> displacements(p.sampled, place.pixel, p.teams.group_teams.quotient(place.team));

    Widened<T> sums[SampleTeams::max_team_pixels] = {};
    RawDisplacement<T> raw = displacements.read(0);
#pragma unroll 1
    for (int tap = 0; tap < taps; ++tap) {
        const auto placed = PlacedSample::of(p.sampled, place.pixel, tap, raw.decoded(p.sampled.field));
        raw = displacements.read(min(tap + 1, taps - 1));
        __syncwarp();
        corners[threadIdx.x] = placed.corners;
        weights[threadIdx.x] = placed.weights;
        __syncwarp();
        const auto add_pixels = [&](auto first, auto count) {
            uint4 values[count][bilinear_corners];
#pragma unroll
            for (int i = 0; i < count; ++i) {
                Corners(corners[first_lane + first + i]).load(source, p.sampled.image.pixel_bytes, values[i]);
            }
#pragma unroll
            for (int i = 0; i < count; ++i) {
                const CornerWeights own = weights[first_lane + first + i];
#pragma unroll
                for (int corner = 0; corner < bilinear_corners; ++corner) {
                    sums[first + i].add(values[i][corner], own.of[corner]);
                }
            }
        };
        pixels == 1 ? add_pixels(Constant<0>(), Constant<1>()) : add_pixels(Constant<0>(), Constant<2>());
        if (pixels == SampleTeams::max_team_pixels) {
            add_pixels(Constant<2>(), Constant<2>());
        }
    }
#pragma unroll
    for (int i = 0; i < SampleTeams::max_team_pixels; ++i) {
        if (const TeamPlace output = place_at(i); i < pixels && output.stores) {
            store(output.pixel, vector * vector_values<T>, sums[i].rounded());
        }
    }
}

template <class T>
__global__ void __launch_bounds__(SampleTeams::threads, 5) aggregate(const __grid_constant__ AggregateParams p) {
    await_earlier_kernels();
    aggregate_block<T>(
        p, [&](int team_pixel) { return place_in_strips(p.teams, team_pixel); },
        [&](Pixel pixel, int channel, uint4 vector) { store_vector<T>(p.target.view, pixel, channel, vector); });
}

template <class T>
__global__ void __launch_bounds__(SampleTeams::threads, 4) aggregate_list(const __grid_constant__ AggregateParams p) {
    await_earlier_kernels();
    const unsigned count = p.target.count();
    const unsigned blocks =
        divide_up<unsigned>(count, SampleTeams::block_slots * p.teams.team_pixels) * p.teams.pixel_blocks.value();
    const auto find = [&](unsigned position, Pixel& pixel) {
        pixel = p.target.pixel(min(position, count - 1));
        return position < count;
    };
    for (unsigned block = blockIdx.x; block < blocks; block += gridDim.x) {
        aggregate_block<T>(
            p, [&](int team_pixel) { return place_in(p.teams, block, team_pixel, find); },
            [&](Pixel pixel, int channel, uint4 vector) { publish_vector<T>(p.target, pixel, channel, vector); });
    }
}

template <class T> __device__ __forceinline__ float add_products(float sum, const Widened<T>& a, uint4 b) {
    const auto other = Widened<T>::of(b);
#pragma unroll
    for (int i = 0; i < vector_values<T>; ++i) {
        sum = fused(a.values[i], other.values[i], sum);
    }
    return sum;
}

/// A team's lanes place a tap each, and then go through those taps together.
template <class T>
__global__ void __launch_bounds__(SampleTeams::threads, 6)
    offset_gradient(const __grid_constant__ OffsetGradientParams p) {
    const TeamPlace place = place_in_strips(p.teams, 0);
    const SampleLayout& layout = p.sampled.field.layout;
    const int lanes = p.teams.team_lanes, group = place.team;
    const int group_vectors = layout.group_channels / vector_values<T>;
    const std::int64_t pixel_number =
        (place.pixel.image * p.teams.size.height + place.pixel.row) * p.teams.size.width + place.pixel.column;
    const auto* gradients =
        reinterpret_cast<const uint4*>(p.gradients.rows.data + pixel_number * p.gradients.rows.pixel_bytes);
    const GroupDisplacements<T> displacements(p.sampled, place.pixel, group);
    await_earlier_kernels();

    for (int first_tap = 0; first_tap < layout.taps; first_tap += lanes) {
        const int own_tap = min(first_tap + place.lane, layout.taps - 1);
        const Displacement by = displacements[own_tap];
        const Bilinear<float> at = place_sample(p.sampled, place.pixel, own_tap, by);
        const Corners own_corners = Corners::of(p.sampled, place.pixel.image, at);
        float own_sums[bilinear_corners] = {};
#pragma unroll 1
        for (int lane = 0, count = min(lanes, layout.taps - first_tap); lane < count; ++lane) {
            Corners corners = own_corners;
#pragma unroll
            for (std::int32_t& number : corners.numbers) {
                number = __shfl_sync(all_lanes, number, lane, lanes);
            }
            float sums[bilinear_corners] = {};
#pragma unroll 2
            for (int vector = group * group_vectors + place.lane; vector < (group + 1) * group_vectors;
                 vector += lanes) {
                const uint4 gradient =
                    gradients[(first_tap + lane) * p.gradients.tap_stride + p.gradients.position(vector)];
                uint4 values[bilinear_corners];
                corners.load(p.sampled.image.data + vector * vector_bytes, p.sampled.image.pixel_bytes, values);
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
            store_field_gradients(p.fields, layout, place.pixel, group, own_tap,
                                  sample_gradient(at, own_sums, layout.aggregates ? by.mask * layout.scale : by.mask));
        }
    }
    if (layout.packed && place.stores && group == 0 && place.lane == 0) {
        for (int channel = 3 * layout.groups * layout.taps; channel < p.offset_channels; ++channel) {
            store_if_wanted(p.fields.offset, place.pixel, channel, 0);
        }
    }
}

} // namespace

void launch_aggregate(const Launch& launch, const AggregateParams& params) {
    const bool sparse = params.target.is_sparse();
    const std::int64_t blocks =
        smaller<std::int64_t>(params.teams.blocks(), sparse ? 4 * launch.hardware.multiprocessors : max_pixels);
    with_kernel_type(params.target.view.dtype, [&](auto type) {
        start(launch, sparse ? aggregate_list<decltype(type)> : aggregate<decltype(type)>,
              {static_cast<unsigned>(blocks), SampleTeams::threads}, params);
    });
}

void launch_offset_gradient(const Launch& launch, const OffsetGradientParams& params, DType dtype) {
    with_kernel_type(dtype, [&](auto type) {
        start(launch, offset_gradient<decltype(type)>,
              {static_cast<unsigned>(params.teams.blocks()), SampleTeams::threads}, params);
    });
}

} // namespace convoy::cuda
