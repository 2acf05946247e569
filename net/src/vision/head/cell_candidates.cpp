#include "vision/head/cell_candidates.hpp"

#include "vision/results/candidate_lists.hpp"

#include <convoy/core/speed.hpp>
#include <convoy/ops/functions.hpp>

#include <cmath>

namespace convoy::net {
namespace {

/// About so much of a grid lies around the cells that pass, in a busy street.
constexpr double usual_share = 0.08;

class CellCandidates final : public CandidateLists {
public:
    CellCandidates(const GridHead& head, std::span<const Tensor> taps, float threshold, const PlanOptions& options)
        : CandidateLists(taps[0].device(), {.images = taps[head.levels[0].classes.tap].shape()[0],
                                            .extra_fields = detail::DecodeCells(head.decoding).extra_fields(),
                                            .threshold = threshold}),
          device_(taps[0].device()), options_(options), decoding_(head.decoding),
          zeros_(device_.zeros(thresholds().desc())) {
        std::vector<Input> all_classes;
        std::vector<Tensor> masks;
        for (const GridHead::Level& level : head.levels) {
            const Tensor classes = add_branch(level.classes, taps, {});
            all_classes.emplace_back(classes);
            masks.push_back(device_.zeros(mask_desc(classes.shape())));
            inputs_.insert(inputs_.end(), {masks.back(), classes});
            for (const GridHead::Branch& branch : level.fields) {
                inputs_.emplace_back(add_branch(branch, taps, masks.back()));
            }
        }
        all_classes.emplace_back(thresholds());
        inputs_.emplace_back(thresholds());
        calls_.insert(calls_.begin(),
                      prepare(detail::SelectCells({decoding_.logits}), all_classes, masks, std::nullopt, options_));
        record();
    }

private:
    std::vector<Call> calls_for(std::size_t /*list*/, const Tensor& rows, const Tensor& counts) override {
        decoding_.capacity = rows.shape()[1];
        std::vector<Call> calls = calls_;
        calls.push_back(prepare(detail::DecodeCells(decoding_), inputs_, {rows, counts}, std::nullopt, options_));
        return calls;
    }

    /// A layer that runs sparse takes the cells that pass as the pixels of its input that changed.
    Tensor add_branch(const GridHead::Branch& branch, std::span<const Tensor> taps, const Tensor& mask) {
        Tensor image = taps[branch.tap];
        for (const auto& [options, weight, bias] : branch.layers) {
            const Conv2d conv(options, {.bias = bool(bias)});
            std::vector<Input> inputs = {image, weight};
            std::vector<TensorDesc> descs = {image.desc(), weight.desc()};
            if (bias) {
                inputs.emplace_back(bias);
                descs.push_back(bias.desc());
            }
            const Shape shape = conv.outputs(descs)[0].shape;
            image = device_.zeros(TensorDesc::channels_last(image.dtype(), shape, device_.pixel_alignment()));
            std::optional<Changes> changes;
            if (is_quicker_sparse(conv, descs)) {
                changes = {.inputs = {{0, mask}}, .output = device_.zeros(mask.desc()), .threshold = zeros_};
            }
            calls_.push_back(prepare(conv, inputs, {image}, changes, options_));
        }
        return image.slice(1, branch.first_channel, branch.channels);
    }

    bool is_quicker_sparse(const Conv2d& conv, Descs inputs) const {
        const Speed speed = device_.speed(conv, inputs, inputs[0].dtype, options_.allow_tf32);
        const double work = std::hypot(static_cast<double>(conv.flops(inputs)) / speed.flops_per_second,
                                       2 * static_cast<double>(inputs[0].span_bytes()) / speed.bytes_per_second);
        return speed.sparse_call_seconds + usual_share * speed.sparse_flops_slowdown * work < speed.call_seconds + work;
    }

    Device& device_;
    PlanOptions options_;
    detail::DecodeCellsOptions decoding_;
    Tensor zeros_;              ///< As thresholds, so that the layers publish every bit that differs.
    std::vector<Call> calls_;   ///< Those before the decoding.
    std::vector<Input> inputs_; ///< Of the decoding.
};

} // namespace

std::unique_ptr<CandidateSource> candidates_in_cells(const GridHead& head, std::span<const Tensor> taps,
                                                     float threshold, const PlanOptions& options) {
    return std::make_unique<CellCandidates>(head, taps, threshold, options);
}

} // namespace convoy::net
