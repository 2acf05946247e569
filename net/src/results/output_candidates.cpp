#include "results/candidates.hpp"

#include "box_lists.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/decode_boxes.hpp>
#include <convoy/ops/functions.hpp>
#include <convoy/ops/reduce.hpp>

#include <algorithm>
#include <limits>

namespace convoy::net {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr std::int64_t first_capacity = 256;

void require_probability(float score) {
    constexpr float rounding = 1e-5F;
    if (score < -rounding || score > 1 + rounding) {
        fail(ErrorKind::bad_file, "the model gave a score of ", score,
             ", outside 0 to 1, so its output is not what its decoder reads. For an ONNX model, name another with "
             "--decoder, or none to get the tensors");
    }
}

/// Darknet defines such a head's classes as any numbers.
bool is_unbounded(const Head& head) { return head.kind == HeadKind::region && !head.softmax; }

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
                        .capacity = capacity});
}

class OutputCandidates final : public CandidateSource {
public:
    OutputCandidates(const Model& model, std::vector<Tensor> outputs, float threshold);

    std::vector<CandidateRows> find(Stream& stream, std::span<const std::int64_t> images) override;

private:
    void record(std::int64_t capacity);
    void check_scores(Stream& stream, std::span<const std::int64_t> images) const;

    std::vector<Head> heads_;
    InputFormat format_;
    float threshold_;
    std::vector<Tensor> outputs_;

    std::vector<float> thresholds_; ///< As `thresholds_on_device_` has them: infinite for images not asked for.
    Tensor thresholds_on_device_;
    Tensor counts_;     ///< [heads, images]
    Tensor candidates_; ///< [capacity, heads, images, fields], so that the rows in use come first.
    std::shared_ptr<const Recording> decoding_;
    /// Each finds the least or the greatest score in every image of a list that the graph does not bound.
    std::vector<Call> extremes_;
};

OutputCandidates::OutputCandidates(const Model& model, std::vector<Tensor> outputs, float threshold)
    : heads_(model.heads), format_(model.input), threshold_(threshold), outputs_(std::move(outputs)) {
    for (const Head& head : heads_) {
        require(head.output < outputs_.size() && outputs_[head.output].desc().rank() > 0, "a head reads output ",
                head.output, ", which is not among the ", outputs_.size(), " given, or has no axes");
    }
    const Tensor& first = outputs_[heads_[0].output];
    const std::int64_t images = first.shape()[0];
    thresholds_.assign(images, threshold);
    thresholds_on_device_ = first.device().upload({{images}, thresholds_});
    counts_ = first.device().empty(TensorDesc::contiguous(DType::int64, {std::ssize(heads_), images}));
    record(first_capacity);
    // Candidates alone would not show a negative score, or two wrong factors with a product in range.
    for (const Head& head : heads_) {
        const Tensor list = tensor_of(head, outputs_);
        const DecodeBoxes decoding = decoding_of(head, format_, list.shape(), first_capacity);
        if (!decoding.reads_list() || head.has_bounded_scores || list.desc().elements() == 0) {
            continue;
        }
        const Tensor scores = list.slice(head.kind == HeadKind::yolov8 ? 1 : 2, box_fields,
                                         decoding.first_class() + head.classes - box_fields);
        for (const ReduceKind kind : {ReduceKind::minimum, ReduceKind::maximum}) {
            const Tensor extreme = list.device().empty(TensorDesc::contiguous(list.dtype(), {images, 1, 1}));
            extremes_.push_back(prepare(Reduce({kind, {1, 2}}), {scores}, {extreme}));
        }
    }
}

void OutputCandidates::check_scores(Stream& stream, std::span<const std::int64_t> images) const {
    for (const Call& call : extremes_) {
        stream.enqueue(call);
        const HostTensor extremes = stream.read(call.arguments.outputs[0]);
        for (const std::int64_t image : images) {
            require_probability(static_cast<float>(extremes.get(image)));
        }
    }
}

void OutputCandidates::record(std::int64_t capacity) {
    const std::int64_t fields = candidate_fields + heads_[0].extra_fields;
    Device& device = counts_.device();
    const std::int64_t heads = counts_.shape()[0], images = counts_.shape()[1];
    const DType dtype = outputs_[heads_[0].output].dtype() == DType::float64 ? DType::float64 : DType::float32;
    const Tensor candidates = device.zeros(TensorDesc::contiguous(dtype, {capacity, heads, images, fields}));
    const TensorDesc rows{dtype, {images, capacity, fields}, {fields, heads * images * fields, 1}};
    std::vector<Call> calls;
    for (std::int64_t index = 0; index < heads; ++index) {
        const Tensor output = tensor_of(heads_[index], outputs_);
        calls.push_back(prepare(decoding_of(heads_[index], format_, output.shape(), capacity),
                                {output, thresholds_on_device_},
                                {Tensor(candidates.buffer(), rows, index * images * fields * size_of(dtype)),
                                 counts_.slice(0, index, 1).reshaped({images})}));
    }
    decoding_ = device.record(std::move(calls));
    candidates_ = candidates;
}

std::vector<CandidateRows> OutputCandidates::find(Stream& stream, std::span<const std::int64_t> images) {
    const std::int64_t heads = counts_.shape()[0], all_images = counts_.shape()[1];
    std::vector<float> thresholds(all_images, infinity);
    for (const std::int64_t image : images) {
        require(image >= 0 && image < all_images, "the outputs have no image ", image);
        thresholds[image] = threshold_;
    }
    if (thresholds != thresholds_) {
        stream.write_span(thresholds_on_device_, thresholds.data());
        thresholds_ = std::move(thresholds);
    }

    check_scores(stream, images);
    stream.replay(*decoding_);
    const HostTensor counted = stream.read(counts_);
    const std::span counts(static_cast<const std::int64_t*>(counted.data()), counted.elements());
    const std::int64_t most = counts.empty() ? 0 : std::ranges::max(counts);
    if (most > candidates_.shape()[0]) {
        record(most + most / 2);
        stream.replay(*decoding_);
    }
    const HostTensor rows = stream.read(candidates_.slice(0, 0, most)).converted(DType::float32);

    const std::int64_t fields = candidates_.shape()[3];
    std::vector<CandidateRows> found;
    for (const std::int64_t image : images) {
        CandidateRows& own = found.emplace_back();
        for (std::int64_t list = image; list < heads * all_images; list += all_images) {
            for (std::int64_t index = 0; index < counts[list]; ++index) {
                const float* row = rows.floats().data() + (index * heads * all_images + list) * fields;
                if (!is_unbounded(heads_[list / all_images])) {
                    require_probability(row[1]);
                }
                own.insert(own.end(), row, row + fields);
            }
        }
    }
    return found;
}

} // namespace

std::unique_ptr<CandidateSource> candidates_in_outputs(const Model& model, std::vector<Tensor> outputs,
                                                       float threshold) {
    return std::make_unique<OutputCandidates>(model, std::move(outputs), threshold);
}

} // namespace convoy::net
