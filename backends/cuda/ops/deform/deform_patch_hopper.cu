// Dense deformable convolution in float16. The box of input that most of a patch's samples fall in enters shared memory
// once for each step's worth of channels. Each warp blends its own 16 pixels from there into registers, which wgmma
// reads. A sample that leaves the box is read from global memory.

#include "cuda/arch/warp_mma.cuh"
#include "cuda/arch/wgmma_from_registers.cuh"
#include "cuda/gemm/weight_stages.cuh"
#include "cuda/ops/deform/deform_loader.cuh"
#include "cuda/ops/deform/sample_box.cuh"

namespace convoy::cuda {
namespace {

/// A warp's samples for one step: of each vector a lane holds two channels, for the rows `lane / 4` and 8 below.
struct StepSamples {
    std::uint32_t fragments[step_vectors / 2][4];

    __device__ __forceinline__ std::uint32_t& at(int vector, int half) {
        return fragments[vector / 2][vector % 2 * 2 + half];
    }
};

template <class T, int Filters> class RegisterMma {
public:
    using Storage = T;
    static constexpr int filters = Filters;
    static constexpr int resident_blocks = Filters <= 128 ? 2 : 1;

    __device__ __forceinline__ void start(const float* biases) { sums_.start(biases); }

    __device__ __forceinline__ void multiply(StepSamples& samples, std::uint32_t weights) {
        start_wgmmas<T>(sums_.values, samples.fragments, weights);
    }

    __device__ __forceinline__ void await(StepSamples& samples) { await_wgmmas(sums_.values, samples.fragments); }

    __device__ __forceinline__ void store(float* sums) const {
        sums_.template store<sums_pitch(Filters)>(sums + threadIdx.x / 32 * 16 * sums_pitch(Filters));
    }

private:
    SumFragments<Filters> sums_;
};

/// The sample of row `lane % 16` of a warp. Half of the lanes hold an even step's, and the rest the next one's.
struct BoxSample {
    std::int32_t offset; ///< See `offset_in_box`.
    HalfBlend blend;
};

/// For a step's worth of channels, from `vector` on.
class BoxSampler {
public:
    __device__ __forceinline__ BoxSampler(const DeformSources& sources, const TileRow* rows, std::uint32_t box,
                                          const DepthVector& vector)
        : sources_(sources), rows_(rows), box_(box), group_(held(std::int32_t{vector.source})),
          channel_bytes_(held(vector.channel_bytes)),
          displacements_(sources.sampled, own_pixel().image >= 0 ? own_pixel() : rows[0].pixel, group_) {}

    __device__ __forceinline__ static uint4* zeros() {
        __shared__ __align__(step_bytes) uint4 pixel[step_vectors];
        return pixel;
    }

    __device__ __forceinline__ void start_loading() const {
        start_loading_box<gemm_threads, 1>(sources_, box_corner(sources_, rows_[0].pixel), channels(), box_);
    }

    __device__ __forceinline__ RawDisplacement<Float16> read(int tap) const {
        return displacements_.read(min(tap, sources_.sampled.field.layout.taps - 1));
    }

    __device__ __forceinline__ BoxSample place(int tap, RawDisplacement<Float16> raw) const {
        const Displacement by = raw.decoded(sources_.sampled.field);
        const Bilinear<float> at = place_if_used(sources_.sampled, own_pixel(), tap, by);
        return {offset_in_box(sources_.box, box_corner(sources_, rows_[0].pixel), at),
                HalfBlend::of(CornerWeights::with_mask(at, by.mask))};
    }

    /// Row r reads vector `i ^ r` in turn i, so that eight rows never meet in a bank, wherever their samples lie.
    __device__ __forceinline__ void gather(const BoxSample& sample, int first_lane, StepSamples& samples) const {
        const int lane = threadIdx.x % 32;
        const std::uint32_t turn = lane % 8 * vector_bytes, nowhere = shared_address(zeros()) + turn;
        const std::int32_t offset = __shfl_sync(all_lanes, sample.offset, first_lane + lane % 16);
        const std::uint32_t top = offset >= 0 ? box_ + offset + lane / 16 * step_bytes + turn : nowhere;
        const std::uint32_t bottom = offset >= 0 ? top + sources_.box.pitch : nowhere;
        const HalfBlend blends[] = {from_lane(sample.blend, first_lane + lane / 4),
                                    from_lane(sample.blend, first_lane + lane / 4 + 8)};
#pragma unroll
        for (int i = 0; i < step_vectors; ++i) {
            std::uint32_t upper[4], lower[4];
            ldmatrix(upper, top ^ i * vector_bytes);
            ldmatrix(lower, bottom ^ i * vector_bytes);
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                samples.at(i, half) =
                    blends[half].of_pairs({upper[half], upper[2 + half], lower[half], lower[2 + half]});
            }
        }
#pragma unroll
        for (int bit = 1; bit < step_vectors; bit *= 2) {
            const bool swaps = (lane / 4 & bit) != 0;
#pragma unroll
            for (int i = 0; i < 2 * step_vectors; ++i) {
                if (const int vector = i / 2; (vector & bit) == 0) {
                    const std::uint32_t first = samples.at(vector, i % 2), second = samples.at(vector | bit, i % 2);
                    samples.at(vector, i % 2) = swaps ? second : first;
                    samples.at(vector | bit, i % 2) = swaps ? first : second;
                }
            }
        }
    }

