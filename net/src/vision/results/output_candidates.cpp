#include "vision/box_lists.hpp"
#include "vision/results/candidate_lists.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/decode_boxes.hpp>
#include <convoy/ops/functions.hpp>

namespace convoy::net {
namespace {

/// In the layout of the head's kind.
Tensor tensor_of(const Head& head, const std::vector<Tensor>& outputs) {
    return head.transposed ? outputs[head.output].permuted({0, 2, 1}) : outputs[head.output];
}

DecodeBoxes decoding_of(const Head& head, const InputFormat& format, const Shape& shape, std::int64_t capacity) {
    const bool is_pyramid = head.kind == HeadKind::yolox && shape.size() == 3;
    return DecodeBoxes({.kind = head.kind,
                        .classes = head.classes,
                        .width = format.width,
                        .height = format.height,
                        .anchors = head.anchors,
                        .scale_xy = head.scale_xy,
                        .softmax = head.softmax,
                        .strides = is_pyramid ? pyramid_strides(format, shape[1]) : Shape(),
                        .capacity = capacity,
                        .best_class_only = head.best_class_only,
                        .extra_fields = head.extra_fields});
}

class OutputCandidates final : public CandidateLists {
public:
    OutputCandidates(const Model& model, std::vector<Tensor> outputs, float threshold);

private:
    static Form form_of(const Model& model, const Tensor& first, float threshold) {
        return {first.shape()[0], std::ssize(model.heads), model.heads[0].extra_fields,
                first.dtype() == DType::float64 ? DType::float64 : DType::float32, threshold};
    }

    std::vector<Call> calls_for(std::size_t list, const Tensor& rows, const Tensor& counts) override {
        const Tensor output = tensor_of(heads_[list], outputs_);
        return {prepare(decoding_of(heads_[list], format_, output.shape(), rows.shape()[1]), {output, thresholds()},
                        {rows, counts})};
    }
    /// Darknet defines a region's classes without softmax as any numbers.
    bool holds_probabilities(std::size_t list) const override {
        return heads_[list].kind != HeadKind::region || heads_[list].softmax;
    }
    std::vector<Tensor> unbounded_scores() const override;

    std::vector<Head> heads_;
    InputFormat format_;
    std::vector<Tensor> outputs_;
};

OutputCandidates::OutputCandidates(const Model& model, std::vector<Tensor> outputs, float threshold)
    : CandidateLists(outputs[model.heads[0].output].device(),
                     form_of(model, outputs[model.heads[0].output], threshold)),
      heads_(model.heads), format_(model.input), outputs_(std::move(outputs)) {
    record();
}

std::vector<Tensor> OutputCandidates::unbounded_scores() const {
    std::vector<Tensor> scores;
    for (const Head& head : heads_) {
        const Tensor list = tensor_of(head, outputs_);
        const DecodeBoxes decoding = decoding_of(head, format_, list.shape(), 1);
        if (decoding.reads_list() && !head.has_bounded_scores && list.desc().elements() > 0) {
            scores.push_back(list.slice(head.kind == HeadKind::yolov8 ? 1 : 2, box_fields,
                                        decoding.first_class() + head.classes - box_fields));
        }
    }
    return scores;
}

} // namespace

std::unique_ptr<CandidateSource> candidates_in_outputs(const Model& model, std::vector<Tensor> outputs,
                                                       float threshold) {
    for (const Head& head : model.heads) {
        require(head.output < outputs.size() && outputs[head.output].desc().rank() > 0, "a head reads output ",
                head.output, ", which is not among the ", outputs.size(), " given, or has no axes");
    }
    return std::make_unique<OutputCandidates>(model, std::move(outputs), threshold);
}

} // namespace convoy::net
