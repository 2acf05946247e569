#pragma once

#include <type_traits>
#include <utility>

namespace convoy::testing {

/// Stands in for one of the driver's functions while it lives.
template <class Function> class Replaced {
public:
    Replaced(Function& slot, std::type_identity_t<Function> other) : slot_(slot), real_(std::exchange(slot, other)) {}
    ~Replaced() { slot_ = real_; }
    Replaced(const Replaced&) = delete;
    Replaced& operator=(const Replaced&) = delete;

private:
    Function& slot_;
    Function real_;
};

} // namespace convoy::testing
