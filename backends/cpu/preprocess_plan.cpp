#include "cpu/preprocess_plan.hpp"

#include "common/picture_recipes.hpp"

#include <convoy/ops/preprocess.hpp>

#include <algorithm>
#include <array>
#include <cstring>

// The loader picks a clone before ThreadSanitizer has started, and that crashes.
#if defined(__SANITIZE_THREAD__)
#define CONVOY_NO_CLONES
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define CONVOY_NO_CLONES
#endif
#endif

// Plain loops, which the compiler vectorises. Baseline x86 cannot multiply or clamp 32-bit integers in vectors.
#if defined(__x86_64__) && !defined(CONVOY_NO_CLONES)
#define CONVOY_WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define CONVOY_WIDEST_VECTORS
#endif

namespace convoy::cpu {
namespace {

using namespace portable;

/// Adjacent samples, one for each of `width` columns. They are in `spare` unless the plane has them so.
const std::uint8_t* spread(const std::uint8_t* samples, std::int64_t step, int shift, std::int64_t width,
                           std::uint8_t* __restrict spare) {
    if (step == 1 && shift == 0) {
        return samples;
    }
    if (step == 1 && shift == 1) {
#pragma omp simd
        for (std::int64_t index = 0; index < (width + 1) / 2; ++index) {
            spare[2 * index] = spare[2 * index + 1] = samples[index];
        }
        return spare;
    }
    for (std::int64_t column = 0; column < width; ++column) {
        spare[column] = samples[(column >> shift) * step];
    }
    return spare;
}

CONVOY_WIDEST_VECTORS void convert_row(detail::YuvMatrix matrix, const std::uint8_t* y, const std::uint8_t* u,
                                       const std::uint8_t* v, std::int64_t width, float* __restrict colours) {
#pragma omp simd
    for (std::int64_t column = 0; column < width; ++column) {
        const detail::Rgb colour = matrix.to_rgb(y[column], u[column], v[column]);
        colours[3 * column] = float(colour.red);
        colours[3 * column + 1] = float(colour.green);
        colours[3 * column + 2] = float(colour.blue);
    }
}

CONVOY_WIDEST_VECTORS void widen_row(const std::uint8_t* samples, std::int64_t count, float* __restrict colours) {
#pragma omp simd
    for (std::int64_t index = 0; index < count; ++index) {
        colours[index] = samples[index];
    }
}

/// Works on four values at a time, so it reads and writes one past the end of each row.
template <bool BlueFirst>
void resize_row(const float* colours, const ResizeTap* taps, std::int64_t width, float* __restrict target) {
    for (std::int64_t column = 0; column < width; ++column) {
        const ResizeTap tap = taps[column];
        const float* low = colours + std::int64_t{3} * tap.low;
        const float* high = colours + std::int64_t{3} * tap.high;
        const auto mixed = [&](int channel) { return interpolated(low[channel], high[channel], tap.weight); };
        const std::array pixel = {mixed(BlueFirst ? 2 : 0), mixed(1), mixed(BlueFirst ? 0 : 2), mixed(3)};
        std::memcpy(target + 3 * column, pixel.data(), sizeof pixel);
    }
}

/// `gains` and `offsets` are as long as the row, so that one loop serves any number of channels.
CONVOY_WIDEST_VECTORS void blend_rows(const float* upper, const float* lower, float weight, const float* gains,
                                      const float* offsets, std::int64_t count, float* __restrict target) {
#pragma omp simd
    for (std::int64_t index = 0; index < count; ++index) {
        target[index] = normalised(interpolated(upper[index], lower[index], weight), gains[index], offsets[index]);
    }
}

/// Gives the rows of one picture at their new width, in the output's channels. It keeps the last two.
class RowResizer {
public:
    static std::int64_t scratch_bytes(std::int64_t source_width, std::int64_t width) {
        return (floats_for(source_width) + 2 * floats_for(width)) * size_of(DType::float32) + 3 * (source_width + 1);
    }

    RowResizer(const PreprocessTask& task, std::int32_t image, std::int64_t source_width, float* scratch)
        : task_(task), image_(image), source_width_(source_width), rows_(scratch),
          colours_(rows_ + 2 * floats_for(task.width)),
          spare_(reinterpret_cast<std::uint8_t*>(colours_ + floats_for(source_width))) {
        colours_[3 * source_width] = 0;
    }

