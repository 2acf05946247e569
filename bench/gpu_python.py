#!/usr/bin/env python3
"""Time Convoy as it is called from PyTorch, beside PyTorch's own ways. Each result that is timed is also checked."""

import argparse
import copy
import random
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import convoy.torch as ct
import gpu_peers
import involution_peers
import torch
from gpu_peers import NHWC, noise, report
from torch import Tensor, nn

HALF = torch.float16
SQUARE = 60
LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": NHWC}


def wall_microseconds(step: Callable[[], object], calls: int, waits: bool = True) -> float:
    """For each of a run of calls. Without `waits` it is the host's share alone."""
    samples = []
    for _ in range(7):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            step()
        if waits:
            torch.cuda.synchronize()
        samples.append((time.perf_counter() - start) / calls * 1e6)
    return statistics.median(samples)


def require_near(found: Tensor, expected: Tensor, tolerance: float) -> None:
    error = ((found.float() - expected.float()).abs().max() / expected.abs().max()).item()
    if not error <= tolerance:
        raise SystemExit(f"a result is wrong by {error:.3g} of its largest value")


class AllocatesOnly(torch.autograd.Function):
    """What PyTorch takes for any op that is written in Python."""

    @staticmethod
    def forward(ctx: Any, *operands: Tensor) -> Tensor:
        ctx.save_for_backward(*operands)
        return torch.empty_like(operands[0])


def calls(size: int = 128) -> None:
    """Few enough that the GPU's queue never fills."""
    image, offset, mask, kernel, packed = (noise((1, depth, size, size), HALF) for depth in (64, 18, 9, 36, 32))
    weight, joined, bias = (
        noise((64, 64, 3, 3), HALF),
        noise((64, 128, 3, 3), HALF),
        noise((64, 1, 1, 1), HALF).flatten(),
    )
    pixels, packed = image.permute(0, 2, 3, 1), packed.permute(0, 2, 3, 1)
    functions: dict[str, tuple[Tensor, Callable[[Tensor], Tensor]]] = {
        "deform_conv2d": (image, lambda x: ct.deform_conv2d(x, offset, weight, bias, padding=1, mask=mask)),
        "involution2d": (image, lambda x: ct.involution2d(x, kernel, padding=1, kernel_size=3)),
        "cat_conv2d": (image, lambda x: ct.cat_conv2d([x, image], joined, bias, padding=1)),
        "deform_aggregate": (pixels, lambda x: ct.deform_aggregate(x, packed, padding=1)),
        "torch.conv2d": (image, lambda x: torch.conv2d(x, weight, bias, padding=1)),
        "deform_conv2d/dispatched": (
            image,
            lambda x: torch.ops.convoy.deform_conv2d([x, offset, weight, mask, bias], *[[1, 1]] * 3, True, True),
        ),
        "empty-function": (image, lambda x: AllocatesOnly.apply(x, offset, weight, mask, bias)),
    }
    for name, (x, function) in functions.items():
        for suffix, needs_gradient in (("", False), ("/recorded", True)):
            images = cycle([x.clone().requires_grad_(needs_gradient) for _ in range(2)])
            step = partial(next, map(function, images))
            report(f"call/{name}{suffix}", wall_microseconds(step, 100, waits=False), "on the host")


def changed(frame: Tensor, share: float) -> Tensor:
    """The squares of convoy-bench's workload."""
    height, width = frame.shape[2:]
    cells = [(row, column) for row in range(0, height, SQUARE) for column in range(0, width, SQUARE)]
    step = torch.zeros(height, width, dtype=frame.dtype)
    for row, column in random.Random(0).sample(cells, round(share * len(cells))):
        step[row : row + SQUARE, column : column + SQUARE] = 1
    return frame + step.roll((7, 13), (0, 1)).cuda()


