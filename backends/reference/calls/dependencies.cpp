#include "reference/calls/dependencies.hpp"

#include "reference/calls/access.hpp"

#include <algorithm>

namespace convoy::portable {
namespace {

struct Accesses {
    explicit Accesses(const Arguments& arguments) {
        for (const auto& [tensor, writes] : used_tensors(arguments)) {
            tensors.emplace_back(tensor, writes);
        }
        if (arguments.scratch) {
            scratch.emplace_back(arguments.scratch, true);
        }
    }

    bool conflict_with(const Accesses& other) const {
        const auto meet = [](const std::vector<Access>& some, const std::vector<Access>& others) {
            return std::ranges::find_first_of(some, others, &Access::conflicts_with) != some.end();
        };
        return meet(tensors, other.tensors) || meet(scratch, other.tensors) || meet(tensors, other.scratch);
    }

    std::vector<Access> tensors, scratch;
};

} // namespace

std::vector<std::vector<std::size_t>> find_dependencies(std::span<const Call> calls) {
    std::vector<Accesses> accesses;
    std::vector<std::vector<std::size_t>> dependencies(calls.size());
    for (std::size_t call = 0; call < calls.size(); ++call) {
        accesses.emplace_back(calls[call].arguments);
        std::vector<bool> is_awaited(call);
        for (std::size_t earlier = call; earlier-- > 0;) {
            if (!is_awaited[earlier]) {
                if (!accesses[call].conflict_with(accesses[earlier])) {
                    continue;
                }
                dependencies[call].push_back(earlier);
            }
            for (const std::size_t indirect : dependencies[earlier]) {
                is_awaited[indirect] = true;
            }
        }
    }
    return dependencies;
}

} // namespace convoy::portable
