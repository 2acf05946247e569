#include "vision/results/finder.hpp"

#include "runtime/execution/pass.hpp"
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

std::int64_t images_in(const Model& model, const std::vector<Tensor>& tensors, const GridHead* head) {
    return tensors[head != nullptr ? head->levels[0].classes.tap : model.heads[0].output].shape()[0];
}

const GridHead* head_of(const Blueprint& blueprint) { return blueprint.grid_head ? &*blueprint.grid_head : nullptr; }

std::unique_ptr<CandidateSource> candidates_in(const Blueprint& blueprint, const std::vector<Tensor>& tensors,
                                               const DetectionOptions& options) {
    const float threshold = settled(blueprint.model, options).threshold;
    return blueprint.grid_head ? candidates_in_cells(*blueprint.grid_head, tensors, threshold, blueprint.plan_options())
                               : candidates_in_outputs(blueprint.model, tensors, threshold);
}

std::unique_ptr<CandidateSource> candidates_in(const RunnerAccess& runner, const DetectionOptions& options) {
    const Blueprint& blueprint = runner.blueprint();
    const auto of = [&](std::int64_t stream) { return candidates_in(blueprint, runner.tensors(stream), options); };
    if (!runner.has_lanes()) {
        return of(all_streams);
    }
    std::vector<std::unique_ptr<CandidateSource>> streams;
    while (std::ssize(streams) < runner.streams()) {
        streams.push_back(of(std::ssize(streams)));
    }
    return candidates_by_stream(std::move(streams), images_in(blueprint.model, runner.tensors(0), head_of(blueprint)));
}

} // namespace

Finder::Finder(const Model& model, const std::vector<Tensor>& outputs, const DetectionOptions& options)
    : Finder(model, outputs, options, nullptr,
             candidates_in_outputs(model, outputs, settled(model, options).threshold)) {}

Finder::Finder(const RunnerAccess& runner, const DetectionOptions& options)
    : Finder(runner.blueprint().model, runner.tensors(all_streams), options, head_of(runner.blueprint()),
             candidates_in(runner, options)) {}

Finder::Finder(const Blueprint& blueprint, const std::vector<Tensor>& tensors, const DetectionOptions& options)
    : Finder(blueprint.model, tensors, options, head_of(blueprint), candidates_in(blueprint, tensors, options)) {}

Finder::Finder(const Model& model, const std::vector<Tensor>& tensors, const DetectionOptions& options,
               const GridHead* head, std::unique_ptr<CandidateSource> candidates)
    : objects_(
          std::make_shared<ObjectFinder>(model, head != nullptr ? outputs_among(tensors, *head) : tensors, options)),
      candidates_(std::move(candidates)), images_(images_in(model, tensors, head)) {
    if (const Tensor& prototypes = objects_->prototypes()) {
        masks_.emplace(prototypes, model.input);
        prototype_copies_.emplace(prototypes, model.input);
    }
}

Objects Finder::objects_now(Stream& stream, std::span<const std::int64_t> images) {
    return objects_->find(
        images, candidates_->collect(stream, images),
        [&](std::span<const MaskReader::Request> requests) { masks_.value().read(stream, requests); });
}

std::shared_ptr<PendingObjects> Finder::collect(Stream& stream, std::span<const std::int64_t> images, When when) {
    // On a synchronous device, masks that are read later would only take cores from the next frame.
    if (when == When::now || (masks_ && stream.device().is_synchronous())) {
        return std::make_shared<PendingObjects>(objects_now(stream, images));
    }
    // The wait for the candidates is also the wait for this copy.
    const std::shared_ptr<PrototypeCopies::Copy> copy = prototype_copies_ ? prototype_copies_->take(stream) : nullptr;
    std::vector<CandidateRows> rows = candidates_->collect(stream, images);
    return std::make_shared<PendingObjects>(Detector::Suppression([objects = objects_, copy, rows = std::move(rows),
                                                                   own = std::vector(images.begin(), images.end())] {
        return objects->find(own, rows, [&](std::span<const MaskReader::Request> requests) { copy->read(requests); });
    }));
}

} // namespace convoy::net
