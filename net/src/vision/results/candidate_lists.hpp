#pragma once

#include "vision/results/candidates.hpp"

namespace convoy::net {

/// Lists of candidates that calls fill on the device. It makes them longer when they overflow, and reads the rows in
/// use.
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
    static void require_probability(float score);

private:
    /// The calls that fill one list of every image. `rows` and `counts` are as the outputs of `DecodeBoxes`.
    virtual std::vector<Call> calls_for(std::size_t list, const Tensor& rows, const Tensor& counts) = 0;
    virtual bool holds_probabilities(std::size_t /*list*/) const { return true; }

    Form form_;
    std::int64_t capacity_ = 256;
    std::vector<float> thresholds_;
    Tensor thresholds_on_device_;
    Tensor counts_; ///< [lists, images]
    Tensor rows_;   ///< [capacity, lists, images, fields], so that the rows in use come first.
    std::shared_ptr<const Recording> decoding_;
};

} // namespace convoy::net
