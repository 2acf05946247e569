#pragma once

#include "reference/math/activate.hpp"
#include "reference/views/image_view.hpp"
#include "reference/views/strided_index.hpp"
#include "reference/views/thread_group.hpp"

/// `SelectCells` and `DecodeCells`. A task takes the 32 cells of one word of a mask. Its thread group only ever joins
/// values that need no rounding, so a thread group of any size gives the same bits.
namespace convoy::portable {

/// One level of a detector's pyramid.
struct CellLevel {
    ImageView classes, distances, extras;
    std::uint32_t* mask;
    std::int64_t mask_image_stride, mask_row_stride, mask_word_stride;
    std::int32_t width;
    std::int32_t first_word; ///< Among those of all levels of an image.
    float stride;
};

/// As `detail::CellField`.
struct CellFieldFormula {
    float sigmoid, gain, per_column, per_row, offset;
};

struct CellPyramid {
    static constexpr int most_levels = 6;

    /// A word of a mask, with its first cell.
    struct Word {
        std::int32_t level, cells;
        Pixel first;
        std::uint32_t* bits;
    };

    CellLevel levels[most_levels];
    std::int32_t level_count, words, classes;
    bool logits;
    const float* thresholds;
    std::int64_t threshold_stride;

    CONVOY_PORTABLE Word word(std::int32_t image, std::int32_t number) const {
        std::int32_t index = 0;
        while (index + 1 < level_count && number >= levels[index + 1].first_word) {
            ++index;
        }
        const CellLevel& level = levels[index];
        const std::int32_t in_row = divide_up(level.width, 32), row = (number - level.first_word) / in_row;
        const std::int32_t column = number - level.first_word - row * in_row;
        return {index,
                smaller(level.width - 32 * column, 32),
                {image, row, 32 * column},
                level.mask + image * level.mask_image_stride + row * level.mask_row_stride +
                    column * level.mask_word_stride};
    }

    /// No score is above 1, and so an image that nobody asks for costs nothing.
    CONVOY_PORTABLE bool can_pass(std::int32_t image) const {
        return !logits || thresholds[image * threshold_stride] < 1;
    }
    template <class Real> CONVOY_PORTABLE Real score(Real value) const { return logits ? sigmoid(value) : value; }
    template <class Real> CONVOY_PORTABLE bool passes(Real value, std::int32_t image) const {
#ifndef __CUDA_ARCH__
        // Nearly all logits are far too low, and a CPU gains by not scoring them. A sigmoid is under 2^(1.44 x) for a
        // negative x, and a normal threshold is at least two to the power of its exponent.
        const int exponent =
            static_cast<int>(bit_cast<std::uint32_t>(thresholds[image * threshold_stride]) >> 23) - 127;
        if (logits && exponent > -127 && exponent <= 0 && 1.44F * value < static_cast<Real>(exponent - 1)) {
            return false;
        }
#endif
        return score(value) > thresholds[image * threshold_stride];
    }

