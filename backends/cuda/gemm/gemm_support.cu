// The kernel that runs after a GEMM whose sums are split.

#include "cuda/gemm/gemm_params.hpp"
#include "cuda/general/general_kernels.cuh"

namespace convoy::cuda {

template void launch_pixels<float>(const Launch&, const SumsFormula&, const MaskedTarget&, bool);

} // namespace convoy::cuda
