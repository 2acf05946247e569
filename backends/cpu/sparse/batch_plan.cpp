#include "cpu/sparse/batch_plan.hpp"

#include "cpu/sparse/pixel_cursor.hpp"
#include "cpu/sparse/pixel_lists.hpp"

#include <convoy/ops/geometry.hpp>

#include <array>
#include <atomic>
#include <numeric>

namespace convoy::cpu {

using namespace portable;

/// One worker's part in computing the batches of one run.
class BatchPlan::Thread {
public:
    Thread(const BatchPlan& plan, const Arguments& arguments, const Worker& worker, int slices)
        : plan_(plan), size_(plan.size_), arguments_(arguments), worker_(worker), slices_(slices),
          output_(view_of(arguments.outputs[0])), changes_(arguments.changes ? &*arguments.changes : nullptr) {
        if (changes_ != nullptr) {
            dirty_ = scratch_at<std::uint32_t>(arguments, plan.offsets_.dirty);
            row_counts_ = scratch_at<std::int32_t>(arguments, plan.offsets_.row_counts);
            marks_ = changes_->output.data<std::uint32_t>();
            thresholds_ = changes_->threshold.data<float>();
        }
        if (plan.output_strides_) {
            direct_output_ = *plan.output_strides_;
            direct_output_.data = static_cast<float*>(output_.data);
        }
        for (std::size_t index = 0; index < plan.inputs_.size(); ++index) {
            const StagedInput& staged = plan.inputs_[index];
            inputs_[index] = staged.image(plan.input(arguments, staged.index()), arguments);
        }
    }

    /// How many of a thread's batches have been taken: by itself from the front in the low half, and by others from the
    /// back in the high half.
    static std::int64_t& queue(const BatchPlan& plan, const Arguments& arguments, int thread) {
        return *scratch_at<std::int64_t>(arguments, plan.offsets_.threads + thread * plan.offsets_.per_thread);
    }

    /// Each worker starts on its own band of the image, which its caches may hold from the last op, and then helps
    /// the next workers with theirs. With slices, so many workers have the same band.
    void run(std::int64_t pixels) {
        const int bands = worker_.count / slices_;
        const std::int64_t rounds = divide_up<std::int64_t>(pixels, bands * plan_.batch_pixels_);
        const auto batch = round_up<std::int64_t>(divide_up(pixels, rounds * bands), simd::tile_pixels);
        PixelCursor cursor(size_, dirty_, row_counts_);
        constexpr int most_bands = 4;
        for (int turn = 0; turn < std::min(worker_.count, most_bands); ++turn) {
            const int owner = (worker_.index + turn) % worker_.count;
            const auto [first_tile, end_tile] =
                Worker{owner / slices_, bands}.share_of(divide_up<std::int64_t>(pixels, simd::tile_pixels));
            run_band(cursor, {first_tile * simd::tile_pixels, std::min(end_tile * simd::tile_pixels, pixels)}, batch,
                     owner);
        }
    }

    /// The step after a `run` with slices, when each pixel has all its channels.
    void deliver_share(std::int64_t pixels) {
        PixelCursor cursor(size_, dirty_, row_counts_);
        for (auto [first, end] = worker_.share_of(pixels); first < end; first += plan_.batch_pixels_) {
            const std::span<const Run> runs = list_runs(
                cursor, first, static_cast<std::int32_t>(std::min<std::int64_t>(plan_.batch_pixels_, end - first)));
            for (const Run& run : runs) {
                preload(run, size_.channels);
            }
            deliver(runs);
        }
    }

private:
    /// A bit for each pixel of a batch, and a spare word.
    using MovedPixels = std::array<std::uint32_t, most_batch_pixels / 32 + 1>;

    template <class T> T* own_scratch(std::int64_t offset) const {
        return scratch_at<T>(arguments_, plan_.offsets_.threads + worker_.index * plan_.offsets_.per_thread + offset);
    }

