#pragma once

// What both attention kernels do alike: finding a block's work, bringing rows to shared memory, and adding biases.

#include "cuda/arch/shared_memory.cuh"
#include "cuda/ops/attention/kernels.hpp"

namespace convoy::cuda {

struct AttentionTile {
    HeadIndex head;
    int first_query, first_channel;

    __device__ AttentionTile(const AttentionTask& task, int tile_queries, int tile_channels) {
        const unsigned parts = divide_up(task.value_channels, tile_channels);
        const unsigned tiles = divide_up(task.queries, tile_queries), tile = blockIdx.x / parts;
        head = task.head_at(tile / tiles);
        first_query = tile % tiles * tile_queries;
        first_channel = blockIdx.x % parts * tile_channels;
    }
};

/// One head's matrix, whose values are held as T in shared memory.
template <class T> class HeadMatrix {
public:
    __device__ HeadMatrix(const HeadMatrices& all, const HeadIndex& head, int rows, int columns)
        : all_(all), start_(all.start(head)), rows_(rows), columns_(columns) {
        const bool has_type = sizeof(T) == 2 || all.values.dtype == DType::float32;
        in_vectors_ =
            has_type && all.column_stride == 1 && all.row_stride % vector_values<T> == 0 && is_aligned(at(0, 0));
    }

    /// Whether its rows are aligned vectors of T.
    __device__ bool in_vectors() const { return in_vectors_; }
    __device__ T* at(int row, int column) const {
        return static_cast<T*>(all_.values.data) + start_ + row * all_.row_stride + column;
    }

    /// The block starts to copy a tile, with zeros for what lies outside the matrix.
    template <int Rows, int Columns, int Pitch>
    __device__ __forceinline__ void copy(std::uint32_t target, int first_row, int first_column = 0) const {
        if (!in_vectors_) {
            gather(*this, target, first_row, first_column, Rows, Columns / vector_values<T>, Pitch);
            return;
        }
        if (first_row + Rows <= rows_ && first_column + Columns <= columns_) {
            // Nearly all tiles are whole, and checking each vector took a fifth of the instructions.
            const T* const first = at(first_row, first_column);
            for_own_vectors<Rows, Columns, Pitch>([&](int row, int column, int offset) {
                cp_async_cg(target + offset, reinterpret_cast<const char*>(first + (row * all_.row_stride + column)));
            });
            return;
        }
        for_own_vectors<Rows, Columns, Pitch>([&](int row, int column, int offset) {
            const int left = first_row + row < rows_ ? columns_ - first_column - column : 0;
            const T* source = left > 0 ? at(first_row + row, first_column + column) : at(0, 0);
            cp_async_cg(target + offset, reinterpret_cast<const char*>(source),
                        min(max(left, 0), vector_values<T>) * int{sizeof(T)});
        });
    }

    /// Calls `action(row, column, byte offset)` for the vectors of a tile that this thread copies.
    template <int Rows, int Columns, int Pitch, class Action>
    __device__ __forceinline__ static void for_own_vectors(const Action& action) {
        constexpr int across = Columns / vector_values<T>, down = attention_threads / across;
        static_assert(attention_threads % across == 0 && Rows % down == 0);
        const int vector = threadIdx.x % across;
#pragma unroll
        for (int turn = 0; turn < Rows / down; ++turn) {
            const int row = threadIdx.x / across + turn * down;
            action(row, vector * vector_values<T>, row * Pitch + vector * vector_bytes);
        }
    }

    __device__ void set(int row, int column, float value) const {
        if (row < rows_ && column < columns_) {
            all_.values.set(offset_of(row, column), value);
        }
    }

private:
    __device__ std::int64_t offset_of(int row, int column) const {
        return start_ + row * all_.row_stride + column * all_.column_stride;
    }

    /// The same vectors as `for_own_vectors`, a value at a time.
    __device__ __noinline__ static void gather(HeadMatrix from, std::uint32_t target, int first_row, int first_column,
                                               int rows, int across, int pitch) {
        for (int index = threadIdx.x; index < rows * across; index += attention_threads) {
            const int row = first_row + index / across, first = first_column + index % across * vector_values<T>;
            Widened<T> vector;
#pragma unroll
            for (int i = 0; i < vector_values<T>; ++i) {
                const bool inside = row < from.rows_ && first + i < from.columns_;
                vector.values[i] = inside ? from.all_.values.template at<float>(from.offset_of(row, first + i)) : 0;
            }
            store_shared(target + index / across * pitch + index % across * vector_bytes, vector.rounded());
        }
    }

    const HeadMatrices& all_;
    std::int64_t start_;
    int rows_, columns_;
    bool in_vectors_;
};

/// Scales a thread's products and adds the biases. `row_of` and `key_of` place each of them. Keys past the last get
/// minus infinity.
template <int Count, class RowOf, class KeyOf>
__device__ __forceinline__ void finish_scores(float (&scores)[Count], const AttentionTask& task, const HeadIndex& head,
                                              bool is_last_block, const RowOf& row_of, const KeyOf& key_of) {
#pragma unroll
    for (float& score : scores) {
        score *= task.scale;
    }
#pragma unroll 1
    for (int index = 0; index < task.bias_count; ++index) {
        const HeadMatrices& bias = task.biases[index];
        const auto add = [&](auto type) {
            const auto* values = static_cast<const decltype(type)*>(bias.values.data) + bias.start(head);
#pragma unroll
            for (int i = 0; i < Count; ++i) {
                scores[i] += widen(values[min(row_of(i), task.queries - 1) * bias.row_stride +
                                          min(key_of(i), task.keys - 1) * bias.column_stride]);
            }
        };
        const DType dtype = bias.values.dtype;
        dtype == DType::float32 ? add(float{}) : dtype == DType::float16 ? add(Float16{}) : add(BFloat16{});
    }
    if (is_last_block) {
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            scores[i] = key_of(i) < task.keys ? scores[i] : -INFINITY;
        }
    }
}

} // namespace convoy::cuda