    CONVOY_PORTABLE static float exponential(float value) { return float_lanes::exp(value); }
    CONVOY_PORTABLE static double exponential(double value) { return ::exp(value); }
    template <class Real> CONVOY_PORTABLE static Real sigmoid(Real value) { return 1 / (1 + exponential(-value)); }
};

/// A word whose bit i is `test(i)`, for i below `count`.
template <class ThreadGroup, class Test>
CONVOY_PORTABLE std::uint32_t ballot(ThreadGroup threads, std::int32_t count, Test test) {
    std::uint32_t bits = 0;
    for (std::int32_t index = threads.rank; index < count; index += threads.size) {
        bits |= test(index) ? 1U << index : 0;
    }
    const auto total = [&](std::uint32_t half) {
        return static_cast<std::uint32_t>(threads.reduce(BinaryKind::add, static_cast<float>(half)));
    };
    return total(bits & 0xffffU) | total(bits >> 16) << 16;
}

struct SelectCellsTask {
    CellPyramid pyramid;

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const auto image = static_cast<std::int32_t>(index / pyramid.words);
        const CellPyramid::Word word = pyramid.word(image, static_cast<std::int32_t>(index % pyramid.words));
        const ImageView& classes = pyramid.levels[word.level].classes;
        *word.bits = ballot(SingleThread(), pyramid.can_pass(image) ? word.cells : 0, [&](std::int32_t cell) {
            return pyramid.passes(highest<Real>(classes, {image, word.first.row, word.first.column + cell}), image);
        });
    }

private:
    template <class Real> CONVOY_PORTABLE Real highest(const ImageView& classes, Pixel cell) const {
        return with_storage_type(classes.dtype, [&](auto type) {
            using T = decltype(type);
            const T* values = static_cast<const T*>(classes.data) + classes.offset(cell);
            const std::int32_t chunks = classes.aligned ? pyramid.classes / chunk_channels : 0;
            auto lanes = Chunk<Real>::filled(-INFINITY);
            for (std::int32_t chunk = 0; chunk < chunks; ++chunk) {
                const StoredChunk<T> stored = reinterpret_cast<const StoredChunk<T>*>(values)[chunk];
                CONVOY_FOR_CHUNK (i) {
                    lanes[i] = larger(lanes[i], static_cast<Real>(widen(stored.values[i])));
                }
            }
            Real best = -INFINITY;
            CONVOY_FOR_CHUNK (i) {
                best = larger(best, lanes[i]);
            }
            for (std::int32_t index = chunks * chunk_channels; index < pyramid.classes; ++index) {
                best = larger(best, static_cast<Real>(widen(values[index * classes.channel_stride])));
            }
            return best;
        });
    }
};

/// Two passes, which put the rows in an order that does not depend on the threads. The second has further tasks, each
/// of which clears those of `rows_to_clear` rows that lie past the last candidate.
struct DecodeCellsTask {
    static constexpr std::int32_t rows_to_clear = 32;

    CellPyramid pyramid;
    bool writes;
    std::int32_t per_image; ///< Tasks of this pass.
    bool best_class_only, rotated;
    std::int32_t bins, extra_fields;
    const CellFieldFormula* extras; ///< [levels, extra_fields]
    std::int32_t* word_counts;      ///< [N, words]

    TypedData rows; ///< Of the type that the task computes in.
    std::int64_t capacity, image_stride, row_stride, field_stride;
    std::int64_t* totals;
    std::int64_t total_stride;

    template <class Real, class ThreadGroup = SingleThread>
    CONVOY_PORTABLE void run(std::int64_t index, ThreadGroup threads = {}) const {
        const auto image = static_cast<std::int32_t>(index / per_image);
        const auto item = static_cast<std::int32_t>(index % per_image);
        if (item >= pyramid.words) {
            clear_rows<Real>(image, std::int64_t{item - pyramid.words} * rows_to_clear, threads);
            return;
        }
        const CellPyramid::Word word = pyramid.word(image, item);
        const std::uint32_t marks = *word.bits;
        std::int64_t row = writes && marks != 0 ? rows_before(image, item, threads) : 0;
        for (std::int32_t bit = 0; bit < word.cells && marks >> bit != 0; ++bit) {
            if ((marks >> bit & 1U) == 0) {
                continue;
            }
            const Pixel cell{image, word.first.row, word.first.column + bit};
            if (best_class_only && !writes) {
                ++row;
                continue;
            }
            for_each_class<Real>(pyramid.levels[word.level].classes, cell, threads,
                                 [&](std::int32_t found, Real value) {
                                     if (writes && row < capacity) {
                                         write_row(pyramid.levels[word.level], word.level, cell, row, found,
                                                   pyramid.score(value), threads);
                                     }
                                     ++row;
                                 });
        }
        if (!writes && threads.rank == 0) {
            word_counts[index] = static_cast<std::int32_t>(row);
        }
    }

    /// `level` is the pyramid's at `index`.
    template <class Real, class ThreadGroup>
    CONVOY_PORTABLE void write_best(const CellLevel& level, std::int32_t index, Pixel cell, std::int64_t row,
                                    ThreadGroup threads) const {
        const auto [found, value] = best_class<Real>(level.classes, cell, threads);
        write_row(level, index, cell, row, found, pyramid.score(value), threads);
    }

