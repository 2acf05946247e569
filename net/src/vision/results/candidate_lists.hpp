#pragma once

#include "vision/results/candidates.hpp"

namespace convoy::net {

/// Lists of candidates that calls fill on the device. It makes them longer when they overflow.
///
/// One block of memory holds the lists' lengths, the extremes of unbounded scores, and the rows. So one transfer brings
/// all three to the host, unless a frame has far more candidates than those before it.
class CandidateLists : public CandidateSource {
public:
    void start(Stream& stream, std::span<const std::int64_t> images) override;
    std::vector<CandidateRows> collect(Stream& stream, std::span<const std::int64_t> images) override;

protected:
    struct Form {
        std::int64_t images = 0;
        std::int64_t lists = 1; ///< For each image.
        std::int64_t extra_fields = 0;
        DType dtype = DType::float32;
        float threshold = 0;
    };

    /// The derived class's constructor ends with `record`.
    CandidateLists(Device& device, const Form& form);
    void record();

    /// Float32 [images], and infinite for those that are not asked for.
    const Tensor& thresholds() const { return thresholds_on_device_; }

private:
    /// The calls that fill one list of every image. `rows` and `counts` are as the outputs of `DecodeBoxes`.
    virtual std::vector<Call> calls_for(std::size_t list, const Tensor& rows, const Tensor& counts) = 0;
    virtual bool holds_probabilities(std::size_t /*list*/) const { return true; }
    /// Each is [images, A, B], and holds scores that the graph does not keep between 0 and 1.
    virtual std::vector<Tensor> unbounded_scores() const { return {}; }

    /// The block, up to the end of so many rows of every list.
    HostTensor download(Stream& stream, std::int64_t rows) const;

    Form form_;
    std::int64_t capacity_ = 256;
    std::vector<float> thresholds_;
    Tensor thresholds_on_device_;
    std::int64_t recent_rows_ = 0; ///< The longest list's length in recent frames. Older ones fade.
    /// [capacity, lists, images, fields], so that the rows in use come first. It ends the block, which starts with the
    /// lengths, int64 [lists, images].
    Tensor rows_;
    std::vector<Call> extremes_; ///< Each finds the least or the greatest score in every image.
    std::shared_ptr<const Recording> decoding_;
};

} // namespace convoy::net
