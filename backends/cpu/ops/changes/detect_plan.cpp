#include "cpu/offers.hpp"
#include "cpu/ops/changes/sample_rows.hpp"
#include "cpu/runtime/float_image.hpp"
#include "cpu/sparse/dirty_pixels.hpp"
#include "reference/views/packed_rows.hpp"

#include <convoy/ops/detect_changes.hpp>

#include <algorithm>
#include <functional>

namespace convoy::cpu {
namespace {

using namespace portable;

/// The sparse form of `DetectChanges`.
class DetectPlan final : public Plan {
public:
    DetectPlan(Device& device, const Problem& problem)
        : Plan(device, problem), kernels_(*simd::kernels()), size_(size_of_image(problem.outputs[0].shape)),
          growth_(problem.as<DetectChanges>().growth(problem.inputs), size_.width),
          radius_(problem.as<DetectChanges>().options().radius),
          piece_(32 * std::clamp(piece_floats / 32 / size_.channels, 1, size_.mask_words())),
          piece_bytes_(round_up(std::int64_t{piece_} * size_.channels * size_of(DType::float32), scratch_alignment)),
          differing_(reserve_scratch(mask_desc(problem.outputs[0].shape).span_bytes())),
          pieces_(reserve_scratch(2 * piece_bytes_ * thread_budget_.size())) {
        keep_constants(problem);
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        if (!arguments.changes) {
            return;
        }
        const Changes& changes = *arguments.changes;
        const std::int64_t lines = std::int64_t{size_.images} * size_.height;
        const auto job_of = [&](const Worker& worker) {
            const std::int64_t own = pieces_ + 2 * piece_bytes_ * worker.index;
            return Job{.frame = view_of(input(arguments, 0)),
                       .published = view_of(arguments.outputs[0]),
                       .changes = changes,
                       .marks = arguments.inputs.size() > 1 ? input(arguments, 1).data<std::uint32_t>() : nullptr,
                       .differing = scratch_at<std::uint32_t>(arguments, differing_),
                       .fresh = {scratch_at<float>(arguments, own), size_.channels},
                       .old = {scratch_at<float>(arguments, own + piece_bytes_), size_.channels}};
        };
        run_in_parallel(
            thread_budget_, static_cast<double>(size_.pixels()) * size_.channels,
            [&](const Worker& worker) {
                const Job job = job_of(worker);
                for (auto [line, end] = worker.share_of(lines); line < end; ++line) {
                    compare(job, line);
                }
            },
            [&](const Worker& worker) {
                const Job job = job_of(worker);
                const auto [first, end] = worker.share_of(lines);
                grow(job, first, end);
                // The rows that were compared last are the likeliest to be cached.
                for (std::int64_t line = end - 1; line >= first; --line) {
                    publish(job, line);
                }
            });
    }

private:
    static constexpr std::int32_t piece_floats = 3072;

    struct Job {
        ImageView frame, published;
        const Changes& changes;
        const std::uint32_t* marks; ///< May be null.
        std::uint32_t* differing;
        simd::Strip fresh, old; ///< Room for a piece each.

        bool has_samples() const { return frame.dtype == DType::uint8; }
    };

    Pixel start_of(std::int64_t line) const {
        return {static_cast<std::int32_t>(line / size_.height), static_cast<std::int32_t>(line % size_.height), 0};
    }

    float* packed(const ImageView& image, Pixel first, std::int32_t count, DType precision, simd::Strip room) const {
        return packed_pixels(kernels_, image, first, {count, size_.channels}, precision, room.data);
    }

    void compare(const Job& job, std::int64_t line) const {
        Pixel pixel = start_of(line);
        std::uint32_t* differing = job.differing + line * size_.mask_words();
        const float threshold = job.changes.threshold.data<float>()[pixel.image];
        if (threshold < 0) {
            set_all(differing, size_.width);
            return;
        }
        const std::uint32_t* marks = job.marks != nullptr ? job.marks + line * size_.mask_words() : nullptr;
        if (marks != nullptr && threshold == INFINITY) {
            std::copy_n(marks, size_.mask_words(), differing);
            return;
        }
        if (job.has_samples()) {
            mark_moved_samples(samples_at(job.frame, pixel), samples_at(job.published, pixel), size_, threshold,
                               differing);
        }
        for (; !job.has_samples() && pixel.column < size_.width; pixel.column += piece_) {
            const std::int32_t count = std::min(piece_, size_.width - pixel.column);
            kernels_.mark_moved(packed(job.frame, pixel, count, job.published.dtype, job.fresh),
                                packed(job.published, pixel, count, job.published.dtype, job.old),
                                {count, size_.channels}, threshold, differing + pixel.column / 32);
        }
        for (std::int32_t word = 0; marks != nullptr && word < size_.mask_words(); ++word) {
            differing[word] |= marks[word];
        }
    }

    void grow(const Job& job, std::int64_t line, std::int64_t end) const {
        const std::int64_t words = size_.mask_words();
        while (line < end) {
            const Pixel start = start_of(line);
            const auto rows = static_cast<std::int32_t>(std::min<std::int64_t>(size_.height - start.row, end - line));
            std::uint32_t* marks = job.changes.output.data<std::uint32_t>() + line * words;
            std::fill_n(marks, rows * words, 0);
            const std::uint32_t* differing = job.differing + (line - start.row) * words;
            const std::int64_t top = std::max<std::int64_t>(start.row - radius_, 0);
            const std::int64_t bottom = std::min<std::int64_t>(start.row + rows + radius_, size_.height);
            if (std::any_of(differing + top * words, differing + bottom * words, std::identity())) {
                growth_.add_reached(differing, start.row, marks, rows);
                std::int32_t count = 0;
                count_recomputed(job.changes, start.image, kernels_.count_rows(marks, rows * words, {&count, 1}));
            }
            line += rows;
        }
    }

    void publish(const Job& job, std::int64_t line) const {
        const Pixel start = start_of(line);
        const std::int32_t words = size_.mask_words();
        const std::uint32_t* marks = job.changes.output.data<std::uint32_t>() + line * words;
        for (std::int32_t word = 0; word < words; ++word) {
            for_each_run(marks[word], [&](std::int32_t bit, std::int32_t count) {
                const Pixel first{start.image, start.row, word * 32 + bit};
                if (job.has_samples()) {
                    std::copy_n(samples_at(job.frame, first), count * size_.channels, samples_at(job.published, first));
                    return;
                }
                float* values = packed(job.frame, first, count, DType::float32, job.fresh);
                kernels_.store(job.published, first, {count, size_.channels}, {values, size_.channels});
            });
        }
    }

    const simd::Kernels& kernels_;
    ThreadBudget thread_budget_{device()};
    ImageSize size_;
    MaskGrowth growth_;
    std::int64_t radius_;
    std::int32_t piece_; ///< The pixels that are compared at once: whole words of the mask.
    std::int64_t piece_bytes_;
    std::int64_t differing_, pieces_; ///< Offsets in the scratch.
};

} // namespace

Offer offer_simd_detect_changes(Device& device, const Problem& problem) {
    if (const char* reason = simd_refusal(problem)) {
        return Offer::decline(reason);
    }
    if (const char* reason = samples_refusal(problem.inputs[0], problem.outputs[0])) {
        return Offer::decline(reason);
    }
    if (problem.options.sparse) {
        return std::make_shared<DetectPlan>(device, problem);
    }
    return offer_tiled_elementwise(device, problem);
}

} // namespace convoy::cpu
