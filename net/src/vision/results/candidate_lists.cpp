#include "vision/results/candidate_lists.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace convoy::net {

CandidateLists::CandidateLists(Device& device, const Form& form)
    : form_(form), thresholds_(form.images, form.threshold),
      thresholds_on_device_(device.upload({{form.images}, thresholds_})),
      counts_(device.empty(TensorDesc::contiguous(DType::int64, {form.lists, form.images}))) {}

void CandidateLists::require_probability(float score) {
    constexpr float rounding = 1e-5F;
    if (score < -rounding || score > 1 + rounding) {
        fail(ErrorKind::bad_file, "the model gave a score of ", score,
             ", outside 0 to 1, so its output is not what its decoder reads. For an ONNX model, name another with "
             "--decoder, or none to get the tensors");
    }
}

void CandidateLists::record() {
    const auto [images, lists, extra_fields, dtype, threshold] = form_;
    const std::int64_t fields = candidate_fields + extra_fields;
    Device& device = counts_.device();
    const Tensor rows = device.zeros(TensorDesc::contiguous(dtype, {capacity_, lists, images, fields}));
    const TensorDesc one_list{dtype, {images, capacity_, fields}, {fields, lists * images * fields, 1}};
    std::vector<Call> calls;
    for (std::int64_t list = 0; list < lists; ++list) {
        const Tensor own(rows.buffer(), one_list, list * images * fields * size_of(dtype));
        std::ranges::move(calls_for(list, own, counts_.slice(0, list, 1).reshaped({images})),
                          std::back_inserter(calls));
    }
    decoding_ = device.record(std::move(calls));
    rows_ = rows;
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

std::vector<CandidateRows> CandidateLists::collect(Stream& stream, std::span<const std::int64_t> images) {
    const HostTensor counted = stream.read(counts_);
    const std::span counts(static_cast<const std::int64_t*>(counted.data()), counted.elements());
    const std::int64_t most = counts.empty() ? 0 : std::ranges::max(counts);
    if (most > rows_.shape()[0]) {
        capacity_ = most + most / 2;
        record();
        stream.replay(*decoding_);
    }
    const HostTensor rows = stream.read(rows_.slice(0, 0, most)).converted(DType::float32);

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
    return found;
}

} // namespace convoy::net
