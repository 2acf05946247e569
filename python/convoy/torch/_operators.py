"""The operators, each with its output's shape and layout. Operands stand in the order of the C++ ops."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._launch import Settings
from ._operator import Operator


def output_size(image: Sequence[int], kernel: Sequence[int], settings: Settings) -> list[int]:
    stride, padding, dilation = settings[:3]
    return [(image[i] + 2 * padding[i] - dilation[i] * (kernel[i] - 1) - 1) // stride[i] + 1 for i in range(2)]


def _new_image(like: Tensor, channels: int, kernel: Sequence[int], settings: Settings) -> Tensor:
    shape = (like.shape[0], channels, *output_size(like.shape[2:], kernel, settings))
    channels_last = like.stride(1) == 1 and not like.is_contiguous()
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=layout)


def _new_convolved(image: Tensor, weight: Tensor, settings: Settings) -> Tensor:
    return _new_image(image, weight.shape[0], weight.shape[2:], settings)


def _new_involved(operands: Sequence[Tensor], settings: Settings) -> Tensor:
    return _new_image(operands[0], operands[0].shape[1], settings[3], settings)


def _new_aggregated(operands: Sequence[Tensor], settings: Settings) -> Tensor:
    image = operands[0]
    return image.new_empty((image.shape[0], *output_size(image.shape[1:3], settings[3], settings), image.shape[3]))


cat_conv2d = Operator(
    "cat_conv2d",
    "int images, bool bias, bool relu",
    lambda operands, settings: _new_convolved(operands[0], operands[settings[3]], settings),
    keeps_output=lambda settings: settings[5],
)
deform_conv2d = Operator(
    "deform_conv2d",
    "bool mask, bool bias",
    lambda operands, settings: _new_convolved(operands[0], operands[2], settings),
)
deform_aggregate = Operator(
    "deform_aggregate",
    "int[] kernel_size, int groups, float offset_scale, bool remove_center, bool packed",
    _new_aggregated,
    nhwc=True,
)
involution2d = Operator("involution2d", "int[] kernel_size, bool bias", _new_involved)
fused_involution2d = Operator("fused_involution2d", "int[] kernel_size, bool bias", _new_involved, keeps_output=None)
