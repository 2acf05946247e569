#include "cpu/offers.hpp"

#include "cpu/runtime/workers.hpp"
#include "reference/changes/threshold_builder.hpp"

#include <array>

namespace convoy::cpu {
namespace {

using namespace portable;
using Partials = std::array<SampleSum, ThresholdFormula::partial_sums>;

/// A place in an image, or a distance in NHWC order.
struct Place {
    std::int64_t channel, column, row;
};

/// Steps from sample to sample without dividing, and requests a round of them before it reads any.
Partials add_samples(const ThresholdLayer& layer, std::int32_t image) {
    const auto [images, channels, height, width] = layer.size;
    const ImageView& view = layer.view;
    const auto add_wrapping = [](std::int64_t& digit, std::int64_t added, std::int64_t base) {
        const std::int64_t carry = digit + added >= base ? 1 : 0;
        digit += added - carry * base;
        return carry;
    };
    const std::int64_t pixel_step = layer.sample_step / channels;
    const Place step{layer.sample_step % channels, pixel_step % width, pixel_step / width % height};
    Place place{};
    Partials partials{};
    std::array<std::int64_t, ThresholdFormula::partial_sums> offsets{};
    for (int first = 0; first < ThresholdFormula::samples; first += ThresholdFormula::partial_sums) {
        for (std::int64_t& offset : offsets) {
            offset = view.offset({image, static_cast<std::int32_t>(place.row), static_cast<std::int32_t>(place.column)},
                                 place.channel);
            __builtin_prefetch(static_cast<const std::byte*>(view.data) + offset * size_of(view.dtype));
            const std::int64_t next_pixel = add_wrapping(place.channel, step.channel, channels);
            const std::int64_t next_row = add_wrapping(place.column, step.column + next_pixel, width);
            add_wrapping(place.row, step.row + next_row, height);
        }
        for (int index = 0; index < ThresholdFormula::partial_sums; ++index) {
            partials[index].add(load<double>(view.data, view.dtype, offsets[index]), first + index);
        }
    }
    return partials;
}

class ThresholdPlan final : public Plan {
public:
    ThresholdPlan(Device& device, const Problem& problem) : Plan(device, problem), builder_(problem) {
        keep_constants(problem);
        reserve_scratch(problem.inputs[1].elements() * std::int64_t{sizeof(Due)});
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const Inputs inputs(*this, arguments);
        const ThresholdFormula formula = ThresholdBuilder::bind(inputs, arguments);
        Due* due = scratch_at<Due>(arguments, 0);
        int due_count = 0;
        for (std::size_t index = 0; index < builder_.layer_count(); ++index) {
            const ThresholdLayer layer = builder_.layer(inputs, index);
            for (std::int32_t image = 0; image < layer.size.images; ++image) {
                if (formula.measures(layer, image)) {
                    due[due_count++] = {index, image};
                } else {
                    formula.finish(layer, image, nullptr);
                }
            }
        }
        const double operations = (due_count - 1) * sample_cost * ThresholdFormula::samples;
        run_in_parallel(thread_budget_.at_most(due_count), operations, [&](const Worker& worker) {
            // In turns, since the early layers are the large ones.
            for (int index = worker.index; index < due_count; index += worker.count) {
                const ThresholdLayer layer = builder_.layer(inputs, due[index].layer);
                formula.finish(layer, due[index].image, add_samples(layer, due[index].image).data());
            }
        });
    }

private:
    static constexpr double sample_cost = 100; ///< Nearly every one misses the caches.

    /// An image to measure.
    struct Due {
        std::size_t layer;
        std::int32_t image;
    };

    ThresholdBuilder builder_;
    ThreadBudget thread_budget_{device()};
};

} // namespace

Offer offer_update_thresholds(Device& device, const Problem& problem) {
    return std::make_shared<ThresholdPlan>(device, problem);
}

} // namespace convoy::cpu
