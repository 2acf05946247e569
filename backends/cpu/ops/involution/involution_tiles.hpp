#pragma once

// A thread takes a tile: a rectangle of one group of one image. It copies what the tile reads to float32 in its part of
// the scratch, with the padding written out, so that one inner loop serves every geometry, layout and type.

#include "cpu/runtime/workers.hpp"
#include "cpu/simd/kernels.hpp"
#include "reference/involution/involution_formulas.hpp"

#include <vector>

namespace convoy::cpu {

/// Positions along an axis. They may lie outside the image.
struct Range {
    std::int64_t first, count;

    /// The part from 0 to `size`, counted from `first`.
    Range inside(std::int64_t size) const {
        const std::int64_t skipped = std::clamp<std::int64_t>(-first, 0, count);
        return {skipped, std::clamp(size - first, skipped, count) - skipped};
    }
};

struct InvolutionTile {
    std::int32_t image, group;
    Range rows, columns;
};

/// Cuts results into tiles of nearly equal size, the group innermost.
class InvolutionTiles {
public:
    InvolutionTiles() = default;
    /// A tile has about `most` rows and columns at most, and a multiple of `period`.
    InvolutionTiles(const portable::ImageSize& size, std::int32_t groups, Size2d most, Size2d period = 1)
        : size_(size), groups_(groups), rows_(balanced(size.height, most.height, period.height)),
          columns_(balanced(size.width, most.width, period.width)) {}

    std::int64_t rows() const { return rows_; }
    std::int64_t columns() const { return columns_; }

    template <class Action> void for_share_of(const Worker& worker, const Action& action) const {
        const auto down = static_cast<std::int32_t>(portable::divide_up<std::int64_t>(size_.height, rows_));
        const auto across = static_cast<std::int32_t>(portable::divide_up<std::int64_t>(size_.width, columns_));
        const auto [first, end] = worker.share_of(std::int64_t{size_.images} * groups_ * down * across);
        for (std::int64_t index = first; index < end; ++index) {
            std::int64_t rest = index;
            const std::int32_t group = portable::take_axis(rest, groups_);
            const std::int64_t column = portable::take_axis(rest, across) * columns_;
            const std::int64_t row = portable::take_axis(rest, down) * rows_;
            action(InvolutionTile{static_cast<std::int32_t>(rest),
                                  group,
                                  {row, std::min(rows_, size_.height - row)},
                                  {column, std::min(columns_, size_.width - column)}});
        }
    }

private:
    static std::int64_t balanced(std::int64_t size, std::int64_t most, std::int64_t period) {
        return portable::round_up(portable::divide_up(size, portable::divide_up(size, most)), period);
    }

    portable::ImageSize size_{};
    std::int32_t groups_ = 1;
    std::int64_t rows_ = 1, columns_ = 1;
};

/// A thread's part of the scratch is at most this many floats.
inline constexpr std::int64_t most_tile_floats = std::int64_t{1} << 22;

inline portable::Pixel pixel_of(std::int32_t image, std::int64_t row, std::int64_t column) {
    return {image, static_cast<std::int32_t>(row), static_cast<std::int32_t>(column)};
}

/// The view whose first element is at that offset.
inline portable::ImageView shifted(portable::ImageView view, std::int64_t offset) {
    view.data = static_cast<std::byte*>(view.data) + offset * size_of(view.dtype);
    return view;
}

/// The view from a channel on.
inline portable::ImageView from_channel(const portable::ImageView& view, std::int64_t channel) {
    return shifted(view, channel * view.channel_stride);
}

/// Makes a view's channels its columns, and every `step`th column a channel, so that its strips are planes.
inline portable::ImageView as_planes(portable::ImageView view, portable::Pixel first, std::int64_t step = 1) {
    view = shifted(view, view.offset(first));
    return {view.data, 0, view.column_stride * step, 0, view.channel_stride, view.dtype};
}

/// Calls `action(view, first, count)` for stretches of a group's taps that are evenly spaced, as the view's channels.
template <class Action>
void for_each_tap_run(const portable::KernelView& kernel, const Window& window, std::int32_t group,
                      const Action& action) {
    const std::int64_t width = window.columns.taps;
    const bool joined = kernel.tap_row_stride == kernel.image.channel_stride * width;
    for (std::int32_t row = 0; row < (joined ? 1 : window.rows.taps); ++row) {
        action(shifted(kernel.image, kernel.offset({0, 0, 0}, {group, row, 0})), row * width,
               joined ? window.rows.taps * width : width);
    }
}

/// The forward pass, with a stored or a generated kernel, and the input's gradient.
class InvolutionGather {
public:
    struct Views {
        portable::ImageView sources, results, bias;
        portable::KernelView kernel;
        portable::KernelGenerator generator;
    };

