"""The convolutions as modules, with the parameter names of existing checkpoints."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn

from ..errors import InvalidArgumentError
from . import _checks, _onnx, _operators
from ._fx import Leaf
from ._operator import is_eager
from .functional import Pair, autocast_dtype, cat_conv2d, deform_conv2d, involution2d, pair


class _Filters(Leaf):
    """A convolution's weight, bias and window."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair = 0,
        dilation: Pair = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.in_channels = _checks.count("in_channels", in_channels)
        self.out_channels = _checks.count("out_channels", out_channels)
        self.groups = _checks.divisor("groups", groups, in_channels=in_channels, out_channels=out_channels)
        self.kernel_size = _checks.sizes("kernel_size", kernel_size)
        self.stride = _checks.sizes("stride", stride)
        self.padding = _checks.sizes("padding", padding, least=0)
        self.dilation = _checks.sizes("dilation", dilation)
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels // groups, *self.kernel_size))
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None
        _Filters.reset_parameters(self)

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(math.prod(self.weight.shape[1:]))  # The same distribution as nn.Conv2d's.
        for parameter in self.parameters(recurse=False):
            nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        options = [f"{name}={getattr(self, name)}" for name in ("kernel_size", "stride", "padding", "dilation")]
        return f"{self.in_channels}, {self.out_channels}, {', '.join(options)}, bias={self.bias is not None}"


class DeformConv2d(_Filters):
    """A deformable convolution whose caller gives the offsets, as in torchvision. Keys: `weight`, `bias`."""

    def forward(self, input: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        return deform_conv2d(input, offset, self.weight, self.bias, self.stride, self.padding, self.dilation, mask)


class DeformConv2dPack(_Filters):
    """A deformable convolution that predicts its own offsets and, if `modulated`, its mask, as in mmcv and CenterNet.

    Keys: `weight`, `bias`, and `conv_offset.*` or CenterNet's `conv_offset_mask.*`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair = 0,
        dilation: Pair = 1,
        groups: int = 1,
        deform_groups: int = 1,
        bias: bool = True,
        modulated: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias)
        deform_groups = _checks.divisor("deform_groups", deform_groups, in_channels=in_channels)
        self.modulated = bool(modulated)
        self.taps = deform_groups * math.prod(self.kernel_size)
        self.conv_offset = nn.Conv2d(
            in_channels, (3 if modulated else 2) * self.taps, self.kernel_size, self.stride, self.padding, self.dilation
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for parameter in self.conv_offset.parameters():
            nn.init.zeros_(parameter)

    def forward(self, input: Tensor) -> Tensor:
        offset = self.conv_offset(input)
        mask: Tensor | None = None
        if self.modulated:
            offset, logits = offset.split([2 * self.taps, self.taps], 1)
            mask = logits.sigmoid()
        return deform_conv2d(input, offset, self.weight, self.bias, self.stride, self.padding, self.dilation, mask)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any, **options: Any) -> None:
        for name in ("weight", "bias"):
            own, centernet = f"{prefix}conv_offset.{name}", f"{prefix}conv_offset_mask.{name}"
            if centernet in state_dict and own not in state_dict:
                state_dict[own] = state_dict.pop(centernet)
        super()._load_from_state_dict(state_dict, prefix, *arguments, **options)


class CatConv2d(_Filters):
    """A convolution of several images joined along their channels. Keys: `weight`, `bias`.

    `in_channels` is the sum, or a count for each image. Without `padding` the window is centred.
    """

    def __init__(
        self,
        in_channels: int | Sequence[int],
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair | None = None,
        dilation: Pair = 1,
        bias: bool = True,
        relu: bool = False,
    ) -> None:
        if isinstance(in_channels, Sequence):
            in_channels = sum(_checks.count(f"in_channels[{index}]", each) for index, each in enumerate(in_channels))
        if padding is None:
            window = zip(_checks.sizes("dilation", dilation), _checks.sizes("kernel_size", kernel_size))
            padding = [step * (size - 1) // 2 for step, size in window]
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, 1, bias)
        self.relu = bool(relu)

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return cat_conv2d(inputs, self.weight, self.bias, self.stride, self.padding, self.dilation, relu=self.relu)


class Involution2d(Leaf):
    """RedNet's involution, which generates its own kernel. Keys: `conv1.conv.weight`, `conv1.bn.*`, `conv2.conv.*`.

    Where no gradient is recorded, `conv2` runs inside the involution and the kernel never reaches memory.
    """

    def __init__(
        self, channels: int, kernel_size: int, stride: int = 1, group_channels: int = 16, reduction: int = 4
    ) -> None:
        super().__init__()
        channels = _checks.count("channels", channels)
        kernel_size = _checks.odd_count("kernel_size", kernel_size)
        stride = _checks.count("stride", stride)
        group_channels = _checks.divisor("group_channels", group_channels, channels=channels)
        hidden = channels // _checks.count("reduction", reduction)
        if hidden == 0:
            raise InvalidArgumentError(f"reduction must be at most channels, which is {channels}, not {reduction}")
        self.channels, self.kernel_size, self.stride = channels, kernel_size, stride
        # Rounding up gives an image of odd size a kernel for each output pixel.
        self.pool = nn.AvgPool2d(stride, ceil_mode=True) if stride > 1 else nn.Identity()
        self.conv1 = nn.Sequential(
            OrderedDict(conv=nn.Conv2d(channels, hidden, 1, bias=False), bn=nn.BatchNorm2d(hidden), relu=nn.ReLU(True))
        )
        self.conv2 = nn.Sequential(OrderedDict(conv=nn.Conv2d(hidden, channels // group_channels * kernel_size**2, 1)))

    def forward(self, input: Tensor) -> Tensor:
        hidden = self.conv1(self.pool(input))
        size = self.kernel_size
        if not torch.jit.is_scripting():  # TorchScript compiles nothing under this test.
            if not torch.is_grad_enabled() and self._can_fuse(hidden):
                return self._fused(input, hidden)
        return involution2d(input, self.conv2(hidden), self.stride, size // 2, kernel_size=size)

    def _fused(self, input: Tensor, hidden: Tensor) -> Tensor:
        image = input.to(autocast_dtype(input) or input.dtype)
        generator = self.conv2.conv
        operands = [image, hidden.to(image.dtype), generator.weight, generator.bias]
        settings = (pair(self.stride), pair(self.kernel_size // 2), (1, 1), pair(self.kernel_size), True)
        return _operators.fused_involution2d.run(operands, settings, is_eager())

    def _can_fuse(self, hidden: Tensor) -> bool:
        if torch.jit.is_tracing() or _onnx.is_exporting() or isinstance(hidden, fx.Proxy):
            return False  # The graph may run with gradients later.
        # Fusing would skip hooks and replaced layers, which pruning, adapters and observers rely on.
        layers = (self.conv2, self.conv2.conv)
        hooked = any(layer._forward_hooks or layer._forward_pre_hooks for layer in layers)
        return not hooked and len(self.conv2) == 1 and type(layers[1]) is nn.Conv2d and layers[1].bias is not None
