#pragma once

// A builder is the host's side of a formula or a task: it keeps what planning worked out, and `bind` joins that with
// the tensors of one run, without allocating.

#include "reference/elementwise/elementwise_formulas.hpp"
#include "reference/images/pixel_formulas.hpp"
#include "reference/views/views.hpp"

#include <convoy/ops/conv2d.hpp>

namespace convoy::portable {

/// What every convolution kernel needs to know.
struct ConvLayout {
    explicit ConvLayout(const Problem& problem);
    ConvEpilogue epilogue(const Inputs& inputs) const;

    Conv2dOptions options;
    Conv2dOperands operands;
    Window window;
    std::int32_t groups, group_inputs, group_filters;
};

class ConvBuilder {
public:
    ConvBuilder(Device& /*device*/, const Problem& problem) : layout_(problem) {}
    ConvFormula bind(const Inputs& inputs) const;

private:
    ConvLayout layout_;
};

class PoolBuilder {
public:
    PoolBuilder(Device& device, const Problem& problem);
    PoolFormula bind(const Inputs& inputs) const;

private:
    PoolFormula formula_{};
};

class ResampleBuilder {
public:
    ResampleBuilder(Device& device, const Problem& problem);
    ResampleFormula bind(const Inputs& inputs) const;

private:
    std::vector<Tensor> tables_;
    ResampleFormula formula_{};
};

class ShuffleBuilder {
public:
    ShuffleBuilder(Device& device, const Problem& problem);
    ShuffleFormula bind(const Inputs& inputs) const;

private:
    Tensor offsets_;
    ShuffleFormula formula_{};
};

class ConcatBuilder {
public:
    ConcatBuilder(Device& /*device*/, const Problem& problem) : count_(problem.inputs.size()) {}
    ConcatFormula bind(const Inputs& inputs) const { return {joined_view_of(inputs, count_)}; }

private:
    std::size_t count_;
};

/// For `Binary`, `Activate` and `Copy` on images, and for the copy that `DetectChanges` makes.
class ElementwiseBuilder {
public:
    ElementwiseBuilder(Device& device, const Problem& problem);
    ElementwiseFormula bind(const Inputs& inputs) const;

private:
    bool is_binary_;
    ElementwiseFormula formula_;
};

/// For `Binary`, `Activate` and `Copy` at any rank.
class ElementwiseTaskBuilder {
public:
    ElementwiseTaskBuilder(Device& device, const Problem& problem);
    std::int64_t count() const { return task_.index.count(); }
    const StridedIndex<3>& index() const { return task_.index; }
    ElementwiseTask bind(const Inputs& inputs, const Arguments& arguments) const;

private:
    bool is_binary_;
    ElementwiseTask task_{};
};

} // namespace convoy::portable