    /// Eight lanes blend each far sample, four samples at a time, and pass them on through shared memory.
    __device__ __forceinline__ void gather_far(const BoxSample& sample, int first_lane, int tap,
                                               StepSamples& samples) const {
        __shared__ uint4 blended[gemm_threads];
        const int lane = threadIdx.x % 32;
        const std::uint32_t far_rows = __ballot_sync(all_lanes, sample.offset == beyond_box) >> first_lane & 0xffff;
#pragma unroll 1
        for (int done = 0; done < __popc(far_rows); done += 4) {
            const std::uint32_t row = __fns(far_rows, 0, done + lane / 8 + 1);
            const HalfBlend blend = from_lane(sample.blend, first_lane + row % 16);
            if (row < 16) {
                const SampledImage& sampled = sources_.sampled;
                const Pixel pixel = rows_[threadIdx.x / 32 * 16 + row].pixel;
                const Displacement by = GroupDisplacements<Float16>(sampled, pixel, group_)[tap];
                uint4 values[bilinear_corners];
                Corners::of(sampled, pixel.image, place_if_used(sources_.sampled, pixel, tap, by))
                    .load_any(channels() + lane % 8 * vector_bytes, sampled.image.pixel_bytes, vector_bytes, values);
                blended[threadIdx.x] = blend(values);
            }
            __syncwarp();
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                const int own = lane / 4 + half * 8;
                const std::uint32_t slot = __popc(far_rows & (1U << own) - 1) - done;
                if ((far_rows >> own & 1) != 0 && slot < 4) {
                    const auto* words = reinterpret_cast<const std::uint32_t*>(blended + threadIdx.x - lane + slot * 8);
#pragma unroll
                    for (int i = 0; i < step_vectors; ++i) {
                        samples.at(i, half) = words[i * 4 + lane % 4];
                    }
                }
            }
            __syncwarp();
        }
    }

private:
    __device__ __forceinline__ Pixel own_pixel() const { return rows_[threadIdx.x / 32 * 16 + threadIdx.x % 16].pixel; }

    __device__ __forceinline__ const char* channels() const {
        return sources_.sampled.image.data + group_ * sources_.group_bytes + channel_bytes_;
    }

    const DeformSources& sources_;
    const TileRow* rows_;
    std::uint32_t box_;
    std::int32_t group_, channel_bytes_;
    GroupDisplacements<Float16> displacements_;
};

/// The box follows the weights' stages. It is loaded for each run of steps that goes through the taps.
struct BoxPipeline {
    using Sources = DeformSources;
    static constexpr int stages = 2;
    static constexpr int threads = gemm_threads;
    static constexpr int resident_blocks = 2;

    template <class MmaPolicy>
    __device__ __forceinline__ static void run(MmaPolicy& policy, const DeformSources& sources, const TileRow* rows,
                                               char* shared, const TileSteps& steps) {
        constexpr int weights_bytes = MmaPolicy::filters * step_bytes;
        const WeightStages<weights_bytes> weights(shared, steps.weights, steps.count);
        if (threadIdx.x < step_vectors) {
            BoxSampler::zeros()[threadIdx.x] = {};
        }
        const int odd = threadIdx.x / 16 % 2;
#pragma unroll 1
        for (int step = 0; step < steps.count;) {
            const DepthVector vector = steps.vectors[step * step_vectors];
            const BoxSampler sampler(sources, rows, shared_address(shared) + stages * weights_bytes, vector);
            int tap = held(sources.tap_of(vector));
            const int end = held(min(sources.sampled.field.layout.taps, tap + steps.count - step));
            RawDisplacement<Float16> raw = sampler.read(tap + odd);
            sync_workers();
            sampler.start_loading();
            cp_async_commit_group();
            BoxSample sample = sampler.place(tap + odd, raw);
            raw = sampler.read(tap + 2 + odd);
            cp_async_wait_group<0>();
            sync_workers();
#pragma unroll 1
            for (const int first_tap = tap; tap < end; ++tap, ++step) {
                // As a variable of the loop, this makes the prefetched displacement spill.
                const int first_lane = (tap - first_tap) % 2 * 16;
                StepSamples samples;
                sampler.gather(sample, first_lane, samples);
                sampler.gather_far(sample, first_lane, tap, samples);
                policy.multiply(samples, weights.await(step));
                weights.request(step + 1);
                if (first_lane != 0) {
                    sample = sampler.place(tap + 1 + odd, raw);
                    raw = sampler.read(tap + 3 + odd);
                }
                policy.await(samples);
                weights.release(step);
            }
        }
    }
};

} // namespace

GemmKernels patch_deform_kernels() { return gemm_kernels<RegisterMma, Float16, BoxPipeline, 64, 128, 256>(); }

} // namespace convoy::cuda
