#pragma once

#include <convoy/core/op.hpp>

namespace convoy {

/// Joins images along their channels. To join along any axis without a copy, let each producer write a `Tensor::slice`.
class Concat final : public Op {
public:
    static constexpr const char* op_name = "concat";

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    bool runs_sparse(Descs /*inputs*/) const override { return true; }
    std::optional<Reach> reach(Descs inputs, std::size_t input) const override;
    OpTraits traits() const override { return {.moves_data = true, .joins_channels = true}; }
};

} // namespace convoy
