#pragma once

#include <convoy/core/op.hpp>
#include <convoy/ops/activation.hpp>
#include <convoy/ops/binary_kind.hpp>

namespace convoy {

/// Ops that work value by value on tensors of any rank. They run sparse on images.
class ElementwiseOp : public Op {
public:
    bool runs_sparse(Descs inputs) const override;
    std::optional<Reach> reach(Descs inputs, std::size_t input) const override;
    std::int64_t flops(Descs inputs) const override;
    OpTraits traits() const override { return {.elementwise = true}; }
    bool batches(Descs inputs, const std::vector<bool>& is_shared) const override;
};

/// `activation(a KIND b)`, broadcasting as NumPy does. Both have one type, and the result is rounded once.
class Binary final : public ElementwiseOp {
public:
    static constexpr const char* op_name = "binary";
    explicit Binary(BinaryKind kind, Activation activation = {}) : kind_(kind), activation_(activation) {}

    BinaryKind kind() const { return kind_; }
    const Activation& activation() const { return activation_; }

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& options) const override;

private:
    BinaryKind kind_;
    Activation activation_;
};

/// An activation on its own.
class Activate final : public ElementwiseOp {
public:
    static constexpr const char* op_name = "activate";
    explicit Activate(Activation activation) : activation_(activation) {}

    const Activation& activation() const { return activation_; }

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& options) const override;

private:
    Activation activation_;
};

/// Copies to the output's layout and floating type. Float64 reaches the 16-bit types by way of float32.
class Copy final : public ElementwiseOp {
public:
    static constexpr const char* op_name = "copy";

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    bool converts() const override { return true; }
    std::int64_t flops(Descs /*inputs*/) const override { return 0; }
    OpTraits traits() const override { return {.elementwise = true, .moves_data = true}; }
};

} // namespace convoy
