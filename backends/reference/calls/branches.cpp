#include "reference/calls/branches.hpp"

#include <algorithm>

namespace convoy::portable {
namespace {

using Dependencies = std::vector<std::vector<std::size_t>>;

/// Among the calls that are not taken, from its last call to its first.
std::vector<std::size_t> longest_chain(const Dependencies& dependencies, const std::vector<bool>& is_taken) {
    std::vector<std::size_t> lengths(dependencies.size()), previous(lengths), chain;
    for (std::size_t call = 0; call < lengths.size(); ++call) {
        if (is_taken[call]) {
            continue;
        }
        lengths[call] = 1;
        for (const std::size_t earlier : dependencies[call]) {
            if (lengths[earlier] >= lengths[call]) {
                lengths[call] = lengths[earlier] + 1;
                previous[call] = earlier;
            }
        }
    }
    const auto last = std::ranges::max_element(lengths);
    for (std::size_t call = last - lengths.begin(); last != lengths.end() && chain.size() < *last;
         call = previous[call]) {
        chain.push_back(call);
    }
    return chain;
}

} // namespace

std::vector<BranchPlace> place_in_branches(const Dependencies& dependencies, std::size_t most_branches) {
    std::vector<BranchPlace> places(dependencies.size());
    std::vector<bool> is_taken(places.size());
    for (std::size_t branch = 0; branch < most_branches; ++branch) {
        for (const std::size_t call : longest_chain(dependencies, is_taken)) {
            is_taken[call] = true;
            places[call].branch = branch;
        }
    }

    // A call's turn is the number of those that run one after another before it.
    std::vector<std::size_t> turns(places.size()), next_turns(most_branches);
    std::vector<int> calls_in_turn(places.size());
    for (std::size_t call = 0; call < places.size(); ++call) {
        BranchPlace& place = places[call];
        turns[call] = next_turns[place.branch];
        for (const std::size_t earlier : dependencies[call]) {
            if (places[earlier].branch != place.branch) {
                place.awaited.push_back(earlier);
                turns[call] = std::max(turns[call], turns[earlier] + 1);
            }
        }
        next_turns[place.branch] = turns[call] + 1;
        ++calls_in_turn[turns[call]];
    }
    for (std::size_t call = 0; call < places.size(); ++call) {
        places[call].calls_at_once = calls_in_turn[turns[call]];
    }
    return places;
}

} // namespace convoy::portable
