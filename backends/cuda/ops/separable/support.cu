#include "cuda/general/general_kernels.cuh"
#include "cuda/ops/separable/separable_params.hpp"

namespace convoy::cuda {
namespace {

/// A task for each 4 bytes.
struct SeparablePacking {
    SeparableShape shape;
    SeparableWeights weights;
    std::uint32_t* packed;

    __device__ float rounded(const ImageView& weight, Pixel filter, std::int32_t channel) const {
        return rounded_to(shape.dtype, weight.at<float>(filter, channel));
    }

    /// Two adjacent channels of a 1x1 filter, with zeros past the ends.
    __device__ std::uint32_t pair_of(const ImageView& weight, std::int32_t filter, std::int32_t filters,
                                     std::int32_t channel, std::int32_t channels) const {
        std::uint16_t halves[2];
        for (int i = 0; i < 2; ++i) {
            const bool exists = filter < filters && channel + i < channels;
            const float value = exists ? weight.at<float>({filter, 0, 0}, channel + i) : 0;
            halves[i] = shape.dtype == DType::float16 ? narrow<Float16>(value).bits : narrow<BFloat16>(value).bits;
        }
        return bit_cast<std::uint32_t>(halves);
    }

    __device__ std::uint32_t slab_word(std::int32_t slab, std::int32_t word) const {
        if (word * 4 < shape.pairs_at()) {
            const int part = word % 4, lane = word / 4 % 32, step = word / 128;
            return pair_of(weights.expansion, slab * slab_channels + part % 2 * 8 + lane / 4, shape.hidden,
                           step * 16 + part / 2 * 8 + lane % 4 * 2, shape.channels);
        }
        word -= shape.pairs_at() / 4;
        const int channel = slab * slab_channels + word % 2 * 8 + word / 2 % 8, tap = word / 16 - 2;
        if (channel >= shape.hidden || (tap == -2 && !shape.expands)) {
            return 0;
        }
        return __float_as_uint(tap == -2 ? weights.expansion_bias.at<float>({0, 0, 0}, channel)
                               : tap == -1
                                   ? weights.depthwise_bias.at<float>({0, 0, 0}, channel)
                                   : rounded(weights.depthwise, {channel, tap / shape.taps, tap % shape.taps}, 0));
    }

    /// The filters are dealt so that a lane ends with 4 adjacent ones.
    __device__ std::uint32_t projection_word(std::int32_t word) const {
        const int part = word % 4, lane = word / 4 % 32, slab = word / 128 % shape.slabs();
        const int filter = word / 128 / shape.slabs() * 16 + lane / 8 * 4 + part / 2 * 2 + lane / 4 % 2;
        return pair_of(weights.projection, filter, shape.filters, slab * slab_channels + part % 2 * 8 + lane % 4 * 2,
                       shape.hidden);
    }

    template <class Real> __device__ void run(std::int64_t index) const {
        const auto word = static_cast<std::int32_t>(index);
        const std::int32_t slab_words = shape.slab_bytes() / 4, filter = word - shape.biases_at() / 4;
        if (word * 4 < shape.projection_at()) {
            packed[word] = slab_word(word / slab_words, word % slab_words);
        } else if (filter < 0) {
            packed[word] = projection_word(word - shape.projection_at() / 4);
        } else {
            packed[word] =
                __float_as_uint(filter < shape.filters ? weights.projection_bias.at<float>({0, 0, 0}, filter) : 0);
        }
    }
};

} // namespace

void pack_separable(const Launch& launch, const SeparableShape& shape, const SeparableWeights& weights, void* packed) {
    launch_tasks<float>(launch, SeparablePacking{shape, weights, static_cast<std::uint32_t*>(packed)},
                        shape.bytes() / 4);
}

} // namespace convoy::cuda
