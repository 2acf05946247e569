// One kernel reads the frames, and leaves each block's differences and each cell's statistics. A second one works out
// the limits and writes the marks.

#include "cuda/ops/changes/kernels.hpp"

#include "cuda/ops/changes/frame_loads.cuh"
#include "reference/changes/sample_differences.hpp"

namespace convoy::cuda {
namespace {

using Task = MarkChangesTask;

constexpr int side = Task::block_side, cell_blocks = Task::cell_blocks;
/// In both kernels a warp takes one row of blocks in each of some cells.
constexpr int mark_threads = 32 * cell_blocks;
/// Both mostly wait for memory, which more blocks hide better than more registers do.
#if __CUDA_ARCH__ >= 800
constexpr int resident_blocks = 5;
#else
constexpr int resident_blocks = 4;
#endif

// The ways to compare a block, each by `lanes` neighbouring lanes. `first` is the block's first pixel.

template <bool OfSamples> struct AnyBlock {
    static constexpr int lanes = 1;

    __device__ __forceinline__ static Task::Block compare(const Task& task, Pixel first) {
        if (first.row >= task.size.height || first.column >= task.size.width) {
            return {};
        }
        return OfSamples ? compare_sample_block(task, first)
                         : task.compare_block(first.image, first.row / side, first.column / side);
    }
};

/// Colour samples whose rows start on a word. A block's row is three words.
struct ColourBlock {
    static constexpr int lanes = 1;

