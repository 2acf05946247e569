#pragma once

#include <cstddef>
#include <vector>

namespace convoy::portable {

/// Where a call runs. A branch runs its calls in their order, beside the other branches.
struct BranchPlace {
    std::size_t branch = 0;
    std::vector<std::size_t> awaited; ///< Calls of other branches.
    /// How many would run at once with it, itself included, if all calls took the same time.
    int calls_at_once = 1;
};

/// Takes what `find_dependencies` gives. Each branch in turn gets the longest chain that is left. The first also
/// gets what is left in the end.
std::vector<BranchPlace> place_in_branches(const std::vector<std::vector<std::size_t>>& dependencies,
                                           std::size_t most_branches);

} // namespace convoy::portable
