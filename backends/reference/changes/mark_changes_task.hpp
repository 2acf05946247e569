#pragma once

#include "reference/views/image_view.hpp"

namespace convoy::portable {

/// The constants of `MarkChanges`. Amounts of light are in steps, of which 255 lie between black and white.
struct ChangeLimits {
    /// The limits of a block's mean and of its largest difference, as multiples of the level.
    float mean = 0.5F, peak = 2;
    /// Below this brightness, or these standard deviations of the picture and of the neighbourhood, they fall in
    /// proportion. A flat neighbourhood alone takes them down to `flat_share` at most.
    float daylight = 110, picture_deviation = 45, local_deviation = 16, flat_share = 0.15F;
    /// They stay above these multiples of the noise, which are about 4 and 5 of its standard deviations.
    float mean_noise = 3.2F, peak_noise = 1.9F;
    /// And above what the rounding of 8-bit samples gives.
    float least_mean = 0.6F, least_peak = 3.5F;
    /// Those floors fall with a level that is under this, so that a level near zero is nearly lossless.
    float full_floor_level = 8;
    /// Motion everywhere looks like noise, so noise raises the limits to this multiple at most.
    float most_rise = 3;
    /// A cell's noise counts up to this multiple of the picture's. More than that is motion.
    float noise_spread = 1.4F;
};

/// `MarkChanges`, in four passes that each have a task for every item of every image.
struct MarkChangesTask {
    static constexpr int block_side = 4;
    static constexpr int cell_blocks = 8; ///< Along each side, so that a cell is as wide as a word of the mask.
    static constexpr int sample_side = 8; ///< The picture's statistics come from a grid of cells.
    static constexpr int samples = sample_side * sample_side;
    static constexpr int least_cells = 12;
    static constexpr float most_steps = 65536; ///< Stands for anything larger, and for a NaN that came or went.

    enum class Pass : std::uint8_t { blocks, cells, picture, marks };

    struct Block {
        float mean; ///< Of the differences, with its sign, in the channel where that is largest.
        float peak;
        float brightness; ///< Of its first pixel.
    };
    struct Noise {
        float mean, peak;
    };
    struct Cell {
        float brightness, square; ///< The means of the blocks' brightness and of its square.
        float drift;              ///< The mean of the blocks' means.
        Noise noise;
        /// Not 0 when all its blocks are equally bright, as in a letterbox's bars. Such a cell shows no noise.
        std::int32_t is_flat;
    };
    /// What a block adds to its cell's statistics. Each is summed over the blocks row by row.
    enum Term : std::uint8_t { brightness_term, square_term, drift_term, mean_term, peak_term, uneven_term, terms };
    struct Terms {
        float of[terms];
    };
    /// What a cell's blocks are held to.
    struct Test {
        float mean = 0, peak = 0;
        /// A lower limit, for a mean that also differs by this much from the neighbourhood's `drift`. A faint figure
        /// in fog does, and a wall that brightens does not.
        float faint = 0, drift = 0;

        CONVOY_PORTABLE bool is_passed_by(const Block& found) const {
            const float size = std::fabs(found.mean);
            return (size > mean) | (found.peak > peak) | (smaller(size, std::fabs(found.mean - drift)) > faint);
        }
    };
    /// Sums over a cell and the eight around it, and the largest of their noises.
    struct Neighbourhood {
        float own_brightness, sum, squares, drift;
        Noise noise;
    };
    struct Picture {
        float black, deviation;
        Noise noise; ///< The lower quartile of the cells'.
    };

    Pass pass;
    std::int32_t per_image;
    ImageView frame, published;
    ImageSize size;
    const float* settings;
    std::int64_t settings_stride, field_stride;
    std::uint32_t* mask;
    std::int64_t mask_strides[3];
    Block* blocks;
    Cell* cells;
    Picture* pictures;
    float black, steps_per_unit;
    ChangeLimits limits;

    CONVOY_PORTABLE std::int32_t block_rows() const { return divide_up(size.height, +block_side); }
    CONVOY_PORTABLE std::int32_t block_columns() const { return divide_up(size.width, +block_side); }
    CONVOY_PORTABLE std::int32_t cell_rows() const { return divide_up(block_rows(), +cell_blocks); }
    CONVOY_PORTABLE std::int32_t cell_columns() const { return size.mask_words(); }

