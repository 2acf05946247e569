#pragma once

#include <convoy/convoy.h>
#include <convoy/core/op.hpp>

#include <memory>

namespace convoy::capi {

std::unique_ptr<Op> make_op(const convoy_op* description);

} // namespace convoy::capi
