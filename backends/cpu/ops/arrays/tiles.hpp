#pragma once

#include "cpu/runtime/float_image.hpp"
#include "cpu/simd/array_work.hpp"
#include "reference/views/views.hpp"

#include <numeric>

namespace convoy::cpu {

/// Fewer adjacent values than this would leave most of a vector idle.
inline constexpr std::int64_t short_row = 8;

/// From the innermost in memory to the outermost.
inline std::vector<std::size_t> axes_by_stride(const TensorDesc& desc) {
    std::vector<std::size_t> axes(desc.rank());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::sort(axes, {}, [&](std::size_t axis) { return desc.strides[axis]; });
    return axes;
}

/// One axis of several tensors.
template <int Tensors> struct Side {
    std::int64_t size = 1;
    typename portable::StridedIndex<Tensors>::Offsets steps{};
};

/// Removes an axis from an index. One that it does not have gives a side of size 1.
template <int Tensors> Side<Tensors> take_axis(portable::StridedIndex<Tensors>& index, int axis) {
    Side<Tensors> taken;
    portable::StridedIndex<Tensors> rest;
    for (int other = 0; other < index.axes; ++other) {
        if (other == axis) {
            taken = {index.sizes[axis], index.strides[axis]};
        } else {
            rest.add_outer(index.sizes[other], index.strides[other]);
        }
    }
    index = rest;
    return taken;
}

/// The axis along which a tensor takes its smallest steps, those of zero aside.
template <int Tensors> int innermost_axis(const portable::StridedIndex<Tensors>& index, int tensor) {
    const auto step = [&](int axis) { return static_cast<std::uint64_t>(index.strides[axis].of[tensor] - 1); };
    int innermost = 0;
    for (int axis = 1; axis < index.axes; ++axis) {
        innermost = step(axis) < step(innermost) ? axis : innermost;
    }
    return innermost;
}

/// A tile of one tensor, which kernels get as float32 with adjacent columns: where it lies if they can, and otherwise
/// converted or transposed in a `room` of the tile's size.
class Sheet {
public:
    Sheet(portable::TypedData values, std::int64_t offset, std::int64_t row_step, std::int64_t column_step,
          simd::StripSize size)
        : view_{.data = static_cast<std::byte*>(values.data) + offset * size_of(values.dtype),
                .channel_stride = size.channels == 1 ? 1 : column_step,
                .column_stride = size.pixels == 1 ? size.channels : row_step,
                .dtype = values.dtype},
          size_(size) {}

    /// Makes `read` and `target` give rows with no gaps between them.
    Sheet& packed(bool wanted = true) {
        packed_ = wanted;
        return *this;
    }

    simd::Strip read(const simd::Kernels& kernels, float* room) const {
        read_into(kernels, target(room));
        return target(room);
    }
    void read_into(const simd::Kernels& kernels, simd::Strip strip) const {
        if (strip.data != view_.data) {
            kernels.load(view_, {}, size_, strip);
        }
    }

    /// Where to put results before `write`.
    simd::Strip target(float* room) const {
        return in_place() ? simd::Strip{static_cast<float*>(view_.data), view_.column_stride}
                          : simd::Strip{room, size_.channels};
    }
    void write(const simd::Kernels& kernels, simd::Strip results) const {
        if (results.data != view_.data) {
            kernels.store(view_, {}, size_, results);
        }
    }

    bool in_place() const {
        return view_.dtype == DType::float32 && view_.channel_stride == 1 &&
               (!packed_ || view_.column_stride == size_.channels);
    }

private:
    portable::ImageView view_;
    simd::StripSize size_;
    bool packed_ = false;
};

/// Cuts two axes of some tensors into tiles, for each index of their other axes.
template <int Tensors> struct TileGrid {
    struct Tile {
        typename portable::StridedIndex<Tensors>::Offsets offsets;
        simd::StripSize size;
    };

    portable::StridedIndex<Tensors> planes;
    Side<Tensors> rows, columns;
    std::int64_t tile_rows = 1, tile_columns = 1;

    std::int64_t down() const { return portable::divide_up(rows.size, tile_rows); }
    std::int64_t across() const { return portable::divide_up(columns.size, tile_columns); }
    std::int64_t count() const { return planes.count() * down() * across(); }

    Tile operator[](std::int64_t index) const {
        const std::int64_t top = index / across() % down() * tile_rows;
        const std::int64_t left = index % across() * tile_columns;
        Tile tile{planes.offsets(index / across() / down()),
                  {std::min(tile_rows, rows.size - top), std::min(tile_columns, columns.size - left)}};
        for (int tensor = 0; tensor < Tensors; ++tensor) {
            tile.offsets.of[tensor] += top * rows.steps.of[tensor] + left * columns.steps.of[tensor];
        }
        return tile;
    }

    Sheet sheet(const Tile& tile, int tensor, portable::TypedData values) const {
        return {values, tile.offsets.of[tensor], rows.steps.of[tensor], columns.steps.of[tensor], tile.size};
    }
};

/// The base of the plans that share tiles or rows among threads, each of which has some floats of scratch.
class ArrayPlan : public Plan {
protected:
    ArrayPlan(Device& device, const Problem& problem)
        : Plan(device, problem), fast(problem.options.mode == Mode::fast) {
        keep_constants(problem);
    }

    /// For the constructor. No call of `share` has more than `parts` parts.
    void reserve_room(std::int64_t parts, std::int64_t floats) {
        thread_budget_ = thread_budget_.at_most(parts);
        room_bytes_ = portable::round_up(floats * size_of(DType::float32), scratch_alignment);
        rooms_ = reserve_scratch(thread_budget_.size() * room_bytes_);
    }

    /// Calls `action(share of the parts, room)` on each thread.
    template <class Action>
    void share(const Arguments& arguments, std::int64_t parts, std::int64_t operations, const Action& action) const {
        run_in_parallel(thread_budget_, static_cast<double>(operations), [&](const Worker& worker) {
            action(worker.share_of(parts), portable::scratch_at<float>(arguments, rooms_ + worker.index * room_bytes_));
        });
    }

    const simd::Kernels& kernels = *simd::kernels();
    const simd::ArrayKernels& arrays = *simd::array_kernels();
    const bool fast;

private:
    ThreadBudget thread_budget_{device()};
    std::int64_t rooms_ = 0, room_bytes_ = 0;
};

/// Why no such plan can take the problem, or null.
inline const char* array_refusal(const Problem& problem) {
    return problem.options.sparse ? "dense only" : simd_refusal(problem);
}

template <class PlanType> Offer offer_array_plan(Device& device, const Problem& problem) {
    if (const char* reason = array_refusal(problem)) {
        return Offer::decline(reason);
    }
    return std::make_shared<PlanType>(device, problem);
}

} // namespace convoy::cpu
