// A counting sort. Integer atomics give each row of cells its place, and each sample a place in its cell, in any order.
// The last step orders each cell by its samples' numbers, so the sums over them repeat.

#include "cuda/general/general_kernels.cuh"
#include "cuda/ops/deform/backward/kernels.hpp"
#include "cuda/ops/deform/samples.cuh"

#include <cub/block/block_scan.cuh>

namespace convoy::cuda {
namespace {

struct Sorting : SampleSort {
    Divisor taps, groups, pitch;
    std::int32_t samples, cells;

    /// How many samples came to its cell before each one. The sorted records replace this.
    __device__ std::int32_t* arrivals() const { return reinterpret_cast<std::int32_t*>(sorted.records); }
    /// By cell, in the order of their arrival. The first in each cell has the sign of `down` set.
    __device__ SampleRecord* arrived() const { return reinterpret_cast<SampleRecord*>(space); }
    /// Of the samples that lie in the image.
    __device__ std::int32_t* total() const { return sorted.cell_starts + cells; }
};

struct ClearCells {
    std::int32_t* counts;

    template <class Real> __device__ void run(std::int64_t index) const { counts[index] = 0; }
};

/// A task for each sample, in the order in which the offsets lie. It counts the sample, or else files its record.
template <class T, bool Counts> struct VisitSample {
    Sorting s;

    template <class Real> __device__ void run(std::int64_t index) const {
        const Divisor& image_pixels = s.bands.image_pixels();
        auto plane = static_cast<std::int32_t>(index);
        std::int32_t tap, within;
        if (s.sampled.field.offset.channel_stride == 1) {
            tap = s.taps.split(plane);
            within = image_pixels.split(plane);
        } else {
            within = image_pixels.split(plane);
            tap = s.taps.split(plane);
        }
        plane += s.sorted.first_plane;
        std::int32_t image = plane;
        const int group = s.groups.split(image);
        const Pixel pixel = s.bands.pixel(image * image_pixels.value() + within);
        const std::int32_t arrival = Counts ? 0 : s.arrivals()[index];
        const Displacement by = GroupDisplacements<T>(s.sampled, pixel, group)[tap];
        const Bilinear<float> at = place_sample(s.sampled, pixel, tap, by);
        if (!at.inside()) {
            if constexpr (Counts) {
                s.arrivals()[index] = 0; // The second visit loads it before it knows.
            }
            return;
        }
        std::int32_t* cell =
            s.sorted.cell_starts + s.sorted.cell(s.sampled.field.layout.window, plane, at.row, at.column);
        if constexpr (Counts) {
            s.arrivals()[index] = atomicAdd(cell, 1);
        } else {
            const std::uint32_t number =
                tap * s.pitch.value() + s.part_images.split(image) * image_pixels.value() + within;
            s.arrived()[*cell + arrival] = {number, arrival == 0 ? -at.down : at.down, at.right, by.mask};
        }
    }
};

/// A block turns the counts of a row of cells into their starts.
__global__ void __launch_bounds__(general_threads) place_cells(const __grid_constant__ Sorting s) {
    using Scan = cub::BlockScan<std::int32_t, general_threads, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ Scan::TempStorage storage;
    __shared__ std::int32_t row_start;
    const std::int32_t width = s.sampled.field.layout.window.columns.input + 2;
    const std::int32_t each = divide_up(width, general_threads);
    const std::int32_t first = threadIdx.x * each, end = min(first + each, width);
    std::int32_t* row = s.sorted.cell_starts + blockIdx.x * width;
    await_earlier_kernels();
    std::int32_t start = 0, row_samples;
    for (std::int32_t column = first; column < end; ++column) {
        start += row[column];
    }
    Scan(storage).ExclusiveSum(start, start, row_samples);
    if (threadIdx.x == 0) {
        row_start = atomicAdd(s.total(), row_samples);
    }
    __syncthreads();
    start += row_start;
    for (std::int32_t column = first; column < end; ++column) {
        const std::int32_t count = row[column];
        row[column] = start;
        start += count;
    }
}

/// A thread takes a record, and counts those that go before it in its cell.
__global__ void __launch_bounds__(general_threads) order_cells(const __grid_constant__ Sorting s) {
    const std::int32_t lane = threadIdx.x % 32, window = blockIdx.x * general_threads + threadIdx.x - lane;
    await_earlier_kernels();
    const std::int32_t total = *s.total();
    if (window >= total) {
        return;
    }
    // A bit for each of 32 records that starts a cell, or lies past the last.
    const auto starts_from = [&](std::int32_t first) {
        return __ballot_sync(all_lanes, first + lane >= total || signbit(s.arrived()[first + lane].down));
    };
    SampleRecord own = s.arrived()[min(window + lane, total - 1)];
    const std::uint32_t starts = starts_from(window), up_to_own = all_lanes >> (31 - lane);
    std::int32_t before = window, after = window + 32;
    std::uint32_t earlier = starts & 1, later;
    while (earlier == 0) {
        earlier = starts_from(before -= 32);
    }
    while ((later = starts_from(after)) == 0) {
        after += 32;
    }
    const std::int32_t first =
        (starts & up_to_own) != 0 ? window + 31 - __clz(starts & up_to_own) : before + 31 - __clz(earlier);
    const std::int32_t end =
        (starts & ~up_to_own) != 0 ? window + __ffs(starts & ~up_to_own) - 1 : after + __ffs(later) - 1;
    if (window + lane >= total) {
        return;
    }
    std::int32_t place = first;
#pragma unroll 1
    for (std::int32_t batch = first; batch < end; batch += 8) {
        const SampleRecord* others = s.arrived() + batch;
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            place += (batch + i < end ? others[i].number : UINT32_MAX) < own.number ? 1 : 0;
        }
    }
    own.down = fabsf(own.down);
    if (auto tap = static_cast<std::int32_t>(own.number); s.sampled.field.layout.aggregates) {
        own.number = s.pitch.split(tap);
    }
    s.sorted.records[place] = own;
}

} // namespace

void launch_sample_sort(const Launch& launch, const SampleSort& sort, DType dtype) {
    const SampleLayout& layout = sort.sampled.field.layout;
    const std::int32_t planes = sort.sorted.planes, image_pixels = sort.bands.image_pixels().value();
    const Sorting s{sort,
                    Divisor(layout.taps),
                    Divisor(layout.groups),
                    Divisor(std::int64_t{sort.part_images.value()} * image_pixels),
                    planes * layout.taps * image_pixels,
                    static_cast<std::int32_t>(planes * SortedSamples::plane_cells(layout.window))};
    with_kernel_type(dtype, [&](auto type) {
        launch_tasks<float>(launch, ClearCells{s.sorted.cell_starts}, s.cells + 1);
        launch_tasks<float>(launch, VisitSample<decltype(type), true>{s}, s.samples);
        start(launch, place_cells, {dim3(planes * (layout.window.rows.input + 1)), general_threads}, s);
        launch_tasks<float>(launch, VisitSample<decltype(type), false>{s}, s.samples);
        start(launch, order_cells, {blocks_for(s.samples, general_threads), general_threads}, s);
    });
}

} // namespace convoy::cuda
