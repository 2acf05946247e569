#include "cpu/offers.hpp"

#include "cpu/runtime/general_plans.hpp"
#include "reference/images/builders.hpp"

#include <convoy/ops/detect_changes.hpp>

#include <algorithm>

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
        const std::uint32_t* given = arguments.inputs.size() > 1 ? input(arguments, 1).data<std::uint32_t>() : nullptr;
        for (std::int32_t image = 0; arguments.changes && image < size_.images; ++image) {
            (this->*(in_double_ ? &DetectChangesPlan::run<double> : &DetectChangesPlan::run<float>))(
                frame, view_of(arguments.outputs[0]), *arguments.changes, given,
                scratch_at<std::uint32_t>(arguments, 0), image);
        }
    }

private:
    template <class Real>
    bool differs(const ElementwiseFormula& frame, const ImageView& published, Pixel pixel, float threshold) const {
        bool moved = threshold < 0;
        for (std::int32_t chunk = 0; !moved && chunk * chunk_channels < size_.channels; ++chunk) {
            const ChannelRange range = chunk_range(chunk, size_.channels);
            moved = chunk_moved(published, pixel, range, frame.at<Real>(pixel, range), threshold);
        }
        return moved;
    }

    template <class Real>
    void run(const ElementwiseFormula& frame, const ImageView& published, const Changes& changes,
             const std::uint32_t* given, std::uint32_t* differing, std::int32_t image) const {
        const float threshold = changes.threshold.data<float>()[image];
        const std::int32_t words = size_.mask_words();
        const WorkerGroup workers =
            thread_budget_.workers(general_cost * static_cast<double>(size_.pixels()) * size_.channels);
        workers.share_out(size_.height, [&](std::int32_t row, const Worker& /*worker*/) {
            std::uint32_t* bits = differing + std::int64_t{row} * words;
            for (std::int32_t word = 0; word < words; ++word) {
                bits[word] = given != nullptr ? given[(std::int64_t{image} * size_.height + row) * words + word] : 0;
            }
            const bool compares = given == nullptr || threshold != INFINITY;
            for (std::int32_t column = 0; compares && column < size_.width; ++column) {
                if (differs<Real>(frame, published, {image, row, column}, threshold)) {
                    bits[column / 32] |= 1U << (column % 32);
                }
            }
        });
        workers.share_out(size_.height, [&](std::int32_t row, const Worker& /*worker*/) {
            std::uint32_t* marks =
                changes.output.data<std::uint32_t>() + (std::int64_t{image} * size_.height + row) * words;
            std::fill_n(marks, words, 0);
            growth_.add_reached(differing, row, marks);
            count_recomputed(changes, image, count_marked(marks, words));
            for_each_column(marks, words, [&](std::int32_t column) {
                store_pixel<Real>(frame, published, {image, row, column}, size_.channels);
            });
        });
    }

    ThreadBudget thread_budget_{device()};
    MaskGrowth growth_;
    ImageSize size_;
    bool in_double_;
};

} // namespace

Offer offer_detect_changes(Device& device, const Problem& problem) {
    if (!problem.options.sparse) {
        return PixelPlan<ElementwiseBuilder>::offer(device, problem);
    }
    return std::make_shared<DetectChangesPlan>(device, problem);
}

} // namespace convoy::cpu
