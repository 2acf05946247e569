// Aggregation, and the gradients of its offsets and masks. See `SampleSubwarps`.

#include "cuda/epilogue/epilogue.cuh"
#include "cuda/ops/deform/samples.cuh"

namespace convoy::cuda {
namespace {

/// A thread with nothing to do repeats another's work, for the sake of the shuffles, and stores nothing.
struct LaneAssignment {
    Pixel pixel;
    int subwarp, lane;
    bool stores;
};

/// At one of the subwarp's pixels, which `find(position, pixel)` looks up. That says whether there is such a position.
template <class Find>
__device__ __forceinline__ LaneAssignment assign_lane(const SampleSubwarps& subwarps, std::int32_t run,
                                                      int subwarp_pixel, Find find) {
    const int lane =
        subwarps.pixel_blocks.split(run) * SampleSubwarps::block_lanes + threadIdx.x % SampleSubwarps::block_lanes;
    const int subwarp = lane >> (__ffs(subwarps.subwarp_lanes) - 1);
    const unsigned position = (run * subwarps.subwarp_pixels + subwarp_pixel) * SampleSubwarps::block_slots +
                              threadIdx.x / SampleSubwarps::block_lanes;
    Pixel pixel;
    const bool exists = find(position, pixel);
    return {pixel, min(subwarp, subwarps.subwarps - 1), lane & (subwarps.subwarp_lanes - 1),
            exists && subwarp < subwarps.subwarps};
}

__device__ __forceinline__ LaneAssignment assign_in_strips(const SampleSubwarps& subwarps, int subwarp_pixel) {
    return assign_lane(subwarps, blockIdx.x, subwarp_pixel, [&](unsigned position, Pixel& pixel) {
        std::int32_t strip = position / SampleSubwarps::strip_rows;
        pixel.column = subwarps.numbering.width.split(strip);
        const std::int32_t line = strip * SampleSubwarps::strip_rows + position % SampleSubwarps::strip_rows;
        const std::int32_t lines = subwarps.size.images * subwarps.size.height;
        pixel.image = min(line, lines - 1);
        pixel.row = subwarps.numbering.height.split(pixel.image);
        return line < lines;
    });
}

/// For each tap, a subwarp's lanes place the sample of one pixel each, and then add their own vector of all those
/// samples.
template <class T, class Assign, class Store>
__device__ __forceinline__ void aggregate_block(const AggregateParams& p, Assign assignment_at, Store store) {
    __shared__ Corners corners[SampleSubwarps::threads];
    __shared__ CornerWeights weights[SampleSubwarps::threads];
    const int pixels = p.subwarps.subwarp_pixels, taps = p.sampled.field.layout.taps;
    const LaneAssignment work = assignment_at(threadIdx.x & (pixels - 1));
    const int first_lane = threadIdx.x - work.lane;
    const int vector = work.subwarp * p.subwarps.subwarp_lanes + work.lane;
    const char* source = advanced(p.sampled.image.data, vector, vector_bytes);
    const GroupDisplacements<T> displacements(p.sampled, work.pixel, p.subwarps.group_subwarps.quotient(work.subwarp));

    Widened<T> sums[SampleSubwarps::max_subwarp_pixels] = {};
    RawDisplacement<T> raw = displacements.read(0);
#pragma unroll 1
    for (int tap = 0; tap < taps; ++tap) {
        const auto placed = PlacedSample::of(p.sampled, work.pixel, tap, raw.decoded(p.sampled.field));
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
        if (pixels == SampleSubwarps::max_subwarp_pixels) {
            add_pixels(Constant<2>(), Constant<2>());
        }
    }
#pragma unroll
    for (int i = 0; i < SampleSubwarps::max_subwarp_pixels; ++i) {
        if (const LaneAssignment output = assignment_at(i); i < pixels && output.stores) {
            store(output.pixel, vector * vector_values<T>, sums[i].rounded());
        }
    }
}

template <class T>
__global__ void __launch_bounds__(SampleSubwarps::threads, 5) aggregate(const __grid_constant__ AggregateParams p) {
    await_earlier_kernels();
    aggregate_block<T>(
        p, [&](int subwarp_pixel) { return assign_in_strips(p.subwarps, subwarp_pixel); },
        [&](Pixel pixel, int channel, uint4 vector) { store_vector<T>(p.target.view, pixel, channel, vector); });
}

template <class T>
__global__ void __launch_bounds__(SampleSubwarps::threads, 4)
    aggregate_list(const __grid_constant__ AggregateParams p) {
    await_earlier_kernels();
    const unsigned count = p.target.count();
    const unsigned blocks = divide_up<unsigned>(count, SampleSubwarps::block_slots * p.subwarps.subwarp_pixels) *
                            p.subwarps.pixel_blocks.value();
    const auto find = [&](unsigned position, Pixel& pixel) {
        pixel = p.target.pixel(min(position, count - 1));
        return position < count;
    };
    for (unsigned block = blockIdx.x; block < blocks; block += gridDim.x) {
        aggregate_block<T>(
            p, [&](int subwarp_pixel) { return assign_lane(p.subwarps, block, subwarp_pixel, find); },
            [&](Pixel pixel, int channel, uint4 vector) { publish_vector<T>(p.target, pixel, channel, vector); });
    }
}

/// A subwarp's lanes place a tap each, and then go through those taps together.
template <class T>
__global__ void __launch_bounds__(SampleSubwarps::threads, 6)
    offset_gradient(const __grid_constant__ OffsetGradientParams p) {
    const LaneAssignment work = assign_in_strips(p.subwarps, 0);
    const SampleLayout& layout = p.sampled.field.layout;
    const int lanes = p.subwarps.subwarp_lanes, group = work.subwarp;
    const int group_vectors = layout.group_channels / vector_values<T>;
    const std::int64_t pixel_number =
        (work.pixel.image * p.subwarps.size.height + work.pixel.row) * p.subwarps.size.width + work.pixel.column;
    const auto* gradients = reinterpret_cast<const uint4*>(p.gradient.data + pixel_number * p.gradient.pixel_bytes);
    const GroupDisplacements<T> displacements(p.sampled, work.pixel, group);
    await_earlier_kernels();

    for (int first_tap = 0; first_tap < layout.taps; first_tap += lanes) {
        const int own_tap = min(first_tap + work.lane, layout.taps - 1);
        const Displacement by = displacements[own_tap];
        const Bilinear<float> at = place_sample(p.sampled, work.pixel, own_tap, by);
        const Corners own_corners = Corners::of(p.sampled, work.pixel.image, at);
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
            for (int vector = group * group_vectors + work.lane; vector < (group + 1) * group_vectors;
                 vector += lanes) {
                const uint4 gradient = gradients[vector];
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
                for (int distance = 1; distance < SampleSubwarps::block_lanes; distance *= 2) {
                    sums[corner] += distance < lanes ? __shfl_xor_sync(all_lanes, sums[corner], distance) : 0;
                }
                own_sums[corner] = lane == work.lane ? sums[corner] : own_sums[corner];
            }
        }
        if (work.stores && first_tap + work.lane < layout.taps) {
            store_field_gradients(p.fields, layout, work.pixel, group, own_tap,
                                  sample_gradient(at, own_sums, by.mask * layout.scale));
        }
    }
    if (layout.packed && work.stores && group == 0 && work.lane == 0) {
        for (int channel = 3 * layout.groups * layout.taps; channel < p.offset_channels; ++channel) {
            store_if_wanted(p.fields.offset, work.pixel, channel, 0);
        }
    }
}

} // namespace

void launch_aggregate(const Launch& launch, const AggregateParams& params) {
    const bool sparse = params.target.is_sparse();
    const std::int64_t blocks =
        smaller<std::int64_t>(params.subwarps.blocks(), sparse ? 4 * launch.hardware.multiprocessors : max_pixels);
    with_kernel_type(params.target.view.dtype, [&](auto type) {
        start(launch, sparse ? aggregate_list<decltype(type)> : aggregate<decltype(type)>,
              {static_cast<unsigned>(blocks), SampleSubwarps::threads}, params);
    });
}

void launch_offset_gradient(const Launch& launch, const OffsetGradientParams& params, DType dtype) {
    with_kernel_type(dtype, [&](auto type) {
        start(launch, offset_gradient<decltype(type)>,
              {static_cast<unsigned>(params.subwarps.blocks()), SampleSubwarps::threads}, params);
    });
}

} // namespace convoy::cuda
