#pragma once

#include "ops/table/case.hpp"

namespace convoy::cases {

/// Random shapes and options for one op. The cases have no oracle, so only exact mode can judge them.
struct Geometries {
    std::string name;
    int count;
    /// Gives the op and its inputs. Throws an `Error` if the shapes that it drew do not fit together.
    std::function<Case(Random&)> draw;
    bool float32_only = false; ///< The vectorised kernel takes no other type.

    /// The case of that seed, or nothing if the op refuses its shapes.
    std::optional<Case> at(int seed) const;
};

std::vector<Geometries> all_geometries();

} // namespace convoy::cases