    void run_band(PixelCursor& cursor, Worker::Share band, std::int64_t batch, int owner) {
        const std::atomic_ref taken(queue(plan_, arguments_, owner));
        const bool own = owner == worker_.index;
        const std::int64_t batches = divide_up(band.end - band.first, batch);
        const auto list = [&](std::int64_t turn) {
            const std::int64_t first = band.first + (own ? turn : batches - 1 - turn) * batch;
            return list_runs(cursor, first, static_cast<std::int32_t>(std::min(batch, band.end - first)));
        };
        // Runs are listed a batch ahead, which is in vain when another thread takes that batch.
        std::span<const Run> next;
        for (std::int64_t listed = -1;;) {
            const std::int64_t before = taken.fetch_add(own ? 1 : std::int64_t{1} << 32, std::memory_order_relaxed);
            const std::int64_t from_front = before & UINT32_MAX;
            const std::int64_t from_back = before >> 32;
            const std::int64_t left = batches - from_front - from_back;
            if (left <= 0) {
                return;
            }
            const std::int64_t turn = own ? from_front : from_back;
            const bool foreseen = turn == listed;
            const std::span<const Run> current = foreseen ? next : list(turn);
            listed = turn + 1;
            next = left > 1 ? list(listed) : std::span<const Run>();
            plan_.compute({arguments_, current, next, inputs_.data(), own_scratch<std::byte>(plan_.offsets_.derived),
                           foreseen, Worker{owner % slices_, slices_}});
            if (slices_ == 1) {
                deliver(current);
            }
        }
    }

    bool compares(const Run& run) const { return thresholds_ != nullptr && !(thresholds_[run.first.image] < 0); }

    /// The result lasts until the call after the next.
    std::span<const Run> list_runs(PixelCursor& cursor, std::int64_t first, std::int32_t pixels) {
        auto& runs = runs_[lists_made_++ % runs_.size()];
        std::size_t count = 0;
        simd::Strip results{slices_ == 1
                                ? own_scratch<float>(plan_.offsets_.results)
                                : scratch_at<float>(arguments_, plan_.offsets_.sliced_results) + first * size_.channels,
                            size_.channels};
        cursor.for_each_run_in(first, pixels, [&](Pixel pixel, std::int32_t length) {
            Run& run = runs[count++];
            run = {pixel, length, results, results, continues_down(pixel, length)};
            if (direct_output_.data != nullptr) {
                run.published = direct_output_.strip(pixel);
                run.target = compares(run) ? results : run.published;
            }
            results = results.from(length);
        });
        return {runs.data(), count};
    }

    bool continues_down(Pixel first, std::int32_t count) const {
        if (dirty_ == nullptr || first.row == 0) {
            return first.row > 0;
        }
        const std::uint32_t* above = row_of(dirty_, first) - size_.mask_words();
        return is_marked(above, first.column) && is_marked(above, first.column + count - 1);
    }

    std::uint32_t* row_of(std::uint32_t* mask, Pixel pixel) const {
        return mask + (std::int64_t{pixel.image} * size_.height + pixel.row) * size_.mask_words();
    }

    /// Takes a batch's results to the output, an image at a time.
    void deliver(std::span<const Run> runs) const {
        while (!runs.empty()) {
            const auto in_image = [&](const Run& run) { return run.first.image == runs[0].first.image; };
            const auto own = runs.first(std::ranges::partition_point(runs, in_image) - runs.begin());
            if (compares(own[0])) {
                publish(own);
            } else if (direct_output_.data == nullptr) {
                for (const Run& run : own) {
                    plan_.kernels_.store(output_, run.first, {run.count, size_.channels}, run.target);
                }
            }
            runs = runs.subspan(own.size());
        }
    }

    /// For runs in one image, whose results follow each other without gaps.
    void publish(std::span<const Run> runs) const {
        const simd::Kernels& kernels = plan_.kernels_;
        const bool converts = direct_output_.data == nullptr;
        const simd::Strip converted{own_scratch<float>(plan_.offsets_.published), size_.channels};
        std::array<float*, most_batch_pixels + list_slack> published;
        std::int32_t pixels = 0;
        for (const Run& run : runs) {
            if (converts) {
                kernels.load(output_, run.first, {run.count, size_.channels}, converted.from(pixels));
            }
            list_pixels(converts ? converted.from(pixels) : run.published, run.count, published.data() + pixels);
            pixels += run.count;
        }
        if (converts) {
            kernels.round_to(output_.dtype, runs[0].target.data, std::int64_t{pixels} * size_.channels);
        }
        MovedPixels moved{};
        kernels.publish({runs[0].target.data,
                         published.data(),
                         {pixels, size_.channels},
                         thresholds_[runs[0].first.image],
                         moved.data()});
        unmark_still(runs, moved);
        if (converts) {
            store_moved(runs, moved);
        }
    }

