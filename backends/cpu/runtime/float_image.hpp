#pragma once

#include "cpu/runtime/workers.hpp"
#include "cpu/simd/kernels.hpp"
#include "reference/views/views.hpp"

namespace convoy::cpu {

/// Why the SIMD kernels cannot compute it, or null.
const char* simd_refusal(const Problem& problem);

/// An image as the SIMD kernels take it: float32, with its channels adjacent. Axes of size 1 have a stride of zero.
struct FloatImage {
    float* data;
    std::int64_t image_stride, row_stride, column_stride;

    float* at(portable::Pixel pixel) const {
        return data + pixel.image * image_stride + pixel.row * row_stride + pixel.column * column_stride;
    }
    simd::Strip strip(portable::Pixel first) const { return {at(first), column_stride}; }
};

bool is_float_image(const TensorDesc& desc);
/// With a stride of zero on each axis of size 1. A tensor of lower rank gains leading axes.
FloatImage float_image(const TensorDesc& desc, float* data);

/// Pixels of a row as float32 without gaps, rounded to `precision`: in place if they lie so, and otherwise in `room`.
float* packed_pixels(const simd::Kernels& kernels, const portable::ImageView& image, portable::Pixel first,
                     simd::StripSize size, DType precision, float* room);

/// An input of an op as a `FloatImage`: the tensor itself where it is one, and otherwise a copy in the scratch.
class StagedInput {
public:
    StagedInput(const Problem& problem, std::size_t index);

    std::size_t index() const { return index_; }
    /// Zero when no copy is needed.
    std::int64_t scratch_bytes() const { return copies_ ? layout_.span_bytes() : 0; }
    void place_in_scratch(std::int64_t offset) { scratch_offset_ = offset; }

    /// The strides that `image` will have.
    const FloatImage& strides() const { return strides_; }
    FloatImage image(const Tensor& input, const Arguments& arguments) const;
    /// Makes this worker's share of the copy: all of it, or what the pixels in a mask of the output read.
    void stage(const simd::Kernels& kernels, const Tensor& input, const Arguments& arguments,
               const std::uint32_t* dirty, const Worker& worker) const;

private:
    struct Interval {
        std::int32_t first = 0, end = 0;
    };

    template <class Action> void for_each_read(const std::uint32_t* dirty, Interval rows, Action&& action) const;

    std::size_t index_;
    bool copies_;
    TensorDesc layout_;
    FloatImage strides_;
    std::int64_t scratch_offset_ = 0;
    portable::ImageSize output_size_;
    /// Both are empty unless a sparse run can tell which part it needs.
    std::vector<Interval> readers_of_row_, columns_read_;
};

} // namespace convoy::cpu
