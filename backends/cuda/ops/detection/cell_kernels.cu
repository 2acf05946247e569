#include "cuda/ops/detection/kernels.hpp"

#include "cuda/arch/pairs.cuh"
#include "cuda/arch/vector_parts.cuh"
#include "cuda/general/lane_group.cuh"
#include "cuda/sparse/block_scan.cuh"

namespace convoy::cuda {
namespace {

constexpr int cell_threads = 256, warps = cell_threads / 32;

struct SelectParams {
    CellPyramid pyramid;
    Divisor image_words;
    std::int32_t words;
};

/// Leaves out NaN, unless there is nothing else.
template <class T, int Count> __device__ __forceinline__ float highest_in(const uint4 (&vectors)[Count]) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 2) {
        using Pair = std::conditional_t<std::is_same_v<T, Float16>, __half2, __nv_bfloat162>;
        const auto* pairs = reinterpret_cast<const Pair*>(vectors);
        Pair both = pairs[0];
#pragma unroll
        for (int pair = 1; pair < 4 * Count; ++pair) {
            both = __hmax2(both, pairs[pair]);
        }
        return fmaxf(__low2float(both), __high2float(both));
    }
#endif
    float highest = -INFINITY;
#pragma unroll
    for (const uint4& vector : vectors) {
#pragma unroll
        for (const float value : Widened<T>::of(vector).values) {
            highest = fmaxf(highest, value);
        }
    }
    return highest;
}

/// A warp takes a word. A quad of lanes shares the classes of its four cells, so that it reads whole sectors.
template <class T>
__global__ void __launch_bounds__(cell_threads, 3) select_cells(const __grid_constant__ SelectParams p) {
    constexpr int quad = 4, vectors_at_once = 3;
    const CellPyramid& pyramid = p.pyramid;
    const int lane = threadIdx.x % 32;
    const std::int32_t number = blockIdx.x * warps + threadIdx.x / 32;
    std::int32_t image = min(number, p.words - 1);
    const std::int32_t in_image = p.image_words.split(image);
    const CellPyramid::Word word = pyramid.word(image, in_image);
    const ImageView& classes = pyramid.levels[word.level].classes;
    const T* first = static_cast<const T*>(classes.data) + classes.offset(word.first);
    const auto values_of = [&](int cell) { return first + min(cell, word.cells - 1) * classes.column_stride; };
    const std::int32_t vectors = pyramid.classes / vector_values<T>;
    await_earlier_kernels();
    if (number >= p.words) {
        return;
    }
    float own = -INFINITY;
    if (pyramid.can_pass(image)) {
        float highest[quad] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
#pragma unroll 1
        for (int done = 0; done < vectors; done += vectors_at_once * quad) {
            uint4 loaded[quad][vectors_at_once];
#pragma unroll
            for (int i = 0; i < quad * vectors_at_once; ++i) { // Reading the last vector again does no harm.
                const auto* cell = reinterpret_cast<const char*>(values_of(lane / quad * quad + i / vectors_at_once));
                loaded[i / vectors_at_once][i % vectors_at_once] = load_past_l1<vector_bytes>(
                    cell + min(done + lane % quad + i % vectors_at_once * quad, vectors - 1) * vector_bytes);
            }
            __syncwarp(); // Keeps the compiler from putting off loads until others have arrived.
#pragma unroll
            for (int cell = 0; cell < quad; ++cell) {
                highest[cell] = fmaxf(highest[cell], highest_in<T>(loaded[cell]));
            }
        }
#pragma unroll
        for (int cell = 0; cell < quad; ++cell) {
            const float best = highest_of_lanes<quad>(highest[cell]);
            own = lane % quad == cell ? best : own;
        }
#pragma unroll 1
        for (std::int32_t index = vectors * vector_values<T>; index < pyramid.classes; ++index) {
            own = fmaxf(own, widen(values_of(lane)[index]));
        }
    }
    const std::uint32_t bits = __ballot_sync(all_lanes, lane < word.cells && pyramid.passes(own, image));
    if (lane == 0) {
        *word.bits = bits;
    }
}

