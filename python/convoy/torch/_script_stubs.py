"""The functions' signatures in TorchScript's types, where `BroadcastingList2` stands for one number or two."""

from typing import Optional

import torch
from torch import Tensor
from torch.jit.annotations import BroadcastingList2


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: BroadcastingList2[int] = 1,
    padding: BroadcastingList2[int] = 0,
    dilation: BroadcastingList2[int] = 1,
    mask: Tensor | None = None,
) -> Tensor:
    return torch.ops.convoy.scripted_deform_conv2d(input, offset, weight, bias, stride, padding, dilation, mask)


def involution2d(
    input: Tensor,
    kernel: Tensor,
    stride: BroadcastingList2[int] = 1,
    padding: BroadcastingList2[int] = 0,
    dilation: BroadcastingList2[int] = 1,
    bias: Tensor | None = None,
    kernel_size: Optional[BroadcastingList2[int]] = None,  # noqa: UP045 (TorchScript knows only this spelling.)
) -> Tensor:
    return torch.ops.convoy.scripted_involution2d(input, kernel, stride, padding, dilation, bias, kernel_size)


def cat_conv2d(
    inputs: list[Tensor],
    weight: Tensor,
    bias: Tensor | None = None,
    stride: BroadcastingList2[int] = 1,
    padding: BroadcastingList2[int] = 0,
    dilation: BroadcastingList2[int] = 1,
    relu: bool = False,
) -> Tensor:
    return torch.ops.convoy.scripted_cat_conv2d(inputs, weight, bias, stride, padding, dilation, relu=relu)


def deform_aggregate(
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None = None,
    kernel_size: BroadcastingList2[int] = 3,
    stride: BroadcastingList2[int] = 1,
    padding: BroadcastingList2[int] = 0,
    dilation: BroadcastingList2[int] = 1,
    groups: int = 1,
    offset_scale: float = 1.0,
    remove_center: bool = False,
) -> Tensor:
    return torch.ops.convoy.scripted_deform_aggregate(
        input, offset, mask, kernel_size, stride, padding, dilation, groups, offset_scale, remove_center
    )
