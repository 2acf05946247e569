#!/usr/bin/env python3
"""Time ncnn's Vulkan backend in float16: on convoy-bench's four convolutions, and on a model that pnnx converted.

Figures are median microseconds on the host's clock. ncnn's Python API copies inputs and outputs in every call, so each
workload is timed beside a network that only makes the same copies, and the difference is printed.
"""

import argparse
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import ncnn
import numpy as np

CHANNELS = (7, 32, 32, 32, 14)


def microseconds(param: Path, weights: Path, image: np.ndarray, runs: int) -> float:
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    if net.load_param(str(param)) or net.load_model(str(weights)):
        raise SystemExit(f"ncnn cannot load {param}")
    source = ncnn.Mat(image)
    times = []
    for _ in range(runs + 3):
        start = time.perf_counter()
        with net.create_extractor() as extractor:
            extractor.input(net.input_names()[0], source)
            failed, _ = extractor.extract(net.output_names()[0])
        times.append(time.perf_counter() - start)
        if failed:
            raise SystemExit(f"ncnn cannot run {param}")
    return statistics.median(times[3:]) * 1e6


def time_chain(layers: list[tuple[str, str]], weights: bytes, image: np.ndarray, runs: int) -> float:
    """Each layer is its type and its options, and reads the one before."""
    lines = ["7767517", f"{len(layers) + 1} {len(layers) + 1}", "Input input 0 1 blob0"]
    lines += [f"{kind} layer{at} 1 1 blob{at} blob{at + 1} {options}" for at, (kind, options) in enumerate(layers)]
    with tempfile.TemporaryDirectory() as folder:
        param, binary = Path(folder, "net.param"), Path(folder, "net.bin")
        param.write_text("\n".join(lines) + "\n")
        binary.write_bytes(weights)
        return microseconds(param, binary, image, runs)


def corner(channels: int, height: int, width: int) -> tuple[str, str]:
    return "Crop", f"3={width} 4={height} 5={channels}"


def four_conv(runs: int) -> tuple[float, float]:
    """A small picture is enlarged to 1080p on the device, and only a corner of the result comes back."""
    random = np.random.default_rng(0)
    image = random.normal(size=(CHANNELS[0], 27, 48)).astype(np.float32)
    enlarge = ("Interp", "0=1 3=1080 4=1920")
    layers, weights = [], b""
    for channels, filters in pairwise(CHANNELS):
        count = 9 * channels * filters
        layers.append(("Convolution", f"0={filters} 1=3 4=1 5=1 6={count} 9=1"))
        weights += bytes(4) + random.normal(0, 0.08, count + filters).astype(np.float32).tobytes()
    whole = time_chain([enlarge, *layers, corner(CHANNELS[-1], 2, 2)], weights, image, runs)
    return whole, time_chain([enlarge, corner(CHANNELS[0], 2, 2)], bytes(4), image, runs)


def model(param: Path, size: str, runs: int) -> tuple[float, float]:
    """The copies are taken as the picture's upload, and the download of a third of it."""
    width, height = map(int, size.split("x"))
    image = np.random.default_rng(0).random((3, height, width), np.float32)
    whole = microseconds(param, param.with_suffix(".bin"), image, runs)
    return whole, time_chain([corner(1, height, width)], bytes(4), image, runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("param", nargs="?", type=Path, help="a .param, with its .bin beside it")
    parser.add_argument("--size", default="640x480", help="of the model's picture")
    parser.add_argument("--runs", type=int, default=30)
    arguments = parser.parse_args()
    if ncnn.get_gpu_count() == 0:
        raise SystemExit("ncnn finds no Vulkan device")
    name = arguments.param.stem if arguments.param else "four-conv/f16/dense"
    whole, copies = (
        model(arguments.param, arguments.size, arguments.runs) if arguments.param else four_conv(arguments.runs)
    )
    print(f"{name}: {whole - copies:.0f} us ({whole:.0f} with the copies)")


if __name__ == "__main__":
    main()