@torch.no_grad()
def four_conv() -> None:
    gpu_peers.four_conv("f16")
    convolutions = [nn.Conv2d(layer.channels[0], layer.filters, 3, padding=1) for layer in gpu_peers.FOUR_CONV]
    module = nn.Sequential(*(part for layer in convolutions for part in (layer, nn.ReLU()))).to("cuda", HALF).eval()
    for name, layout in LAYOUTS.items():
        first = noise((1, 7, *gpu_peers.FOUR_CONV[0].size), HALF, layout)
        second = changed(first, 0.1)
        for copies in (True, False):
            fast, frames = ct.accelerate(module, first, copy=copies), cycle((first, second))
            step = partial(lambda fast, frames: fast(next(frames)), fast, frames)
            report(f"four-conv/f16/10%/{name}", wall_microseconds(step, 100), f"accelerate, copy={copies}")
            for frame in (first, second):
                require_near(fast(frame), module(frame), 4e-3)


class CompiledInvolution(nn.Module):
    """Convoy's module, with PyTorch's compiler in place of its kernel."""

    def __init__(self, own: ct.Involution2d, compiled: Callable[..., Tensor]) -> None:
        super().__init__()
        self.own, self.compiled = own, compiled

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.own.conv2(self.own.conv1(self.own.pool(x)))
        return self.compiled(x, kernel.unflatten(1, (-1, involution_peers.SIZE**2)), self.own.stride)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.narrow = nn.Sequential(*normalised(inputs, width, 1), nn.ReLU(True))
        self.involution: nn.Module = ct.Involution2d(width, involution_peers.SIZE, stride)
        self.widen = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(True), *normalised(width, 4 * width, 1))
        self.shortcut = nn.Sequential(*(normalised(inputs, 4 * width, 1, stride) if inputs != 4 * width else ()))

    def forward(self, x: Tensor) -> Tensor:
        return self.widen(self.involution(self.narrow(x))).add_(self.shortcut(x)).relu_()


def normalised(inputs: int, outputs: int, size: int, stride: int = 1) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


def rednet101() -> nn.Sequential:
    """With a stem of one plain convolution, which both sides share."""
    layers = [*normalised(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    inputs = 64
    for width, _, stride, repeats in involution_peers.REDNET101:
        for _ in range(repeats):
            layers.append(Bottleneck(inputs, width, stride))
            inputs = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


def compiled_involution(layout: torch.memory_format) -> Callable[..., Tensor]:
    """In NHWC, tiles of two axes take too long to compile."""
    options = {"triton.max_tiles": 1} if layout == NHWC else {}
    return torch.compile(involution_peers.by_shifts, dynamic=False, options=options)


def rednet_pair(layout: torch.memory_format) -> tuple[nn.Sequential, nn.Sequential]:
    with torch.device("cuda"):
        ours = rednet101().to(HALF, memory_format=layout).eval()  # type: ignore[call-overload]
    theirs, compiled = copy.deepcopy(ours), compiled_involution(layout)
    for block in theirs:
        if isinstance(block, Bottleneck) and isinstance(block.involution, ct.Involution2d):
            block.involution = CompiledInvolution(block.involution, compiled)
    return ours, theirs


@torch.no_grad()
def time_rednets(name: str, ours: nn.Sequential, theirs: nn.Sequential) -> None:
    images = noise((256, 3, 224, 224), HALF, LAYOUTS[name])
    for network, peer in ((ours, "Convoy"), (theirs, "torch.compile")):
        spent = wall_microseconds(partial(network, images), 2)
        report(f"rednet-101/f16/{name}", spent, f"{peer}: {len(images) / spent * 1e6:.0f} images/s")
    require_near(ours[:-3](images), theirs[:-3](images), 1e-2)


def rednet() -> None:
    for name, layout in LAYOUTS.items():
        time_rednets(name, *rednet_pair(layout))


SECTIONS: dict[str, Callable[[], None]] = {"calls": calls, "four-conv": four_conv, "rednet": rednet}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    sections = parser.parse_args().sections
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"unknown section: {', '.join(sorted(unknown))}")
    if not torch.cuda.is_available():
        parser.exit(1, "PyTorch finds no CUDA device\n")
    torch.backends.cudnn.benchmark = True
    torch._dynamo.config.recompile_limit = 16  # Each of seven shapes, in two layouts.
    torch.manual_seed(0)
    for name in sections or SECTIONS:
        SECTIONS[name]()


if __name__ == "__main__":
    main()
