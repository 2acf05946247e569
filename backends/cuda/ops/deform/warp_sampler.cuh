#pragma once

// A warp samples one step of the depth at 16 pixels. First each lane places some of those samples, and leaves them in
// shared memory. Then come four passes, in which a lane reads one vector of one sample's corners.

#include "cuda/arch/shared_memory.cuh"
#include "cuda/arch/vector_parts.cuh"
#include "cuda/ops/deform/samples.cuh"
#include "cuda/ops/deform/slabs.hpp"

namespace convoy::cuda {

/// A placed sample that blends in float32. The two highest bits of each fraction say which corners of a row exist.
template <class T> struct alignas(16) WideSample {
    std::uint32_t top_left, down, right;
    float mask;

    __device__ __forceinline__ static WideSample of(std::uint32_t top_left, const Bilinear<float>& at, float mask) {
        return {top_left, __float_as_uint(at.down) | at.present << 30,
                __float_as_uint(at.right) | at.present >> 2 << 30, mask};
    }

    __device__ __forceinline__ std::uint32_t bit_of(int corner) const {
        return (corner < 2 ? down : right) & 1U << (30 + corner % 2);
    }

    /// Without its row and column.
    __device__ __forceinline__ Bilinear<float> fractions() const {
        return {0, 0, __uint_as_float(down << 2 >> 2), __uint_as_float(right << 2 >> 2), down >> 30 | right >> 30 << 2};
    }

    __device__ __forceinline__ uint4 blend(const uint4 (&values)[bilinear_corners]) const {
        const Bilinear<float> at = fractions();
        const auto weight = [&](int corner) {
            return bit_of(corner) != 0 ? at.row_weight(corner) * at.column_weight(corner) * mask : 0;
        };
        auto sample = Widened<T>::of(values[0]);
#pragma unroll
        for (float& value : sample.values) {
            value *= weight(0);
        }
#pragma unroll
        for (int corner = 1; corner < bilinear_corners; ++corner) {
            sample.add(values[corner], weight(corner));
        }
        return sample.rounded();
    }
};

/// One that blends in pairs of float16, which takes a quarter of the instructions, and rounds after each corner.
struct alignas(16) HalfSample {
    std::uint32_t top_left, present, upper, lower;

    __device__ __forceinline__ static HalfSample of(std::uint32_t top_left, const Bilinear<float>& at, float mask) {
        const auto pair = [&](int left) {
            return bit_cast<std::uint32_t>(__floats2half2_rn(at.weight(left, mask), at.weight(left + 1, mask)));
        };
        return {top_left, at.present, pair(0), pair(2)};
    }

    __device__ __forceinline__ std::uint32_t bit_of(int corner) const { return present & 1U << corner; }

