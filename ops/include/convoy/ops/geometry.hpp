#pragma once

#include <convoy/core/op.hpp>
#include <convoy/ops/window.hpp>

/// Checks and geometry for those who write ops. `op` is the name that starts each error.
namespace convoy {

/// The most tensors that one op concatenates.
inline constexpr std::size_t max_concatenated_inputs = 64;

void require_input_count(std::string_view op, Descs inputs, std::size_t count);
void require_floating(std::string_view op, const TensorDesc& input);
void require_same_dtype(std::string_view op, const TensorDesc& a, const TensorDesc& b);
/// A floating [N, C, H, W] within `max_extent`, in which only N may be zero.
void require_image(std::string_view op, const TensorDesc& input);
/// Checks images that are joined along their channels, and returns the channels in all.
std::int64_t concatenated_channels(std::string_view op, Descs images);

/// With `ceil_mode`, a last window that overhangs the padding counts if it starts inside the image.
Window make_window(std::string_view op, const TensorDesc& image, Size2d kernel, Size2d stride, Padding2d padding,
                   Size2d dilation, bool ceil_mode = false);

/// A desc of that shape: channels-last when `like` is, and otherwise contiguous.
TensorDesc laid_out_like(const TensorDesc& like, Shape shape);

Reach window_reach(const Window& window);
/// Each output pixel reads the same pixel of the input, or index 0 along an axis that the input broadcasts.
Reach pointwise_reach(const Shape& input, const Shape& output);

} // namespace convoy
