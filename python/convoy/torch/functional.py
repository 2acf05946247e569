"""The operators as functions. Each has gradients for all its tensors, and keeps a channels-last input's layout."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import has_torch_function, has_torch_function_variadic

from ..errors import InvalidArgumentError
from . import _fx, _onnx, _operators
from ._operator import is_eager
from ._script import scriptable

Pair = int | Sequence[int]
"""One number for both axes, or one for the height and one for the width."""

_is_any_autocast_enabled: Callable[[], bool] = getattr(torch._C, "_is_any_autocast_enabled", lambda: True)

_MOST_IMAGES = 64
"""The most images that the convolution reads in place."""

_WINDOW = "int[2] stride, int[2] padding, int[2] dilation"


@scriptable(f"Tensor input, Tensor offset, Tensor weight, Tensor? bias, {_WINDOW}, Tensor? mask")
def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = (1, 1),
    padding: Pair = (0, 0),
    dilation: Pair = (1, 1),
    mask: Tensor | None = None,
) -> Tensor:
    """Deformable convolution, as in torchvision. A mask makes it DCNv2.

    With K taps and G offset groups, the offset is [N, 2 * G * K, Ho, Wo], dy before dx, and the mask is
    [N, G * K, Ho, Wo].
    """
    if has_torch_function_variadic(input, offset, weight, bias, mask):
        node = _fx.record(deform_conv2d, input, offset, weight, bias, stride, padding, dilation, mask)
        if node is not None:
            return node
    window = (pair(stride), pair(padding), pair(dilation))
    if dtype := autocast_dtype(input):
        input, offset = input.to(dtype), _coordinates(offset, dtype)
        mask = None if mask is None else _coordinates(mask, dtype)
    eager = is_eager()
    if not eager and _onnx.is_exporting():
        kernel = weight.shape[2:]
        return _onnx.node(
            "DeformConv",
            [input, weight, offset, bias, mask],
            kernel,
            window,
            (input.shape[0], weight.shape[0], *offset.shape[2:]),
            group=int(input.shape[1] // weight.shape[1]),
            offset_group=int(offset.shape[1] // (2 * kernel[0] * kernel[1])),
        )
    operands = [input, offset, weight] if mask is None else [input, offset, weight, mask]
    if bias is not None:
        operands.append(bias)
    return _operators.deform_conv2d.run(operands, window + (mask is not None, bias is not None), eager)


@scriptable(f"Tensor input, Tensor kernel, {_WINDOW}, Tensor? bias, int[2]? kernel_size")
def involution2d(
    input: Tensor,
    kernel: Tensor,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    bias: Tensor | None = None,
    kernel_size: Pair | None = None,
) -> Tensor:
    """A depthwise convolution in which each output pixel has its own kernel for each of G groups of channels.

    The kernel is [N, G, kH, kW, Ho, Wo], or with `kernel_size` [N, G * kH * kW, Ho, Wo]. The bias is [C].
    """
    if has_torch_function_variadic(input, kernel, bias):
        node = _fx.record(involution2d, input, kernel, stride, padding, dilation, bias, kernel_size)
        if node is not None:
            return node
    if kernel_size is None:
        if kernel.dim() != 6:
            raise InvalidArgumentError(
                f"involution2d: the kernel {list(kernel.shape)} needs kernel_size, or six axes: [N, G, kH, kW, Ho, Wo]"
            )
        kernel_size = kernel.shape[2:4]
    window = (pair(stride), pair(padding), pair(dilation), pair(kernel_size))
    if dtype := autocast_dtype(input):
        input = input.to(dtype)
    eager = is_eager()
    if not eager and _onnx.is_exporting():
        shape = (*input.shape[:2], *kernel.shape[-2:])
        return _onnx.node("ai.convoy::Involution", [input, kernel, bias], window[3], window, shape)
    operands = [input, kernel] if bias is None else [input, kernel, bias]
    return _operators.involution2d.run(operands, window + (bias is not None,), eager)


@scriptable(f"Tensor[] inputs, Tensor weight, Tensor? bias, {_WINDOW}, *, bool relu")
def cat_conv2d(
    inputs: Sequence[Tensor],
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    *,
    relu: bool = False,
) -> Tensor:
    """`conv2d(cat(inputs, 1), ...)`, and optionally a ReLU, without building the concatenation."""
    # The list itself is symbolic when it is an argument of what is traced.
    if has_torch_function_variadic(inputs, weight, bias) or has_torch_function(inputs):
        node = _fx.record(cat_conv2d, inputs, weight, bias, stride, padding, dilation, relu=relu)
        if node is not None:
            return node
    if (type(inputs) is not list and isinstance(inputs, Tensor)) or len(inputs) == 0:
        raise InvalidArgumentError("cat_conv2d: inputs is a list of one tensor or more")
    window = (pair(stride), pair(padding), pair(dilation))
    if dtype := autocast_dtype(inputs[0]):
        inputs = [image.to(dtype) for image in inputs]
    eager = is_eager()
    if not eager and _onnx.is_exporting():
        output = torch.conv2d(torch.cat(list(inputs), 1), weight, bias, *window)
        return output.relu() if relu else output
    if len(inputs) > _MOST_IMAGES:
        inputs = [*inputs[: _MOST_IMAGES - 1], torch.cat(list(inputs[_MOST_IMAGES - 1 :]), 1)]
    settings = window + (len(inputs), bias is not None, bool(relu))
    return _operators.cat_conv2d.run([*inputs, weight] if bias is None else [*inputs, weight, bias], settings, eager)


@scriptable(
    f"Tensor input, Tensor offset, Tensor? mask, int[2] kernel_size, {_WINDOW}, int groups, float offset_scale, "
    "bool remove_center"
)
def deform_aggregate(
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None = None,
    kernel_size: Pair = 3,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
    offset_scale: float = 1.0,
    remove_center: bool = False,
) -> Tensor:
    """The sampling of DCNv3 and DCNv4. The input and the output are [N, H, W, C].

    With K taps, DCNv3's offset is [N, Ho, Wo, groups * K * 2], dx before dy, and its mask [N, Ho, Wo, groups * K].
    Without a mask, `offset` is DCNv4's tensor: for each group 2 * K offsets and then K weights, and any padding to a
    multiple of 8. Taps run down the columns.
    """
    if has_torch_function_variadic(input, offset, mask):
        options = (kernel_size, stride, padding, dilation, groups, offset_scale, remove_center)
        node = _fx.record(deform_aggregate, input, offset, mask, *options)
        if node is not None:
            return node
    window = (pair(stride), pair(padding), pair(dilation), pair(kernel_size))
    if dtype := autocast_dtype(input):
        input, offset = input.to(dtype), _coordinates(offset, dtype)
        mask = None if mask is None else _coordinates(mask, dtype)
    eager = is_eager()
    if not eager and _onnx.is_exporting():
        return _onnx.node(
            "ai.convoy::DeformAggregate",
            [input, offset, mask],
            window[3],
            window,
            (*offset.shape[:3], input.shape[3]),
            group=int(groups),
            offset_scale=float(offset_scale),
            remove_center=int(remove_center),
        )
    settings = window + (groups, float(offset_scale), bool(remove_center), mask is None)
    return _operators.deform_aggregate.run([input, offset] if mask is None else [input, offset, mask], settings, eager)


def pair(value: Pair) -> tuple[int, int]:
    if type(value) is tuple:
        if len(value) == 2 and type(value[0]) is type(value[1]) is int:
            return value
    elif type(value) is int:
        return value, value
    values: Sequence[Any] = value if isinstance(value, (tuple, list)) else (value,)
    if not 1 <= len(values) <= 2:
        raise InvalidArgumentError(f"a size, stride, padding or dilation is one number or two, not {value}")
    return operator.index(values[0]), operator.index(values[-1])


def autocast_dtype(image: Tensor) -> torch.dtype | None:
    """The type to compute in, if autocast asks for one. Weights need no cast: the kernels round them."""
    if not _is_any_autocast_enabled():
        return None
    device = "cuda" if image.is_cuda else "cpu"
    if torch.is_autocast_enabled(device) and image.is_floating_point() and image.dtype != torch.float64:
        return torch.get_autocast_dtype(device)
    return None


def _coordinates(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Offsets and masks are never rounded to 16 bits."""
    return tensor if tensor.dtype == dtype else tensor.float()
