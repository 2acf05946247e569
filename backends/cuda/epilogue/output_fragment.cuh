#pragma once

// The epilogue of kernels that finish straight from their MMA accumulators. A quad of lanes has a row of the product,
// which is a pixel. The weights are packed so that a lane's columns of that row are runs of adjacent channels.

#include "cuda/arch/vector_parts.cuh"
#include "cuda/epilogue/activations.cuh"
#include "cuda/epilogue/change_rule.cuh"

namespace convoy::cuda {

/// A pixel's channels in an image, from a lane's first one on.
struct LaneChannels {
    int count;
    bool aligned;            ///< They are adjacent, and each run starts at a multiple of its size.
    std::int64_t stride = 1; ///< In values.
};

/// Where a lane's rows lie in an image: `exists(row)` says whether a row is to be loaded or stored, and `address(row)`
/// gives its first channel.
template <class Exists, class Address> struct FragmentRows {
    __device__ __forceinline__ FragmentRows(LaneChannels channels, Exists exists, Address address)
        : channels(channels), exists(exists), address(address) {}

    LaneChannels channels;
    Exists exists;
    Address address;
};

enum class CachePolicy { normal, past_l1 };

/// A lane's values of `Rows` pixels with `Filters` channels, in their storage type. It has `Run` adjacent channels, 8
/// or 16 bytes, of each `4 * Run`. Loads and stores branch once for all of them, since a branch costs a lone warp more
/// than a few predicated accesses do.
template <class T, int Rows, int Filters, int Run> struct OutputFragment {
    static constexpr int run_pitch = 4 * Run, runs = (Filters + run_pitch - 1) / run_pitch;
    static constexpr int sum_count = Rows * Filters / 4;
    using Row = PackedValues<T, runs * Run>;

    Row rows[Rows];

    /// Applies the epilogue to the accumulators, and rounds them. `load_residual()` returns an `OutputFragment`.
    template <ActivationSet Set, ActivationSet ResidualSet, class Layer, class LoadResidual>
    __device__ __forceinline__ static OutputFragment finished(float (&sums)[sum_count], const Layer& layer,
                                                              LoadResidual load_residual) {
        apply_epilogue<Set, ResidualSet>(sums, layer, [&] { return load_residual().with_halves_spread(); });
        OutputFragment fragment;
#pragma unroll
        for (int i = 0; i < sum_count; i += 2) {
            fragment.rows[row_of(i)].set_pair(column_of(i), sums[i], sums[i + 1]);
        }
        fragment.gather_halves();
        return fragment;
    }

    /// The value that belongs to an accumulator.
    __device__ __forceinline__ float operator[](int sum) const { return rows[row_of(sum)][column_of(sum)]; }

    /// Values that do not exist may be anything. With `past_l1` they may stay as they were.
    template <CachePolicy Policy = CachePolicy::normal, class Image>
    __device__ __forceinline__ void load(const Image& image) {
        if (!image.channels.aligned) {
            for_each_run([&](int row, int run) {
                set(row, run,
                    load_one_by_one(address(image, row, run, image.channels.stride), image.channels.stride,
                                    count(image, row, run)));
            });
            return;
        }
        for_each_run([&](int row, int run) {
            const bool wanted = image.exists(row) && image.channels.count > run * run_pitch;
            const char* source = address(image, row, run);
            if constexpr (Policy == CachePolicy::past_l1) {
                if (wanted) {
                    set(row, run, load_past_l1<run_bytes>(source));
                }
            } else if constexpr (run_bytes == vector_bytes) {
                set(row, run, load_vector_if(wanted, source));
            } else {
                const uint2 half = load_half_vector_if(wanted, source);
                set(row, run, {half.x, half.y});
            }
        });
    }

    /// With `SkipsRows` it branches around each row, which pays where other warps hide the branch.
    template <bool SkipsRows = false, class Image> __device__ __forceinline__ void store(const Image& image) const {
        const LaneChannels& channels = image.channels;
        if (!channels.aligned) {
            for_each_run([&](int row, int run) {
                store_one_by_one(address(image, row, run, channels.stride), channels.stride, count(image, row, run),
                                 get(row, run));
            });
            return;
        }
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
            const bool exists = image.exists(row);
            if (exists || !SkipsRows) {
#pragma unroll
                for (int run = 0; run < runs; ++run) {
                    store_if<run_bytes>(exists && channels.count >= run * run_pitch + Run, address(image, row, run),
                                        get(row, run));
                }
            }
        }
        // The pixel may end inside one of this lane's runs.
        const int last = unsigned(channels.count) / run_pitch, rest = unsigned(channels.count) % run_pitch;
        if (channels.count > 0 && rest > 0 && rest < Run) {
#pragma unroll
            for (int row = 0; row < Rows; ++row) {
                uint4 vector = get(row, 0);
#pragma unroll
                for (int run = 1; run < runs; ++run) {
                    vector = last >= run ? get(row, run) : vector;
                }
                store_part(address(image, row, last), vector, image.exists(row) ? rest * value_bytes / 2 : 0);
            }
        }
    }

