#pragma once

#include "cuda/runtime/aligned_image.hpp"
#include "cuda/sparse/pixel_work.hpp"

#include <convoy/ops/conv2d.hpp>

/// Planning and launching of the kernels that address channels-last images by the number of a pixel.
namespace convoy::cuda {

inline int chunk_bytes(DType dtype) { return chunk_channels * static_cast<int>(size_of(dtype)); }

/// Whether the kernels for channels-last images can address a first input, an output and a residual.
inline bool are_packed(const Problem& problem, const Conv2dOperands* conv = nullptr) {
    return has_aligned_pixels(problem.inputs[0]) && !too_many_pixels(problem.inputs[0]) &&
           has_numbered_pixels(problem.outputs[0]) && !too_many_pixels(problem.outputs[0]) &&
           problem.outputs[0].dtype == problem.inputs[0].dtype &&
           (conv == nullptr || !conv->residual || has_numbered_pixels(problem.inputs[conv->residual_index()]));
}

inline PixelPartition packed_partition(const Launch& launch, MaskedTarget target, const Arguments& arguments,
                                       int constant_bytes, int pixel_multiple = 1) {
    target.view = numbered_view(arguments.outputs[0]);
    PixelPartition partition = partition_pixels(
        launch.hardware, target, {packed_threads, chunk_bytes(target.view.dtype), constant_bytes, pixel_multiple});
    fetch_ahead(partition);
    return partition;
}

template <class Params> void start_packed(const Launch& launch, const void* kernel, const Params& params) {
    start_kernel(launch, kernel, params.partition.blocks.value(), packed_threads, params.partition.shared_bytes,
                 &params);
}

} // namespace convoy::cuda
