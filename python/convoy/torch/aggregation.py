"""The blocks of DCNv3 and DCNv4, with the parameter names of their checkpoints."""

import math

import torch
from torch import Tensor, fx, nn

from ..errors import InvalidArgumentError
from . import _checks
from ._fx import Leaf
from .functional import deform_aggregate


class _Aggregation(Leaf):
    __constants__ = ["center_feature_scale"]  # So TorchScript skips the code whose parameters are absent.

    def __init__(
        self,
        channels: int,
        kernel_size: int,
        stride: int,
        pad: int,
        dilation: int,
        group: int,
        offset_scale: float,
        center_feature_scale: bool,
        remove_center: bool,
    ) -> None:
        super().__init__()
        group = _checks.divisor("group", group, channels=_checks.count("channels", channels))
        kernel_size = _checks.count("kernel_size", kernel_size)
        stride = _checks.count("stride", stride)
        pad = _checks.count("pad", pad, least=0)
        dilation = _checks.count("dilation", dilation)
        if not math.isfinite(offset_scale):
            raise InvalidArgumentError(f"offset_scale must be finite, not {offset_scale}")
        reason = "the block predicts offsets for each input pixel"
        if stride != 1:
            raise InvalidArgumentError(f"stride must be 1, not {stride}: {reason}")
        if 2 * pad != dilation * (kernel_size - 1):
            raise InvalidArgumentError(
                f"pad must be dilation * (kernel_size - 1) / 2, which is {dilation * (kernel_size - 1) / 2:g}, "
                f"not {pad}: {reason}"
            )
        if remove_center and (kernel_size == 1 or kernel_size % 2 == 0):
            raise InvalidArgumentError(f"remove_center needs an odd kernel_size of 3 or more, not {kernel_size}")
        self.group = group
        self.taps = group * (kernel_size**2 - int(remove_center))
        self.options = (kernel_size, stride, pad, dilation, group, float(offset_scale), bool(remove_center))
        self.center_feature_scale = bool(center_feature_scale)
        if center_feature_scale:
            self.center_feature_scale_proj_weight = nn.Parameter(torch.zeros(group, channels))
            self.center_feature_scale_proj_bias = nn.Parameter(torch.zeros(group))

    def _blend_with_centre(self, sampled: Tensor, values: Tensor, features: Tensor) -> Tensor:
        if not self.center_feature_scale:
            return sampled
        logits = nn.functional.linear(
            features, self.center_feature_scale_proj_weight, self.center_feature_scale_proj_bias
        )
        share = logits.sigmoid().unsqueeze(-1)
        return (self._by_group(sampled) * (1 - share) + self._by_group(values) * share).flatten(-2)

    def _by_group(self, image: Tensor) -> Tensor:
        batch, height, width, channels = image.shape
        return image.reshape(batch, height, width, self.group, channels // self.group)


class DCNv3(_Aggregation):
    """InternImage's block, on [N, H, W, C].

    Keys: `dw_conv.*`, `offset.*`, `mask.*`, `input_proj.*`, `output_proj.*`.
    """

    def __init__(
        self,
        channels: int = 64,
        kernel_size: int = 3,
        dw_kernel_size: int | None = None,
        stride: int = 1,
        pad: int = 1,
        dilation: int = 1,
        group: int = 4,
        offset_scale: float = 1.0,
        *,
        center_feature_scale: bool = False,
        remove_center: bool = False,
    ) -> None:
        super().__init__(
            channels, kernel_size, stride, pad, dilation, group, offset_scale, center_feature_scale, remove_center
        )
        norm = nn.Sequential(_ToChannelsLast(), nn.LayerNorm(channels, eps=1e-6))
        depthwise = _depthwise(channels, kernel_size if dw_kernel_size is None else dw_kernel_size)
        self.dw_conv = nn.Sequential(depthwise, norm, nn.GELU())
        self.offset = _zeroed(channels, 2 * self.taps)
        self.mask = _zeroed(channels, self.taps)
        self.input_proj = _projection(channels)
        self.output_proj = _projection(channels)

    def forward(self, input: Tensor) -> Tensor:
        values = self.input_proj(input)
        features = self.dw_conv(input.permute(0, 3, 1, 2))
        mask = self._by_group(self.mask(features)).softmax(-1).flatten(-2)
        sampled = deform_aggregate(values, self.offset(features), mask, *self.options)
        return self.output_proj(self._blend_with_centre(sampled, values, features))


class DCNv4(_Aggregation):
    """FlashInternImage's block, on [N, H, W, C], or on [N, H * W, C] with a `shape` that is square by default.

    Keys: `offset_mask.*`, `value_proj.*`, `output_proj.*`, and with `dw_kernel_size`, `offset_mask_dw.*`.
    """

    def __init__(
        self,
        channels: int = 64,
        kernel_size: int = 3,
        stride: int = 1,
        pad: int = 1,
        dilation: int = 1,
        group: int = 4,
        offset_scale: float = 1.0,
        dw_kernel_size: int | None = None,
        center_feature_scale: bool = False,
        remove_center: bool = False,
        output_bias: bool = True,
        without_pointwise: bool = False,
    ) -> None:
        super().__init__(
            channels, kernel_size, stride, pad, dilation, group, offset_scale, center_feature_scale, remove_center
        )
        self.offset_mask_dw = None if dw_kernel_size is None else _depthwise(channels, dw_kernel_size)
        self.offset_mask = _zeroed(channels, 8 * math.ceil(3 * self.taps / 8))
        self.value_proj = nn.Identity() if without_pointwise else _projection(channels)
        self.output_proj = nn.Identity() if without_pointwise else _projection(channels, output_bias)

    def forward(self, input: Tensor, shape: tuple[int, int] | None = None) -> Tensor:
        image = _as_image(input, shape)
        values, features = self.value_proj(image), image
        if self.offset_mask_dw is not None:
            features = self.offset_mask_dw(image.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        sampled = deform_aggregate(values, self.offset_mask(features), None, *self.options)
        return self.output_proj(self._blend_with_centre(sampled, values, sampled)).reshape_as(input)


class _ToChannelsLast(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        return input.permute(0, 2, 3, 1)


@fx.wrap  # A graph cannot branch on the count of axes.
def _as_image(input: Tensor, shape: tuple[int, int] | None) -> Tensor:
    if input.dim() != 3:
        return input
    if shape is None:
        side = int(input.shape[1] ** 0.5)
        shape = (side, side)
    return input.reshape(input.shape[0], shape[0], shape[1], input.shape[2])


def _depthwise(channels: int, size: int) -> nn.Conv2d:
    size = _checks.odd_count("dw_kernel_size", size)  # An even one would predict offsets for too few pixels.
    return nn.Conv2d(channels, channels, size, padding=(size - 1) // 2, groups=channels)


def _zeroed(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _projection(channels: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(channels, channels, bias)
    nn.init.xavier_uniform_(layer.weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer
