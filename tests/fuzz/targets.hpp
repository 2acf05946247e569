#pragma once

#include <string_view>

namespace convoy::fuzz {

/// A parser, as a function of one file's bytes.
struct Target {
    std::string_view name;
    void (*parse)(std::string_view bytes);

    /// Returns if the parser accepts the bytes, or refuses them with an `Error` of one printable line. Any other
    /// outcome is thrown. It runs from the repository's root.
    void check(std::string_view bytes) const;
};

/// Throws `Error` for an unknown name.
const Target& target_named(std::string_view name);

} // namespace convoy::fuzz
