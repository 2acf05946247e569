#include "vision/results/candidate_lists.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/functions.hpp>
#include <convoy/ops/reduce.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace convoy::net {
namespace {

void require_probability(float score) {
    constexpr float rounding = 1e-5F;
    if (score < -rounding || score > 1 + rounding) {
        fail(ErrorKind::bad_file, "the model gave a score of ", score,
             ", outside 0 to 1, so its output is not what its decoder reads. For an ONNX model, name another with "
             "--decoder, or none to get the tensors");
    }
}

/// The values of a contiguous tensor of the block, from a download of the block.
HostTensor part_of(const HostTensor& block, const Tensor& part) {
    HostTensor values(part.dtype(), part.shape());
    std::copy_n(static_cast<const std::byte*>(block.data()) + part.byte_offset(), part.desc().span_bytes(),
                static_cast<std::byte*>(values.data()));
    return values;
}

} // namespace

CandidateLists::CandidateLists(Device& device, const Form& form)
    : form_(form), thresholds_(form.images, form.threshold),
      thresholds_on_device_(device.upload({{form.images}, thresholds_})) {}

void CandidateLists::record() {
    const auto [images, lists, extra_fields, dtype, threshold] = form_;
    const std::int64_t fields = candidate_fields + extra_fields;
    Device& device = thresholds_on_device_.device();
    const std::vector<Tensor> unbounded = unbounded_scores();

    // The lengths and each extreme get a part of this size, which keeps all parts aligned.
    const TensorDesc counts_desc = TensorDesc::contiguous(DType::int64, {lists, images});
    const std::int64_t part_bytes = (counts_desc.span_bytes() / scratch_alignment + 1) * scratch_alignment;
    const std::int64_t rows_offset = (1 + 2 * std::ssize(unbounded)) * part_bytes;
    const TensorDesc rows_desc = TensorDesc::contiguous(dtype, {capacity_, lists, images, fields});
    const std::shared_ptr<Buffer> block =
        device.zeros(TensorDesc::contiguous(DType::uint8, {rows_offset + rows_desc.span_bytes()})).buffer();

    const Tensor counts(block, counts_desc);
    const TensorDesc one_list{dtype, {images, capacity_, fields}, {fields, lists * images * fields, 1}};
    std::vector<Call> calls, extremes;
    for (std::int64_t list = 0; list < lists; ++list) {
        const Tensor own(block, one_list, rows_offset + list * images * fields * size_of(dtype));
        std::ranges::move(calls_for(list, own, counts.slice(0, list, 1).reshaped({images})), std::back_inserter(calls));
    }
    for (const Tensor& scores : unbounded) {
        for (const ReduceKind kind : {ReduceKind::minimum, ReduceKind::maximum}) {
            const Tensor extreme(block, TensorDesc::contiguous(scores.dtype(), {images, 1, 1}),
                                 (1 + std::ssize(extremes)) * part_bytes);
            extremes.push_back(prepare(Reduce({kind, {1, 2}}), {scores}, {extreme}));
        }
    }
    Tensor rows(block, rows_desc, rows_offset);
    decoding_ = device.record(std::move(calls));
    rows_ = std::move(rows);
    extremes_ = std::move(extremes);
}

void CandidateLists::start(Stream& stream, std::span<const std::int64_t> images) {
    std::vector<float> thresholds(form_.images, std::numeric_limits<float>::infinity());
    for (const std::int64_t image : images) {
        require(image >= 0 && image < form_.images, "the outputs have no image ", image);
        thresholds[image] = form_.threshold;
    }
    if (thresholds != thresholds_) {
        stream.write_span(thresholds_on_device_, thresholds.data());
        thresholds_ = std::move(thresholds);
    }
    stream.replay(*decoding_);
}

HostTensor CandidateLists::download(Stream& stream, std::int64_t rows) const {
    for (const Call& call : extremes_) {
        stream.enqueue(call);
    }
    const std::int64_t bytes = rows_.byte_offset() + rows_.slice(0, 0, rows).desc().span_bytes();
    return stream.read({rows_.buffer(), TensorDesc::contiguous(DType::uint8, {bytes})});
}

std::vector<CandidateRows> CandidateLists::collect(Stream& stream, std::span<const std::int64_t> images) {
    constexpr std::int64_t spare_rows = 32;
    const std::int64_t guess = std::min(recent_rows_ + recent_rows_ / 4 + spare_rows, rows_.shape()[0]);
    HostTensor block = download(stream, guess);
    std::vector<std::int64_t> counts(form_.lists * form_.images);
    std::copy_n(static_cast<const std::int64_t*>(block.data()), counts.size(), counts.begin());
    const std::int64_t most = counts.empty() ? 0 : std::ranges::max(counts);
    recent_rows_ = std::max(most, recent_rows_ - recent_rows_ / 16);
    if (most > rows_.shape()[0]) {
        capacity_ = most + most / 2;
        record();
        stream.replay(*decoding_);
    }
    if (most > guess) {
        block = download(stream, most);
    }
    const HostTensor rows = part_of(block, rows_.slice(0, 0, most)).converted(DType::float32);

    const std::int64_t fields = rows_.shape()[3], all_lists = std::ssize(counts);
    const float* const first_row = rows.floats().data();
    std::vector<CandidateRows> found;
    for (const std::int64_t image : images) {
        CandidateRows& own = found.emplace_back();
        for (std::int64_t list = image; list < all_lists; list += form_.images) {
            const bool is_bounded = holds_probabilities(list / form_.images);
            own.reserve(own.size() + counts[list] * fields);
            for (std::int64_t index = 0; index < counts[list]; ++index) {
                const float* row = first_row + (index * all_lists + list) * fields;
                if (is_bounded) {
                    require_probability(row[1]);
                }
                if (std::isfinite(row[4] - row[2]) && std::isfinite(row[5] - row[3])) {
                    own.insert(own.end(), row, row + fields);
                }
            }
        }
    }
    // Candidates alone would not show a negative score, or two wrong factors with a product in range.
    for (const Call& call : extremes_) {
        const HostTensor extremes = part_of(block, call.arguments.outputs[0]);
        for (const std::int64_t image : images) {
            require_probability(static_cast<float>(extremes.get(image)));
        }
    }
    return found;
}

} // namespace convoy::net