    template <class Real, class ThreadGroup>
    CONVOY_PORTABLE void clear_row(std::int32_t image, std::int64_t row, ThreadGroup threads) const {
        for (std::int32_t field = threads.rank; field < 6 + extra_fields; field += threads.size) {
            field_of<Real>(image, row, field) = 0;
        }
    }

private:
    template <class Real>
    CONVOY_PORTABLE Real& field_of(std::int32_t image, std::int64_t row, std::int32_t field) const {
        return static_cast<Real*>(rows.data)[image * image_stride + row * row_stride + field * field_stride];
    }

    template <class ThreadGroup>
    CONVOY_PORTABLE std::int64_t rows_before(std::int32_t image, std::int32_t word, ThreadGroup threads) const {
        std::int64_t own = 0;
        for (std::int32_t index = threads.rank; index < word; index += threads.size) {
            own += word_counts[std::int64_t{image} * pyramid.words + index];
        }
        constexpr std::int64_t digit = 1 << 16;
        const auto total = [&](std::int64_t part) {
            return static_cast<std::int64_t>(threads.reduce(BinaryKind::add, static_cast<float>(part)));
        };
        return total(own / digit) * digit + total(own % digit);
    }

    template <class Real, class ThreadGroup>
    CONVOY_PORTABLE void clear_rows(std::int32_t image, std::int64_t first, ThreadGroup threads) const {
        const std::int64_t total = rows_before(image, pyramid.words, threads);
        if (first == 0 && threads.rank == 0) {
            totals[image * total_stride] = total;
        }
        for (std::int64_t row = larger(first, total); row < smaller(first + rows_to_clear, capacity); ++row) {
            clear_row<Real>(image, row, threads);
        }
    }

    template <class Real> struct Best {
        std::int32_t index;
        Real value;
    };

    template <class Real, class ThreadGroup>
    CONVOY_PORTABLE Best<Real> best_class(const ImageView& classes, Pixel cell, ThreadGroup threads) const {
        Best<Real> own{0, -INFINITY};
#ifdef __CUDA_ARCH__
#pragma unroll 4
#endif
        for (std::int32_t index = threads.rank; index < pyramid.classes; index += threads.size) {
            const Real value = classes.at<Real>(cell, index);
            own = {value > own.value ? index : own.index, larger(own.value, value)};
        }
        const Real best = threads.reduce(BinaryKind::maximum, own.value);
        const auto first = static_cast<float>(own.value == best ? own.index : pyramid.classes);
        return {static_cast<std::int32_t>(threads.reduce(BinaryKind::minimum, first)), best};
    }

    /// The whole thread group calls `found(class, channel's value)` for each class that gets a row.
    template <class Real, class ThreadGroup, class Found>
    CONVOY_PORTABLE void for_each_class(const ImageView& classes, Pixel cell, ThreadGroup threads, Found found) const {
        if (best_class_only) {
            const auto [index, value] = best_class<Real>(classes, cell, threads);
            found(index, value);
            return;
        }
        for (std::int32_t first = 0; first < pyramid.classes; first += 32) {
            std::uint32_t passing = ballot(threads, smaller(pyramid.classes - first, 32), [&](std::int32_t index) {
                return pyramid.passes(classes.at<Real>(cell, first + index), cell.image);
            });
            for (std::int32_t index = first; passing != 0; passing >>= 1, ++index) {
                if ((passing & 1U) != 0) {
                    found(index, classes.at<Real>(cell, index));
                }
            }
        }
    }