    void store_moved(std::span<const Run> runs, const MovedPixels& moved) const {
        std::uint32_t position = 0;
        for (const Run& run : runs) {
            for (std::int32_t done = 0; done < run.count; done += 32) {
                const std::uint32_t bits = bits_from(moved, position + done) & low_bits(std::min(run.count - done, 32));
                for_each_run(bits, [&](std::int32_t bit, std::int32_t count) {
                    plan_.kernels_.store(output_, {run.first.image, run.first.row, run.first.column + done + bit},
                                         {count, size_.channels}, run.target.from(done + bit));
                });
            }
            position += run.count;
        }
    }

    static std::uint32_t bits_from(const MovedPixels& moved, std::uint32_t first) {
        return static_cast<std::uint32_t>((moved[first / 32] | std::uint64_t{moved[first / 32 + 1]} << 32) >>
                                          first % 32);
    }

    void unmark_still(std::span<const Run> runs, const MovedPixels& moved) const {
        // Only the words at the ends can also hold pixels of another thread.
        const Run& last = runs.back();
        const std::uint32_t* first_word = row_of(marks_, runs[0].first) + runs[0].first.column / 32;
        const std::uint32_t* last_word = row_of(marks_, last.first) + (last.first.column + last.count - 1) / 32;
        std::uint32_t position = 0;
        for (const Run& run : runs) {
            std::uint32_t* word = row_of(marks_, run.first) + run.first.column / 32;
            for (std::int32_t bit = run.first.column % 32, left = run.count; left > 0; bit = 0, ++word) {
                const std::int32_t count = std::min(left, 32 - bit);
                const std::uint32_t still = (~bits_from(moved, position) & low_bits(count)) << bit;
                if (word != first_word && word != last_word) {
                    *word &= ~still;
                } else if (still != 0) {
                    std::atomic_ref(*word).fetch_and(~still, std::memory_order_relaxed);
                }
                position += count;
                left -= count;
            }
        }
    }

