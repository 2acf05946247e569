"""Two small networks made of the constructs that detectors and segmenters are known for."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.convnext import CNBlock

CLASSES = 3
BINS = 8


def block(inputs: int, outputs: int, stride: int = 1, activation: type[nn.Module] = nn.SiLU) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), activation())


def cell_grid(level: Tensor) -> Tensor:
    """[height, width, 2]: each cell's column and row."""
    rows, columns = (torch.arange(size, dtype=level.dtype) for size in level.shape[2:4])
    return torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], -1)


class Detector(nn.Module):
    """A focus stem, split blocks, pooling, attention and a pyramid, under an anchor-free head and one with anchors."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(block(12, 16), block(16, 16, 2, nn.Hardswish), block(16, 16, 2, nn.Mish))
        self.inner, self.joined = block(8, 8), block(24, 16)
        self.down = nn.ModuleList([block(16, 16, 2), block(16, 16, 2)])
        self.pooled, self.merged = block(32, 16), block(32, 16)
        self.keys = nn.Conv2d(16, 48, 1)
        self.free, self.anchored = nn.Conv2d(16, 4 * BINS + CLASSES, 1), nn.Conv2d(16, 3 * (5 + CLASSES), 1)

    def attend(self, x: Tensor) -> Tensor:
        query, key, value = self.keys(x).view(x.shape[0], 2, 24, -1).split(8, 2)
        weights = (query.transpose(-2, -1) @ key * 8**-0.5).softmax(-1)
        return x + (value @ weights.transpose(-2, -1)).view(x.shape)

    def free_boxes(self, level: Tensor, stride: int) -> Tensor:
        sides, scores = self.free(level).flatten(2).split([4 * BINS, CLASSES], 1)
        shares = sides.view(level.shape[0], 4, BINS, -1).transpose(1, 2).softmax(1)
        before, after = functional.conv2d(shares, torch.arange(float(BINS)).view(1, BINS, 1, 1))[:, 0].chunk(2, 1)
        centres = cell_grid(level).view(1, -1, 2).transpose(1, 2) + 0.5
        strides = torch.full((1, level.shape[2] * level.shape[3]), stride, dtype=level.dtype)
        boxes = torch.cat([centres + (after - before) / 2, before + after], 1) * strides
        return torch.cat([boxes, scores.sigmoid()], 1)

    def anchored_boxes(self, level: Tensor, stride: int) -> Tensor:
        batch, _, height, width = level.shape
        y = self.anchored(level).view(batch, 3, 5 + CLASSES, height, width).permute(0, 1, 3, 4, 2).sigmoid().clone()
        y[..., :2] = (y[..., :2] * 2 - 0.5 + cell_grid(level).expand(1, 3, height, width, 2)) * stride
        y[..., 2:4] = (y[..., 2:4] * 2) ** 2 * torch.arange(1.0, 7).view(1, 3, 1, 1, 2).repeat(1, 1, height, width, 1)
        return y.reshape(batch, -1, 5 + CLASSES)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        x = self.stem(torch.cat([x[..., row::2, column::2] for column in (0, 1) for row in (0, 1)], 1))
        kept, passed = x.chunk(2, 1)
        fine = self.joined(torch.cat([kept, passed, passed + self.inner(passed)], 1))
        middle = self.down[0](fine)
        coarse = self.down[1](middle)
        coarse = self.attend(self.pooled(torch.cat([coarse, functional.max_pool2d(coarse, 5, 1, 2)], 1)))
        middle = self.merged(torch.cat([functional.interpolate(coarse, scale_factor=2.0), middle], 1))
        levels = [(fine, 8), (middle, 16), (coarse, 32)]
        free = torch.cat([self.free_boxes(*level) for level in levels], 2)
        anchored = torch.cat([self.anchored_boxes(*level) for level in levels], 1)
        return free[:, 4:], free, anchored


class Decoder(nn.Module):
    """Down and up again, with each kind of normalisation, padding and upsampling."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.ReflectionPad2d(2), nn.Conv2d(3, 8, 5), nn.InstanceNorm2d(8, affine=True), nn.PReLU(8)
        )
        self.down = nn.Sequential(nn.PixelUnshuffle(2), nn.Conv2d(32, 16, 1), nn.GroupNorm(4, 16), nn.GELU())
        self.body = nn.Sequential(nn.MaxPool2d(3, 2, ceil_mode=True), CNBlock(16, 1.0, 0), nn.AvgPool2d(3, 1, 1))
        self.gate = nn.Sequential(nn.Linear(16, 4), nn.ReLU6(), nn.Linear(4, 16), nn.Hardsigmoid())
        self.attention = nn.Conv2d(2, 1, 7, padding=3)
        self.up = nn.Sequential(
            nn.ConvTranspose2d(16, 32, 3, 2, 1, 1), nn.BatchNorm2d(32), nn.ReLU(), nn.PixelShuffle(2)
        )
        self.head = nn.Conv2d(32, CLASSES, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        skip = self.stem(x)
        y = self.body(self.down(skip))
        y = y * self.gate(functional.adaptive_avg_pool2d(y, 1).flatten(1))[:, :, None, None].expand_as(y)
        y = y * self.attention(torch.cat([y.mean(1, keepdim=True), y.max(1, keepdim=True)[0]], 1)).sigmoid()
        up = self.up(y)[:, :, 1:]
        up = functional.pad(up, [0, 0, skip.shape[2] - up.shape[2], 0])
        wide = functional.interpolate(functional.normalize(y), skip.shape[2:], mode="bilinear", align_corners=True)
        scores = self.head(torch.cat([skip, up, wide], 1))
        return scores, scores.log_softmax(1), scores.argmax(1), scores[:, :1].squeeze(1)
