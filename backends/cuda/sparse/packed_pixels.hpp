#pragma once

#include "cuda/sparse/pixel_work.hpp"

/// Planning and launching of the kernels that address channels-last images by the number of a pixel.
namespace convoy::cuda {

inline int chunk_bytes(DType dtype) { return chunk_channels * static_cast<int>(size_of(dtype)); }

/// Whether the kernels for channels-last images can address the first input and the output.
inline bool are_packed(const Problem& problem) {
    const TensorDesc &input = problem.inputs[0], &output = problem.outputs[0];
    return has_aligned_pixels(input) && has_numbered_pixels(output) && output.dtype == input.dtype &&
           larger(size_of_image(input.shape).pixels(), size_of_image(output.shape).pixels()) <= max_pixels;
}

/// Lets such a kernel have its shared memory, and says whether the card has as much.
template <class Params>
bool prepare_packed_kernel(const Planner& plan, KernelFunction<Params> kernel, std::int64_t constant_bytes) {
    const std::int64_t bytes = constant_bytes + most_partition_bytes(packed_threads);
    return bytes <= plan.hardware.shared_bytes_per_block &&
           prepare_kernel(plan.hardware, kernel, packed_threads, static_cast<int>(bytes)) > 0;
}

inline PixelPartition packed_partition(const Run& run, MaskedTarget target, int constant_bytes,
                                       int pixel_multiple = 1) {
    target.view = numbered_view(run.output());
    return partition_pixels(run.hardware, target,
                            {packed_threads, chunk_bytes(target.view.dtype), constant_bytes, pixel_multiple, true});
}

} // namespace convoy::cuda
