#pragma once

#include <convoy/core/op.hpp>

namespace convoy {

struct SoftmaxOptions {
    std::size_t axis = 1;
};

/// `exp(x - max) / sum(exp(x - max))` along one axis of a tensor of any rank. It has no sparse form.
///
/// Exact order: the exponentials are added from +0 in the order of the axis, and each is divided by that sum.
class Softmax final : public OpWith<SoftmaxOptions> {
public:
    static constexpr const char* op_name = "softmax";
    using OpWith::OpWith;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& options) const override;
    std::int64_t flops(Descs inputs) const override { return 4 * inputs[0].elements(); }
    bool batches(Descs /*inputs*/, const std::vector<bool>& /*is_shared*/) const override { return options().axis > 0; }
};

} // namespace convoy