    /// `kernel` has the stored kernel's type and strides. With `hidden_channels`, the kernel is generated instead.
    InvolutionGather(const portable::InvolutionShape& shape, DType dtype, bool backward,
                     const portable::KernelView& kernel, std::int32_t hidden_channels = 0);

    /// More than `most_tile_floats` when it cannot run.
    std::int64_t scratch_floats() const { return scratch_floats_; }
    void run(const Views& views, float* scratch, const Worker& worker) const;

    /// Prepares the scratch for the calls of `run_row` on one group.
    void begin_group(const Views& views, std::int32_t group, float* scratch) const;
    /// Writes a group's channels of some adjacent results to `targets`, and not to the views' results.
    void run_row(const Views& views, std::int32_t group, portable::Pixel first, std::int32_t count, simd::Strip targets,
                 float* scratch) const;

private:
    /// Result `n * period + phase` reads the sources `lowest + n * step` and on, up to `reach` of them.
    struct Axis {
        Axis(const WindowAxis& window, bool backward);
        Range sources_of(Range results) const;

        std::int64_t period, step, size, lowest = 0, reach = 1;
        /// For each phase, the taps with their sources, which count from `lowest`.
        std::vector<std::vector<portable::TapWalk>> phases;
    };

    void list_terms(const portable::KernelView& kernel);
    void load_padded(const portable::ImageView& view, const InvolutionTile& tile, std::int64_t channels,
                     simd::Strip box, float padding) const;
    const float* prepare_weights(const Views& views, const InvolutionTile& tile, float* scratch) const;
    void generate(const portable::KernelGenerator& generator, const InvolutionTile& tile, float* scratch) const;
    /// `results` starts at the tile's first pixel.
    void run_tile(const Views& views, const InvolutionTile& tile, const portable::ImageView& results,
                  float* scratch) const;
    void run_slab(const Views& views, const InvolutionTile& tile, std::int64_t first_channel, const float* weights,
                  const portable::ImageView& target, float* scratch) const;

    const simd::Kernels& kernels_ = *simd::kernels();
    portable::InvolutionShape shape_;
    DType dtype_;
    bool backward_, weights_in_place_;
    std::int32_t hidden_channels_;
    Axis rows_, columns_;
    InvolutionTiles tiles_;
    std::int64_t source_columns_ = 0, weight_row_pitch_ = 0, weight_pitch_ = 0;
    /// Places in a thread's scratch, after the sources.
    std::int64_t results_ = 0, weights_ = 0, hidden_ = 0, filters_ = 0, scratch_floats_ = 0;
    std::vector<std::vector<simd::SlabTerm>> terms_; ///< For each phase of rows and columns.
    std::vector<simd::SlabTerm> generator_terms_;
};

class InvolutionKernelGradient {
public:
    explicit InvolutionKernelGradient(const portable::InvolutionShape& shape);

    /// More than `most_tile_floats` when it cannot run.
    std::int64_t scratch_floats() const { return scratch_floats_; }
    void run(const portable::InvolutionKernelGradientTask& views, float* scratch, const Worker& worker) const;

private:
    void load_sources(const portable::ImageView& input, const InvolutionTile& tile, float* planes) const;

    const simd::Kernels& kernels_ = *simd::kernels();
    portable::InvolutionShape shape_;
    InvolutionTiles tiles_;
    /// The sources are [row][column modulo the stride][channel][column / stride], so each tap reads adjacent values.
    std::int64_t line_ = 0, source_line_ = 0, row_pitch_ = 0;
    std::int64_t gradients_ = 0, products_ = 0, scratch_floats_ = 0;
    std::vector<std::int64_t> taps_;
};

} // namespace convoy::cpu
