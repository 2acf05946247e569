#include "cpu/runtime/float_image.hpp"

#include "cpu/sparse/dirty_pixels.hpp"

namespace convoy::cpu {
namespace {

TensorDesc with_four_axes(TensorDesc desc) {
    const std::size_t missing = 4 - desc.rank();
    desc.shape.insert(desc.shape.begin(), missing, 1);
    desc.strides.insert(desc.strides.begin(), missing, 0);
    return desc;
}

} // namespace

const char* simd_refusal(const Problem& problem) {
    if (simd::kernels() == nullptr) {
        return "the processor has no vectors with a fused multiply-add";
    }
    return portable::needs_double(problem) ? "float64" : nullptr;
}

bool is_float_image(const TensorDesc& desc) {
    const TensorDesc image = with_four_axes(desc);
    return image.dtype == DType::float32 && (image.shape[1] == 1 || image.strides[1] == 1);
}

FloatImage float_image(const TensorDesc& desc, float* data) {
    const TensorDesc image = with_four_axes(desc);
    const auto stride = [&](std::size_t axis) { return image.shape[axis] > 1 ? image.strides[axis] : 0; };
    return {data, stride(0), stride(2), stride(3)};
}

float* packed_pixels(const simd::Kernels& kernels, const portable::ImageView& image, portable::Pixel first,
                     simd::StripSize size, DType precision, float* room) {
    if (image.dtype == DType::float32 && precision == DType::float32 && image.column_stride == size.channels &&
        (image.channel_stride == 1 || size.channels == 1)) {
        return static_cast<float*>(image.data) + image.offset(first);
    }
    kernels.load(image, first, size, {room, size.channels});
    if (precision != image.dtype) {
        kernels.round_to(precision, room, size.pixels * size.channels);
    }
    return room;
}

StagedInput::StagedInput(const Problem& problem, std::size_t index)
    : index_(index), copies_(!is_float_image(problem.inputs[index])),
      layout_(copies_ ? TensorDesc::channels_last(DType::float32, with_four_axes(problem.inputs[index]).shape)
                      : problem.inputs[index]),
      strides_(float_image(layout_, nullptr)),
      output_size_(portable::size_of_image(with_four_axes(problem.outputs[0]).shape)) {
    const auto reach = copies_ && problem.options.sparse ? problem.op.reach(problem.inputs, index) : std::nullopt;
    if (!reach) {
        return;
    }
    readers_of_row_.resize(layout_.shape[2]);
    for (std::int32_t row = 0; row < output_size_.height; ++row) {
        const Span span = reach->rows.spans[row];
        for (std::int32_t tap = 0; tap < span.count; ++tap) {
            Interval& readers = readers_of_row_[span.first + tap * reach->rows.step];
            readers = {readers.end == 0 ? row : readers.first, row + 1};
        }
    }
    for (const Span span : reach->columns.spans) {
        const std::int32_t extent = span.count > 0 ? (span.count - 1) * reach->columns.step + 1 : 0;
        columns_read_.push_back({span.first, span.first + extent});
    }
}

FloatImage StagedInput::image(const Tensor& input, const Arguments& arguments) const {
    FloatImage image = strides_;
    image.data = copies_ ? portable::scratch_at<float>(arguments, scratch_offset_) : input.data<float>();
    return image;
}

/// Calls `action` with intervals of columns that cover what the dirty pixels in some rows of one image read.
template <class Action>
void StagedInput::for_each_read(const std::uint32_t* dirty, Interval rows, Action&& action) const {
    const std::int64_t words = output_size_.mask_words();
    Interval pending;
    for (std::int32_t word = 0; word < words; ++word) {
        std::uint32_t bits = 0;
        for (std::int32_t row = rows.first; row < rows.end; ++row) {
            bits |= dirty[row * words + word];
        }
        for_each_column(&bits, 1, [&](std::int32_t bit) {
            const Interval read = columns_read_[word * 32 + bit];
            if (read.first >= pending.first && read.first <= pending.end) {
                pending.end = std::max(pending.end, read.end);
            } else {
                action(pending);
                pending = read;
            }
        });
    }
    action(pending);
}

void StagedInput::stage(const simd::Kernels& kernels, const Tensor& input, const Arguments& arguments,
                        const std::uint32_t* dirty, const Worker& worker) const {
    if (!copies_) {
        return;
    }
    const portable::ImageView source = portable::view_of(input);
    const FloatImage target = image(input, arguments);
    const portable::ImageSize size = portable::size_of_image(layout_.shape);
    const auto [first, end] = worker.share_of(std::int64_t{size.images} * size.height);
    for (std::int64_t line = first; line < end; ++line) {
        const auto picture = static_cast<std::int32_t>(line / size.height);
        const auto row = static_cast<std::int32_t>(line % size.height);
        const auto copy = [&](Interval columns) {
            if (columns.end > columns.first) {
                const portable::Pixel pixel{picture, row, columns.first};
                kernels.load(source, pixel, {columns.end - columns.first, size.channels}, target.strip(pixel));
            }
        };
        if (readers_of_row_.empty()) {
            copy({0, size.width});
        } else {
            const std::int64_t mask_words = std::int64_t{output_size_.height} * output_size_.mask_words();
            for_each_read(dirty + picture * mask_words, readers_of_row_[row], copy);
        }
    }
}

} // namespace convoy::cpu
