#pragma once

#include "cuda/arch/tma.cuh"
#include "cuda/sparse/partition.hpp"
#include "cuda/sparse/reach.cuh"

namespace convoy::cuda {

struct BlockPixel {
    Pixel pixel;
    std::int32_t number;
    float threshold;     ///< In a sparse run.
    std::uint32_t entry; ///< Its segment's owner, times 32, and its column in the segment.
};

/// A block's part of an image's pixels. In a sparse run the block grows the masks of its own segments, lists their
/// dirty pixels in shared memory and writes their part of the output's mask, so the whole run is one launch.
class BlockPixels {
public:
    __device__ __forceinline__ explicit BlockPixels(const PixelPartition& partition) : p_(partition) {}

    template <class T> __device__ __forceinline__ static T* shared(std::int32_t offset = 0) {
        extern __shared__ uint4 block_memory[];
        return reinterpret_cast<T*>(reinterpret_cast<char*>(block_memory) + offset);
    }

    /// Starts to copy a kernel's constants to the start of the shared memory. They are there when batches begin.
    __device__ __forceinline__ static void stage(const StagedConstants& constants) {
        if (constants.written_by_this_run) {
            await_earlier_kernels();
        }
        start_block_copy(shared<char>(), constants.data, constants.bytes);
        cp_async_commit_group();
    }

    /// Waits for earlier kernels. Then the whole block calls `batch(first, count)` for each batch of positions. In a
    /// sparse run, a batch that marks pixels then calls `settle_marks`.
    template <class Batch> __device__ __forceinline__ void run(Batch batch) const {
        const bool sparse = p_.target.is_sparse();
#pragma unroll 1
        for (int pass = 0; pass < p_.passes; ++pass) {
            std::int32_t first = 0, step = p_.batch_pixels, count;
            if (sparse) {
                clear_steps();
                count = list_dirty_pixels(pass);
            } else {
                await_earlier_kernels();
                cp_async_wait_group<0>();
                __syncthreads();
                first = blockIdx.x * step;
                step *= gridDim.x;
                count = static_cast<std::int32_t>(p_.target.size.pixels());
            }
#pragma unroll 1
            for (; first < count; first += step) {
                batch(first, min(p_.batch_pixels, count - first));
                if (sparse && first + step < count) {
                    clear_steps();
                    __syncthreads();
                }
            }
            if (sparse) {
                write_marks();
            }
        }
    }

    __device__ __forceinline__ BlockPixel at(std::int32_t position) const {
        if (!p_.target.is_sparse()) {
            Pixel pixel = p_.numbering.pixel(position);
            pixel.image += p_.first_image;
            return {pixel, position, 0, 0};
        }
        const std::uint32_t entry = shared<std::uint16_t>(p_.list_at)[position];
        Segment segment = shared<Segment>(p_.segments_at)[entry / 32];
        segment.origin.column += entry % 32;
        return {segment.origin, p_.numbering.number(segment.origin), segment.threshold, entry};
    }

    /// For each position of a sparse batch, how far its pixel has moved. They start at zero.
    __device__ __forceinline__ std::uint32_t* steps() const { return shared<std::uint32_t>(p_.steps_at); }
    __device__ __forceinline__ void mark(const BlockPixel& pixel) const {
        atomicOr(marks() + pixel.entry / 32, 1U << (pixel.entry % 32));
    }
    __device__ __forceinline__ static void settle_marks() { __syncthreads(); }
    __device__ __forceinline__ bool is_marked(const BlockPixel& pixel) const {
        return (marks()[pixel.entry / 32] >> (pixel.entry % 32) & 1U) != 0;
    }

private:
    struct alignas(16) Segment {
        Pixel origin; ///< With a negative image for none.
        float threshold;
    };

    __device__ __forceinline__ std::uint32_t* marks() const { return shared<std::uint32_t>(p_.marks_at); }

    __device__ __forceinline__ void clear_steps() const {
#pragma unroll 1
        for (int position = threadIdx.x; position < p_.batch_pixels; position += blockDim.x) {
            steps()[position] = 0;
        }
    }

