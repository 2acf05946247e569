#include "cuda/arch/warpgroup_mma.cuh"
#include "cuda/ops/conv/tiles/halo_loader.cuh"
#include "cuda/ops/conv/tiles/tile_epilogue.cuh"

namespace convoy::cuda {
namespace {

template <class T, int Filters>
__device__ __forceinline__ void multiply(float (&sums)[Filters / 2], const TileConvParams& p, std::uint32_t halo,
                                         std::uint32_t weights) {
    // Without a swizzle, 8 columns of a vector are adjacent. The next 8 follow, and the next vector follows them all.
    std::uint32_t low_weights = held<std::int32_t>(weights / vector_bytes | Filters << 16);
    const std::uint32_t low_halo = held<std::int32_t>(halo / vector_bytes);
    pin(sums);
    const auto step = [&](int index) {
        const std::uint64_t a = std::uint64_t{p.high_descriptor} << 32 | (p.low_descriptors[index] + low_halo);
        const std::uint64_t b = std::uint64_t{8} << 32 | low_weights;
        wgmma<T>(sums, a, b);
        low_weights += 2 * Filters;
    };
    int index = 0;
    const auto in_groups_of = [&](auto count) {
#pragma unroll 1
        for (; index + count <= p.steps; index += count) {
            wgmma_fence();
#pragma unroll
            for (int i = 0; i < count; ++i) {
                step(index + i);
            }
            wgmma_commit_group();
        }
    };
    in_groups_of(Constant<9>());
    in_groups_of(Constant<5>());
    in_groups_of(Constant<1>());
    wgmma_wait_group<0>();
    pin(sums);
}

/// Warpgroups take the queue's tiles in turn and never wait for each other, so one's multiplication hides the others'
/// loads and epilogues. Addresses are those of shared memory.
template <class T, int Filters> class Warpgroup {
public:
    __device__ __forceinline__ Warpgroup(const TileConvParams& p, std::uint32_t halos, std::uint32_t weights,
                                         std::uint32_t tables)
        : p_(p), loader_(p, tables), epilogue_(p), weights_(weights), barrier_(kept(index() + 1)),
          stage_(held<std::int32_t>(halos + index() * p.stages * p.halo.bytes)),
          both_stages_(held<std::int32_t>(2 * stage_ + (p.stages - 1) * p.halo.bytes)) {}

    __device__ __forceinline__ void compute(std::uint32_t queue, int count) {
        const std::uint32_t turn = blockDim.x / warpgroup_threads * sizeof(QueuedTile);
        const std::uint32_t first = held<std::int32_t>(queue + index() * sizeof(QueuedTile));
        const std::uint32_t end = held<std::int32_t>(queue + count * sizeof(QueuedTile));
#pragma unroll 1
        for (int ahead = 0; ahead < p_.stages; ++ahead) {
            request(first + ahead * turn, end, ahead == 0 ? stage_ : other_stage());
        }
#pragma unroll 1
        for (std::uint32_t tile = first; tile < end; tile += turn, stage_ = other_stage()) {
            if (p_.stages == 1) {
                cp_async_wait_group<0>();
            }
            if (p_.stages == 1 || tile == first) {
                cp_async_wait_group<1>();
                receive(stage_);
                sync();
            }
            epilogue_.begin(tile);
            float sums[Filters / 2];
            load_biases(sums);
            multiply<T, Filters>(sums, p_, stage_, weights_);
            // One barrier says both that this halo is free and that the next has arrived.
            if (p_.stages == 2) {
                cp_async_wait_group<0>();
                receive(other_stage());
            }
            sync();
            request(tile + p_.stages * turn, end, stage_);
            epilogue_.finish(sums);
        }
    }

private:
    __device__ __forceinline__ static int index() { return threadIdx.x / warpgroup_threads; }
    __device__ __forceinline__ std::uint32_t other_stage() const { return both_stages_ - stage_; }

    __device__ __forceinline__ void sync() const { bar_sync<warpgroup_threads>(barrier_); }

    __device__ __forceinline__ void request(std::uint32_t tile, std::uint32_t end, std::uint32_t halo) const {
        if (tile < end) {
            loader_.start(tile, halo);
            if (p_.target.is_sparse()) {
                epilogue_.prefetch(tile);
            }
        }
        cp_async_commit_group();
    }

    __device__ __forceinline__ void receive(std::uint32_t halo) const {
        if constexpr (std::is_same_v<T, float>) {
            loader_.round_to_tf32(halo);
        }
        fence_proxy_async();
    }

    __device__ __forceinline__ void load_biases(float (&sums)[Filters / 2]) const {
        const std::uint32_t biases = weights_ + p_.steps * 2 * Filters * vector_bytes + threadIdx.x % 4 * 16;
#pragma unroll
        for (int index = 0; index < Filters / 2; index += 8) {
            const auto four = in_shared<float4>(biases + index * 8);
            sums[index] = sums[index + 2] = four.x;
            sums[index + 1] = sums[index + 3] = four.y;
            sums[index + 4] = sums[index + 6] = four.z;
            sums[index + 5] = sums[index + 7] = four.w;
        }
    }

    const TileConvParams& p_;
    HaloLoader loader_;
    TileEpilogue<T, Filters> epilogue_;
    std::uint32_t weights_, barrier_, stage_, both_stages_;
};

/// Two warpgroups that never run are counted, so that their registers stay free.
constexpr int bounding_threads(int filters, int element_bytes) {
    return (max_warpgroups(filters, element_bytes) + (leaves_room(filters, element_bytes) ? 2 : 0)) * warpgroup_threads;
}

template <class T, int Filters>
__global__ void __launch_bounds__(bounding_threads(Filters, sizeof(T)), 1)
    tile_kernel(const __grid_constant__ TileConvParams p) {
    extern __shared__ __align__(1024) char halos[];
    __shared__ QueuedTile queue[TileConvParams::queue_capacity];
    const int halo_bytes = blockDim.x / warpgroup_threads * p.stages * p.halo.bytes;
    char* weights = halos + halo_bytes;
    char* tables = weights + p.weight_bytes;

    if constexpr (leaves_room(Filters, sizeof(T))) {
        let_next_kernel_start();
    }
    fetch_parameters(p);
    start_block_copy(tables, p.halo.tables, p.halo.table_bytes);
    if (p.weights_are_constant) {
        start_block_copy(weights, p.weights, p.weight_bytes);
    }
    if (p.halo.needs_zeros) {
#pragma unroll 1
        for (int offset = threadIdx.x * vector_bytes; offset < halo_bytes; offset += blockDim.x * vector_bytes) {
            store_shared(shared_address(halos) + offset, {});
        }
    }
    Warpgroup<T, Filters> warpgroup(p, shared_address(halos), shared_address(weights), shared_address(tables));
    await_earlier_kernels();
    if (!p.weights_are_constant) {
        start_block_copy(weights, p.weights, p.weight_bytes);
    }
    cp_async_commit_group();

    const TileFinder finder(p.target);
    const std::int32_t own_tiles = held<std::int32_t>(p.blocks.quotient(finder.count() + gridDim.x - 1 - blockIdx.x));
#pragma unroll 1
    for (std::int32_t done = 0; done < own_tiles; done += TileConvParams::queue_capacity) {
        const int count = min(own_tiles - done, TileConvParams::queue_capacity);
        if (done > 0) {
            __syncthreads();
        }
        cp_async_wait_group<0>();
        fence_proxy_async();
        if (static_cast<int>(threadIdx.x) < count) {
            queue[threadIdx.x] = finder.find<T>(p, (done + threadIdx.x) * gridDim.x + blockIdx.x);
        }
        __syncthreads();
        warpgroup.compute(shared_address(queue), count);
    }
    cp_async_wait_group<0>();
}

} // namespace

KernelFunction<TileConvParams> tile_conv_kernel(DType dtype, int filters) {
    return with_kernel_type(dtype, [&](auto type) {
        using T = decltype(type);
        return filters == 16 ? tile_kernel<T, 16> : filters == 32 ? tile_kernel<T, 32> : tile_kernel<T, 64>;
    });
}

} // namespace convoy::cuda
