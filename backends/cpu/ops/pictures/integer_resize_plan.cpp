#include "cpu/offers.hpp"
#include "cpu/ops/pictures/picture_rows.hpp"
#include "cpu/runtime/workers.hpp"
#include "cpu/simd/widest_vectors.hpp"
#include "reference/pictures/picture_builders.hpp"
#include "reference/views/packed_rows.hpp"

#include <convoy/ops/preprocess.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

namespace convoy::cpu {
namespace {

using namespace portable;
using Byte = std::uint8_t;
using Short = std::uint16_t;

/// Lists the pixel at each of `starts`, and the one after it. It takes four at a time, reads 8 bytes at each, and
/// writes four bytes past the end.
CONVOY_WIDEST_VECTORS void gather_pairs(const Byte* samples, const std::int32_t* starts, std::int64_t count,
                                        Byte* __restrict lows, Byte* __restrict highs) {
    using Bytes = Byte __attribute__((vector_size(16)));
    using Longs = std::uint64_t __attribute__((vector_size(16)));
    for (std::int64_t at = 0; at < count; at += 4, lows += 12, highs += 12) {
        const auto pair = [&](int index) {
            std::uint64_t bytes = 0;
            std::memcpy(&bytes, samples + starts[at + index], sizeof bytes);
            return bytes;
        };
        const auto a = std::bit_cast<Bytes>(Longs{pair(0), pair(1)}), b = std::bit_cast<Bytes>(Longs{pair(2), pair(3)});
        const Bytes low = __builtin_shufflevector(a, b, 0, 1, 2, 8, 9, 10, 16, 17, 18, 24, 25, 26, 0, 0, 0, 0);
        const Bytes high = __builtin_shufflevector(a, b, 3, 4, 5, 11, 12, 13, 19, 20, 21, 27, 28, 29, 0, 0, 0, 0);
        std::memcpy(lows, &low, sizeof low);
        std::memcpy(highs, &high, sizeof high);
    }
}

/// `opencv_across`, with each weight split so that every product has 16 bits.
CONVOY_WIDEST_VECTORS void blend_columns(const Byte* lows, const Byte* highs, const Short* low_weights,
                                         const Short* high_weights, std::int64_t count, Short* __restrict target) {
#pragma omp simd
    for (std::int64_t at = 0; at < count; ++at) {
        const Short low = lows[at], high = highs[at], left = low_weights[at], right = high_weights[at];
        const auto fraction = static_cast<Short>(low * Short(left & 15) + high * Short(right & 15));
        target[at] = static_cast<Short>(low * Short(left >> 4) + high * Short(right >> 4) + (fraction >> 4));
    }
}

/// `opencv_down`, in 16 bits.
CONVOY_WIDEST_VECTORS void blend_rows(const Short* upper, const Short* lower, Short upper_weight, Short lower_weight,
                                      std::int64_t count, Byte* __restrict target) {
#pragma omp simd
    for (std::int64_t at = 0; at < count; ++at) {
        const auto above = static_cast<Short>(std::uint32_t{upper[at]} * upper_weight >> 16);
        const auto below = static_cast<Short>(std::uint32_t{lower[at]} * lower_weight >> 16);
        target[at] = static_cast<Byte>(static_cast<Short>(above + below + 2) >> 2);
    }
}

CONVOY_WIDEST_VECTORS void add_row(const Short* row, std::int32_t weight, std::int64_t count,
                                   std::int32_t* __restrict sums) {
#pragma omp simd
    for (std::int64_t at = 0; at < count; ++at) {
        sums[at] += weight * row[at];
    }
}

/// Resizes along each row, keeps as many of those as an output row is made of, and combines them.
class IntegerResizePlan final : public Plan {
public:
    IntegerResizePlan(Device& device, const Problem& problem)
        : Plan(device, problem), builder_(device, problem), source_width_(problem.inputs[0].shape[3]),
          count_(3 * std::int64_t{builder_.task().width}), kept_rows_(builder_.task().row_span) {
        const PreprocessTask& task = builder_.task();
        const Placement& place = problem.as<Preprocess>().options().place;
        keeps_size_ = place.width == source_width_ && place.height == problem.inputs[0].shape[2] &&
                      place.width == task.width && place.height == task.height;
        for (std::int64_t at = 0; at < std::int64_t{task.width} * task.size.channels; ++at) {
            gains_.push_back(task.gains[at % task.size.channels]);
            offsets_.push_back(task.offsets[at % task.size.channels]);
        }
        for (std::int64_t at = 0; task.resizing == Resizing::opencv && at < count_; ++at) {
            low_weights_.push_back(static_cast<Short>(task.column_weights[at / 3 * 2]));
            high_weights_.push_back(static_cast<Short>(task.column_weights[at / 3 * 2 + 1]));
        }
        for (std::int64_t column = 0; column < task.width && task.column_taps[column].low + 2 < source_width_;
             ++column) {
            starts_.push_back(3 * task.column_taps[column].low);
        }
        const auto room_for = [&](std::int64_t bytes) {
            return std::exchange(worker_bytes_, worker_bytes_ + round_up(bytes, scratch_alignment));
        };
        scratch_ = {.source = room_for(PictureRows::scratch_bytes(source_width_)),
                    .lows = room_for(count_ + 4),
                    .highs = room_for(count_ + 4),
                    .rows = room_for(kept_rows_ * count_ * std::int64_t{sizeof(Short)}),
                    .sums = room_for(count_ * std::int64_t{sizeof(std::int32_t)}),
                    .result = room_for(count_)};
        reserve_scratch(thread_budget_.size() * worker_bytes_);
        keep_constants(problem);
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const PreprocessTask task = builder_.bind({*this, arguments}, arguments);
        const double samples = static_cast<double>(task.size.pixels()) * task.size.channels;
        thread_budget_.workers_at_hand(samples).run([&](const Worker& worker) {
            Byte* const scratch = scratch_at<Byte>(arguments, worker.index * worker_bytes_);
            for (std::int32_t image = 0; image < task.size.images; ++image) {
                const PictureRows source(task, image, source_width_, scratch + scratch_.source);
                Job job{task, scratch, source};
                for (auto [row, end] = worker.share_of(task.size.height); row < end; ++row) {
                    make_row(job, image, static_cast<std::int32_t>(row));
                }
            }
        });
    }

private:
    struct Job {
        const PreprocessTask& task;
        Byte* scratch; ///< The worker's own.
        const PictureRows& source;
        std::int32_t next_row = 0; ///< Of the source. Later rows of the output never need earlier ones than are kept.

