#pragma once

#include "cuda/deform/samples.cuh"
#include "cuda/gemm/gemm_kernel.cuh"

namespace convoy::cuda {

/// Samples the image straight into the GEMM's tile, so there is no column buffer.
template <class T> class DeformLoader {
public:
    using Sources = DeformSources;
    static constexpr int stages = 2; ///< Its loads pass through registers, and the L1 cache needs the room.
    static constexpr int resident_blocks = 2;

    __device__ DeformLoader(const DeformSources& sources, const TileRow* rows, const DepthPiece* pieces)
        : sources_(sources), rows_(rows + threadIdx.x / step_pieces), next_(pieces) {
        read_shared_displacement();
    }

    __device__ void load(std::uint32_t stage) {
        const SampledImage& sampled = sources_.sampled;
        const DepthPiece piece = next_[threadIdx.x % step_pieces];
        const char* first = sampled.image.data + piece.source * sources_.group_bytes + piece.channel_bytes;
        const std::uint32_t target = stage + piece_offset(threadIdx.x / step_pieces, threadIdx.x % step_pieces);
        WeightedCorners shared{};
        if (sources_.steps_share_samples) {
            shared = place(threadIdx.x % rows_per_thread, tap_, displacement_);
        }
        next_ += step_pieces;
        read_shared_displacement();

#pragma unroll 1
        for (int pair = 0; pair < rows_per_thread; pair += 2) {
            WeightedCorners samples[2];
            uint4 values[2][bilinear_corners];
#pragma unroll
            for (int i = 0; i < 2; ++i) {
                samples[i] = sources_.steps_share_samples ? shared.from_lane(pair + i, rows_per_thread)
                                                          : place(pair + i, tap_of(piece), read(pair + i, piece));
                samples[i].corners.present = piece.bytes > 0 ? samples[i].corners.present : 0;
                samples[i].corners.template load<true>(sampled, first, piece.bytes, values[i]);
            }
#pragma unroll
            for (int i = 0; i < 2; ++i) {
                const uint4 blended = blend_pieces(values[i], samples[i].weights);
                store_shared(target + (pair + i) * rows_per_pass * step_bytes,
                             piece.bytes < piece_bytes ? first_bytes(blended, piece.bytes) : blended);
            }
        }
    }

private:
    __device__ static uint4 blend_pieces(const uint4 (&values)[bilinear_corners],
                                         const float (&weights)[bilinear_corners]) {
        auto sample = Widened<T>::of(values[0]);
#pragma unroll
        for (float& value : sample.values) {
            value *= weights[0];
        }
#pragma unroll
        for (int corner = 1; corner < bilinear_corners; ++corner) {
            sample.add(values[corner], weights[corner]);
        }
        return sample.rounded();
    }

    __device__ Pixel pixel(int row) const { return rows_[row * rows_per_pass].pixel; }

    __device__ int tap_of(const DepthPiece& piece) const {
        return sources_.row_dilation.quotient(piece.row_offset) * sources_.sampled.inner_taps.value() +
               sources_.column_dilation.quotient(piece.column_offset);
    }

    __device__ Displacement read(int row, const DepthPiece& piece) const {
        Pixel at = pixel(row);
        at.image = max(at.image, 0);
        return read_displacement<T>(sources_.sampled.field, at, piece.source, tap_of(piece));
    }

    __device__ WeightedCorners place(int row, int tap, Displacement by) const {
        const Pixel at = pixel(row);
        by.dy = at.image < 0 ? NAN : by.dy; // An unused row samples nothing.
        return WeightedCorners::of(sources_.sampled, at.image, place_sample(sources_.sampled, at, tap, by), by.mask);
    }

    /// Each of four lanes places the sample of one of the rows that they share. It reads a step ahead, to hide the
    /// latency.
    __device__ void read_shared_displacement() {
        if (sources_.steps_share_samples) {
            const DepthPiece piece = *next_;
            tap_ = tap_of(piece);
            displacement_ = read(threadIdx.x % rows_per_thread, piece);
        }
    }

    const DeformSources& sources_;
    const TileRow* rows_;
    const DepthPiece* next_;
    int tap_ = 0;
    Displacement displacement_{};
};

} // namespace convoy::cuda
