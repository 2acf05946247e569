#!/usr/bin/env python3
"""Time PyTorch with cuDNN on convoy-bench's workloads, under the same row names.

Figures are median microseconds of CUDA graph replays, with cuDNN's autotuner on. torchvision runs without a graph.
"""

import argparse
import os
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import darknet_cfg
import involution_peers
import torch
from torch.nn import functional

NHWC = torch.channels_last
DTYPES = {"f16": torch.float16, "tf32": torch.float32, "f32": torch.float32}


class Layer(NamedTuple):
    channels: tuple[int, ...]  # of each tensor that is joined
    filters: int
    size: tuple[int, int]
    kernel: int = 3
    batch: int = 1
    stride: int = 1
    groups: int = 1

    def aligned(self) -> "Layer":
        """With one input, and channel counts that suit tensor cores."""
        return self._replace(channels=(-(-sum(self.channels) // 8) * 8,), filters=-(-self.filters // 8) * 8)


FOUR_CONV = [Layer((channels,), filters, (1080, 1920)) for channels, filters in pairwise((7, 32, 32, 32, 14))]

# Map size, input channels, the widths of layers 1, 2, 4, 8 and 16, and the transition's width.
HARD_BLOCKS = [
    (128, 96, (24, 40, 70, 118, 0), 192),
    (64, 192, (24, 40, 70, 118, 200), 256),
    (64, 256, (28, 48, 80, 138, 234), 320),
    (32, 320, (36, 62, 104, 176, 300), 480),
    (32, 480, (48, 82, 138, 236, 400), 720),
]

TYPICAL_LAYERS = {
    "yolov4-stem": Layer((3,), 32, (608, 608)),
    "yolov4-down": Layer((64,), 128, (304, 304), stride=2),
    "yolov4-1x1": Layer((256,), 128, (76, 76), 1),
    "yolov4-3x3": Layer((128,), 256, (76, 76)),
    "yolov4-deep": Layer((512,), 1024, (19, 19)),
    "yolov4-3x3-b16": Layer((256,), 512, (38, 38), batch=16),
    "dncnn": Layer((64,), 64, (576, 768)),
    "fastest-expand": Layer((16,), 96, (144, 192), 1),
    "fastest-project": Layer((272,), 48, (36, 48), 1),
    "fastest-dw3": Layer((96,), 96, (144, 192), groups=96),
    "fastest-dw3-s2": Layer((48,), 48, (288, 384), stride=2, groups=48),
    "fastest-dw5": Layer((96,), 96, (36, 48), 5, groups=96),
}

TRAINED_LAYERS = {
    "3x3": Layer((64,), 64, (56, 56), batch=8),
    "3x3-s2": Layer((128,), 256, (56, 56), batch=8, stride=2),
    "1x1": Layer((256,), 128, (56, 56), 1, batch=8),
    "dw3": Layer((96,), 96, (56, 56), batch=8, groups=96),
    "hardnet": Layer((24, 40, 70, 192), 118, (64, 64), batch=4),
    "awkward": Layer((15, 5, 34, 42, 7, 9, 88, 233), 123, (87, 87)),
}


def hardnet_layers(batch: int) -> Iterator[Layer]:
    for size, first, (w1, w2, w4, w8, w16), transition in HARD_BLOCKS:
        links = [((w1, first), w2), ((w1, w2, first), w4), ((w1, w4), w2), ((w1, w2, w4, first), w8)]
        if w16:
            links += [((w1, w8), w2), ((w1, w2, w8), w4), ((w1, w2, w4, w8, first), w16)]
        for channels, filters in links:
            yield Layer(channels, filters, (size, size), 3, batch)
        yield Layer((w1,) * 8 + (w16,) if w16 else (w1,) * 4 + (w8,), transition, (size, size), 1, batch)


def yolov4_layers(batch: int) -> Iterator[Layer]:
    """Its 110 convolutions at 608x608, as (channels, filters, size, kernel, stride)."""
    rows = [(3, 32, 608, 3, 1)]
    for width, size, blocks in ((64, 304, 1), (128, 152, 2), (256, 76, 8), (512, 38, 8), (1024, 19, 4)):
        half = width // 2
        branch = width if blocks == 1 else half
        rows += [(half, width, 2 * size, 3, 2), *[(width, branch, size, 1, 1)] * 2]
        rows += [(branch, half, size, 1, 1), (half, branch, size, 3, 1)] * blocks
        rows += [(branch, branch, size, 1, 1), (2 * branch, width, size, 1, 1)]
    # The neck and the heads: the layers that halve a map's width, and those that double it.
    for width, size, halving, doubling in ((1024, 19, 6, 5), (512, 38, 7, 5), (256, 76, 4, 3)):
        rows += [(width, width // 2, size, 1, 1)] * halving + [(width // 2, width, size, 3, 1)] * doubling
        rows += [(width, 255, size, 1, 1)]
    rows += [(2048, 512, 19, 1, 1), (512, 256, 19, 1, 1), (256, 128, 38, 1, 1)]
    rows += [(128, 256, 76, 3, 2), (256, 512, 38, 3, 2)]
    for channels, filters, size, kernel, stride in rows:
        yield Layer((channels,), filters, (size, size), kernel, batch, stride)


def microseconds(steps: list[Callable[[], object]], copies: int = 1) -> float:
    """Of all the steps. `copies` of them in the graph keep its launch out of a short time."""
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for step in steps * 2:
            step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        for step in steps * copies:
            step()
    begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    replays = 4
    samples = []
    for _ in range(7):
        graph.replay()
        begin.record()
        for _ in range(replays):
            graph.replay()
        end.record()
        end.synchronize()
        samples.append(1000 * begin.elapsed_time(end) / (replays * copies))
    return statistics.median(samples)


def eager_microseconds(step: Callable[[], object]) -> float:
    """Without a graph, which would miss any kernel that a peer starts on the default stream."""
    begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    calls = 3
    samples = []
    for _ in range(5):
        step()
        begin.record()
        for _ in range(calls):
            step()
        end.record()
        end.synchronize()
        samples.append(1000 * begin.elapsed_time(end) / calls)
    return statistics.median(samples)


def noise(shape: tuple[int, ...], dtype: torch.dtype, layout: torch.memory_format = NHWC) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device="cuda", memory_format=layout).normal_()


def weight_of(layer: Layer, dtype: torch.dtype, layout: torch.memory_format = NHWC) -> torch.Tensor:
    shape = (layer.filters, sum(layer.channels) // layer.groups, layer.kernel, layer.kernel)
    return noise(shape, dtype, layout).mul_(0.08)


def bare_convolution(layer: Layer, dtype: torch.dtype, layout: torch.memory_format = NHWC) -> Callable[[], object]:
    """With no bias or activation, which favours the peer."""
    images = [noise((layer.batch, channels, *layer.size), dtype, layout) for channels in layer.channels]
    weight = weight_of(layer, dtype, layout)

    def step() -> torch.Tensor:
        joined = torch.cat(images, 1) if len(images) > 1 else images[0]
        return functional.conv2d(joined, weight, None, layer.stride, layer.kernel // 2, 1, layer.groups)

    return step


def report(name: str, time: float, peer: str) -> None:
    print(f"{name:34} {time:10.1f}  {peer}", flush=True)


def fused_chain(image: torch.Tensor, parameters: list[tuple[torch.Tensor, torch.Tensor]]) -> None:
    for weight, bias in parameters:
        image = torch.cudnn_convolution_relu(image, weight, bias, (1, 1), (1, 1), (1, 1), 1)


def four_conv(precision: str) -> None:
    dtype = DTYPES[precision]
    for peer, layers in (("as written", FOUR_CONV), ("padded channels", [layer.aligned() for layer in FOUR_CONV])):
        frame = noise((1, layers[0].channels[0], *layers[0].size), dtype)
        parameters = [
            (weight_of(layer, dtype), noise((layer.filters,), dtype, torch.contiguous_format)) for layer in layers
        ]
        time = microseconds([partial(fused_chain, frame, parameters)])
        report(f"four-conv/{precision}/dense", time, f"cuDNN, fused ReLU, {peer}")


def hardnet(precision: str) -> None:
    dtype = DTYPES[precision]
    for batch in (1, 16) if precision == "f16" else (1,):
        name = f"hardnet/{precision}/b{batch}"
        for suffix, layout in (("nhwc", NHWC), ("nchw", torch.contiguous_format)):
            steps = [bare_convolution(layer, dtype, layout) for layer in hardnet_layers(batch)]
            report(f"{name}/{suffix}", microseconds(steps), "cat + cuDNN")
        steps = [bare_convolution(layer.aligned(), dtype) for layer in hardnet_layers(batch)]
        report(f"{name}/padded", microseconds(steps), "cuDNN on one aligned input")


def typical_layers(precision: str) -> None:
    for name, layer in TYPICAL_LAYERS.items():
        time = microseconds([bare_convolution(layer.aligned(), DTYPES[precision])], copies=16)
        report(f"layer/{precision}/{name}", time, "the convolution alone")


def yolov4(precision: str) -> None:
    for batch in (1, 16):
        steps = [bare_convolution(layer, DTYPES[precision]) for layer in yolov4_layers(batch)]
        report(f"yolov4/{precision}/b{batch}", microseconds(steps), "cuDNN, the convolutions alone")


def gradients_step(forward: Callable[..., torch.Tensor], operands: list[torch.Tensor]) -> Callable[[], object]:
    """The forward pass and every gradient, for an output that has the first operand's shape."""
    gradient = torch.randn_like(operands[0])
    leaves = [operand.detach().requires_grad_() for operand in operands]
    return lambda: torch.autograd.grad(forward(*leaves), leaves, gradient)


def deform(precision: str) -> None:
    from torchvision.ops import deform_conv2d  # Only this section needs it.

    def forward(image: torch.Tensor, offset: torch.Tensor, weight: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return deform_conv2d(image, offset, weight, padding=1, mask=mask)

    dtype, nchw = DTYPES[precision], torch.contiguous_format
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    for batch, channels, size in ((16, 128, 128), (1, 64, 128), (8, 256, 64)):
        layer = Layer((channels,), channels, (size, size), batch=batch)
        image, offset, mask = (noise((batch, depth, size, size), dtype, nchw) for depth in (channels, 18, 9))
        operands = [image, offset.mul_(2), weight_of(layer, dtype, nchw), mask.uniform_()]
        shape = f"{batch}x{channels}x{size}"
        name = f"deform/{precision}/forward/{shape}"
        report(f"{name}/nchw", eager_microseconds(partial(forward, *operands)), "torchvision")
        report(f"{name}/nhwc", microseconds([bare_convolution(layer, dtype)], copies=4), "a plain convolution")
        if batch == 1 or (batch == 16 and precision == "f16"):
            time = eager_microseconds(gradients_step(forward, operands))
            report(f"deform/{precision}/both/{shape}/nchw", time, "torchvision")


def conv_backward(precision: str) -> None:
    dtype = DTYPES[precision]
    for name, layer in TRAINED_LAYERS.items():
        image = noise((layer.batch, sum(layer.channels), *layer.size), dtype)
        gradient = noise((layer.batch, layer.filters, *(-(-side // layer.stride) for side in layer.size)), dtype)
        geometry = ([layer.stride] * 2, [layer.kernel // 2] * 2, [1, 1], False, [0, 0], layer.groups)
        operands = (gradient, image, weight_of(layer, dtype), [layer.filters])
        step = partial(torch.ops.aten.convolution_backward, *operands, *geometry, [True] * 3)
        report(f"conv-backward/{precision}/{name}/nhwc", microseconds([step], copies=4), "cuDNN on one input")


def video(precision: str) -> None:
    """The models that `convoy bench` plays on a 768x576 clip. The detector's layers are read from CONVOY_DATA."""
    size = (576, 768)
    models = {"dncnn/b8": [Layer((ins,), outs, size, batch=8) for ins, outs in pairwise((1, *[64] * 16, 1))]}
    if data := os.environ.get("CONVOY_DATA"):
        layers = darknet_cfg.convolutions(Path(data, "models/yolo-fastest-1.1-xl.cfg"), darknet_cfg.Map(3, *size))
        models["yolo-fastest-xl/b16"] = [
            Layer(
                (image.channels,),
                int(section["filters"]),
                (image.height, image.width),
                int(section["size"]),
                batch=16,
                stride=int(section.get("stride", 1)),
                groups=int(section.get("groups", 1)),
            )
            for section, image in layers
        ]
    for name, model in models.items():
        steps = [bare_convolution(layer, DTYPES[precision]) for layer in model]
        report(f"video/{precision}/{name}", microseconds(steps), "cuDNN, the convolutions alone")


def rednet(precision: str) -> None:
    dtype = DTYPES[precision]
    compiled = torch.compile(involution_peers.by_shifts, dynamic=False)
    total = 0.0
    for layer in involution_peers.REDNET101:
        image, kernel = (noise(shape, dtype, torch.contiguous_format) for shape in layer.shapes(256))
        total += layer.repeats * microseconds([partial(compiled, image, kernel, layer.stride)])
    report(f"rednet/{precision}/forward/nchw", total, "torch.compile")


SECTIONS = {
    "four-conv": four_conv,
    "hardnet": hardnet,
    "layer": typical_layers,
    "yolov4": yolov4,
    "deform": deform,
    "conv-backward": conv_backward,
    "rednet": rednet,
    "video": video,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--precision", default="f16", help=f"any of {','.join(DTYPES)}; default: %(default)s")
    arguments = parser.parse_args()
    precisions = arguments.precision.split(",")
    if unknown := (set(arguments.sections) - set(SECTIONS)) | (set(precisions) - set(DTYPES)):
        parser.error(f"unknown section or precision: {', '.join(sorted(unknown))}")
    if not torch.cuda.is_available():
        parser.exit(1, "PyTorch finds no CUDA device\n")

    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    for section in arguments.sections or SECTIONS:
        for precision in precisions:
            torch.backends.cudnn.allow_tf32 = precision == "tf32"
            SECTIONS[section](precision)
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
