"""RedNet-101's involutions, and the two ways in which PyTorch users write one."""

from typing import NamedTuple

import torch
from torch.nn import functional

SIZE = 7
GROUP_CHANNELS = 16


class Layer(NamedTuple):
    channels: int
    size: int
    stride: int
    repeats: int

    def shapes(self, batch: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Of the image and of the kernel."""
        output = self.size // self.stride
        kernel = (batch, self.channels // GROUP_CHANNELS, SIZE * SIZE, output, output)
        return (batch, self.channels, self.size, self.size), kernel


REDNET101 = [
    Layer(64, 56, 1, 3),
    Layer(128, 56, 2, 1),
    Layer(128, 28, 1, 3),
    Layer(256, 28, 2, 1),
    Layer(256, 14, 1, 22),
    Layer(512, 14, 2, 1),
    Layer(512, 7, 1, 2),
]


def by_unfolding(image: torch.Tensor, kernel: torch.Tensor, stride: int) -> torch.Tensor:
    batch, groups, taps, height, width = kernel.shape
    patches = functional.unfold(image, SIZE, padding=SIZE // 2, stride=stride)
    return (patches.view(batch, groups, -1, taps, height, width) * kernel.unsqueeze(2)).sum(3).flatten(1, 2)


def by_shifts(image: torch.Tensor, kernel: torch.Tensor, stride: int) -> torch.Tensor:
    """torch.compile makes one loop of this."""
    _, groups, taps, height, width = kernel.shape
    padded = functional.pad(image, [SIZE // 2] * 4).unflatten(1, (groups, -1))

    def product(tap: int) -> torch.Tensor:
        window = padded[..., tap // SIZE :: stride, tap % SIZE :: stride][..., :height, :width]
        return window * kernel[:, :, tap : tap + 1]

    return sum(map(product, range(1, taps)), product(0)).flatten(1, 2)
