#pragma once

#include <algorithm>
#include <array>
#include <string>

namespace convoy::net {

/// Of a layer that Convoy adds, which another device or release may do without.
inline bool is_made_up(const std::string& name) {
    return std::ranges::any_of(std::array{"#", "/copy", "/part"},
                               [&](const char* mark) { return name.find(mark) != std::string::npos; });
}

} // namespace convoy::net
