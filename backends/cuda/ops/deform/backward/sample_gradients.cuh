#pragma once

// Each warp multiplies the output's gradient at 16 pixels by a panel of the weights, which gives its samples'
// gradients. It stores them for the image's gradient, and multiplies them by the corners for the offset's and the
// mask's.

#include "cuda/arch/vector_parts.cuh"
#include "cuda/ops/deform/backward/gradient_tile.cuh"

namespace convoy::cuda {

/// Rounds the first step of the sums into the warp's rows of a tile, and moves the next step up.
template <class T> __device__ __forceinline__ void pop_step(SumFragments<panel_values>& sums, char* rows) {
    constexpr int step_sums = step_bytes / sizeof(T) / 2;
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < step_sums; i += 2) {
        const int bytes = (i / 4 * 8 + lane % 4 * 2) * sizeof(T);
        char* target =
            rows + vector_offset(lane / 4, bytes / vector_bytes) + i / 2 % 2 * 8 * step_bytes + bytes % vector_bytes;
        if constexpr (sizeof(T) == 2) {
            *reinterpret_cast<std::uint32_t*>(target) = cvt_rn_pair<T>(sums.values[i], sums.values[i + 1]);
        } else {
            *reinterpret_cast<float2*>(target) = {sums.values[i], sums.values[i + 1]};
            sums.values[i] = sums.values[step_sums + i];
            sums.values[i + 1] = sums.values[step_sums + i + 1];
        }
    }
}

/// Where a warp's samples of one turn lie among those of the part.
class PartPlaces {
public:
    /// The warp's first pixel is at `first` in the part.
    __device__ __forceinline__ PartPlaces(const SampleGradientParams& p, const SampleTurn& turn, std::int32_t first)
        : p_(p), first_(first) {
        const Slabs& slabs = p.source.slabs;
        const std::int32_t within = turn.step * slabs.step_slots();
        slots_ = slabs.depth_slots() - within;
        first_slot_ = turn.weight_group * slabs.depth_slots() + within - p.part.first_slab * slabs.taps.value();
    }

    /// Of a sample, by its number in the turn.
    __device__ __forceinline__ bool has(unsigned sample) const {
        return static_cast<int>(sample / warp_pixels) < slots_ &&
               first_slot_ + sample / warp_pixels < p_.part.slabs * p_.source.slabs.taps.value() &&
               first_ + sample % warp_pixels < p_.part.images * p_.bands.image_pixels().value();
    }
    __device__ __forceinline__ std::uint32_t of(unsigned sample) const {
        return (first_slot_ + sample / warp_pixels) * p_.part.pitch + first_ + sample % warp_pixels;
    }

private:
    const SampleGradientParams& p_;
    std::int32_t first_, first_slot_, slots_;
};

template <class Sampler>
__device__ __forceinline__ void store_columns(const SampleGradientParams& p, const Sampler& sampler,
                                              const PartPlaces& places, std::uint32_t tile) {
#pragma unroll 2
    for (int pass = 0; pass < sample_passes; ++pass) {
        const unsigned sample = sampler.sample_in(pass);
        uint4* target = p.columns + ((places.of(sample) << p.source.slabs.shift) + sampler.own_vector());
        store_if<vector_bytes>(places.has(sample), reinterpret_cast<char*>(target),
                               load_shared(tile + sampler.offset_in(pass)));
    }
}

/// The sum over four lanes that share a sample, in one of them, and zero in the others. Tensor cores multiply every
/// sample's gradient by every sample's corner, and the diagonal is what counts.
template <class T> __device__ __forceinline__ float product_of_four_lanes(uint4 gradient, uint4 corner) {
    const int lane = threadIdx.x % 32;
    float products[4] = {};
    mma<T>(products, {gradient.x, 0, gradient.y, 0}, corner.x, corner.y);
    mma<T>(products, {gradient.z, 0, gradient.w, 0}, corner.z, corner.w);
    return lane % 4 != lane / 8 ? 0 : lane / 4 % 2 == 0 ? products[0] : products[1];
}

/// Replaces each vector of gradients in the tile by its four products with the corners.
template <class T, class Sampler>
__device__ __forceinline__ void multiply_by_corners(const Sampler& sampler, int index, std::uint32_t tile,
                                                    int slab_vectors) {
    constexpr int ahead = sizeof(T) == 2 ? 3 : 2;
    typename Sampler::Fetched fetched[sample_passes];
#pragma unroll
    for (int pass = -ahead; pass < sample_passes; ++pass) {
        if (pass >= 0) {
            const uint4 gradient = load_shared(tile + sampler.offset_in(pass));
            Widened<float> sums;
            const auto for_each_corner = [&](auto product) {
#pragma unroll
                for (int corner = 0; corner < bilinear_corners; ++corner) {
                    sums.values[corner] = product(fetched[pass].corners[corner]);
                }
            };
            sizeof(T) == 2 && slab_vectors >= 4
                ? for_each_corner([&](uint4 corner) { return product_of_four_lanes<T>(gradient, corner); })
                : for_each_corner([&](uint4 corner) { return add_products(0, Widened<T>::of(gradient), corner); });
            store_shared(tile + sampler.offset_in(pass), sums.rounded());
        }
        if (pass + ahead < sample_passes) {
            fetched[pass + ahead] = sampler.fetch(index, pass + ahead);
        }
    }
}

