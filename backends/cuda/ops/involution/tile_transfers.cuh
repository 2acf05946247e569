#pragma once

// Moves a tile between the tensors and shared memory.

#include "cuda/arch/shared_memory.cuh"
#include "cuda/epilogue/epilogue.cuh"
#include "cuda/ops/involution/tile_params.hpp"

namespace convoy::cuda {

template <class T> inline constexpr int slab_planes = slab_channels / vector_values<T>;

extern __shared__ __align__(128) char tile_memory[];

template <class T> __device__ __forceinline__ T& shared_at(std::int32_t offset) {
    return *reinterpret_cast<T*>(tile_memory + offset);
}

/// One load. Casting the memory itself would copy it byte by byte.
template <class T> __device__ __forceinline__ Vector<T> vector_at(const void* address) {
    const uint4 bits = *static_cast<const uint4*>(address);
    return bit_cast<Vector<T>>(bits);
}

struct Area {
    Interval rows, columns;
};

/// What this block works on.
struct Tile {
    __device__ explicit Tile(const TileParams& p) {
        image = blockIdx.x;
        slab_block = p.slab_blocks.split(image);
        results.columns = p.columns.results_of(p.columns.tiles.split(image));
        results.rows = p.rows.results_of(p.rows.tiles.split(image));
        sources = {p.rows.sources_of(results.rows), p.columns.sources_of(results.columns)};
        first_slab = slab_block * p.slabs;
        first_group = p.sources.group_slabs.quotient(first_slab);
    }

