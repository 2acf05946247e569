#include "cpu/ops/involution/involution_tiles.hpp"

#include <array>
#include <cstdlib>
#include <limits>

namespace convoy::cpu {
namespace {

using namespace portable;
using simd::slab_channels;

/// A tile's sources and weights stay in the second-level cache, and the rows that a window reads in the first.
constexpr Size2d usual_tile = {16, 32};
constexpr std::int32_t largest_stride = 64;

/// Adds whole cache lines to a thread's scratch, and returns where they start.
std::int64_t reserve(std::int64_t& floats, std::initializer_list<std::int64_t> sizes) {
    std::int64_t count = 1;
    for (const std::int64_t size : sizes) {
        count = std::min(count * std::min(size, 2 * most_tile_floats), 2 * most_tile_floats);
    }
    const std::int64_t start = floats;
    floats += round_up<std::int64_t>(count, simd::cache_line_floats);
    return start;
}

std::int64_t span_of(const WindowAxis& axis) { return std::int64_t{axis.taps - 1} * axis.dilation; }

} // namespace

InvolutionGather::Axis::Axis(const WindowAxis& window, bool backward)
    : period(backward ? std::min(window.stride, largest_stride) : 1), step(backward ? 1 : window.stride),
      size(backward ? window.output : window.input), phases(period) {
    std::int64_t low = std::numeric_limits<std::int32_t>::max();
    std::int64_t high = std::numeric_limits<std::int32_t>::min();
    for (std::int32_t phase = 0; phase < period; ++phase) {
        for (TapWalk walk = backward ? backward_walk(window, phase) : forward_walk(window, phase);
             walk.tap < window.taps; walk.advance()) {
            phases[phase].push_back(walk);
            low = std::min<std::int64_t>(low, walk.source);
            high = std::max<std::int64_t>(high, walk.source);
        }
    }
    if (low <= high) {
        lowest = low;
        reach = high - low + 1;
    }
}

Range InvolutionGather::Axis::sources_of(Range results) const {
    return {results.first / period * step + lowest, (results.count - 1) / period * step + reach};
}

InvolutionGather::InvolutionGather(const InvolutionShape& shape, DType dtype, bool backward, const KernelView& kernel,
                                   std::int32_t hidden_channels)
    : shape_(shape), dtype_(dtype), backward_(backward),
      weights_in_place_(!backward && hidden_channels == 0 && dtype == DType::float32 && kernel.image.dtype == dtype),
      hidden_channels_(hidden_channels), rows_(shape.window.rows, backward), columns_(shape.window.columns, backward),
      tiles_(backward ? shape.input() : shape.output(), shape.groups,
             {usual_tile.height * rows_.period, usual_tile.width * columns_.period}, {rows_.period, columns_.period}) {
    if (std::max(shape.window.rows.stride, shape.window.columns.stride) > largest_stride) {
        scratch_floats_ = 2 * most_tile_floats;
        return;
    }
    const std::int64_t source_rows = rows_.sources_of({0, tiles_.rows()}).count;
    source_columns_ = columns_.sources_of({0, tiles_.columns()}).count;
    reserve(scratch_floats_, {source_rows, source_columns_, slab_channels});
    results_ = reserve(scratch_floats_, {tiles_.columns(), slab_channels});
    if (weights_in_place_) {
        weight_pitch_ = kernel.image.column_stride;
        weight_row_pitch_ = kernel.image.row_stride;
    } else {
        weight_pitch_ = hidden_channels > 0 ? round_up(shape.taps(), slab_channels) : shape.taps();
        weight_row_pitch_ = weight_pitch_ * (backward ? source_columns_ : tiles_.columns());
        weights_ = reserve(scratch_floats_, {backward ? source_rows : tiles_.rows(), weight_row_pitch_});
    }
    hidden_ = reserve(scratch_floats_, {tiles_.columns(), hidden_channels});
    filters_ = reserve(scratch_floats_, {hidden_channels > 0 ? weight_pitch_ : 0, hidden_channels + 1});
    if (scratch_floats_ <= most_tile_floats) {
        list_terms(kernel);
    }
}

void InvolutionGather::list_terms(const KernelView& kernel) {
    for (const auto& row_taps : rows_.phases) {
        for (const auto& column_taps : columns_.phases) {
            auto& terms = terms_.emplace_back();
            for (const TapWalk& y : row_taps) {
                for (const TapWalk& x : column_taps) {
                    const std::int64_t source =
                        (y.source - rows_.lowest) * source_columns_ + x.source - columns_.lowest;
                    const std::int64_t tap = std::int64_t{y.tap} * shape_.window.columns.taps + x.tap;
                    terms.push_back({source * slab_channels, weights_in_place_
                                                                 ? kernel.offset({0, 0, 0}, {0, y.tap, x.tap})
                                                                 : tap + (backward_ ? source * weight_pitch_ : 0)});
                }
            }
        }
    }
    for (std::int64_t channel = 0; channel < hidden_channels_; ++channel) {
        generator_terms_.push_back({channel * weight_pitch_, channel});
    }
}

/// Loads a value for each of the tile's sources.
void InvolutionGather::load_padded(const ImageView& view, const InvolutionTile& tile, std::int64_t channels,
                                   simd::Strip box, float padding) const {
    const Range rows = rows_.sources_of(tile.rows);
    const Range columns = columns_.sources_of(tile.columns);
    const Range inside = columns.inside(columns_.size);
    const auto fill = [&](simd::Strip line, std::int64_t first, std::int64_t end) {
        if (channels == line.stride) {
            std::fill(line[first], line[end], padding);
        }
        for (std::int64_t pixel = first; channels != line.stride && pixel < end; ++pixel) {
            std::fill_n(line[pixel], channels, padding);
        }
    };
    for (std::int64_t row = 0; row < rows.count; ++row) {
        const simd::Strip line = box.from(row * source_columns_);
        if (rows.first + row < 0 || rows.first + row >= rows_.size || inside.count == 0) {
            fill(line, 0, columns.count);
            continue;
        }
        fill(line, 0, inside.first);
        kernels_.load(view, pixel_of(tile.image, rows.first + row, columns.first + inside.first),
                      {inside.count, channels}, line.from(inside.first));
        fill(line, inside.first + inside.count, columns.count);
    }
}

void InvolutionGather::begin_group(const Views& views, std::int32_t group, float* scratch) const {
    if (hidden_channels_ == 0) {
        return;
    }
    const KernelGenerator& generator = views.generator;
    const std::int64_t taps = shape_.taps();
    const std::int64_t first_filter = group * taps;
    const simd::Strip filters{scratch + filters_, weight_pitch_};
    std::fill(filters[0], filters[hidden_channels_ + 1], 0.0F);
    const ImageView& weight = generator.weight;
    const ImageView by_channel{weight.data, 0, weight.image_stride, 0, weight.channel_stride, weight.dtype};
    kernels_.load(from_channel(by_channel, first_filter), {}, {hidden_channels_, taps}, filters);
    if (weight.dtype != dtype_) {
        kernels_.round_to(dtype_, filters.data, hidden_channels_ * weight_pitch_);
    }
    if (generator.bias.data != nullptr) {
        kernels_.load(from_channel(generator.bias, first_filter), {}, {1, taps}, filters.from(hidden_channels_));
    }
}

/// The generator is a gather too: its filters are the lanes, and a pixel's hidden features are the weights.
void InvolutionGather::generate(const KernelGenerator& generator, const InvolutionTile& tile, float* scratch) const {
    const std::int64_t taps = shape_.taps();
    const simd::Strip filters{scratch + filters_, weight_pitch_};
    for (std::int64_t row = 0; row < tile.rows.count; ++row) {
        kernels_.load(generator.hidden, pixel_of(tile.image, tile.rows.first + row, tile.columns.first),
                      {tile.columns.count, hidden_channels_}, {scratch + hidden_, hidden_channels_});
        float* weights = scratch + weights_ + row * weight_row_pitch_;
        for (std::int64_t filter = 0; filter < taps; filter += slab_channels) {
            kernels_.gather_slabs({.terms = generator_terms_,
                                   .start = filters[hidden_channels_] + filter,
                                   .sources = filters.data + filter,
                                   .weights = scratch + hidden_,
                                   .weight_step = hidden_channels_,
                                   .targets = {weights + filter, weight_pitch_},
                                   .count = tile.columns.count});
        }
        kernels_.round_to(dtype_, weights, tile.columns.count * weight_pitch_);
    }
}

const float* InvolutionGather::prepare_weights(const Views& views, const InvolutionTile& tile, float* scratch) const {
    const KernelView& kernel = views.kernel;
    if (weights_in_place_) {
        return static_cast<const float*>(kernel.image.data) +
               kernel.offset(pixel_of(tile.image, tile.rows.first, tile.columns.first), {tile.group, 0, 0});
    }
    float* weights = scratch + weights_;
    if (hidden_channels_ > 0) {
        generate(views.generator, tile, scratch);
        return weights;
    }
    for_each_tap_run(
        kernel, shape_.window, tile.group, [&](const ImageView& view, std::int64_t tap, std::int64_t taps) {
            if (backward_) {
                // An output that does not exist adds +0 times -0, which changes no sum.
                load_padded(view, tile, taps, {weights + tap, weight_pitch_}, -0.0F);
            }
            for (std::int64_t row = 0; !backward_ && row < tile.rows.count; ++row) {
                kernels_.load(view, pixel_of(tile.image, tile.rows.first + row, tile.columns.first),
                              {tile.columns.count, taps}, {weights + row * weight_row_pitch_ + tap, weight_pitch_});
            }
        });
    if (kernel.image.dtype != dtype_) {
        kernels_.round_to(dtype_, weights, backward_ ? hidden_ - weights_ : tile.rows.count * weight_row_pitch_);
    }
    return weights;
}

void InvolutionGather::run_slab(const Views& views, const InvolutionTile& tile, std::int64_t first_channel,
                                const float* weights, const ImageView& target, float* scratch) const {
    const std::int64_t channel = std::int64_t{tile.group} * shape_.group_channels + first_channel;
    const std::int64_t channels = std::min<std::int64_t>(shape_.group_channels - first_channel, slab_channels);
    load_padded(from_channel(views.sources, channel), tile, channels, {scratch, slab_channels}, 0);
    std::array<float, slab_channels> start{};
    if (views.bias.data != nullptr) {
        kernels_.load(from_channel(views.bias, channel), {}, {1, channels}, {start.data(), slab_channels});
    }
    const simd::Strip results{scratch + results_, slab_channels};
    for (std::int64_t row = 0; row < tile.rows.count; ++row) {
        const std::int64_t line = row / rows_.period;
        for (std::int64_t phase = 0; phase < std::min(columns_.period, tile.columns.count); ++phase) {
            const std::vector<TapWalk>& taps = columns_.phases[phase];
            const bool slides = !taps.empty() && std::abs(taps[0].source_step) == columns_.step;
            kernels_.gather_slabs({.terms = terms_[row % rows_.period * columns_.period + phase],
                                   .sliding_taps = slides ? std::ssize(taps) : 0,
                                   .start = start.data(),
                                   .sources = scratch + line * rows_.step * source_columns_ * slab_channels,
                                   .source_step = columns_.step * slab_channels,
                                   .weights = weights + line * weight_row_pitch_,
                                   .weight_step = weight_pitch_,
                                   .weights_ahead = weights_in_place_ ? views.kernel.group_stride : 0,
                                   .targets = {results[phase], columns_.period * slab_channels},
                                   .count = divide_up(tile.columns.count - phase, columns_.period)});
        }
        kernels_.store(from_channel(target, channel), pixel_of(0, row, 0), {tile.columns.count, channels}, results);
    }
}

void InvolutionGather::run_tile(const Views& views, const InvolutionTile& tile, const ImageView& results,
                                float* scratch) const {
    const float* weights = prepare_weights(views, tile, scratch);
    for (std::int64_t channel = 0; channel < shape_.group_channels; channel += slab_channels) {
        run_slab(views, tile, channel, weights, results, scratch);
    }
}

void InvolutionGather::run(const Views& views, float* scratch, const Worker& worker) const {
    tiles_.for_share_of(worker, [&](const InvolutionTile& tile) {
        const Pixel first = pixel_of(tile.image, tile.rows.first, tile.columns.first);
        begin_group(views, tile.group, scratch);
        run_tile(views, tile, shifted(views.results, views.results.offset(first)), scratch);
    });
}

void InvolutionGather::run_row(const Views& views, std::int32_t group, Pixel first, std::int32_t count,
                               simd::Strip targets, float* scratch) const {
    for (std::int64_t done = 0; done < count; done += tiles_.columns()) {
        const Range columns{first.column + done, std::min(tiles_.columns(), count - done)};
        run_tile(views, {first.image, group, {first.row, 1}, columns}, {targets[done], 0, 1, 0, targets.stride},
                 scratch);
    }
}

InvolutionKernelGradient::InvolutionKernelGradient(const InvolutionShape& shape)
    : shape_(shape), tiles_(shape.output(), shape.groups, usual_tile),
      line_(round_up<std::int64_t>(tiles_.columns(), kernels_.lanes)) {
    const auto& [rows, columns] = shape.window;
    source_line_ = line_ + span_of(columns) / columns.stride;
    reserve(scratch_floats_, {(tiles_.rows() - 1) * rows.stride + span_of(rows) + 1, columns.stride,
                              shape.group_channels, source_line_});
    gradients_ = reserve(scratch_floats_, {shape.group_channels, line_});
    products_ = reserve(scratch_floats_, {shape.taps(), line_});
    if (scratch_floats_ > most_tile_floats) {
        return;
    }
    const std::int64_t phase_pitch = shape.group_channels * source_line_;
    row_pitch_ = columns.stride * phase_pitch;
    for (std::int64_t y = 0; y <= span_of(rows); y += rows.dilation) {
        for (std::int64_t x = 0; x <= span_of(columns); x += columns.dilation) {
            taps_.push_back(y * row_pitch_ + x % columns.stride * phase_pitch + x / columns.stride);
        }
    }
}

void InvolutionKernelGradient::load_sources(const ImageView& input, const InvolutionTile& tile, float* planes) const {
    const WindowAxis& rows = shape_.window.rows;
    const WindowAxis& columns = shape_.window.columns;
    const Range read{tile.rows.first * rows.stride - rows.padding,
                     (tile.rows.count - 1) * rows.stride + span_of(rows) + 1};
    std::fill_n(planes, read.count * row_pitch_, 0.0F);
    const Range inside = read.inside(rows.input);
    for (std::int64_t row = inside.first; row < inside.first + inside.count; ++row) {
        for (std::int64_t phase = 0; phase < columns.stride; ++phase) {
            const std::int64_t origin = tile.columns.first * columns.stride - columns.padding + phase;
            const auto steps_to = [&](std::int64_t column) {
                return std::min(divide_up<std::int64_t>(std::max<std::int64_t>(column - origin, 0), columns.stride),
                                source_line_);
            };
            const std::int64_t first = steps_to(0);
            if (const std::int64_t count = steps_to(columns.input) - first; count > 0) {
                const Pixel pixel = pixel_of(tile.image, read.first + row, origin + first * columns.stride);
                kernels_.load(
                    as_planes(input, pixel, columns.stride), {}, {shape_.group_channels, count},
                    {planes + row * row_pitch_ + phase * shape_.group_channels * source_line_ + first, source_line_});
            }
        }
    }
}

void InvolutionKernelGradient::run(const InvolutionKernelGradientTask& views, float* scratch,
                                   const Worker& worker) const {
    const simd::Strip gradients{scratch + gradients_, line_};
    const simd::Strip products{scratch + products_, line_};
    tiles_.for_share_of(worker, [&](const InvolutionTile& tile) {
        const std::int64_t channel = std::int64_t{tile.group} * shape_.group_channels;
        const std::int64_t columns = tile.columns.count;
        load_sources(from_channel(views.input, channel), tile, scratch);
        for (std::int64_t row = 0; row < tile.rows.count; ++row) {
            const Pixel first = pixel_of(tile.image, tile.rows.first + row, tile.columns.first);
            kernels_.load(as_planes(from_channel(views.gradient, channel), first), {}, {shape_.group_channels, columns},
                          gradients);
            kernels_.multiply_taps({.taps = taps_,
                                    .sources = {scratch + row * shape_.window.rows.stride * row_pitch_, source_line_},
                                    .gradients = gradients,
                                    .targets = products,
                                    .size = {columns, shape_.group_channels}});
            for_each_tap_run(views.result, shape_.window, tile.group,
                             [&](const ImageView& view, std::int64_t tap, std::int64_t taps) {
                                 kernels_.store(as_planes(view, first), {}, {taps, columns}, products.from(tap));
                             });
        }
    });
}

} // namespace convoy::cpu
