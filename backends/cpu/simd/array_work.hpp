#pragma once

// The inner loops of the plans in cpu/arrays. Here a strip's pixels are the rows of a tile, and its channels the
// columns.

#include "cpu/simd/kernels.hpp"

#include <convoy/ops/pointwise_kind.hpp>

namespace convoy::cpu::simd {

/// No instruction set has more floats in a vector.
inline constexpr std::int64_t most_lanes = 16;

/// With two operands, `c` repeats `b`.
struct PointwiseWork {
    Strip target;
    StripSize size;
    MapOperand a, b, c;
    PointwiseKind kind;
};

/// The target may be the source.
struct SoftmaxWork {
    Strip target, source;
    StripSize size;
    bool fast;
};

/// Combines each column, or each row, of a tile into its total.
struct FoldWork {
    float* totals;
    Strip values;
    StripSize size;
    BinaryKind kind; ///< A sum, a product, a minimum or a maximum.
    float neutral;
    bool squares;
};

/// What is done with the taps of one output.
enum class TapRule : std::uint8_t { copy, blend, maximum };

/// Resamples a row of pixels along its length. Both rows have no gaps, and a vector of slack at their ends.
struct RowSampling {
    float* target;
    const float* source;
    StripSize size;
    TapRule rule;
    std::int32_t taps;
    /// Both are [pixel][tap] for `sample_pixels`, and [vector][tap][lane] for `sample_values`.
    const std::int32_t* offsets;
    const float* weights;
};

/// Combines rows that have no gaps, and a vector of slack at their ends.
struct RowMix {
    Strip target;
    StripSize size;
    TapRule rule;
    std::span<const float* const> rows;
    const float* weights;
};

/// Works in place.
using QuickActivation = void (*)(float* values, std::int64_t count);

struct ArrayKernels {
    void (*pointwise)(const PointwiseWork&);
    /// Null for an activation that has no quicker form than exact mode's.
    QuickActivation (*quick_activation)(ActivationKind);

    void (*softmax_columns)(const SoftmaxWork&);
    /// For fast mode, and rows of at least `most_lanes` values.
    void (*softmax_rows)(const SoftmaxWork&);
    void (*fold_columns)(const FoldWork&);
    /// For fast mode.
    void (*fold_rows)(const FoldWork&);

    void (*sample_pixels)(const RowSampling&);
    /// For pixels that do not fill a vector.
    void (*sample_values)(const RowSampling&);
    void (*mix_rows)(const RowMix&);
};

/// Null when `kernels()` is.
const ArrayKernels* array_kernels();

} // namespace convoy::cpu::simd