/// A lane adds up those products for each sample.
template <class Sampler>
__device__ __forceinline__ void finish_fields(const SampleGradientParams& p, const Sampler& sampler, int index,
                                              const SampleTurn& turn, const PartPlaces& places, std::uint32_t rows) {
    const Slabs& slabs = p.source.slabs;
#pragma unroll 1
    for (unsigned sample = threadIdx.x % 32; sample < slabs.step_slots() * warp_pixels; sample += 32) {
        const std::uint32_t first = rows + offset_of_item(slabs, sample << slabs.shift);
        auto sums = in_shared<Widened<float>>(first);
#pragma unroll
        for (int vector = 1; vector < step_vectors; ++vector) {
            if (vector == slabs.vectors()) {
                break;
            }
            sums.add(load_shared(first ^ vector * vector_bytes), 1);
        }
        const auto placed = sampler.placed(index, sample);
        const SampleGradient<float> result = sample_gradient(placed.fractions(), sums.values, placed.mask);
        if (!places.has(sample)) {
            continue;
        }
        if (p.sums != nullptr) {
            *reinterpret_cast<float4*>(p.sums + places.of(sample)) = {result.dy, result.dx, result.mask};
        } else {
            const Slot slot = sampler.slot(turn, sample / warp_pixels);
            store_field_gradients(p.fields, p.source.sampled.field.layout, turn.pixel, slot.slab, slot.tap, result);
        }
    }
}

template <class T, MmaKind Kind, class Product>
__global__ void __launch_bounds__(gemm_threads, 2) sample_gradients(const __grid_constant__ SampleGradientParams p) {
    constexpr int panel_steps = panel_values * sizeof(T) / step_bytes;
    constexpr int weights_bytes = right_bytes(Kind, panel_values);
    extern __shared__ __align__(1024) char shared[];
    const int warp_bytes = threadIdx.x / 32 * warp_pixels * step_bytes;
    const std::uint32_t gradients = shared_address(shared) + sample_tile_bytes,
                        weights = gradients + p.stages * sample_tile_bytes;
    std::int32_t tile = blockIdx.x;
    const std::int32_t first_panel = p.first_panel + p.tile_blocks.split(tile) * p.block_panels;
    const std::int32_t end_panel = min(first_panel + p.block_panels, p.end_panel);
    const std::int32_t image_pixels = p.bands.image_pixels().value();
    const std::int32_t first = tile * tile_pixels + threadIdx.x / 32 * warp_pixels;
    const Pixel pixel = p.bands.pixel_before((p.part.first_image + p.part.images) * image_pixels,
                                             p.part.first_image * image_pixels + first + threadIdx.x % warp_pixels);
    // The output's gradient is copied once if all of it fits in the stages.
    const bool keeps = p.filter_steps <= p.stages && p.source.slabs.per_weight_group.value() == p.source.slabs.count;
    const auto start_copying = [&](std::int32_t panel, int step, int stage) {
        if (panel < end_panel) {
            if (!keeps || panel == first_panel) {
                start_copying_gradients(p.gradients, pixel, p.group_panels.quotient(panel), step,
                                        gradients + (keeps ? step : stage) * sample_tile_bytes);
            }
            const char* source = advanced(p.weights, panel * p.filter_steps + step, weights_bytes);
#pragma unroll
            for (int offset = 0; offset < weights_bytes; offset += gemm_threads * vector_bytes) {
                cp_async_cg(weights + stage * weights_bytes + offset + threadIdx.x * vector_bytes,
                            source + offset + threadIdx.x * vector_bytes);
            }
        }
        cp_async_commit_group();
    };
    const int turns = (end_panel - first_panel) * panel_steps;
    const auto turn_at = [&](unsigned index) {
        std::int32_t group = first_panel + index / panel_steps;
        const std::int32_t panel = p.group_panels.split(group);
        return SampleTurn{pixel, group, panel * panel_steps + static_cast<int>(index % panel_steps)};
    };
    WarpSampler<T, WideSample<T>, 4> sampler(p.source, weights + p.stages * weights_bytes);
    await_earlier_kernels();

    start_copying(first_panel, 0, 0);
    sampler.start(turn_at, turns);
#pragma unroll 1
    for (std::int32_t panel = first_panel, stage = 0; panel < end_panel; ++panel) {
        Product product;
        product.sums[0].start(nullptr);
#pragma unroll 1
        for (int step = 0; step < p.filter_steps; ++step, stage ^= p.stages - 1) {
            const bool ends = step + 1 == p.filter_steps;
            cp_async_wait_group<0>();
            Product::publish();
            __syncthreads();
            if (p.stages == 2) {
                start_copying(panel + ends, ends ? 0 : step + 1, stage ^ 1);
            }
            product.add(DepthInRows{gradients + (keeps ? step : stage) * sample_tile_bytes + warp_bytes,
                                    weights + stage * weights_bytes},
                        (min(p.gradients.group_bytes - step * step_bytes, step_bytes) + 31) >> 5);
            if (p.stages == 1) {
                __syncthreads();
                start_copying(panel + ends, ends ? 0 : step + 1, 0);
            }
        }
#pragma unroll 1
        for (int step = 0; step < panel_steps; ++step) {
            const int index = (panel - first_panel) * panel_steps + step;
            const SampleTurn turn = turn_at(index);
            const PartPlaces places(p, turn, first);
            const std::uint32_t columns = shared_address(shared);
            __syncwarp();
            pop_step<T>(product.sums[0], shared + warp_bytes);
            __syncwarp();
            if (p.source.slabs.are_padded()) {
                sampler.clear_padding(turn, columns);
            }
            if (p.columns != nullptr) {
                store_columns(p, sampler, places, columns);
            }
            if (p.fields.offset.data != nullptr || p.fields.mask.data != nullptr) {
                sampler.place(turn_at, index, turns);
                multiply_by_corners<T>(sampler, index, columns, p.source.slabs.vectors());
                __syncwarp();
                finish_fields(p, sampler, index, turn, places, columns + warp_bytes);
            }
        }
    }
}

} // namespace convoy::cuda
