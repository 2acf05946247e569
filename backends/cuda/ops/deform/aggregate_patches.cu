#include "cuda/arch/registers.cuh"
#include "cuda/arch/shared_memory.cuh"
#include "cuda/ops/deform/aggregate_patches.hpp"
#include "cuda/ops/deform/samples.cuh"

namespace convoy::cuda {
namespace {

constexpr int slab_vectors = AggregatePatches::slab_vectors, slab_bytes = AggregatePatches::slab_bytes;
constexpr int round_taps = AggregatePatches::round_taps;

extern __shared__ __align__(128) char patch_memory[];

__device__ __forceinline__ uint4& shared_vector(std::uint32_t offset) {
    return *reinterpret_cast<uint4*>(patch_memory + offset);
}

/// What this block works on.
struct Patch {
    __device__ __forceinline__ explicit Patch(const AggregatePatchParams& p) {
        const AggregatePatches& patches = p.patches;
        const Window& window = p.sampled.field.layout.window;
        corner.image = blockIdx.x;
        slab = patches.slabs.split(corner.image);
        corner.column = patches.columns.patches.split(corner.image) * patches.columns.extent.value();
        corner.row = patches.rows.patches.split(corner.image) * patches.rows.extent.value();
        box_row = patches.rows.box_start(window.rows, corner.row);
        box_column = patches.columns.box_start(window.columns, corner.column);
        source = advanced(advanced(p.sampled.image.data, slab, slab_bytes),
                          corner.image * window.rows.input * window.columns.input, p.sampled.image.pixel_bytes);
    }

    /// False when the patch has no such pixel, and then another is given.
    __device__ __forceinline__ bool find(const AggregatePatches& patches, std::int32_t index, Pixel& pixel) const {
        const std::int32_t column = corner.column + patches.columns.extent.split(index);
        const bool exists = index < patches.rows.extent.value() && corner.row + index < patches.size.height &&
                            column < patches.size.width;
        pixel = exists ? Pixel{corner.image, corner.row + index, column} : corner;
        return exists;
    }

    /// Whether a position, counted from the box's corner and rounded, may lie inside the image.
    __device__ __forceinline__ bool may_hold(const AggregatePatches& patches, float y, float x) const {
        const auto along = [](const PatchAxis& axis, std::int32_t start, float position) {
            return (position >= (start < 0 ? 0 : -INFINITY)) &
                   (position <= (start >= axis.last_box_start ? axis.box_last : INFINITY));
        };
        return along(patches.rows, box_row, y) & along(patches.columns, box_column, x);
    }

    Pixel corner;
    std::int32_t slab, box_row, box_column;
    const char* source; ///< The slab of the image's first pixel.
};

/// A thread keeps to one vector of one column, so that it only adds to its addresses.
__device__ __forceinline__ void start_loading_box(const AggregatePatchParams& p, const Patch& patch) {
    const Window& window = p.sampled.field.layout.window;
    const Divisor& width = p.patches.columns.box_extent;
    const int slots = blockDim.x / slab_vectors, step = max(width.quotient(slots), 1);
    const int vector = threadIdx.x % slab_vectors * vector_bytes;
    const std::int64_t pitch = std::int64_t{p.sampled.image.pixel_bytes} * window.columns.input;
#pragma unroll 1
    for (int slot = threadIdx.x / slab_vectors; slot < step * width.value(); slot += slots) {
        std::int32_t row = slot;
        const std::int32_t column = width.split(row) + patch.box_column;
        const std::uint32_t height = is_inside(window.columns, column) ? window.rows.input : 0;
        std::uint32_t target = shared_address(patch_memory) + slot * slab_bytes + vector;
        row += patch.box_row;
        const char* source = patch.source + vector + row * pitch + std::int64_t{column} * p.sampled.image.pixel_bytes;
#pragma unroll 1
        for (const int end = patch.box_row + p.patches.rows.box_extent.value(); row < end; row += step) {
            static_cast<std::uint32_t>(row) < height ? cp_async_cg(target, source) : store_shared(target, {});
            target += step * width.value() * slab_bytes;
            source += step * pitch;
        }
    }
    cp_async_commit_group();
}

/// A round of taps for a warp's pixels.
struct TapRound {
    static constexpr int values = 3 * round_taps;