    CONVOY_PORTABLE Block& block(std::int32_t image, std::int32_t row, std::int32_t column) const {
        return blocks[(std::int64_t{image} * block_rows() + row) * block_columns() + column];
    }
    CONVOY_PORTABLE Cell& cell(std::int32_t image, std::int32_t row, std::int32_t column) const {
        return cells[(std::int64_t{image} * cell_rows() + row) * cell_columns() + column];
    }

    CONVOY_PORTABLE float level(std::int32_t image) const { return settings[image * settings_stride]; }
    CONVOY_PORTABLE bool is_swept(std::int32_t image, std::int32_t cell_row, std::int32_t cell_column) const {
        const float* own = settings + image * settings_stride;
        const auto number = static_cast<float>(cell_row * cell_columns() + cell_column);
        return number >= own[field_stride] && number < own[2 * field_stride];
    }
    /// Whether the later passes read the blocks of this cell.
    CONVOY_PORTABLE bool is_compared(std::int32_t image, std::int32_t cell_row, std::int32_t cell_column) const {
        return level(image) > 0 || is_swept(image, cell_row, cell_column);
    }

    /// Infinite where a NaN or an infinity came or went.
    CONVOY_PORTABLE static float difference(float fresh, float old) {
        const float plain = fresh - old;
        return !std::isnan(plain) ? plain : fresh == old || (std::isnan(fresh) && std::isnan(old)) ? 0 : INFINITY;
    }
    CONVOY_PORTABLE static float larger_magnitude(float a, float b) { return std::fabs(b) > std::fabs(a) ? b : a; }

    /// From the sum of a block's differences, the largest of them, and the sum of its first pixel's channels. A
    /// channel's sum adds each column from the top, and then the columns as `(0 + 1) + (2 + 3)`.
    CONVOY_PORTABLE Block in_steps(float sum, float peak, float first_pixel) const {
        peak *= steps_per_unit;
        const float brightness = (first_pixel * (1 / static_cast<float>(size.channels)) - black) * steps_per_unit;
        return {peak < most_steps ? sum * (steps_per_unit / (block_side * block_side)) : 0,
                peak < most_steps ? peak : +most_steps, std::fabs(brightness) < most_steps ? brightness : 0};
    }

    CONVOY_PORTABLE Block compare_block(std::int32_t image, std::int32_t row, std::int32_t column) const {
        const Pixel first{image, row * block_side, column * block_side};
        const std::int32_t rows = smaller(size.height - first.row, +block_side);
        const std::int32_t columns = smaller(size.width - first.column, +block_side);
        float sum = 0, peak = 0, first_pixel = 0;
        for (std::int32_t channel = 0; channel < size.channels; ++channel) {
            float sums[block_side] = {};
            CONVOY_UNROLL
            for (int x = 0; x < block_side; ++x) {
                for (int y = 0; x < columns && y < rows; ++y) {
                    const Pixel pixel{image, first.row + y, first.column + x};
                    const float apart = difference(rounded_to(published.dtype, frame.at<float>(pixel, channel)),
                                                   published.at<float>(pixel, channel));
                    sums[x] += apart;
                    peak = larger(peak, std::fabs(apart));
                }
            }
            sum = larger_magnitude(sum, (sums[0] + sums[1]) + (sums[2] + sums[3]));
            first_pixel += rounded_to(published.dtype, frame.at<float>(first, channel));
        }
        return in_steps(sum, peak, first_pixel);
    }

    /// For block `x` of a cell's row. Noise is what makes the means of neighbouring blocks differ, which a change of
    /// exposure does not.
    CONVOY_PORTABLE static Terms terms_of(const Block* line, int x, const Block& corner) {
        const Block own = line[x];
        return {{own.brightness, own.brightness * own.brightness, own.mean,
                 x > 0 ? std::fabs(own.mean - line[x - 1].mean) : 0, own.peak,
                 own.brightness == corner.brightness ? 0.0F : 1.0F}};
    }
    CONVOY_PORTABLE std::int32_t rows_in(std::int32_t cell_row) const {
        return smaller(block_rows() - cell_row * cell_blocks, +cell_blocks);
    }
    CONVOY_PORTABLE std::int32_t columns_in(std::int32_t cell_column) const {
        return smaller(block_columns() - cell_column * cell_blocks, +cell_blocks);
    }
    CONVOY_PORTABLE Cell cell_from(const Terms& sums, std::int32_t row, std::int32_t column) const {
        const auto count = static_cast<float>(rows_in(row) * columns_in(column));
        const auto pairs = static_cast<float>(larger(rows_in(row) * (columns_in(column) - 1), 1));
        return {sums.of[brightness_term] / count,
                sums.of[square_term] / count,
                sums.of[drift_term] / count,
                {sums.of[mean_term] / pairs, sums.of[peak_term] / count},
                sums.of[uneven_term] == 0 ? 1 : 0};
    }