using RowLanes = LaneGroup<8>;
constexpr int block_rows = cell_threads / RowLanes::size;

struct DecodeParams {
    DecodeCellsTask task;
    Divisor image_parts; ///< An image's rows, in parts of `block_rows`.
};

/// A block takes some rows of an image's list. It counts the marks of all the words to find those rows' cells, and then
/// a few lanes write each. So a crowd of candidates in one word takes no longer than one.
template <DType Type>
__global__ void __launch_bounds__(cell_threads, 4) decode_rows(const __grid_constant__ DecodeParams p) {
    struct alignas(16) Source {
        Pixel cell;
        std::int32_t level;
    };
    __shared__ Source sources[block_rows];
    __shared__ int warp_counts[warps];
    const DecodeCellsTask& task = p.task;
    const CellPyramid& pyramid = task.pyramid;
    std::int32_t image = blockIdx.x;
    const std::int32_t first = p.image_parts.split(image) * block_rows;
    const std::int32_t end = min(first + block_rows, static_cast<std::int32_t>(task.capacity));
    fetch_parameters(p);
    await_earlier_kernels();
    std::int32_t total = 0;
#pragma unroll 1
    for (std::int32_t done = 0; done < pyramid.words; done += cell_threads) {
        const CellPyramid::Word word = pyramid.word(image, min(done + int(threadIdx.x), pyramid.words - 1));
        std::uint32_t marks = done + threadIdx.x < pyramid.words ? *word.bits & low_bits(word.cells) : 0;
        const Scan scan = block_scan(__popc(marks), warp_counts);
        std::int32_t row = total + scan.before;
        total += scan.total;
#pragma unroll 1
        for (; marks != 0 && row < end; marks &= marks - 1, ++row) {
            if (row >= first) {
                sources[row - first] = {{image, word.first.row, word.first.column + __ffs(marks) - 1}, word.level};
            }
        }
        __syncthreads();
    }
    if (first == 0 && threadIdx.x == 0) {
        task.totals[image * task.total_stride] = total;
    }
    const RowLanes lanes{static_cast<int>(threadIdx.x % RowLanes::size)};
    const std::int32_t own = first + threadIdx.x / RowLanes::size, last = min(total, end) - 1;
    if (own > last && own < end) {
        task.clear_row<float>(image, own, lanes);
    }
    // A warp's lanes stay together, so those without a row write the last one again.
    if (__any_sync(all_lanes, own <= last)) {
        const Source source = sources[min(own, last) - first];
        CellLevel level = pyramid.levels[source.level];
        level.classes.dtype = level.distances.dtype = level.extras.dtype = Type; // Leaves out the other types' code.
        task.write_best<float>(level, source.level, source.cell, min(own, last), lanes);
    }
}

} // namespace

void launch_select_cells(const Launch& launch, const SelectCellsTask& task, std::int32_t words) {
    const auto kernel =
        with_kernel_type(task.pyramid.levels[0].classes.dtype, [](auto type) { return select_cells<decltype(type)>; });
    start(launch, kernel, {blocks_for(words, warps), cell_threads}, {task.pyramid, Divisor(task.pyramid.words), words});
}

void launch_decode_cells(const Launch& launch, const DecodeCellsTask& task, std::int32_t images) {
    const unsigned parts = blocks_for(task.capacity, block_rows);
    const DType dtype = task.pyramid.levels[0].classes.dtype;
    start(launch,
          dtype == DType::float32   ? decode_rows<DType::float32>
          : dtype == DType::float16 ? decode_rows<DType::float16>
                                    : decode_rows<DType::bfloat16>,
          {images * parts, cell_threads}, {task, Divisor(parts)});
}

} // namespace convoy::cuda
