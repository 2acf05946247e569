// A thread goes through one cell's samples with a vector of the channels, and sums their shares for the cell's four
// corners. A warp has a few cells of a row, and a block eight such rows. Each pixel then takes a sum from each of the
// four cells around it, so neighbouring blocks share a row or a column of cells.

#include "cuda/epilogue/epilogue.cuh"
#include "cuda/ops/deform/backward/kernels.hpp"

namespace convoy::cuda {
namespace {

constexpr int block_rows = 8, threads = block_rows * 32;
constexpr int batch_samples = 4;

struct Gather : ImageGradientParams {
    int cell_shift; ///< A cell has 2 to this power lanes.
    /// A block's number counts pieces of a slab, then columns, rows, slabs and images.
    Divisor pieces, column_blocks, row_blocks, part_slabs;
};

template <class T> struct CornerSums {
    Widened<T> of[bilinear_corners] = {};

    /// Of the records from `first` to `end`, which are read a batch ahead of their gradients.
    __device__ __forceinline__ void add(const Gather& p, const char* gradients, std::int32_t first, std::int32_t end) {
        const auto number = [&](std::int32_t sample) { return sample < end ? p.sorted.records[sample].number : 0; };
        std::uint32_t numbers[batch_samples];
#pragma unroll
        for (int i = 0; i < batch_samples; ++i) {
            numbers[i] = number(first + i);
        }
#pragma unroll 1
        for (; first < end; first += batch_samples) {
            uint4 values[batch_samples], records[batch_samples];
#pragma unroll
            for (int i = 0; i < batch_samples; ++i) {
                values[i] = load_vector_if(first + i < end,
                                           advanced(gradients, numbers[i], p.gradients.pixel_vectors * vector_bytes));
            }
#pragma unroll
            for (int i = 0; i < batch_samples; ++i) {
                records[i] =
                    load_vector_if(first + i < end, reinterpret_cast<const char*>(p.sorted.records + first + i));
                numbers[i] = number(first + batch_samples + i);
            }
#pragma unroll
            for (int i = 0; i < batch_samples; ++i) {
                const auto record = bit_cast<SampleRecord>(records[i]);
                const Bilinear<float> at{0, 0, record.down, record.right};
#pragma unroll
                for (int corner = 0; corner < bilinear_corners; ++corner) {
                    of[corner].add(values[i], at.row_weight(corner) * (at.column_weight(corner) * record.mask));
                }
            }
        }
    }
};

template <class T> __global__ void __launch_bounds__(threads, 3) gather_cells(const __grid_constant__ Gather p) {
    __shared__ float lower[vector_values<T>][threads];
    const Window& window = p.layout.window;
    const int lanes = 1 << p.cell_shift, cell = threadIdx.x % 32 >> p.cell_shift, warp = threadIdx.x / 32;
    std::int32_t block = blockIdx.x;
    const int vector = p.pieces.split(block) * lanes + (threadIdx.x & (lanes - 1));
    const std::int32_t column = p.column_blocks.split(block) * ((32 >> p.cell_shift) - 1) + cell - 1;
    const std::int32_t row = p.row_blocks.split(block) * (block_rows - 1) + warp - 1;
    const std::int32_t slab = p.part_slabs.split(block), image = p.part.first_image + block;
    const std::int32_t plane = image * p.layout.groups + p.slabs.per_offset_group.quotient(p.part.first_slab + slab);
    const bool exists = row < window.rows.input && column < window.columns.input;
    await_earlier_kernels();

    CornerSums<T> sums;
    if (exists) {
        const std::int32_t* starts = p.sorted.cell_starts + p.sorted.cell(window, plane, row, column);
        sums.add(p, advanced(p.gradients.data, slab * p.gradients.slab_vectors + vector, vector_bytes), starts[0],
                 starts[1]);
    }
    Widened<T> total;
#pragma unroll
    for (int i = 0; i < vector_values<T>; ++i) {
        total.values[i] = sums.of[0].values[i] + __shfl_up_sync(all_lanes, sums.of[1].values[i], lanes);
        lower[i][threadIdx.x] = sums.of[2].values[i] + __shfl_up_sync(all_lanes, sums.of[3].values[i], lanes);
    }
    __syncthreads();
    if (exists && cell > 0 && warp > 0) {
#pragma unroll
        for (int i = 0; i < vector_values<T>; ++i) {
            total.values[i] += lower[i][threadIdx.x - 32];
        }
        const ChannelRange range = p.slabs.channels(p.part.first_slab + slab, vector);
        PackedChunk<T, vector_values<T>>{{total.rounded()}}.store(
            static_cast<T*>(p.output.data) + p.output.offset({image, row, column}, range.first),
            p.output.channel_stride, range.count);
    }
}

} // namespace

void launch_image_gradient(const Launch& launch, const ImageGradientParams& p) {
    // With more lanes for a cell, too many of a warp's cells would be shared with its neighbours.
    const int cell_shift = smaller(p.slabs.shift, 2);
    const Gather gather{p,
                        cell_shift,
                        Divisor(p.slabs.vectors() >> cell_shift),
                        Divisor(divide_up(p.layout.window.columns.input, (32 >> cell_shift) - 1)),
                        Divisor(divide_up(p.layout.window.rows.input, block_rows - 1)),
                        Divisor(p.part.slabs)};
    const dim3 blocks(p.part.images * p.part.slabs * gather.pieces.value() * gather.column_blocks.value() *
                      gather.row_blocks.value());
    with_kernel_type(p.output.dtype, [&](auto type) {
        start(launch, gather_cells<decltype(type)>, {blocks, threads}, gather);
    });
}

} // namespace convoy::cuda