    float2 positions[round_taps];    ///< Of each tap in its window: rows, then columns.
    float displacements[32][values]; ///< For each pixel and tap: dy and dx with the op's scale in them, and the mask.

    /// Reads `Together` pixels at a time, as the registers allow.
    template <class T, int Together>
    __device__ __forceinline__ void load(const AggregatePatchParams& p, Pixel own, int group, int first_tap) {
        const SampledImage& sampled = p.sampled;
        const SampleLayout& layout = sampled.field.layout;
        const WindowAxis &rows = layout.window.rows, &columns = layout.window.columns;
        const int lane = threadIdx.x % 32, value = min(lane, values - 1), kind = value % 3;
        const int tap = min(first_tap + value / 3, layout.taps - 1);
        const Tap in_window = tap_of(layout, sampled.inner_taps, tap);
        const float scale = kind == 2 ? 1 : layout.scale;
        const float shift = kind == 0
                                ? scaled_displacement(0.0F, scale, in_window.row, rows.taps, rows.dilation)
                                : scaled_displacement(0.0F, scale, in_window.column, columns.taps, columns.dilation);
        const TapValues& source = kind == 2 ? sampled.masks : sampled.offsets;
        const char* first =
            advanced(source.at({own.image, 0, 0}, group), tap, source.tap_bytes) + (kind == 1 ? sampled.dx_bytes : 0);
        __syncwarp();
        if (p.patches.has_pixel_runs) {
            // A lane reads the same value of each pixel.
            const std::uint32_t number = own.row * p.patches.size.width + own.column, pitch = source.column_bytes;
#pragma unroll 1
            for (int done = 0; done < 32; done += Together) {
                T read[Together];
#pragma unroll
                for (int i = 0; i < Together; ++i) {
                    const char* address = advanced(first, __shfl_sync(all_lanes, number, done + i), pitch);
                    __builtin_assume(__isGlobal(address));
                    read[i] = *reinterpret_cast<const T*>(address);
                }
#pragma unroll
                for (int i = 0; i < Together && lane < values; ++i) {
                    displacements[done + i][lane] = fused(widen(read[i]), scale, shift);
                }
            }
        } else {
            const GroupDisplacements<T> of_pixel(sampled, own, group);
#pragma unroll(Together == 32 ? round_taps : 1)
            for (int slot = 0; slot < round_taps; ++slot) {
                const Displacement by = of_pixel[min(first_tap + slot, layout.taps - 1)];
                displacements[lane][slot * 3] = fused(by.dy, layout.scale, __shfl_sync(all_lanes, shift, slot * 3));
                displacements[lane][slot * 3 + 1] =
                    fused(by.dx, layout.scale, __shfl_sync(all_lanes, shift, slot * 3 + 1));
                displacements[lane][slot * 3 + 2] = by.mask;
            }
        }
        if (kind == 0) {
            positions[value / 3] = {static_cast<float>(in_window.row * rows.dilation),
                                    static_cast<float>(in_window.column * columns.dilation)};
        }
        __syncwarp();
    }
};
static_assert(sizeof(TapRound) <= AggregatePatches::warp_bytes);

/// One pixel's slab. Eight neighbouring lanes never meet in a bank, wherever their samples lie: four start with a
/// sample's even column and four with its odd one, and each of those goes through the vectors in an order of its own.
template <class T> class SlabSums {
public:
    /// `position` is the tap's in the box: small whole numbers, which floats hold exactly. Returns whether the sample
    /// is left for `add_from_image`. Every lane adds some sample of the box, by weights of zero if its own is not
    /// there, so the sums are right only if they end up finite.
    __device__ __forceinline__ bool add_from_box(const AggregatePatches& patches, const Patch& patch, float2 position,
                                                 Displacement by) {
        const PatchAxis &rows = patches.rows, &columns = patches.columns;
        const float y = position.x + by.dy, x = position.y + by.dx;
        const bool near = (y > 0) & (y < rows.box_last) & (x > 0) & (x < columns.box_last);
        const float whole_dy = floorf(by.dy), whole_dx = floorf(by.dx);
        const float down = __saturatef(by.dy - whole_dy), right = __saturatef(by.dx - whole_dx);
        const float number = fused(position.x + whole_dy, columns.box_last + 1, position.y + whole_dx);
        const std::uint32_t left = first_vector_ + (near ? static_cast<std::uint32_t>(number) : 0) * slab_bytes;
        const std::uint32_t first = left + (left & slab_bytes ^ odd_), second = left + (~left & slab_bytes ^ odd_);
        const float mask = near ? by.mask : 0;
        const float side_weights[] = {first == left ? 1 - right : right, first == left ? right : 1 - right};
        const bool left_over = !near & patch.may_hold(patches, y, x);
        float row_weight = (1 - down) * mask;
#pragma unroll
        for (int row = 0; row < 2; ++row, row_weight = down * mask) {
#pragma unroll
            for (int side = 0; side < 2; ++side) {
                const float weight = row_weight * side_weights[side];
#pragma unroll
                for (int vector = 0; vector < slab_vectors; ++vector) {
                    sums_[vector].add(
                        load_shared(((side == 0 ? first : second) ^ vector * vector_bytes) + row * patches.box_pitch),
                        weight);
                }
            }
        }
        return left_over;
    }

    __device__ __forceinline__ void add_from_image(const AggregatePatchParams& p, const Patch& patch, int group,
                                                   int tap) {
        const SampledImage& sampled = p.sampled;
        Pixel pixel;
        patch.find(p.patches, threadIdx.x, pixel);
        const Displacement by = GroupDisplacements<T>(sampled, pixel, group)[tap];
        const Bilinear<float> at = place_sample(sampled, pixel, tap, by);
#pragma unroll 1
        for (int left = 0; left < bilinear_corners && at.inside(); left += 2) {
            uint4 values[2][slab_vectors];
#pragma unroll
            for (int side = 0; side < 2; ++side) {
                const int corner = left + side;
                const char* source = advanced(
                    patch.source, at.row_of(corner) * sampled.field.layout.window.columns.input + at.column_of(corner),
                    sampled.image.pixel_bytes);
#pragma unroll
                for (int i = 0; i < slab_vectors; ++i) {
                    values[side][i] = load_vector_if(at.has(corner), source + (turn() ^ i * vector_bytes));
                }
            }
#pragma unroll
            for (int side = 0; side < 2; ++side) {
#pragma unroll
                for (int i = 0; i < slab_vectors; ++i) {
                    sums_[i].add(values[side][i], at.weight(left + side, by.mask));
                }
            }
        }
    }

    __device__ __forceinline__ bool are_finite() const {
        float products = 0;
#pragma unroll
        for (const Widened<T>& vector : sums_) {
#pragma unroll
            for (int i = 0; i < vector_values<T>; i += 2) {
                products = fused(vector.values[i], vector.values[i + 1], products);
            }
        }
        return fabsf(products) < INFINITY;
    }

    __device__ __forceinline__ void clear() {
#pragma unroll
        for (Widened<T>& vector : sums_) {
            vector = {};
        }
    }

    /// Lays the slab down in order, at `lane * slab_bytes` from `first_byte`.
    __device__ __forceinline__ void put(std::uint32_t first_byte) const {
#pragma unroll
        for (int i = 0; i < slab_vectors; ++i) {
            shared_vector(first_byte + threadIdx.x % 32 * slab_bytes + (turn() ^ i * vector_bytes)) =
                sums_[i].rounded();
        }
    }

private:
    __device__ __forceinline__ static std::uint32_t turn() { return threadIdx.x / 2 % slab_vectors * vector_bytes; }

    Widened<T> sums_[slab_vectors] = {};
    std::uint32_t first_vector_ = kept(shared_address(patch_memory) + turn()),
                  odd_ = kept(threadIdx.x % 2 * slab_bytes);
};

/// Stores the slabs that the warp's lanes put at `first_byte`.
template <class T>
__device__ __forceinline__ void store_slabs(const AggregatePatchParams& p, const Patch& patch,
                                            std::uint32_t first_byte) {
    const ImageView& view = p.output;
    const int lane = threadIdx.x % 32;
    const int first_channel = patch.slab * slab_vectors * vector_values<T>;
    Pixel pixel;
    const bool exists = patch.find(p.patches, threadIdx.x, pixel);
    if (!view.aligned) {
#pragma unroll 1
        for (int vector = 0; exists && vector < slab_vectors; ++vector) {
            store_vector<T>(view, pixel, first_channel + vector * vector_values<T>,
                            shared_vector(first_byte + lane * slab_bytes + vector * vector_bytes));
        }
        return;
    }
    const std::int64_t own = exists ? view.offset(pixel) : -1;
    T* const first = static_cast<T*>(view.data) + first_channel + lane % slab_vectors * vector_values<T>;
#pragma unroll
    for (int i = 0; i < slab_vectors; ++i) {
        if (const std::int64_t offset = __shfl_sync(all_lanes, own, (i * 32 + lane) / slab_vectors); offset >= 0) {
            *reinterpret_cast<uint4*>(first + offset) = shared_vector(first_byte + (i * 32 + lane) * vector_bytes);
        }
    }
}

template <class T>
__global__ void __launch_bounds__(AggregatePatches::max_threads, 3)
    aggregate_patch(const __grid_constant__ AggregatePatchParams p) {
    const Patch patch(p);
    const int taps = p.sampled.field.layout.taps, group = p.patches.group_slabs.quotient(patch.slab);
    const std::uint32_t warp_offset = p.patches.box_pixels() * slab_bytes + threadIdx.x / 32 * p.patches.warp_bytes;
    auto& round = *reinterpret_cast<TapRound*>(patch_memory + warp_offset);
    Pixel pixel;
    const bool has_work = __any_sync(all_lanes, patch.find(p.patches, threadIdx.x, pixel));
    const Window& window = p.sampled.field.layout.window;
    const auto top = static_cast<float>(tap_position(window.rows, pixel.row, 0) - patch.box_row);
    const auto left = static_cast<float>(tap_position(window.columns, pixel.column, 0) - patch.box_column);
    await_earlier_kernels();
    start_loading_box(p, patch);
    if (has_work) {
        round.load<T, 32>(p, pixel, group, 0);
    }
    cp_async_wait_group<0>();
    __syncthreads();
    if (!has_work) {
        return;
    }

    SlabSums<T> sums;
    for (int first_tap = 0;;) {
        std::uint32_t left_over = 0;
        const float* own = round.displacements[threadIdx.x % 32];
        const float2* position = round.positions;
#pragma unroll 1
        for (std::uint32_t bit = 1, end = 1 << min(round_taps, taps - first_tap); bit < end;
             bit *= 2, own += 3, ++position) {
            if (sums.add_from_box(p.patches, patch, {top + position->x, left + position->y},
                                  {own[0], own[1], own[2]})) {
                left_over |= bit;
            }
        }
        for (; left_over != 0; left_over &= left_over - 1) {
            sums.add_from_image(p, patch, group, first_tap + __ffs(left_over) - 1);
        }
        if ((first_tap += round_taps) >= taps) {
            break;
        }
        patch.find(p.patches, threadIdx.x, pixel);
        round.load<T, 8>(p, pixel, group, first_tap);
    }
    if (!sums.are_finite()) {
        sums.clear();
#pragma unroll 1
        for (int tap = 0; tap < taps; ++tap) {
            sums.add_from_image(p, patch, group, tap);
        }
    }
    __syncwarp();
    sums.put(warp_offset);
    __syncwarp();
    store_slabs<T>(p, patch, warp_offset);
}

} // namespace

KernelFunction<AggregatePatchParams> aggregate_patch_kernel(DType dtype) {
    return with_kernel_type(dtype, [](auto type) { return aggregate_patch<decltype(type)>; });
}

} // namespace convoy::cuda