    CONVOY_PORTABLE void measure_cell(std::int32_t image, std::int32_t row, std::int32_t column) const {
        const Block* first = &block(image, row * cell_blocks, column * cell_blocks);
        Terms sums{};
        for (std::int64_t y = 0; y < rows_in(row); ++y) {
            for (int x = 0; x < columns_in(column); ++x) {
                const Terms own = terms_of(first + y * block_columns(), x, *first);
#ifndef __CUDACC__
#pragma GCC unroll 8 // So that the sums stay in registers.
#endif
                for (int term = 0; term < terms; ++term) {
                    sums.of[term] += own.of[term];
                }
            }
        }
        cell(image, row, column) = cell_from(sums, row, column);
    }

    CONVOY_PORTABLE const Cell& sample(std::int32_t image, int number) const {
        return cell(image, (2 * (number / sample_side) + 1) * cell_rows() / (2 * sample_side),
                    (2 * (number % sample_side) + 1) * cell_columns() / (2 * sample_side));
    }

    CONVOY_PORTABLE static float deviation(float sum, float squares, float count) {
        const float mean = sum / count;
        return std::sqrt(larger(squares / count - mean * mean, 0.0F));
    }

    /// Each sample finds its own rank in one kind of noise, and the one at the quartile writes it.
    template <float Noise::*Kind, class Samples>
    CONVOY_PORTABLE void rank_noise(const Samples& sampled, int number, Picture& picture) const {
        const Cell own = sampled(number);
        int count = 0, rank = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 8
#endif
        for (int index = 0; index < samples; ++index) {
            const Cell& other = sampled(index);
            const float theirs = other.noise.*Kind, ours = own.noise.*Kind;
            const bool counts = other.is_flat == 0;
            count += counts ? 1 : 0;
            rank += counts & ((theirs < ours) | ((theirs == ours) & (index < number))) ? 1 : 0;
        }
        // Among few cells, a thing that moves would pass for noise.
        const bool shows_noise = 4 * count >= samples && cell_rows() * cell_columns() >= least_cells;
        if (shows_noise ? own.is_flat == 0 && rank == count / 4 : number == 0) {
            picture.noise.*Kind = shows_noise ? own.noise.*Kind : 0;
        }
    }

    template <class Samples> CONVOY_PORTABLE static void measure_light(const Samples& sampled, Picture& picture) {
        int count = 0;
        float sum = 0, squares = 0, darkest = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 8
#endif
        for (int index = 0; index < samples; ++index) {
            const Cell other = sampled(index);
            const bool counts = other.is_flat == 0;
            count += counts ? 1 : 0;
            sum += counts ? other.brightness : 0;
            squares += counts ? other.square : 0;
            darkest = smaller(darkest, other.brightness);
        }
        picture.black = darkest; // An input that was normalised in an unknown way goes below the stated black.
        picture.deviation = deviation(sum, squares, static_cast<float>(larger(count, 1)));
    }

    CONVOY_PORTABLE void measure_picture(std::int32_t image, int number) const {
        const auto sampled = [&](int index) -> const Cell& { return sample(image, index); };
        rank_noise<&Noise::mean>(sampled, number, pictures[image]);
        rank_noise<&Noise::peak>(sampled, number, pictures[image]);
        if (number == 0) {
            measure_light(sampled, pictures[image]);
        }
    }