    /// Takes the values past the last of the lane's `channels` from `other`.
    __device__ __forceinline__ void pad_with(const OutputFragment& other, int channels) {
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
            rows[row].template pad_with<Run, run_pitch>(other.rows[row], channels);
        }
    }

private:
    static constexpr int value_bytes = sizeof(T), run_bytes = Run * value_bytes, run_words = run_bytes / 4;
    using Bits = std::conditional_t<value_bytes == 4, std::uint32_t, std::uint16_t>;

    // The accumulators come in blocks of two rows. In a block, each row has two in turn.
    __device__ __forceinline__ static int row_of(int sum) { return sum / (Filters / 2) * 2 + sum / 2 % 2; }
    __device__ __forceinline__ static int column_of(int sum) { return sum % (Filters / 2) / 4 * 2 + sum % 2; }

    template <class Action> __device__ __forceinline__ static void for_each_run(Action action) {
#pragma unroll
        for (int i = 0; i < Rows * runs; ++i) {
            action(i / runs, i % runs);
        }
    }

    __device__ __forceinline__ uint4 get(int row, int run) const {
        const auto word = [&](int i) { return i < run_words ? rows[row].words[run * run_words + i] : 0; };
        return {word(0), word(1), word(2), word(3)};
    }

    __device__ __forceinline__ void set(int row, int run, uint4 vector) {
        const std::uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
        for (int i = 0; i < run_words; ++i) {
            rows[row].words[run * run_words + i] = words[i];
        }
    }

    template <class Image>
    __device__ __forceinline__ static char* address(const Image& image, int row, int run, std::int64_t stride = 1) {
        return const_cast<char*>(image.address(row)) + run * run_pitch * value_bytes * stride;
    }

    /// How many of a run's values exist. It may be negative.
    template <class Image> __device__ __forceinline__ static int count(const Image& image, int row, int run) {
        return image.exists(row) ? min(image.channels.count - run * run_pitch, Run) : 0;
    }

    // When the filters end halfway through the last runs, only a quad's lanes 0 and 1 have a run there. Lanes 2 and 3
    // have the accumulators of the second halves of those two.
    static constexpr bool has_halves = Filters % run_pitch != 0;
    static_assert(!has_halves || (Filters % run_pitch == run_pitch / 2 && run_words == 4));

    __device__ __forceinline__ OutputFragment with_halves_spread() const {
        OutputFragment spread = *this;
#pragma unroll
        for (int row = 0; has_halves && row < Rows; ++row) {
            const uint4 run = get(row, runs - 1);
            const uint4 second{__shfl_up_sync(all_lanes, run.z, 2), __shfl_up_sync(all_lanes, run.w, 2)};
            spread.set(row, runs - 1, threadIdx.x % 4 < 2 ? run : second);
        }
        return spread;
    }

    __device__ __forceinline__ void gather_halves() {
#pragma unroll
        for (int row = 0; has_halves && row < Rows; ++row) {
            std::uint32_t* words = rows[row].words + (runs - 1) * run_words;
#pragma unroll
            for (int i = 0; i < run_words / 2; ++i) {
                words[run_words / 2 + i] = __shfl_down_sync(all_lanes, words[i], 2);
            }
        }
    }

    // These two shift a run past one value at a time, so that the rare path is a short loop on registers.

    __device__ __forceinline__ static uint4 load_one_by_one(const char* first, std::int64_t stride, int count) {
        const auto shifted = [](std::uint32_t low, std::uint32_t high) {
            return __funnelshift_lc(low, high, value_bytes * 8);
        };
        uint4 run{};
#pragma unroll 1
        for (int i = count - 1; i >= 0; --i) {
            const std::uint32_t bits = reinterpret_cast<const Bits*>(first)[i * stride];
            run = {shifted(0, run.x) | bits, shifted(run.x, run.y), shifted(run.y, run.z), shifted(run.z, run.w)};
        }
        return run;
    }

    __device__ __forceinline__ static void store_one_by_one(char* first, std::int64_t stride, int count, uint4 run) {
        const auto shifted = [](std::uint32_t low, std::uint32_t high) {
            return __funnelshift_rc(low, high, value_bytes * 8);
        };
        std::int64_t offset = 0;
#pragma unroll 1
        for (int i = 0; i < count; ++i, offset += stride) {
            reinterpret_cast<Bits*>(first)[offset] = static_cast<Bits>(run.x);
            run = {shifted(run.x, run.y), shifted(run.y, run.z), shifted(run.z, run.w), shifted(run.w, 0)};
        }
    }
};

} // namespace convoy::cuda