        template <class T> T* room(std::int64_t offset) const { return reinterpret_cast<T*>(scratch + offset); }
    };

    void make_row(Job& job, std::int32_t image, std::int32_t row) const {
        const PreprocessTask& task = job.task;
        if (row < task.top || row >= task.top + task.height) {
            fill(task, {image, row, 0}, task.size.width);
            return;
        }
        const Pixel first{image, row, task.left};
        fill(task, {image, row, 0}, task.left);
        fill(task, {image, row, task.left + task.width}, task.size.width - task.left - task.width);
        const bool is_direct = task.output.dtype == DType::uint8 && task.size.channels == 3;
        Byte* room = is_direct ? static_cast<Byte*>(task.output.data) + task.output.offset(first)
                               : job.room<Byte>(scratch_.result);
        deliver(task, keeps_size_ ? job.source.row(row - task.top, room) : resized(job, row - task.top, room), room,
                first);
    }

    static void fill(const PreprocessTask& task, Pixel first, std::int32_t pixels) {
        const std::int64_t start = task.output.offset(first), channels = task.size.channels;
        if (task.output.dtype == DType::uint8) {
            std::fill_n(static_cast<Byte*>(task.output.data) + start, pixels * channels, Byte(std::rint(task.fill)));
            return;
        }
        for (std::int64_t channel = 0; channel < channels; ++channel) {
            const float value = normalised(task.fill, task.gains[channel], task.offsets[channel]);
            for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
                static_cast<float*>(task.output.data)[start + pixel * channels + channel] = value;
            }
        }
    }

    void deliver(const PreprocessTask& task, const Byte* samples, Byte* room, Pixel first) const {
        if (task.size.channels == 1) {
            for (std::int64_t column = 0; column < task.width; ++column) {
                const Byte* pixel = samples + 3 * column;
                room[column] = static_cast<Byte>(rounded_grey(pixel[0], pixel[1], pixel[2]));
            }
            samples = room;
        }
        const std::int64_t start = task.output.offset(first);
        if (task.output.dtype != DType::uint8) {
            normalise_row(samples, gains_.data(), offsets_.data(), std::ssize(gains_),
                          static_cast<float*>(task.output.data) + start);
        } else if (Byte* target = static_cast<Byte*>(task.output.data) + start; target != samples) {
            std::copy_n(samples, gains_.size(), target);
        }
    }

