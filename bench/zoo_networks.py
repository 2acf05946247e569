"""The networks of the zoo that no library supplies, for zoo_export.py."""

import itertools

import torch
from torch import Tensor, nn


class ChannelNorm(nn.Module):
    """Layer norm over the channels of an image, written out as restoration networks have it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(1, channels, 1, 1))
        self.bias = nn.Parameter(torch.zeros(1, channels, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        centred = image - image.mean(1, keepdim=True)
        return self.weight * (centred / (centred.pow(2).mean(1, keepdim=True) + 1e-6).sqrt()) + self.bias


class SimpleGate(nn.Module):
    def forward(self, image: Tensor) -> Tensor:
        first, second = image.chunk(2, dim=1)
        return first * second


class NafBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        wide = 2 * channels
        depthwise = nn.Conv2d(wide, wide, 3, padding=1, groups=wide)
        self.spatial = nn.Sequential(ChannelNorm(channels), nn.Conv2d(channels, wide, 1), depthwise, SimpleGate())
        self.channel_attention = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, channels, 1))
        self.projection = nn.Conv2d(channels, channels, 1)
        self.feed_forward = nn.Sequential(
            ChannelNorm(channels), nn.Conv2d(channels, wide, 1), SimpleGate(), nn.Conv2d(channels, channels, 1)
        )
        self.beta = nn.Parameter(torch.zeros(1, channels, 1, 1))
        self.gamma = nn.Parameter(torch.zeros(1, channels, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        gated = self.spatial(image)
        image = image + self.projection(gated * self.channel_attention(gated)) * self.beta
        return image + self.feed_forward(image) * self.gamma


def naf_blocks(channels: int, count: int) -> list[nn.Module]:
    return [NafBlock(channels) for _ in range(count)]


class NafNet(nn.Module):
    """Chen et al., "Simple Baselines for Image Restoration" (2022): the denoiser of width 32, with 36 blocks."""

    def __init__(self) -> None:
        super().__init__()
        widths = (32, 64, 128, 256)
        self.first = nn.Conv2d(3, widths[0], 3, padding=1)
        self.encoders = nn.ModuleList(
            nn.Sequential(*naf_blocks(c, n)) for c, n in zip(widths, (2, 2, 4, 8), strict=True)
        )
        self.downs = nn.ModuleList(nn.Conv2d(c, 2 * c, 2, stride=2) for c in widths)
        self.middle = nn.Sequential(*naf_blocks(2 * widths[-1], 12))
        self.ups = nn.ModuleList(
            nn.Sequential(nn.Conv2d(2 * c, 4 * c, 1, bias=False), nn.PixelShuffle(2)) for c in reversed(widths)
        )
        self.decoders = nn.ModuleList(nn.Sequential(*naf_blocks(c, 2)) for c in reversed(widths))
        self.last = nn.Conv2d(widths[0], 3, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        features, skips = self.first(image), []
        for encoder, down in zip(self.encoders, self.downs, strict=True):
            skips.append(encoder(features))
            features = down(skips[-1])
        features = self.middle(features)
        for up, decoder in zip(self.ups, self.decoders, strict=True):
            features = decoder(up(features) + skips.pop())
        return image + self.last(features)


def two_convolutions(inputs: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1), nn.InstanceNorm2d(outputs, affine=True), nn.LeakyReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """Ronneberger et al.'s U-Net (2015), with the widths, instance norm and leaky ReLU of medical segmenters."""

    def __init__(self, classes: int = 4) -> None:
        super().__init__()
        widths = (32, 64, 128, 256, 512)
        steps = list(itertools.pairwise(widths))
        self.first = two_convolutions(3, widths[0])
        self.encoders = nn.ModuleList(nn.Sequential(nn.MaxPool2d(2), two_convolutions(*step)) for step in steps)
        self.ups = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, stride=2) for narrow, wide in reversed(steps))
        self.decoders = nn.ModuleList(two_convolutions(wide, narrow) for narrow, wide in reversed(steps))
        self.last = nn.Conv2d(widths[0], classes, 1)

    def forward(self, image: Tensor) -> Tensor:
        features, skips = self.first(image), []
        for encoder in self.encoders:
            skips.append(features)
            features = encoder(features)
        for up, decoder in zip(self.ups, self.decoders, strict=True):
            features = decoder(torch.cat([skips.pop(), up(features)], 1))
        return self.last(features).softmax(1)
