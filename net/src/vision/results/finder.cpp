#include "vision/results/finder.hpp"

#include "runtime/pass.hpp"
#include "vision/head/cell_candidates.hpp"

namespace convoy::net {
namespace {

/// The list of boxes is left unset.
std::vector<Tensor> outputs_among(const std::vector<Tensor>& taps, const GridHead& head) {
    std::vector<Tensor> outputs;
    for (const std::optional<std::size_t>& tap : head.output_taps) {
        outputs.push_back(tap ? taps[*tap] : Tensor());
    }
    return outputs;
}

} // namespace

Finder::Finder(const Model& model, const std::vector<Tensor>& outputs, const DetectionOptions& options)
    : Finder(model, outputs, options, nullptr, {}) {}

Finder::Finder(const Model& model, const RunnerAccess& runner, const DetectionOptions& options)
    : Finder(model, runner.tensors(all_streams), options, runner.grid_head(), runner.plan_options()) {}

Finder::Finder(const Model& model, const std::vector<Tensor>& tensors, const DetectionOptions& options,
               const GridHead* head, const PlanOptions& plan)
    : objects_(model, head != nullptr ? outputs_among(tensors, *head) : tensors, options),
      candidates_(head != nullptr ? candidates_in_cells(*head, tensors, settled(model, options).threshold, plan)
                                  : candidates_in_outputs(model, tensors, settled(model, options).threshold)),
      images_(tensors[head != nullptr ? head->levels[0].classes.tap : model.heads[0].output].shape()[0]) {}

} // namespace convoy::net