    CONVOY_PORTABLE Neighbourhood around(std::int32_t image, std::int32_t row, std::int32_t column) const {
        Neighbourhood all{cell(image, row, column).brightness, 0, 0, 0, {0, 0}};
        CONVOY_UNROLL
        for (int index = 0; index < 9; ++index) {
            const Cell& near = cell(image, larger(smaller(row + index / 3 - 1, cell_rows() - 1), 0),
                                    larger(smaller(column + index % 3 - 1, cell_columns() - 1), 0));
            all.sum += near.brightness;
            all.squares += near.square;
            all.drift += near.drift;
            all.noise = {larger(all.noise.mean, near.noise.mean), larger(all.noise.peak, near.noise.peak)};
        }
        return all;
    }

    CONVOY_PORTABLE Test test_in(const Neighbourhood& near, const Picture& picture, float own_level) const {
        const auto [own_brightness, sum, squares, drift, noise] = near;
        const float brightness = smaller(own_brightness, sum / 9) - picture.black;
        const float light =
            smaller(smaller(brightness / limits.daylight, picture.deviation / limits.picture_deviation), 1.0F);
        const float contrast =
            smaller(light, larger(deviation(sum, squares, 9) / limits.local_deviation, limits.flat_share));
        const float floor_share = smaller(own_level / limits.full_floor_level, 1.0F);
        const auto floor = [&](float multiple, float local, float overall, float noise_multiple, float least) {
            const float wanted = larger(smaller(local, limits.noise_spread * overall) * noise_multiple, least);
            return smaller(wanted * floor_share, multiple * own_level * limits.most_rise);
        };
        const float mean_floor =
            floor(limits.mean, noise.mean, picture.noise.mean, limits.mean_noise, limits.least_mean);
        const float peak_floor =
            floor(limits.peak, noise.peak, picture.noise.peak, limits.peak_noise, limits.least_peak);
        return {larger(limits.mean * own_level * light, mean_floor),
                larger(limits.peak * own_level * light, peak_floor),
                larger(limits.mean * own_level * contrast, mean_floor), drift / 9};
    }

    /// Bit x of `passed` is for block x of one row of a cell.
    CONVOY_PORTABLE void write_marks(std::int32_t image, std::int32_t row, std::int32_t word,
                                     std::uint32_t passed) const {
        std::uint32_t bits = (passed | passed << 12) & 0x000f000fU;
        bits = (bits | bits << 6) & 0x03030303U;
        bits = ((bits | bits << 3) & 0x11111111U) * 15 & ~0U >> (32 - smaller(size.width - 32 * word, 32));
        for (std::int32_t y = row * block_side; y < smaller((row + 1) * block_side, size.height); ++y) {
            mask[image * mask_strides[0] + y * mask_strides[1] + word * mask_strides[2]] = bits;
        }
    }

    /// A word in each of the mask's rows, for `count` rows of blocks from `first` on that lie in one cell.
    CONVOY_PORTABLE void mark(std::int32_t image, std::int32_t first, std::int32_t count, std::int32_t word) const {
        const std::int32_t cell_row = first / cell_blocks;
        const bool compares = is_compared(image, cell_row, word);
        const Test test = !compares || is_swept(image, cell_row, word)
                              ? Test{}
                              : test_in(around(image, cell_row, word), pictures[image], level(image));
        const std::int32_t pixels = smaller(size.width - 32 * word, 32);
        for (std::int32_t row = first; row < smaller(first + count, block_rows()); ++row) {
            std::uint32_t passed = 0;
            CONVOY_UNROLL
            for (int x = 0; x < cell_blocks; ++x) {
                if (compares && x * block_side < pixels) {
                    passed |= test.is_passed_by(block(image, row, word * cell_blocks + x)) ? 1U << x : 0;
                }
            }
            write_marks(image, row, word, passed);
        }
    }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const auto image = static_cast<std::int32_t>(index / per_image);
        const auto item = static_cast<std::int32_t>(index % per_image);
        if (pass == Pass::blocks) {
            const std::int32_t row = item / block_columns(), column = item % block_columns();
            if (is_compared(image, row / cell_blocks, column / cell_blocks)) {
                block(image, row, column) = compare_block(image, row, column);
            }
        } else if (pass == Pass::marks) {
            mark(image, item / cell_columns(), 1, item % cell_columns());
        } else if (level(image) > 0 && pass == Pass::cells) {
            measure_cell(image, item / cell_columns(), item % cell_columns());
        } else if (level(image) > 0) {
            measure_picture(image, item);
        }
    }
};

} // namespace convoy::portable