    template <class Real> CONVOY_PORTABLE Real distance(const ImageView& view, Pixel cell, std::int32_t side) const {
        if (bins == 1) {
            return view.at<Real>(cell, side);
        }
        return with_storage_type(view.dtype, [&](auto type) {
            const auto* values = static_cast<const decltype(type)*>(view.data) + view.offset(cell, side * bins);
            const auto logit = [&](std::int32_t bin) {
                return static_cast<Real>(widen(values[bin * view.channel_stride]));
            };
            Real highest = -INFINITY, sum = 0, weighted = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 8
#endif
            for (std::int32_t bin = 0; bin < bins; ++bin) {
                highest = larger(highest, logit(bin));
            }
#ifdef __CUDA_ARCH__
#pragma unroll 8
#endif
            for (std::int32_t bin = 0; bin < bins; ++bin) {
                const Real weight = CellPyramid::exponential(logit(bin) - highest);
                sum += weight;
                weighted += weight * Real(bin);
            }
            return weighted / sum;
        });
    }

    template <class Real>
    CONVOY_PORTABLE Real extra(const CellLevel& level, std::int32_t index, Pixel cell, std::int32_t field) const {
        const CellFieldFormula formula = extras[index * extra_fields + field];
        const Real value = level.extras.at<Real>(cell, field);
        return formula.gain * (formula.sigmoid != 0 ? CellPyramid::sigmoid(value) : value) +
               (formula.per_column * Real(cell.column) + formula.per_row * Real(cell.row) + formula.offset);
    }

    CONVOY_PORTABLE static void turn(double angle, double& cosine, double& sine) {
        cosine = ::cos(angle);
        sine = ::sin(angle);
    }
    /// A series for a quarter of the angle, since the libraries of a host and of a GPU round differently.
    CONVOY_PORTABLE static void turn(float angle, float& cosine, float& sine) {
        constexpr float circle = 6.28318531F;
        const float x = (angle - circle * std::floor(angle / circle + 0.5F)) / 4, square = x * x;
        sine = x * (1 - square / 6 * (1 - square / 20 * (1 - square / 42 * (1 - square / 72))));
        cosine = 1 - square / 2 * (1 - square / 12 * (1 - square / 30 * (1 - square / 56)));
        for (int doubling = 0; doubling < 2; ++doubling) {
            const float doubled_sine = 2 * sine * cosine;
            cosine = 1 - 2 * sine * sine;
            sine = doubled_sine;
        }
    }

    template <class Real, class ThreadGroup>
    CONVOY_PORTABLE void write_row(const CellLevel& level, std::int32_t level_index, Pixel cell, std::int64_t row,
                                   std::int32_t class_index, Real score, ThreadGroup threads) const {
        Real sides[4] = {};
        for (std::int32_t side = threads.rank; side < 4; side += threads.size) {
            const Real own = distance<Real>(level.distances, cell, side);
            CONVOY_UNROLL
            for (std::int32_t index = 0; index < 4; ++index) {
                sides[index] = index == side ? own : sides[index];
            }
        }
        CONVOY_UNROLL
        for (Real& side : sides) {
            side = threads.reduce(BinaryKind::add, side);
        }
        Real right = (sides[2] - sides[0]) / 2, down = (sides[3] - sides[1]) / 2;
        if (rotated) {
            Real cosine = 1, sine = 0;
            turn(extra<Real>(level, level_index, cell, 0), cosine, sine);
            const Real turned_right = right * cosine - down * sine;
            down = right * sine + down * cosine;
            right = turned_right;
        }
        const Real x = Real(cell.column) + Real(0.5) + right, y = Real(cell.row) + Real(0.5) + down;
        const Real half_width = (sides[0] + sides[2]) / 2, half_height = (sides[1] + sides[3]) / 2;
        const Real stride = level.stride;
        if (threads.rank == 0) {
            const Real fields[] = {Real(class_index),         score,
                                   (x - half_width) * stride, (y - half_height) * stride,
                                   (x + half_width) * stride, (y + half_height) * stride};
            CONVOY_UNROLL
            for (std::int32_t field = 0; field < 6; ++field) {
                field_of<Real>(cell.image, row, field) = fields[field];
            }
        }
        for (std::int32_t field = threads.rank; field < extra_fields; field += threads.size) {
            field_of<Real>(cell.image, row, 6 + field) = extra<Real>(level, level_index, cell, field);
        }
    }
};

} // namespace convoy::portable