    __device__ __forceinline__ uint4 blend(const uint4 (&values)[bilinear_corners]) const {
        const auto top = bit_cast<__half2>(upper), bottom = bit_cast<__half2>(lower);
        const auto of_word = [&](std::uint32_t uint4::*word) {
            __half2 sum = __hmul2(bit_cast<__half2>(values[0].*word), __low2half2(top));
            sum = __hfma2(bit_cast<__half2>(values[1].*word), __high2half2(top), sum);
            sum = __hfma2(bit_cast<__half2>(values[2].*word), __low2half2(bottom), sum);
            return bit_cast<std::uint32_t>(__hfma2(bit_cast<__half2>(values[3].*word), __high2half2(bottom), sum));
        };
        return {of_word(&uint4::x), of_word(&uint4::y), of_word(&uint4::z), of_word(&uint4::w)};
    }
};

/// What a warp samples next. The pixel is that of `lane % 16`, with a negative image if there is none.
struct SampleTurn {
    Pixel pixel;
    std::int32_t weight_group, step;
};

/// In a round each half of the warp places one slot, so a turn takes up to four rounds, or half of one. A lane reads
/// its offsets `Held` rounds ahead, which is 1 or 4. `turn_at(index)` gives each of the `turns`.
template <class T, class Sample, int Held> class WarpSampler {
public:
    struct Fetched {
        Sample sample;
        uint4 corners[bilinear_corners];
    };

    /// `placed` is the address of the block's `placed_bytes`.
    __device__ __forceinline__ WarpSampler(const SampledSlabs& source, std::uint32_t placed)
        : source_(source), placed_(placed + threadIdx.x / 32 * (placed_bytes(source.slabs) / (gemm_threads / 32))),
          own_offset_(threadIdx.x / 32 * warp_pixels * step_bytes + offset_of_item(source.slabs, lane())) {}

    template <class TurnAt> __device__ __forceinline__ void start(const TurnAt& turn_at, int turns) {
        const SampleTurn first = own_turn(turn_at, 0, turns);
#pragma unroll
        for (int round = 0; round < Held; ++round) {
            if (round == 0 || round < rounds()) {
                held_[round] = read(first, round);
            }
        }
    }

    /// Comes before the passes of each turn.
    template <class TurnAt> __device__ __forceinline__ void place(const TurnAt& turn_at, int index, int turns) {
        if ((index & shares_rounds()) != 0) {
            return;
        }
        const SampleTurn turn = own_turn(turn_at, index, turns);
        __syncwarp();
        if constexpr (Held == 1) {
#pragma unroll 1
            for (int round = 0; round < rounds(); ++round) {
                place(turn, round, held_[0]);
                if (round + 1 < rounds()) {
                    held_[0] = read(turn, round + 1);
                }
            }
        } else {
#pragma unroll
            for (int round = 0; round < Held; ++round) {
                if (round == 0 || round < rounds()) {
                    place(turn, round, held_[round]);
                }
            }
        }
        __syncwarp();
        start([&](int later) { return turn_at(min(index + 1 + shares_rounds() + later, turns - 1)); }, turns);
    }

    /// By its number in the turn: the slot's times 16, plus the pixel's.
    __device__ __forceinline__ Sample placed(int index, unsigned sample) const {
        return in_shared<Sample>(placed_ + ((index & shares_rounds()) * warp_pixels + sample) * vector_bytes);
    }

    /// The number of the sample that this lane reads in a pass, and its vector in the slab.
    __device__ __forceinline__ unsigned sample_in(int pass) const {
        return (lane() >> source_.slabs.shift) + pass * (32 >> source_.slabs.shift);
    }
    __device__ __forceinline__ unsigned own_vector() const { return lane() & (source_.slabs.vectors() - 1); }
    /// Where that vector lies in the block's tile.
    __device__ __forceinline__ std::uint32_t offset_in(int pass) const {
        return own_offset_ ^ source_.pass_offsets[pass];
    }

    /// Starts the loads of a pass.
    __device__ __forceinline__ Fetched fetch(int index, int pass) const {
        const SlabImage& image = source_.image;
        Fetched fetched{placed(index, sample_in(pass))};
        const std::uint32_t first = fetched.sample.top_left + own_vector();
        const std::uint32_t row_vectors = source_.sampled.field.layout.window.columns.input * image.pixel_vectors;
#pragma unroll
        for (int corner = 0; corner < bilinear_corners; ++corner) {
            const std::uint32_t vector = first + corner / 2 * row_vectors + corner % 2 * image.pixel_vectors;
            fetched.corners[corner] =
                load_vector_if_any(fetched.sample.bit_of(corner), advanced(image.data, vector, vector_bytes));
        }
        return fetched;
    }

    /// Whether a weight of some corner so far may have been infinite or NaN. The whole warp calls this.
    __device__ __forceinline__ bool has_huge_masks() const { return __any_sync(all_lanes, has_huge_mask_); }

    /// In this lane's vectors of a tile, where a product with an infinity may have left NaN.
    __device__ __forceinline__ void clear_padding(const SampleTurn& turn, std::uint32_t tile) const {
#pragma unroll 1
        for (int pass = 0; pass < sample_passes; ++pass) {
            const ChannelRange range =
                source_.slabs.channels(slot(turn, sample_in(pass) / warp_pixels).slab, own_vector());
            store_shared(tile + offset_in(pass),
                         first_bytes(load_shared(tile + offset_in(pass)), range.count * sizeof(T)));
        }
    }

    __device__ __forceinline__ Slot slot(const SampleTurn& turn, int within) const {
        return source_.slabs.slot(turn.weight_group, turn.step * source_.slabs.step_slots() + within);
    }

private:
    __device__ __forceinline__ static unsigned lane() { return threadIdx.x % 32; }
    /// 1 if a round places two turns.
    __device__ __forceinline__ int shares_rounds() const { return source_.slabs.vectors() / step_vectors; }
    __device__ __forceinline__ int rounds() const { return (source_.slabs.step_slots() + 1) >> 1; }

    template <class TurnAt>
    __device__ __forceinline__ SampleTurn own_turn(const TurnAt& turn_at, int index, int turns) const {
        return turn_at(min(index + (static_cast<int>(lane()) / warp_pixels & shares_rounds()), turns - 1));
    }
    __device__ __forceinline__ Slot own_slot(const SampleTurn& turn, int round) const {
        return slot(turn, round * 2 + (lane() / warp_pixels & ~shares_rounds()));
    }

    __device__ __forceinline__ RawDisplacement<T> read(const SampleTurn& turn, int round) const {
        const Slot own = own_slot(turn, round);
        const Pixel pixel{max(turn.pixel.image, 0), turn.pixel.row, turn.pixel.column};
        return GroupDisplacements<T>(source_.sampled, pixel, source_.slabs.per_offset_group.quotient(own.slab))
            .read(own.tap);
    }

    __device__ __forceinline__ void place(const SampleTurn& turn, int round, RawDisplacement<T> raw) {
        const Slot own = own_slot(turn, round);
        Displacement by = raw.decoded(source_.sampled.field);
        has_huge_mask_ |= !(fabsf(by.mask) <= 65504);
        by.dy = own.exists ? by.dy : NAN;
        const Bilinear<float> at = place_if_used(source_.sampled, turn.pixel, own.tap, by);
        const std::uint32_t top_left =
            own.slab * source_.image.slab_vectors +
            Corners::top_left(source_.sampled, turn.pixel.image, at) * source_.image.pixel_vectors;
        store_shared(placed_ + (round * 32 + lane()) * vector_bytes,
                     bit_cast<uint4>(Sample::of(top_left, at, by.mask)));
    }

    const SampledSlabs& source_;
    std::uint32_t placed_, own_offset_;
    RawDisplacement<T> held_[Held];
    bool has_huge_mask_ = false;
};

} // namespace convoy::cuda