    std::int32_t image, slab_block, first_slab, first_group;
    Area results, sources;
};

/// The count may exceed a slab.
__device__ __forceinline__ ChannelRange channels_from(const PixelBox& box, std::int32_t slab) {
    const std::int32_t within = box.group_slabs.split(slab) * slab_channels;
    return {slab * box.group_channels + within, box.group_channels - within};
}

/// The offset in a plane of a pixel of the area, or of the zeros.
__device__ __forceinline__ std::int32_t vector_or_zeros(const PixelBox& box, std::int32_t row, std::int32_t column,
                                                        bool inside) {
    const std::uint32_t pixel = static_cast<std::uint32_t>(row) * box.columns.value() + column;
    return (inside ? pixel : box.pixels) * vector_bytes;
}

__device__ __forceinline__ void clear_padding(const PixelBox& box) {
    if (threadIdx.x < box.planes.value()) {
        shared_at<uint4>(box.offset + threadIdx.x * box.plane_bytes + box.pixels * vector_bytes) = {};
    }
}

/// Copies an area's pixels to the box (`Loads`) or from it. Channels that a slab lacks are loaded as +0.
template <class T, bool Loads>
__device__ __forceinline__ void move_pixels(const PixelBox& box, std::int32_t image, const Area& area,
                                            std::int32_t first_slab) {
    const ImageView& view = box.view;
    T* const corner = static_cast<T*>(view.data) + view.offset({image, area.rows.first, area.columns.first});
    if (box.in_vectors) {
        // Neighbouring threads take neighbouring vectors of a pixel, and each keeps to one plane.
        std::int32_t pixel = threadIdx.x;
        const std::int32_t plane = box.planes.split(pixel);
        const std::int32_t step = box.planes.quotient(blockDim.x);
        const ChannelRange slab = channels_from(box, first_slab + plane / slab_planes<T>);
        const std::int32_t within = plane % slab_planes<T> * vector_values<T>;
        const std::int32_t end = pixel < step ? area.rows.count * box.columns.value() : 0;
        for (; pixel < end; pixel += step) {
            std::int32_t row = pixel;
            const std::int32_t column = box.columns.split(row);
            T* const vector = corner + slab.first + within + row * view.row_stride + column * view.column_stride;
            const std::int32_t shared_offset = box.offset + plane * box.plane_bytes + pixel * vector_bytes;
            if (column < area.columns.count && within < slab.count) {
                if constexpr (Loads) {
                    cp_async_cg(shared_address(tile_memory) + shared_offset, reinterpret_cast<const char*>(vector));
                } else {
                    *reinterpret_cast<uint4*>(vector) = shared_at<uint4>(shared_offset);
                }
            } else if (Loads) {
                shared_at<uint4>(shared_offset) = {};
            }
        }
        return;
    }
    // Neighbouring threads take neighbouring pixels, which suits NCHW.
    for (int index = threadIdx.x; index < box.planes.value() / slab_planes<T> * box.pixels; index += blockDim.x) {
        std::int32_t slab = index;
        const std::int32_t pixel = box.slab_pixels.split(slab);
        std::int32_t row = pixel;
        const std::int32_t column = box.columns.split(row);
        if (row >= area.rows.count || column >= area.columns.count) {
            continue;
        }
        const ChannelRange range = channels_from(box, first_slab + slab);
        T* element = corner + view.offset({0, row, column}, range.first);
        const std::int32_t shared_offset = box.offset + slab * slab_planes<T> * box.plane_bytes + pixel * vector_bytes;
        Vector<T> vectors[slab_planes<T>];
#pragma unroll
        for (int plane = 0; !Loads && plane < slab_planes<T>; ++plane) {
            vectors[plane] = vector_at<T>(tile_memory + shared_offset + plane * box.plane_bytes);
        }
#pragma unroll
        for (int channel = 0; channel < slab_channels; ++channel, element += view.channel_stride) {
            T& value = vectors[channel / vector_values<T>].values[channel % vector_values<T>];
            if (Loads) {
                value = channel < range.count ? *element : T{};
            } else if (channel < range.count) {
                *element = value;
            }
        }
#pragma unroll
        for (int plane = 0; Loads && plane < slab_planes<T>; ++plane) {
            shared_at<uint4>(shared_offset + plane * box.plane_bytes) = bit_cast<uint4>(vectors[plane]);
        }
    }
}

__device__ __forceinline__ const std::uint32_t* dirty_row(const TileParams& p, const Tile& tile, std::int32_t row) {
    const ImageSize& size = p.sparse.size;
    return p.sparse.dirty + (tile.image * size.height + tile.results.rows.first + row) * size.mask_words();
}

/// For the whole block to call.
__device__ __forceinline__ bool has_dirty_pixels(const TileParams& p, const Tile& tile) {
    const std::int32_t first = tile.results.columns.first, last = first + tile.results.columns.count - 1;
    std::uint32_t any = 0;
    for (std::int32_t row = threadIdx.x; row < tile.results.rows.count; row += blockDim.x) {
        for (std::int32_t word = first / 32; word <= last / 32; ++word) {
            any |= (dirty_row(p, tile, row)[word] & ~0U << max(first - word * 32, 0)) << max(word * 32 + 31 - last, 0);
        }
    }
    return __syncthreads_or(any != 0) != 0;
}

template <class T> __device__ __forceinline__ void publish_pixels(const TileParams& p, const Tile& tile) {
    const PixelBox& box = p.results;
    for (int index = threadIdx.x; index < box.planes.value() * box.pixels; index += blockDim.x) {
        std::int32_t pixel = index;
        const std::int32_t plane = box.planes.split(pixel);
        std::int32_t row = pixel;
        const std::int32_t offset = box.columns.split(row), column = tile.results.columns.first + offset;
        const ChannelRange slab = channels_from(box, tile.first_slab + plane / slab_planes<T>);
        const std::int32_t within = plane % slab_planes<T> * vector_values<T>;
        if (row < tile.results.rows.count && offset < tile.results.columns.count && within < slab.count &&
            (dirty_row(p, tile, row)[column / 32] >> column % 32 & 1) != 0) {
            publish_vector<T>(p.sparse, {tile.image, tile.results.rows.first + row, column}, slab.first + within,
                              shared_at<uint4>(box.offset + plane * box.plane_bytes + pixel * vector_bytes),
                              slab.count - within);
        }
    }
}

/// A slab of one pixel, from the offset of its first vector.
template <class T>
__device__ __forceinline__ void read_slab(const PixelBox& box, std::int32_t shared_offset,
                                          float (&values)[slab_channels]) {
#pragma unroll
    for (int plane = 0; plane < slab_planes<T>; ++plane) {
        const auto vector = vector_at<T>(tile_memory + shared_offset + plane * box.plane_bytes);
#pragma unroll
        for (int i = 0; i < vector_values<T>; ++i) {
            values[plane * vector_values<T> + i] = widen(vector.values[i]);
        }
    }
}

/// The runs of a tile's weights.
template <class T> class WeightRuns {
public:
    __device__ WeightRuns(const TileParams& p, const Tile& tile, const Area& area) : box_(p.weights) {
        const ImageView& view = box_.view;
        const Pixel pixel{tile.image, area.rows.first, area.columns.first};
        corner_ = reinterpret_cast<char*>(static_cast<T*>(view.data) + view.offset(pixel, tile.first_group * p.taps));
        const std::int32_t channels = p.groups * p.taps;
        const Axis rows{area.rows.count, box_.row_pitch, view.row_stride * size};
        if (box_.run == WeightBox::Run::channels) {
            bytes_ = channels * size;
            inner_ = {area.columns.count, box_.column_pitch, view.column_stride * size};
            outer_ = rows;
        } else {
            const bool whole = box_.run == WeightBox::Run::pixels;
            bytes_ = area.columns.count * (whole ? rows.count : 1) * size;
            inner_ = whole ? Axis{1, 0, 0} : rows;
            outer_ = {channels, box_.channel_pitch, view.channel_stride * size};
        }
    }

    /// Where the first weight lies in shared memory.
    __device__ std::int32_t origin() const { return box_.offset + misalignment(corner_); }

    /// A run's first vector begins before it, though within the allocation, which is aligned. An asynchronous copy
    /// reads whole vectors, so the tensor's last one goes another way.
    __device__ void start_loading() const {
        for_each_vector([&](char* vector, std::int32_t shared_offset, std::int32_t offset) {
            if (vector + vector_bytes <= box_.end) {
                cp_async_cg(shared_address(tile_memory) + shared_offset, vector,
                            smaller(bytes_ - offset, +vector_bytes));
            } else {
                copy_unaligned(shared_address(tile_memory) + shared_offset, vector,
                               smaller(bytes_ - offset, +vector_bytes));
            }
        });
    }

    __device__ void store() const {
        for_each_vector([&](char* vector, std::int32_t shared_offset, std::int32_t offset) {
            if (offset >= 0 && offset + vector_bytes <= bytes_) {
                *reinterpret_cast<uint4*>(vector) = shared_at<uint4>(shared_offset);
            }
        });
        if ((misalignment(corner_) | bytes_ | inner_.pitch | outer_.pitch) % vector_bytes == 0) {
            return;
        }
        // The vectors at both ends, with a thread for each element.
        constexpr unsigned elements = vector_values<T>;
        for_each_part(box_.end_elements, [&](unsigned part, char* first, std::int32_t shared_offset) {
            const std::int32_t edge = part < elements ? 0 : bytes_;
            const std::int32_t past = (shared_offset + edge) & (vector_bytes - 1);
            const std::int32_t offset = edge - past + static_cast<std::int32_t>(part % elements) * size;
            if (past != 0 && offset >= 0 && offset < bytes_) {
                *reinterpret_cast<T*>(first + offset) = shared_at<T>(shared_offset + offset);
            }
        });
    }

private:
    static constexpr int size = sizeof(T);
    struct Axis {
        std::int32_t count, pitch;
        std::int64_t stride;
    };

    __device__ static std::int32_t misalignment(const char* address) {
        return reinterpret_cast<std::uintptr_t>(address) % vector_bytes;
    }

    /// The action gets the number of a part, and its run's addresses in both memories. A thread keeps to one part and
    /// one inner index, so that it only adds to its addresses.
    template <class Action> __device__ void for_each_part(const Divisor& parts, const Action& action) const {
        const std::int32_t step = larger(box_.inner_runs.quotient(parts.quotient(blockDim.x)), 1);
        const std::int32_t slots = bytes_ > 0 ? parts.value() * box_.inner_runs.value() * step : 0;
        for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) {
            std::int32_t outer = slot;
            const std::int32_t part = parts.split(outer);
            const std::int32_t inner = box_.inner_runs.split(outer);
            char* first = corner_ + inner * inner_.stride + outer * outer_.stride;
            std::int32_t shared_offset = origin() + inner * inner_.pitch + outer * outer_.pitch;
#pragma unroll 1
            for (int left = inner < inner_.count ? outer_.count - outer : 0; left > 0; left -= step) {
                action(part, first, shared_offset);
                first += step * outer_.stride;
                shared_offset += step * outer_.pitch;
            }
        }
    }

    /// The action gets a vector's addresses in both memories, and its offset in its run.
    template <class Action> __device__ void for_each_vector(const Action& action) const {
        for_each_part(box_.vectors, [&](std::int32_t vector, char* first, std::int32_t shared_offset) {
            const std::int32_t offset = vector * vector_bytes - (shared_offset & (vector_bytes - 1));
            if (offset < bytes_) {
                action(first + offset, shared_offset + offset, offset);
            }
        });
    }

    const WeightBox& box_;
    char* corner_;
    std::int32_t bytes_;
    Axis inner_, outer_;
};

__device__ __forceinline__ void await_tile() {
    cp_async_commit_group();
    cp_async_wait_group<0>();
    __syncthreads();
}

} // namespace convoy::cuda
