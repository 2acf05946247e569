#include "cpu/gemm/weight_gradient.hpp"

namespace convoy::cpu {

using namespace portable;

WeightGradient::WeightGradient(const Problem& problem, std::size_t images, std::optional<std::size_t> weight_index,
                               std::optional<std::size_t> bias_index, std::int32_t groups,
                               const ThreadBudget& thread_budget)
    : backward_(problem), weight_index_(weight_index), bias_index_(bias_index),
      output_(size_of_image(problem.inputs[0].shape)), sums_bias_(backward_.wants(bias_index)),
      ones_(sums_bias_ ? output_.channels : 0, 1.0F), block_pixels_(Conv2dBackward::gradient_block(output_.pixels())) {
    if (weight_index && backward_.wants(weight_index)) {
        const ImageSize weight = size_of_image(problem.inputs[*weight_index].shape);
        group_inputs_ = weight.channels;
        group_filters_ = weight.images / groups;
        kernel_columns_ = weight.width;
        weight_terms_ = std::int64_t{weight.channels} * weight.height * weight.width;
        for (std::int32_t image = 0, channel = 0; image < static_cast<std::int32_t>(images); ++image) {
            const std::int32_t channels = size_of_image(problem.inputs[Backward::input_index(image)].shape).channels;
            for (std::int32_t done = 0; done < channels;) {
                const std::int32_t in_group = is_depthwise() ? channels : group_inputs_ - channel % group_inputs_;
                const std::int32_t count = std::min({channels - done, in_group, most_piece_channels});
                for (std::int32_t tap = 0; tap < weight.height * weight.width; ++tap) {
                    pieces_.push_back({tap, image, channel, done, count});
                }
                done += count;
                channel += count;
            }
        }
    }
    if (slot_floats() > 0) {
        // A round's sums should stay in the caches, and still give every thread several tasks.
        constexpr std::int64_t round_floats = 1 << 18;
        const std::int64_t for_threads = divide_up<std::int64_t>(4 * thread_budget.size(), std::ssize(pieces_) + 1);
        blocks_ = divide_up(output_.pixels(), block_pixels_);
        blocks_at_once_ = std::min(blocks_, std::max(round_floats / slot_floats(), for_threads));
    }
}

void WeightGradient::sum_block(const GradientPlan::Job& job, const Patches& patches, std::size_t piece,
                               std::int64_t block, float* slot) const {
    std::array<const float*, simd::product_pixels> values, gradients;
    simd::ProductWork work{.values = values.data(), .gradients = gradients.data(), .terms = 1};
    const bool is_bias = piece == pieces_.size();
    std::int64_t term = weight_terms_;
    if (is_bias) {
        work.filters = output_.channels;
        values.fill(ones_.data());
    } else {
        const Piece& part = pieces_[piece];
        term = std::int64_t{part.tap} * group_inputs_ + part.first_channel % group_inputs_;
        work.first_filter = part.first_channel / group_inputs_ * group_filters_;
        work.terms = is_depthwise() ? 1 : part.channels;
        work.filters = is_depthwise() ? part.channels : group_filters_;
    }
    work.sums = {slot + term * output_.channels + work.first_filter, output_.channels};
    for (std::int32_t row = 0; row < work.terms; ++row) {
        std::fill_n(work.sums[row], work.filters, 0.0F);
    }

    const simd::DeformKernels& kernels = *simd::kernels()->deform;
    const std::int64_t block_end = std::min((block + 1) * block_pixels_, output_.pixels());
    for (std::int64_t first = block * block_pixels_; first < block_end; first += simd::product_pixels) {
        const std::int64_t end = std::min(first + simd::product_pixels, block_end);
        work.pixels = 0;
        for_each_stretch(output_, first, end, [&](Pixel start, std::int32_t count) {
            const simd::Strip strip = job.gradient.strip(start);
            for (std::int32_t pixel = 0; pixel < count; ++pixel) {
                gradients[work.pixels++] = strip[pixel];
            }
        });
        if (!is_bias) {
            patches.find(job, piece, first, end, values.data());
        }
        is_bias || is_depthwise() ? kernels.add_own_products(work) : kernels.add_products(work);
    }
}

void WeightGradient::store(const GradientPlan::Job& job, float* total) const {
    const ImageView weight = backward_.gradient_of(weight_index_, job.arguments);
    const Worker::Share share = job.worker.share_of(weight_terms_ > 0 ? output_.channels : 0);
    with_storage_type(weight.dtype, [&](auto type) {
        using Stored = decltype(type);
        // A few filters at a time, so that both sides are walked a cache line at a time.
        for (std::int64_t band = share.first; band < share.end; band += simd::cache_line_floats) {
            const std::int64_t band_end = std::min(band + simd::cache_line_floats, share.end);
            for (std::int32_t input = 0; input < group_inputs_; ++input) {
                for (std::int32_t tap = 0; tap < weight_terms_ / group_inputs_; ++tap) {
                    const float* sums = total + (std::int64_t{tap} * group_inputs_ + input) * output_.channels;
                    Stored* target = static_cast<Stored*>(weight.data) +
                                     weight.offset({0, tap / kernel_columns_, tap % kernel_columns_}, input);
                    for (std::int64_t filter = band; filter < band_end; ++filter) {
                        target[filter * weight.image_stride] = narrow<Stored>(sums[filter]);
                    }
                }
            }
        }
    });
    const ImageView bias = backward_.gradient_of(bias_index_, job.arguments);
    for (std::int32_t filter = 0; sums_bias_ && job.worker.index == 0 && filter < output_.channels; ++filter) {
        portable::store(bias.data, bias.dtype, bias.offset({0, 0, 0}, filter),
                        total[weight_terms_ * output_.channels + filter]);
    }
}

void WeightGradient::run(const GradientPlan::Steps& steps, const Patches& patches) const {
    if (blocks_ == 0) {
        return;
    }
    const simd::Strip slots{scratch_at<float>(steps.arguments(), scratch_offset_), slot_floats()};
    const std::int64_t tasks = std::ssize(pieces_) + (sums_bias_ ? 1 : 0);
    for (std::int64_t first_block = 0; first_block < blocks_; first_block += blocks_at_once_) {
        const std::int64_t blocks = std::min(blocks_at_once_, blocks_ - first_block);
        steps.share_out(blocks * tasks, [&](std::int64_t index, const GradientPlan::Job& job) {
            sum_block(job, patches, index % tasks, first_block + index / tasks, slots[1 + index / tasks]);
        });
        steps.run([&](const GradientPlan::Job& job) {
            const auto [first, end] = job.worker.share_of(slot_floats());
            const simd::Strip total{slots[0] + first, 0};
            if (first_block == 0) {
                std::fill_n(total.data, end - first, 0.0F);
            }
            for (std::int64_t block = 1; block <= blocks && first < end; ++block) {
                simd::kernels()->map(
                    {.target = total, .size = {1, end - first}, .a = {total}, .b = {{slots[block] + first, 0}}});
            }
        });
    }
    steps.run([&](const GradientPlan::Job& job) { store(job, slots[0]); });
}

} // namespace convoy::cpu
