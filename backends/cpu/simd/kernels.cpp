// Highway compiles this file once for each instruction set, and picks one at run time.

#include "cpu/simd/kernels.hpp"
#include "cpu/simd/array_work.hpp"
#include "cpu/simd/attention_work.hpp"
#include "cpu/simd/deform_work.hpp"
#include "cpu/simd/norms.hpp"
#include "reference/changes/change_meter.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <bit>

// Later kinds of AVX-512 add nothing for float32, SSE has no fused multiply-add, and vectors of unknown size cannot be
// held in arrays.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS                                                                                           \
    ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace convoy::cpu::simd::HWY_NAMESPACE {
namespace {

// 32-bit NEON flushes denormals, so it cannot give exact mode's bits.
#if HWY_NATIVE_FMA && !HWY_HAVE_SCALABLE && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128 &&                    \
    (HWY_ARCH_X86 || HWY_ARCH_ARM_A64)

#include "cpu/simd/lanes.inl"

#include "cpu/simd/map.inl"
#include "cpu/simd/quick_activations.inl"
#include "cpu/simd/transfer.inl"

#include "cpu/simd/attention.inl"
#include "cpu/simd/changes.inl"
#include "cpu/simd/conv.inl"
#include "cpu/simd/deform.inl"
#include "cpu/simd/gradients.inl"
#include "cpu/simd/involution.inl"
#include "cpu/simd/masks.inl"
#include "cpu/simd/norms.inl"
#include "cpu/simd/windows.inl"

#include "cpu/simd/lines.inl"
#include "cpu/simd/pointwise.inl"
#include "cpu/simd/rows.inl"

const ArrayKernels* target_array_kernels() {
    static const ArrayKernels table{.pointwise = pointwise,
                                    .quick_activation = quick_activation,
                                    .softmax_columns = softmax_columns,
                                    .softmax_rows = softmax_rows,
                                    .fold_columns = fold<false>,
                                    .fold_rows = fold<true>,
                                    .sample_pixels = sample_pixels,
                                    .sample_values = sample_values,
                                    .mix_rows = mix_rows};
    return &table;
}

const Kernels* target_kernels() {
    static const Kernels table{.instruction_set = hwy::TargetName(HWY_TARGET),
                               .lanes = lanes,
                               .block_vectors = block_vectors,
                               .convolve = convolve<false>,
                               .convolve_depthwise = convolve<true>,
                               .map = map,
                               .pool = pool,
                               .blend = blend,
                               .norms = &norm_kernels,
                               .gather_slabs = gather_slabs,
                               .multiply_taps = multiply_taps,
                               .attention = &attention::kernels,
                               .load = transfer<Direction::load>,
                               .store = transfer<Direction::store>,
                               .round_to = round_to,
                               .grow = grow,
                               .count_rows = count_rows,
                               .publish = publish,
                               .mark_moved = mark_moved,
                               .sum_block_differences = sum_block_differences,
                               .deform = &deform_kernels};
    return &table;
}

#else

const ArrayKernels* target_array_kernels() { return nullptr; }
const Kernels* target_kernels() { return nullptr; }

#endif

} // namespace
} // namespace convoy::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace convoy::cpu::simd {

HWY_EXPORT(target_array_kernels);
HWY_EXPORT(target_kernels);

const ArrayKernels* array_kernels() { return HWY_DYNAMIC_DISPATCH(target_array_kernels)(); }
const Kernels* kernels() { return HWY_DYNAMIC_DISPATCH(target_kernels)(); }

} // namespace convoy::cpu::simd
#endif
