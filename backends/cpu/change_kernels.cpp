#include "cpu/change_kernels.hpp"

#include "common/recipes.hpp"
#include "cpu/general_plans.hpp"
#include "cpu/team.hpp"

#include <convoy/ops/detect_changes.hpp>

#include <algorithm>
#include <array>

namespace convoy::cpu {
namespace {

using namespace portable;

class DetectChangesPlan final : public Plan {
public:
    DetectChangesPlan(Device& device, const Problem& problem)
        : Plan(device, problem),
          growth_(problem.as<DetectChanges>().growth(problem.inputs), problem.inputs[0].shape[3]),
          size_(size_of_image(problem.outputs[0].shape)), in_double_(needs_double(problem)) {
        keep_constants(problem);
        reserve_scratch(mask_desc(problem.outputs[0].shape).span_bytes());
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const ElementwiseFormula frame{.a = view_of(input(arguments, 0))};
        for (std::int32_t image = 0; arguments.changes && image < size_.images; ++image) {
            (this->*(in_double_ ? &DetectChangesPlan::run<double> : &DetectChangesPlan::run<float>))(
                frame, view_of(arguments.outputs[0]), *arguments.changes, scratch_at<std::uint32_t>(arguments, 0),
                image);
        }
    }

private:
    template <class Real>
    void run(const ElementwiseFormula& frame, const ImageView& published, const Changes& changes,
             std::uint32_t* differing, std::int32_t image) const {
        const float threshold = changes.threshold.data<float>()[image];
        const std::int32_t words = size_.mask_words();
#pragma omp parallel for
        for (std::int32_t row = 0; row < size_.height; ++row) {
            std::uint32_t* bits = differing + std::int64_t{row} * words;
            std::fill_n(bits, words, 0);
            for (std::int32_t column = 0; column < size_.width; ++column) {
                if (pixel_moved<Real>(frame, published, {image, row, column}, size_.channels, threshold)) {
                    bits[column / 32] |= 1U << (column % 32);
                }
            }
        }
#pragma omp parallel for
        for (std::int32_t row = 0; row < size_.height; ++row) {
            std::uint32_t* marks =
                changes.output.data<std::uint32_t>() + (std::int64_t{image} * size_.height + row) * words;
            std::fill_n(marks, words, 0);
            growth_.add_reached(differing, row, marks);
            count_recomputed(changes, image, count_marked(marks, words));
            for_each_column(marks, words, [&](std::int32_t column) {
                store_pixel<Real>(frame, published, {image, row, column}, size_.channels);
            });
        }
    }

    MaskGrowth growth_;
    ImageSize size_;
    bool in_double_;
};

class RmsThresholdPlan final : public Plan {
public:
    RmsThresholdPlan(Device& device, const Problem& problem) : Plan(device, problem), recipe_(problem) {
        keep_constants(problem);
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const RmsFormula formula = recipe_.bind({*this, arguments}, arguments);
        std::array<RmsFormula::Partial, RmsFormula::partial_sums> partials{};
        for (std::int32_t image = 0; image < formula.size.images; ++image) {
            run_on_team(RmsFormula::partial_sums, RmsFormula::samples * sample_cost, [&](const Worker& worker) {
                add_samples(formula, image, worker.share_of(RmsFormula::partial_sums), partials.data());
            });
            formula.finish(image, partials.data());
        }
    }

private:
    static constexpr double sample_cost = 100; ///< Nearly every one misses the caches.

    /// A place in an image, or a distance in NHWC order.
    struct Place {
        std::int64_t channel, column, row;
    };

    /// Gives some of `RmsFormula::partial`'s sums. It steps from sample to sample without dividing, and requests a
    /// round of them before it reads any.
    static void add_samples(const RmsFormula& formula, std::int32_t image, Worker::Share share,
                            RmsFormula::Partial* partials) {
        const auto [images, channels, height, width] = formula.size;
        const ImageView& view = formula.input;
        const auto place_of = [&size = formula.size](std::int64_t element) {
            const std::int64_t pixel = element / size.channels;
            return Place{element % size.channels, pixel % size.width, pixel / size.width % size.height};
        };
        const auto add_wrapping = [](std::int64_t& digit, std::int64_t added, std::int64_t base) {
            const std::int64_t carry = digit + added >= base ? 1 : 0;
            digit += added - carry * base;
            return carry;
        };
        const Place step = place_of(formula.sample_step);
        std::fill(partials + share.first, partials + share.end, RmsFormula::Partial{});
        std::array<std::int64_t, RmsFormula::partial_sums> offsets{};
        for (std::int64_t round = 0; round < RmsFormula::samples; round += RmsFormula::partial_sums) {
            Place place = place_of((round + share.first) * formula.sample_step);
            for (std::int64_t index = share.first; index < share.end; ++index) {
                offsets[index] =
                    view.offset({image, static_cast<std::int32_t>(place.row), static_cast<std::int32_t>(place.column)},
                                place.channel);
                __builtin_prefetch(static_cast<const std::byte*>(view.data) + offsets[index] * size_of(view.dtype));
                const std::int64_t next_pixel = add_wrapping(place.channel, step.channel, channels);
                const std::int64_t next_row = add_wrapping(place.column, step.column + next_pixel, width);
                add_wrapping(place.row, step.row + next_row, height);
            }
            for (std::int64_t index = share.first; index < share.end; ++index) {
                const auto value = load<double>(view.data, view.dtype, offsets[index]);
                if (std::isfinite(value)) {
                    partials[index].squares += value * value;
                    ++partials[index].finite;
                }
            }
        }
    }

    RmsRecipe recipe_;
};

} // namespace

Offer offer_detect_changes(Device& device, const Problem& problem) {
    if (!problem.options.sparse) {
        return PixelPlan<ElementwiseRecipe>::offer(device, problem);
    }
    return std::make_shared<DetectChangesPlan>(device, problem);
}

Offer offer_rms_threshold(Device& device, const Problem& problem) {
    return std::make_shared<RmsThresholdPlan>(device, problem);
}

} // namespace convoy::cpu
