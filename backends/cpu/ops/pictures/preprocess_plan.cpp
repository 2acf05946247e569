#include "cpu/offers.hpp"

#include "cpu/ops/pictures/picture_rows.hpp"
#include "cpu/simd/widest_vectors.hpp"
#include "reference/pictures/picture_builders.hpp"
#include "reference/views/packed_rows.hpp"

#include <convoy/ops/preprocess.hpp>

#include <algorithm>
#include <array>
#include <cstring>

namespace convoy::cpu {
namespace {

using namespace portable;

CONVOY_WIDEST_VECTORS void widen_row(const std::uint8_t* samples, std::int64_t count, float* __restrict colours) {
#pragma omp simd
    for (std::int64_t index = 0; index < count; ++index) {
        colours[index] = samples[index];
    }
}

/// Works on four values at a time, so it reads and writes one past the end of each row.
void resize_row(const float* colours, const ResizeTap* taps, std::int64_t width, float* __restrict target) {
    for (std::int64_t column = 0; column < width; ++column) {
        const ResizeTap tap = taps[column];
        const float* low = colours + std::int64_t{3} * tap.low;
        const float* high = colours + std::int64_t{3} * tap.high;
        const auto mixed = [&](int channel) { return interpolated(low[channel], high[channel], tap.weight); };
        const std::array pixel = {mixed(0), mixed(1), mixed(2), mixed(3)};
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
        return (floats_for(source_width) + 2 * floats_for(width)) * size_of(DType::float32) +
               PictureRows::scratch_bytes(source_width);
    }

    RowResizer(const PreprocessTask& task, std::int32_t image, std::int64_t source_width, float* scratch)
        : task_(task), source_width_(source_width), rows_(scratch), colours_(rows_ + 2 * floats_for(task.width)),
          source_(task, image, source_width, reinterpret_cast<std::uint8_t*>(colours_ + floats_for(source_width))) {
        colours_[3 * source_width] = 0;
    }

    const float* row(std::int32_t index) {
        float* values = rows_ + floats_for(task_.width) * (index % 2);
        if (std::exchange(held_[index % 2], index) == index) {
            return values;
        }
        if (task_.width == source_width_ && task_.size.channels == 3) {
            read_colours(index, values);
            return values;
        }
        read_colours(index, colours_);
        if (task_.size.channels == 3) {
            resize_row(colours_, task_.column_taps, task_.width, values);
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
        widen_row(source_.row(index), 3 * source_width_, colours);
    }

    const PreprocessTask task_;
    std::int64_t source_width_;
    float* rows_;
    float* colours_;
    PictureRows source_;
    std::array<std::int32_t, 2> held_ = {-1, -1};
};

class PreprocessPlan final : public Plan {
public:
    PreprocessPlan(Device& device, const Problem& problem)
        : Plan(device, problem), builder_(device, problem), source_width_(problem.inputs[0].shape[3]),
          row_length_(problem.outputs[0].shape[1] * problem.outputs[0].shape[3]) {
        reserve_scratch(3 * row_length_ * size_of(DType::float32) +
                        RowResizer::scratch_bytes(source_width_, problem.outputs[0].shape[3]));
        keep_constants(problem);
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const PreprocessTask task = builder_.bind({*this, arguments}, arguments);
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
    PreprocessBuilder builder_;
    std::int64_t source_width_;
    std::int64_t row_length_;
};

} // namespace

Offer offer_preprocess_by_rows(Device& device, const Problem& problem) {
    if (problem.as<Preprocess>().options().resizing != Resizing::darknet) {
        return Offer::decline("it resizes as Darknet does");
    }
    if (problem.outputs[0].dtype != DType::float32 || !has_packed_rows(problem.outputs[0])) {
        return Offer::decline("the output is not packed channels-last float32");
    }
    return std::make_shared<PreprocessPlan>(device, problem);
}

} // namespace convoy::cpu
