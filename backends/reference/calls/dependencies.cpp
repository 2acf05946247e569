#include "reference/calls/dependencies.hpp"

#include "reference/calls/access.hpp"

#include <algorithm>

namespace convoy::portable {
namespace {

std::vector<Access> accesses_of(const Arguments& arguments) {
    std::vector<Access> accesses;
    const auto add = [&](const std::vector<Tensor>& tensors, bool writes) {
        for (const Tensor& tensor : tensors) {
            if (tensor) {
                accesses.emplace_back(tensor, writes);
            }
        }
    };
    add(arguments.inputs, false);
    add(arguments.outputs, true);
    if (const std::optional<Changes>& changes = arguments.changes) {
        for (const InputMask& input : changes->inputs) {
            add({input.mask}, false);
        }
        add({changes->threshold}, false);
        add({changes->output, changes->recomputed}, true);
    }
    return accesses;
}

bool conflict(const std::vector<Access>& some, const std::vector<Access>& others) {
    return std::ranges::find_first_of(some, others, &Access::conflicts_with) != some.end();
}

} // namespace

std::vector<std::vector<std::size_t>> find_dependencies(std::span<const Call> calls) {
    std::vector<std::vector<Access>> accesses;
    std::vector<std::vector<std::size_t>> dependencies(calls.size());
    for (std::size_t call = 0; call < calls.size(); ++call) {
        accesses.push_back(accesses_of(calls[call].arguments));
        std::vector<bool> is_awaited(call);
        for (std::size_t earlier = call; earlier-- > 0;) {
            if (!is_awaited[earlier]) {
                if (!conflict(accesses[call], accesses[earlier])) {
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