    const BatchPlan& plan_;
    const ImageSize size_;
    const Arguments& arguments_;
    const Worker worker_;
    const int slices_;
    const ImageView output_;
    FloatImage direct_output_{}; ///< Without data when the output needs converting.
    const Changes* changes_;
    std::uint32_t* dirty_ = nullptr;
    std::int32_t* row_counts_ = nullptr;
    std::uint32_t* marks_ = nullptr;
    const float* thresholds_ = nullptr;
    std::array<FloatImage, max_concatenated_inputs + 1> inputs_;
    std::array<std::array<Run, most_batch_pixels>, 2> runs_;
    std::size_t lists_made_ = 0;
};

const char* BatchPlan::refusal(const Problem& problem) {
    return problem.op.runs_sparse(problem.inputs) ? simd_refusal(problem) : "the output is not an image";
}

BatchPlan::BatchPlan(Device& device, const Problem& problem)
    : Plan(device, problem), kernels_(*simd::kernels()), size_(size_of_image(problem.outputs[0].shape)),
      dirty_(problem), operations_(static_cast<double>(problem.op.flops(problem.inputs)) / 4 +
                                   static_cast<double>(problem.outputs[0].elements())),
      thread_budget_(ThreadBudget(device).at_most(divide_up<std::int64_t>(size_.pixels(), simd::tile_pixels))) {
    if (is_float_image(problem.outputs[0])) {
        output_strides_ = float_image(problem.outputs[0], nullptr);
    }
    // A batch's results should stay in the first-level cache until they are compared.
    constexpr std::int32_t result_floats = 4096;
    const std::int32_t least_tiles = size_.channels <= result_floats ? 4 : 1;
    batch_pixels_ = simd::tile_pixels * std::clamp(result_floats / size_.channels / simd::tile_pixels, least_tiles,
                                                   most_batch_pixels / simd::tile_pixels);
    if (problem.options.sparse) {
        offsets_.dirty = reserve_scratch(mask_desc(problem.outputs[0].shape).span_bytes());
        offsets_.row_counts = reserve_scratch(std::int64_t{size_.images} * size_.height * size_of(DType::uint32));
    }
}

FloatImage BatchPlan::read_as_floats(const Problem& problem, std::size_t index) {
    keep_constant(problem, index);
    StagedInput& staged = inputs_.emplace_back(problem, index);
    staged.place_in_scratch(reserve_scratch(staged.scratch_bytes()));
    return staged.strides();
}

void BatchPlan::allow_slices(const Slicing& slicing) {
    slicing_ = slicing;
    const std::int64_t pixels = std::min<std::int64_t>(size_.pixels(), slicing.most_pixels(thread_budget_.size()));
    offsets_.sliced_results = reserve_scratch(pixels * size_.channels * size_of(DType::float32));
}

void BatchPlan::reserve_thread_scratch(std::int64_t bytes) {
    const std::int64_t results =
        round_up(std::int64_t{batch_pixels_} * size_.channels * size_of(DType::float32), scratch_alignment);
    offsets_.results = scratch_alignment;
    offsets_.published = offsets_.results + results;
    offsets_.derived = offsets_.published + (output_strides_ ? 0 : results);
    offsets_.per_thread = offsets_.derived + round_up(bytes, scratch_alignment);
    offsets_.threads = reserve_scratch(thread_budget_.size() * offsets_.per_thread);
}

/// The output's mask starts as a copy of the dirty pixels, and loses those that do not move.
void BatchPlan::find_dirty_pixels(const Arguments& arguments, const Changes& changes, const Worker& worker) const {
    auto* dirty = scratch_at<std::uint32_t>(arguments, offsets_.dirty);
    auto* row_counts = scratch_at<std::int32_t>(arguments, offsets_.row_counts);
    const std::int32_t words = size_.mask_words();
    const auto [first, end] = worker.share_of(lines());
    for (std::int64_t line = first; line < end;) {
        const auto image = static_cast<std::int32_t>(line / size_.height);
        const auto row = static_cast<std::int32_t>(line % size_.height);
        const auto rows = static_cast<std::int32_t>(std::min<std::int64_t>(size_.height - row, end - line));
        dirty_.find(changes, {*this, arguments}, image, row, row + rows, dirty + line * words);
        count_recomputed(changes, image,
                         kernels_.count_rows(dirty + line * words, words, std::span(row_counts + line, rows)));
        line += rows;
    }
    std::copy(dirty + first * words, dirty + end * words, changes.output.data<std::uint32_t>() + first * words);
}

void BatchPlan::prepare_inputs(const Arguments& arguments, const Worker& worker) const {
    prepare(arguments, worker);
    const std::uint32_t* dirty = arguments.changes ? scratch_at<std::uint32_t>(arguments, offsets_.dirty) : nullptr;
    for (const StagedInput& staged : inputs_) {
        staged.stage(kernels_, input(arguments, staged.index()), arguments, dirty, worker);
    }
}

void BatchPlan::execute(Stream& /*stream*/, const Arguments& arguments) const {
    const auto all_pixels = static_cast<double>(size_.pixels());
    std::int64_t pixels = size_.pixels();
    if (const std::optional<Changes>& changes = arguments.changes) {
        // Masks grow a word of pixels at a time, so most are done sooner than another thread could be told.
        run_in_parallel(thread_budget_, dirty_.follows_samples() ? operations_ : all_pixels,
                        [&](const Worker& worker) { find_dirty_pixels(arguments, *changes, worker); });
        const auto* row_counts = scratch_at<std::int32_t>(arguments, offsets_.row_counts);
        pixels = std::accumulate(row_counts, row_counts + lines(), std::int64_t{0});
    }
    if (pixels == 0) {
        return;
    }
    if (prepares() || std::ranges::any_of(inputs_, &StagedInput::scratch_bytes)) {
        run_in_parallel(thread_budget_, operations_, [&](const Worker& worker) { prepare_inputs(arguments, worker); });
    }
    const WorkerGroup workers =
        thread_budget_.at_most(divide_up<std::int64_t>(pixels, simd::tile_pixels) * slicing_.blocks)
            .workers(operations_ * static_cast<double>(pixels) / all_pixels);
    for (int thread = 0; thread < workers.count(); ++thread) {
        Thread::queue(*this, arguments, thread) = 0;
    }
    const int slices = slicing_.slices(pixels, workers.count());
    workers.run([&](const Worker& worker) { Thread(*this, arguments, worker, slices).run(pixels); });
    if (slices > 1 && (arguments.changes || !output_strides_)) {
        workers.run([&](const Worker& worker) { Thread(*this, arguments, worker, slices).deliver_share(pixels); });
    }
}

} // namespace convoy::cpu
