#pragma once

#include <convoy/ops/elementwise.hpp>
#include <convoy/ops/pointwise_kind.hpp>

namespace convoy {

/// The functions of several values that are too rare to fuse. The inputs have one type, and broadcast as in NumPy.
class Pointwise final : public ElementwiseOp {
public:
    static constexpr const char* op_name = "pointwise";
    explicit Pointwise(PointwiseKind kind) : kind_(kind) {}

    PointwiseKind kind() const { return kind_; }

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& options) const override;

private:
    PointwiseKind kind_;
};

} // namespace convoy