    __device__ __forceinline__ static Task::Block compare(const Task& task, Pixel first) {
        if (first.row + side > task.size.height || first.column + side > task.size.width) {
            return AnyBlock<true>::compare(task, first);
        }
        const std::uint8_t *frame = samples_at(task.frame, first), *published = samples_at(task.published, first);
        std::uint32_t fresh[side * 3], old[side * 3];
#pragma unroll
        for (int at = 0; at < side * 3; ++at) {
            fresh[at] = reinterpret_cast<const std::uint32_t*>(frame + at / 3 * task.frame.row_stride)[at % 3];
            old[at] = reinterpret_cast<const std::uint32_t*>(published + at / 3 * task.published.row_stride)[at % 3];
        }
        // Word w of a row starts with channel w, so these pick a channel's bytes from it.
        constexpr std::uint32_t picks[] = {0x01000001, 0x00000100, 0x00010000};
        std::uint32_t added[3] = {}, taken[3] = {}, peaks = 0;
#pragma unroll
        for (int at = 0; at < side * 3; ++at) {
#pragma unroll
            for (int channel = 0; channel < 3; ++channel) {
                const std::uint32_t pick = picks[(channel + 3 - at % 3) % 3];
                added[channel] = __dp4a(fresh[at], pick, added[channel]);
                taken[channel] = __dp4a(old[at], pick, taken[channel]);
            }
            peaks = __vmaxu4(peaks, __vabsdiffu4(fresh[at], old[at]));
        }
        float sum = 0;
#pragma unroll
        for (int channel = 0; channel < 3; ++channel) {
            sum = Task::larger_magnitude(sum, float(std::int32_t(added[channel] - taken[channel])));
        }
        const std::uint32_t peak = max(max(peaks & 255, peaks >> 8 & 255), max(peaks >> 16 & 255, peaks >> 24));
        return task.in_steps(sum, float(peak), float(__dp4a(fresh[0], 0x00010101U, 0U)));
    }
};

/// A lane takes a column of pixels, with all its loads in flight at once. The result is the first lane's.
template <class Loads> struct FloatBlock {
    static constexpr int lanes = side;

    __device__ __forceinline__ static Task::Block compare(const Task& task, Pixel first) {
        const ImageSize& size = task.size;
        const std::int32_t column = first.column + threadIdx.x % lanes;
        PackedChunk<typename Loads::Frame> frames[side];
        PackedChunk<typename Loads::Published> published[side];
#pragma unroll
        for (int y = 0; y < side; ++y) {
            const Pixel pixel{first.image, min(first.row + y, size.height - 1), min(column, size.width - 1)};
            frames[y] = Loads::template load<typename Loads::Frame, true>(task.frame, pixel, size.channels);
            published[y] = Loads::template load<typename Loads::Published, false>(task.published, pixel, size.channels);
        }
        float sums[Loads::most_channels] = {};
        float peak = 0, first_pixel = 0;
#pragma unroll
        for (int y = 0; y < side; ++y) {
            const bool is_inside = first.row + y < size.height && column < size.width;
            const Chunk<float> fresh = Loads::rounded(frames[y]).widened(), old = published[y].widened();
#pragma unroll
            for (int i = 0; i < Loads::most_channels; ++i) {
                if (is_inside && i < size.channels) {
                    const float apart = Task::difference(fresh[i], old[i]);
                    sums[i] += apart;
                    peak = fmaxf(peak, fabsf(apart));
                    first_pixel += y == 0 ? fresh[i] : 0;
                }
            }
        }
        float sum = 0;
#pragma unroll
        for (int i = 0; i < Loads::most_channels; ++i) {
            sum = Task::larger_magnitude(sum, sum_of_lanes<side>(sums[i]));
        }
        return task.in_steps(sum, highest_of_lanes<side>(peak), first_pixel);
    }
};

template <class Way> constexpr int cells_at_once = 32 / cell_blocks / Way::lanes;

template <class Way>
__global__ void __launch_bounds__(mark_threads, std::is_same_v<Way, ColourBlock> ? resident_blocks : 3)
    measure_cells(const __grid_constant__ MarkParams p) {
    constexpr int pitch = cells_at_once<Way> * cell_blocks;
    // A list of terms is a vector longer than the cell's blocks, so that lists start in different banks.
    constexpr int list_vectors = cell_blocks * cell_blocks / 4;
    __shared__ Task::Block blocks[cell_blocks * pitch];
    __shared__ float4 terms[cells_at_once<Way>][Task::terms][list_vectors + 1];
    const Task& task = p.task;
    const int y = threadIdx.x / 32, x = threadIdx.x % 32 / Way::lanes;
    const std::int32_t number = blockIdx.x * cells_at_once<Way> + x / cell_blocks;
    const Pixel cell = p.cells.pixel(min(number, p.cell_count - 1));
    await_earlier_kernels();
    const bool is_measured = number < p.cell_count && task.level(cell.image) > 0;
    if (is_measured || (number < p.cell_count && task.is_swept(cell.image, cell.row, cell.column))) {
        const Task::Block found = Way::compare(task, {cell.image, (cell.row * cell_blocks + y) * side,
                                                      (cell.column * cell_blocks + x % cell_blocks) * side});
        if (threadIdx.x % Way::lanes == 0) {
            blocks[y * pitch + x] = found;
            p.differences_in(number, y)[x % cell_blocks] = {found.mean, found.peak};
        }
    }
    __syncthreads();
    const int own_cell = x / cell_blocks, own_x = x % cell_blocks;
    if (is_measured && threadIdx.x % Way::lanes == 0) {
        const Task::Block* first = blocks + own_cell * cell_blocks;
        const Task::Terms own = Task::terms_of(first + y * pitch, own_x, *first);
        const bool is_inside = y < task.rows_in(cell.row) && own_x < task.columns_in(cell.column);
#pragma unroll
        for (int term = 0; term < Task::terms; ++term) {
            reinterpret_cast<float*>(terms[own_cell][term])[y * cell_blocks + own_x] = is_inside ? own.of[term] : 0;
        }
    }
    __syncthreads();
    if (y > 0) {
        return;
    }
    // The order of a sum is fixed, so a lane takes each.
    constexpr int cell_lanes = cell_blocks * Way::lanes;
    float sum = 0;
    if (const int term = threadIdx.x % cell_lanes; is_measured && term < Task::terms) {
#pragma unroll
        for (int vector = 0; vector < list_vectors; ++vector) {
            const float4 four = terms[own_cell][term][vector];
            sum = sum + four.x + four.y + four.z + four.w;
        }
    }
    Task::Terms sums;
#pragma unroll
    for (int term = 0; term < Task::terms; ++term) {
        sums.of[term] = __shfl_sync(all_lanes, sum, term, cell_lanes);
    }
    if (is_measured && threadIdx.x % cell_lanes == 0) {
        task.cells[number] = task.cell_from(sums, cell.row, cell.column);
    }
}

/// A block takes 32 cells of an image, a lane for each. It works out the picture's statistics for itself, with a part
/// of them for each warp, since waiting for another launch would take longer.
__global__ void __launch_bounds__(mark_threads, resident_blocks) mark_cells(const __grid_constant__ MarkParams p) {
    __shared__ Task::Cell samples[Task::samples];
    __shared__ Task::Picture picture;
    __shared__ Task::Neighbourhood around[32];
    __shared__ float4 tests[32];
    const Task& task = p.task;
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const std::int32_t image_cells = task.cell_rows() * task.cell_columns();
    std::int32_t image = blockIdx.x;
    const std::int32_t own = p.image_parts.split(image) * 32 + lane;
    const std::int32_t number = image * image_cells + min(own, image_cells - 1);
    const Pixel cell = p.cells.pixel(number);
    await_earlier_kernels();
    const float level = task.level(image);
    const bool is_swept = task.is_swept(image, cell.row, cell.column);
    float4 pairs[cell_blocks / 2] = {};
    const auto load_differences = [&] {
#pragma unroll
        for (int pair = 0; pair < cell_blocks / 2; ++pair) {
            pairs[pair] = reinterpret_cast<const float4*>(p.differences_in(number, warp))[pair];
        }
    };
    Task::Test test;
    if (level > 0) {
        constexpr int ranking_warps = Task::samples / 32, testing_warp = 2 * ranking_warps + 1;
        const auto sampled = [&](int index) -> const Task::Cell& { return samples[index]; };
        if (warp < ranking_warps) {
            samples[threadIdx.x] = task.sample(image, threadIdx.x);
        } else if (warp == testing_warp) {
            around[lane] = task.around(image, cell.row, cell.column);
        }
        __syncthreads();
        load_differences(); // Behind the statistics' loads, which are needed sooner.
        if (warp < ranking_warps) {
            task.rank_noise<&Task::Noise::mean>(sampled, threadIdx.x, picture);
        } else if (warp < 2 * ranking_warps) {
            task.rank_noise<&Task::Noise::peak>(sampled, threadIdx.x - Task::samples, picture);
        } else if (threadIdx.x == 2 * Task::samples) {
            Task::measure_light(sampled, picture);
        }
        __syncthreads();
        if (warp == testing_warp) {
            const Task::Test found = is_swept ? Task::Test{} : task.test_in(around[lane], picture, level);
            tests[lane] = {found.mean, found.peak, found.faint, found.drift};
        }
        __syncthreads();
        test = {tests[lane].x, tests[lane].y, tests[lane].z, tests[lane].w};
    } else if (is_swept) {
        load_differences();
    }
    std::uint32_t passed = 0;
#pragma unroll
    for (int pair = 0; pair < cell_blocks / 2; ++pair) {
        const float4 two = pairs[pair];
        passed |= ((test.is_passed_by({two.x, two.y}) ? 1U : 0) | (test.is_passed_by({two.z, two.w}) ? 2U : 0))
                  << 2 * pair;
    }
    if (own < image_cells) {
        task.write_marks(image, cell.row * cell_blocks + warp, cell.column, passed);
    }
}

} // namespace

void launch_mark_changes(const Launch& launch, const MarkParams& params) {
    const Task& task = params.task;
    const auto measure = [&](auto way) {
        using Way = decltype(way);
        start(launch, measure_cells<Way>, {blocks_for(params.cell_count, cells_at_once<Way>), mark_threads}, params);
    };
    if (task.frame.dtype == DType::uint8) {
        task.size.channels == 3 && have_aligned_rows(task.frame, task.published, 4) ? measure(ColourBlock())
                                                                                    : measure(AnyBlock<true>());
    } else if (has_frame_loads(task.frame, task.published, task.size.channels)) {
        with_frame_loads(task.frame, task.published, task.size.channels,
                         [&](auto loads) { measure(FloatBlock<decltype(loads)>()); });
    } else {
        measure(AnyBlock<false>());
    }
    start(launch, mark_cells, {unsigned(task.size.images * params.image_parts.value()), mark_threads}, params);
}

} // namespace convoy::cuda