    const float* row(std::int32_t index) {
        float* values = rows_ + floats_for(task_.width) * (index % 2);
        if (std::exchange(held_[index % 2], index) == index) {
            return values;
        }
        if (task_.width == source_width_ && task_.size.channels == 3 && !task_.blue_first) {
            read_colours(index, values);
            return values;
        }
        read_colours(index, colours_);
        if (task_.size.channels == 3) {
            (task_.blue_first ? resize_row<true> : resize_row<false>)(colours_, task_.column_taps, task_.width, values);
            return values;
        }
        for (std::int64_t column = 0; column < task_.width; ++column) {
            const auto [low, high, weight] = task_.column_taps[column];
            values[column] =
                task_.between(colours_ + std::int64_t{3} * low, colours_ + std::int64_t{3} * high, weight).of[0];
        }
        return values;
    }

private:
    static std::int64_t floats_for(std::int64_t width) { return 3 * width + 1; }

    void read_colours(std::int32_t index, float* colours) const {
        if (!task_.is_yuv) {
            widen_row(task_.planes[0].row(image_, index), 3 * source_width_, colours);
            return;
        }
        std::array<const std::uint8_t*, 3> rows{};
        for (int channel = 0; channel < 3; ++channel) {
            const SamplePlane& plane = task_.planes[channel];
            std::uint8_t* spare = spare_ + channel * (source_width_ + 1);
            if (plane.samples == nullptr) {
                std::fill_n(spare, source_width_, detail::YuvMatrix::no_chroma);
                rows[channel] = spare;
            } else {
                rows[channel] = spread(plane.row(image_, channel > 0 ? index >> task_.y_shift : index),
                                       plane.column_stride, channel > 0 ? task_.x_shift : 0, source_width_, spare);
            }
        }
        convert_row(task_.matrix, rows[0], rows[1], rows[2], source_width_, colours);
    }

    const PreprocessTask task_;
    std::int32_t image_;
    std::int64_t source_width_;
    float* rows_;
    float* colours_;
    std::uint8_t* spare_;
    std::array<std::int32_t, 2> held_ = {-1, -1};
};

class PreprocessPlan final : public Plan {
public:
    PreprocessPlan(Device& device, const Problem& problem)
        : Plan(device, problem), recipe_(device, problem), source_width_(problem.inputs[0].shape[3]),
          row_length_(problem.outputs[0].shape[1] * problem.outputs[0].shape[3]) {
        reserve_scratch(3 * row_length_ * size_of(DType::float32) +
                        RowResizer::scratch_bytes(source_width_, problem.outputs[0].shape[3]));
        keep_constants(problem);
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const PreprocessTask task = recipe_.bind({*this, arguments}, arguments);
        const std::int64_t channels = task.size.channels;
        float* const gains = scratch_at<float>(arguments, 0);
        float* const offsets = gains + row_length_;
        float* const blank = offsets + row_length_;
        for (std::int64_t index = 0; index < row_length_; ++index) {
            gains[index] = task.gains[index % channels];
            offsets[index] = task.offsets[index % channels];
            blank[index] = normalised(task.fill, gains[index], offsets[index]);
        }
        for (std::int32_t image = 0; image < task.size.images; ++image) {
            RowResizer rows(task, image, source_width_, blank + row_length_);
            for (std::int32_t row = 0; row < task.size.height; ++row) {
                float* target = static_cast<float*>(task.output.data) + task.output.offset({image, row, 0});
                const bool inside = row >= task.top && row < task.top + task.height;
                if (!inside || task.width < task.size.width) {
                    std::copy_n(blank, row_length_, target);
                }
                if (inside) {
                    const ResizeTap tap = task.row_taps[row - task.top];
                    const float* upper = rows.row(tap.low);
                    blend_rows(upper, rows.row(tap.high), tap.weight, gains, offsets, task.width * channels,
                               target + task.left * channels);
                }
            }
        }
    }

private:
    PreprocessRecipe recipe_;
    std::int64_t source_width_;
    std::int64_t row_length_;
};

bool has_packed_rows(const TensorDesc& image) {
    return (image.shape[1] == 1 || image.strides[1] == 1) &&
           (image.shape[3] == 1 || image.strides[3] == image.shape[1]);
}

} // namespace

Offer offer_preprocess_by_rows(Device& device, const Problem& problem) {
    if (const PreprocessOptions& options = problem.as<Preprocess>().options();
        options.resizing != Resizing::darknet || options.reads_bgr) {
        return Offer::decline("it resizes as Darknet does, from red, green and blue");
    }
    if (problem.outputs[0].dtype != DType::float32 || !has_packed_rows(problem.outputs[0])) {
        return Offer::decline("the output is not packed channels-last float32");
    }
    if (problem.inputs[0].shape[1] > 1 && !has_packed_rows(problem.inputs[0])) {
        return Offer::decline("the colours are not packed");
    }
    return std::make_shared<PreprocessPlan>(device, problem);
}

} // namespace convoy::cpu
