#pragma once

// The main loop of a deformable convolution and of its weight's gradient. In each turn the block's warps blend a tile
// of samples into shared memory, and multiply the last turn's by another tile, which is copied there.
//
// A policy has a `product`, the members of a `LoopBudget`, `other_bytes`, and
//   turn(index)                      what the warp samples in that turn
//   copy(index, target)              starts to copy the other tile
//   finish(index, sampler, samples, other)  any last changes to the thread's part of both tiles, once they are there
//   multiply(index, samples, other)

#include "cuda/ops/deform/warp_sampler.cuh"

namespace convoy::cuda {

/// What the registers leave room for, beside a thread's sums.
template <MmaKind Kind, class Product> struct LoopBudget {
    static constexpr int sums = Product::blocks * Product::columns / 2;
    static constexpr bool splits = Kind == MmaKind::split;
    static constexpr int resident_blocks = sums * (splits ? 2 : 1) > 64 ? 1 : 2;
    /// The passes whose loads are in flight beside the one that is blended.
    static constexpr int passes_ahead = sums > 64 || Product::left_tiles == 2 ? 3 : sums < 32 || splits ? 2 : 1;
    /// Whether that many are also in flight during a product.
    static constexpr bool fetches_early = !splits || resident_blocks == 1;
    static constexpr int held_rounds = sums >= 64 ? 1 : 4;
};

/// Shared memory holds two of the other tiles, `sample_stages` tiles of samples, and the `placed_bytes`.
template <class T, class Sample, class Policy>
__device__ __forceinline__ void sample_and_multiply(Policy& policy, const SampledSlabs& source, std::uint32_t shared,
                                                    int sample_stages, int turns) {
    using Sampler = WarpSampler<T, Sample, Policy::held_rounds>;
    constexpr int ahead = Policy::passes_ahead;
    using Product = decltype(policy.product);
    constexpr int samples_bytes = Product::left_tiles * sample_tile_bytes;
    const auto other = [&](unsigned index) { return shared + index % 2 * Policy::other_bytes; };
    const auto samples = [&](unsigned index) {
        return shared + 2 * Policy::other_bytes + (index & (sample_stages - 1)) * samples_bytes;
    };
    Sampler sampler(source, samples(0) + sample_stages * samples_bytes);
    const auto turn_at = [&](int index) { return policy.turn(index); };
    const auto multiply = [&](int index) { policy.multiply(index, samples(index), other(index)); };
    typename Sampler::Fetched fetched[sample_passes];
    const auto fetch_first = [&](int index) {
#pragma unroll
        for (int pass = 0; pass < ahead; ++pass) {
            fetched[pass] = sampler.fetch(index, pass);
        }
    };
    const auto prepare = [&](int index) {
        sampler.place(turn_at, index, turns);
        if constexpr (Policy::fetches_early) {
            fetch_first(index);
        }
    };
    const auto start_copying = [&](int index) {
        policy.copy(index, other(index));
        cp_async_commit_group();
    };
    // It ends by preparing the next turn, whose loads are then in flight during the barrier and the product.
    const auto sample = [&](int index) {
        if constexpr (!Policy::fetches_early) {
            fetch_first(index);
        }
#pragma unroll
        for (int pass = 0; pass < sample_passes; ++pass) {
            if (pass + ahead < sample_passes) {
                fetched[pass + ahead] = sampler.fetch(index, pass + ahead);
            }
            Product::store(samples(index) + sampler.offset_in(pass), fetched[pass].sample.blend(fetched[pass].corners));
        }
        cp_async_wait_group<0>();
        policy.finish(index, sampler, samples(index), other(index));
        policy.product.publish();
        if (index + 1 < turns) {
            prepare(index + 1);
        } else {
            // Or the compiler keeps the old corners in registers.
#pragma unroll
            for (int pass = 0; pass < ahead; ++pass) {
                fetched[pass] = {};
            }
        }
    };
    const auto end_turn = [&] {
        if constexpr (Product::is_asynchronous) {
            policy.product.await();
        }
        __syncthreads();
    };

    sampler.start(turn_at, turns);
    start_copying(0);
    prepare(0);
    sample(0);
    __syncthreads();
#pragma unroll 1
    for (int next = 1; next < turns; ++next) {
        start_copying(next);
        multiply(next - 1);
        if (sample_stages == 1) {
            __syncthreads();
        }
        sample(next);
        end_turn();
    }
    multiply(turns - 1);
    end_turn();
}

} // namespace convoy::cuda