    Short* kept_row(const Job& job, std::int32_t index) const {
        return job.room<Short>(scratch_.rows) + index % kept_rows_ * count_;
    }

    const Byte* resized(Job& job, std::int32_t row, Byte* target) const {
        const PreprocessTask& task = job.task;
        const ResizeTap tap = task.row_taps[row];
        const std::int32_t* weights = task.row_weights + std::int64_t{row} * task.row_span;
        const bool is_opencv = task.resizing == Resizing::opencv;
        for (job.next_row = std::max(job.next_row, tap.low); job.next_row <= tap.high; ++job.next_row) {
            const Byte* samples = job.source.row(job.next_row);
            Short* kept = kept_row(job, job.next_row);
            is_opencv ? across_as_opencv(job, samples, kept) : across_as_pillow(task, samples, kept);
        }
        if (is_opencv) {
            blend_rows(kept_row(job, tap.low), kept_row(job, tap.high), Short(weights[0]), Short(weights[1]), count_,
                       target);
            return target;
        }
        auto* sums = job.room<std::int32_t>(scratch_.sums);
        std::fill_n(sums, count_, 0);
        for (std::int32_t line = tap.low; line <= tap.high; ++line) {
            add_row(kept_row(job, line), weights[line - tap.low], count_, sums);
        }
        std::transform(sums, sums + count_, target, pillow_rounded);
        return target;
    }

    void across_as_opencv(const Job& job, const Byte* samples, Short* target) const {
        Byte* const lows = job.room<Byte>(scratch_.lows);
        Byte* const highs = job.room<Byte>(scratch_.highs);
        const ResizeTap* const taps = job.task.column_taps;
        const std::int64_t width = job.task.width;
        const std::int64_t end = std::ssize(starts_) / 4 * 4;
        gather_pairs(samples, starts_.data(), end, lows, highs);
        for (std::int64_t column = end; column < width; ++column) {
            std::memcpy(lows + 3 * column, samples + std::int64_t{3} * taps[column].low, 3);
            std::memcpy(highs + 3 * column, samples + std::int64_t{3} * taps[column].high, 3);
        }
        blend_columns(lows, highs, low_weights_.data(), high_weights_.data(), count_, target);
    }

    static void across_as_pillow(const PreprocessTask& task, const Byte* samples, Short* target) {
        const auto colour_at = [&](std::int64_t at) {
            return detail::Rgb{samples[3 * at], samples[3 * at + 1], samples[3 * at + 2]};
        };
        for (std::int64_t column = 0; column < task.width; ++column, target += 3) {
            const auto [first, second, third] = PreprocessTask::filtered(
                task.column_taps[column], task.column_weights + column * task.column_span, colour_at);
            std::ranges::copy(std::array{Short(first), Short(second), Short(third)}, target);
        }
    }

    ThreadBudget thread_budget_{device()};
    PreprocessBuilder builder_;
    std::int64_t source_width_;
    std::int64_t count_; ///< Of the samples in a resized row.
    std::int32_t kept_rows_;
    bool keeps_size_ = false;
    std::vector<float> gains_, offsets_;
    std::vector<Short> low_weights_, high_weights_;
    /// The first byte of each column's pair of pixels, until the row ends within 8 bytes. An unused pixel has no
    /// weight.
    std::vector<std::int32_t> starts_;
    std::int64_t worker_bytes_ = 0;
    /// Within a worker's part of the scratch.
    struct Offsets {
        std::int64_t source, lows, highs, rows, sums, result;
    } scratch_{};
};

} // namespace

Offer offer_preprocess_in_integers(Device& device, const Problem& problem) {
    const TensorDesc& output = problem.outputs[0];
    if (problem.as<Preprocess>().options().resizing == Resizing::darknet) {
        return Offer::decline("Darknet resizes in floats");
    }
    if ((output.dtype != DType::float32 && output.dtype != DType::uint8) || !has_packed_rows(output)) {
        return Offer::decline("the output is not packed channels-last float32 or uint8");
    }
    return std::make_shared<IntegerResizePlan>(device, problem);
}

} // namespace convoy::cpu