    __device__ __forceinline__ Pixel own_origin(int pass) const {
        const std::uint32_t owner = pass * blockDim.x + threadIdx.x, turn = owner >> p_.cell_shift;
        // Each turn starts at another block, or one block might get the same column of every band.
        std::int32_t rotated = blockIdx.x + turn % 1024 * 37;
        const std::uint32_t cell = turn * gridDim.x + p_.blocks.split(rotated);
        std::int32_t image = min(cell, p_.cells - 1);
        const std::int32_t column = p_.row_segments.split(image) << p_.segment_shift;
        const std::int32_t row = (p_.bands.split(image) << p_.cell_shift) + (owner - (turn << p_.cell_shift));
        return {cell < p_.cells && row < p_.target.size.height ? image : -1, row, column};
    }

    __device__ __forceinline__ void fetch_ahead(Pixel origin, std::uint32_t bits) const {
#if __CUDA_ARCH__ >= 900
        const int first = __ffs(bits) - 1, last = 31 - __clz(bits);
        if (p_.fetched_bytes > 0) {
            const char* start = advanced(p_.fetched.data, p_.numbering.number(origin) + first, p_.fetched.pixel_bytes);
            cp_async_bulk_prefetch_l2(start, (last - first) * p_.fetched.pixel_bytes + p_.fetched_bytes);
        }
#endif
    }

    __device__ __forceinline__ std::int32_t list_dirty_pixels(int pass) const {
        __shared__ int listed, image_counts[PixelPartition::counted_images];
        const MaskChanges& changes = p_.target.changes;
        const Pixel origin = own_origin(pass);
        const std::int32_t columns =
            origin.image < 0 ? 0 : min(p_.target.size.width - origin.column, 1 << p_.segment_shift);
        if (pass > 0) {
            __syncthreads();
        }
        if (threadIdx.x < PixelPartition::counted_images) {
            image_counts[threadIdx.x] = 0;
        }
        if (threadIdx.x == 0) {
            listed = 0;
        }
        __syncthreads();
        await_earlier_kernels();

        float threshold = 0;
        std::uint32_t bits = 0;
        if (columns > 0) {
            threshold = changes.thresholds[origin.image];
            bits = dirty_bits(changes, origin, columns, threshold);
        }
        if (threadIdx.x < p_.owners) {
            shared<Segment>(p_.segments_at)[threadIdx.x] = {origin, threshold};
            marks()[threadIdx.x] = 0;
        }
        if (bits != 0) {
            if (threshold >= 0) {
                fetch_ahead(origin, bits);
            }
            // A pixel's result does not depend on its position in the list.
            std::uint16_t* entry = shared<std::uint16_t>(p_.list_at) + atomicAdd(&listed, __popc(bits));
            if (origin.image < PixelPartition::counted_images) {
                atomicAdd(image_counts + origin.image, __popc(bits));
            } else {
                add_recomputed(changes.recomputed, origin.image, __popc(bits));
            }
#pragma unroll 1
            for (; bits != 0; bits &= bits - 1) {
                *entry++ = static_cast<std::uint16_t>(threadIdx.x * 32 + __ffs(bits) - 1);
            }
        }
        cp_async_wait_group<0>();
        __syncthreads();
        if (threadIdx.x < PixelPartition::counted_images) {
            add_recomputed(changes.recomputed, threadIdx.x, image_counts[threadIdx.x]);
        }
        return listed;
    }

    __device__ __forceinline__ void write_marks() const {
        const Pixel origin = threadIdx.x < p_.owners ? shared<Segment>(p_.segments_at)[threadIdx.x].origin : Pixel{-1};
        if (origin.image < 0) {
            return;
        }
        const ImageSize& size = p_.target.size;
        std::uint32_t* row = p_.target.changes.output + (origin.image * size.height + origin.row) * size.mask_words();
        std::uint8_t* first = reinterpret_cast<std::uint8_t*>(row) + origin.column / 8;
        const std::uint32_t bits = marks()[threadIdx.x];
        if (p_.segment_shift == 3) {
            *first = static_cast<std::uint8_t>(bits);
        } else if (p_.segment_shift == 4) {
            *reinterpret_cast<std::uint16_t*>(first) = static_cast<std::uint16_t>(bits);
        } else {
            *reinterpret_cast<std::uint32_t*>(first) = bits;
        }
    }

    const PixelPartition& p_;
};

} // namespace convoy::cuda
