#include <convoy/core/op.hpp>

namespace convoy {

bool Op::batches(Descs inputs, const std::vector<bool>& is_shared) const {
    bool can = runs_sparse(inputs);
    for (std::size_t index = 0; can && index < inputs.size(); ++index) {
        can = is_shared[index] != reach(inputs, index).has_value();
    }
    return can;
}

} // namespace convoy
