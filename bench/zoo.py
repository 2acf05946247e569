#!/usr/bin/env python3
"""Times a zoo of models on a clip, dense and sparse, beside other runtimes, and names each one's slowest layer.

On the CPU the peers are ONNX Runtime and OpenVINO, in float32 and with the same threads. That needs ffmpeg and
`pip install numpy onnx onnxruntime openvino`. The contenders take turns, and each one's quickest round counts.
On CUDA, Convoy in float16 stands beside cuDNN on the model's convolutions alone, which needs torch and onnxruntime.

Convoy's time for a detector runs to its decoded boxes, and a peer's to its outputs. Neither includes preprocessing or
suppression, which on CUDA is given beside it.
A sparse time is the mean over the frames played, with the first frame and the audits.
An unchanged frame's is a median.

With --over-dense, no peer is timed. It prints a table of the sparse run's speed over the dense run's, on each clip.
"""

import argparse
import importlib.metadata
import importlib.util
import os
import shlex
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cpu_peers
import numpy as np
from programs import built
from zoo_workload import FLAGS, Workload, read_pictures

DETECTORS = ["yolo11n", "yolov8n", "yolo26n", "yolov8n-pose", "yolov8n-seg", "yolox_nano", "ultraface-RFB-320"]
DARKNET = ["yolo-fastest-1.1-xl"]
EXPORTS = ["yolo11m", "convnext-t", "swin-t", "segformer-b0", "dinov2-s", "nafnet", "unet"]
# About so many milliseconds go to a round of dense frames, and to the dense side of a sparse run.
ROUND, SPARSE_RUN, EXPORTS_SPARSE_RUN = 200, 3500, 1000
# Enough that the audits and the measuring of thresholds in a stream's first frames do not move their median.
UNCHANGED_FRAMES = 40
# Long enough for a peer's idle threads to stop spinning.
SETTLING_SECONDS = 0.1
OVER_DENSE_FRAMES, OVER_DENSE_ROUNDS = 150, 3

Stats = dict[str, Any]


def parse_arguments() -> argparse.Namespace:
    data = Path(os.environ.get("CONVOY_DATA", "."))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = ", ".join(DETECTORS + DARKNET + EXPORTS)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"a file, or a name; default: {names}")
    parser.add_argument("--zoo", type=Path, default=Path("build/zoo"), help="where zoo_export.py wrote (%(default)s)")
    parser.add_argument("--convoy", type=Path, default=built("convoy"))
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--clip", type=Path, default=data / "video/pedestrians.avi")
    parser.add_argument("--size", type=sides, default="640x480", metavar="WxH", help="unless a model has its own")
    parser.add_argument("--rule", action="append", metavar="FLAGS", help="in place of --delta auto; may be repeated")
    parser.add_argument("--frames", type=positive, help="of a sparse run; default: 8 to 150, by the model's speed")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="default: every core")
    parser.add_argument("--streams", type=positive, nargs="+", default=[1, 16, 64], help="on CUDA (1 16 64)")
    parser.add_argument("--over-dense", type=Path, nargs="+", default=[], metavar="CLIP", help="in place of the peers")
    arguments = parser.parse_args()
    arguments.clip = arguments.over_dense[0] if arguments.over_dense else arguments.clip
    for path in (arguments.convoy, arguments.clip, *arguments.over_dense):
        if not path.is_file():
            parser.error(f"{path} is not a file")

    def find(name: str) -> Path:
        places = [Path(name), data / f"models/{name}.onnx", data / f"models/{name}.cfg", arguments.zoo / f"{name}.onnx"]
        advice = f"run zoo_export.py {arguments.zoo}" if name in EXPORTS else "is CONVOY_DATA set?"
        return next(filter(Path.is_file, places), None) or parser.error(f"there is no model {name}; {advice}")

    usual = DETECTORS + (DARKNET if arguments.backend == "cpu" else []) + EXPORTS
    arguments.models = [find(name) for name in arguments.models or usual]
    arguments.rule = arguments.rule or ["--delta auto"]
    return arguments


def positive(word: str) -> int:
    if int(word) < 1:
        raise ValueError(word)
    return int(word)


def sides(word: str) -> tuple[int, int]:
    width, height = map(positive, word.split("x"))
    return width, height


def slowest_layer(stats: Stats) -> str:
    layer = max(stats["layers"], key=lambda layer: layer["ms"])
    share = layer["ms"] / sum(other["ms"] for other in stats["layers"])
    return f"slowest: {layer['name']} ({layer['op']}/{layer['kernel']}, {share:.0%})"


def describe_sparse(stats: Stats) -> str:
    dense = stats["against_dense"]
    quality = "no difference to measure" if dense["value"] is None else f"{dense['measure']} {dense['value']:.3f}"
    shares = f"{stats['work_share']:.0%} of the work in {stats['time_share']:.0%} of the time"
    return f"{stats['frames']} frames, {shares}, {quality}; {slowest_layer(stats)}"


def print_row(name: str, *cells: float | str, note: str = "") -> None:
    texts = "".join(f"{cell:>14}" if isinstance(cell, str) else f"{cell:14.2f}" for cell in cells)
    print(f"  {name:28}{texts}  {note}".rstrip(), flush=True)


def python_detect(workload: Workload, frames: int) -> float:
    """The milliseconds for each of the clip's pictures, with `--delta auto`."""
    import convoy

    arguments = workload.arguments
    stream = convoy.Model(workload.model, backend="cpu", threads=arguments.threads, size=workload.size).stream("auto")
    pictures = read_pictures(arguments.clip, frames)
    for picture in pictures[:3]:  # As the command warms up.
        stream.detect(picture)
    stream.reset()
    start = time.perf_counter()
    for picture in pictures:
        stream.detect(picture)
    return 1e3 * (time.perf_counter() - start) / len(pictures)


def on_cpu(workload: Workload) -> None:
    arguments = workload.arguments
    peers = {
        "ONNX Runtime": cpu_peers.onnx_runtime(workload.session, workload.frame),
        "OpenVINO": cpu_peers.openvino(workload.peer_model, workload.frame, arguments.threads),
    }
    print(f"\n{workload.model.stem} at {workload.size}: {workload.check(peers['ONNX Runtime']())}")
    estimate = cpu_peers.milliseconds(peers["OpenVINO"], 1)
    count = max(round(ROUND / estimate), 2)
    is_export = workload.model.stem in EXPORTS
    frames = arguments.frames or int(np.clip((EXPORTS_SPARSE_RUN if is_export else SPARSE_RUN) / estimate, 8, 150))
    rounds: dict[str, list[float]] = defaultdict(list)

    def take_turns(source: Path, frames: int, *options: str) -> Stats:
        """Each of the command's runs also times dense frames, so all contenders get as many rounds."""
        for name, infer in peers.items():
            rounds[name].append(cpu_peers.milliseconds(infer, count))
            time.sleep(SETTLING_SECONDS)
        stats = workload.bench(source, frames, *options)
        rounds["dense"].append(stats.get("against_dense", stats)["ms_per_run"])
        return stats

    dense = take_turns(arguments.clip, count)
    still = workload.folder / "still.ppm"
    unchanged = None if is_export else take_turns(still, UNCHANGED_FRAMES, "--delta", "auto")
    sparse = {rule: take_turns(arguments.clip, frames, *shlex.split(rule)) for rule in arguments.rule}

    best = {name: min(times) for name, times in rounds.items()}

    def print_time(name: str, milliseconds: float, note: str = "") -> None:
        print_row(name, milliseconds, *(best[peer] / milliseconds for peer in peers), note=note)

    for name in peers:
        print_time(name, best[name])
    print_time("Convoy dense", best["dense"], slowest_layer(dense))
    for rule, stats in sparse.items():
        print_time(rule, stats["ms_per_run"], describe_sparse(stats))
    if unchanged:
        idle = unchanged["median_ms_per_run"]
        print_row("An unchanged frame", idle, note=f"{idle / best['dense']:.1%} of a dense one")
    auto = {} if is_export else sparse.get("--delta auto", {})
    if (
        auto
        and workload.model.stem in DETECTORS + DARKNET
        and workload.model.stem not in FLAGS
        and importlib.util.find_spec("convoy")
    ):
        ours, commands = (
            python_detect(workload, frames),
            sum(auto[f"{part}ms_per_run"] for part in ("", "loading_", "suppression_")),
        )
        note = f"{ours / commands - 1:+.0%} beside the command's {commands:.2f}, both from picture to objects"
        print_row("Python's detect, auto", ours, note=note)


def cudnn_steps(shapes: list[list[list[int]]], streams: int) -> list[Callable[[], object]]:
    import gpu_peers
    import torch

    torch.backends.cudnn.benchmark = True
    layers = [
        gpu_peers.Layer((image[1],), weight[0], (image[2], image[3]), weight[2], streams, stride, image[1] // weight[1])
        for image, weight, output in shapes
        if (stride := round(image[2] / output[2])) and weight[0] > 1  # A single filter belongs to a box's decoding.
    ]
    return [gpu_peers.bare_convolution(layer, torch.float16) for layer in layers]


def on_cuda(workload: Workload) -> None:
    import gpu_peers

    arguments = workload.arguments
    expected = cpu_peers.onnx_runtime(workload.session, workload.frame)()
    print(f"\n{workload.model.stem} at {workload.size}: {workload.check(expected)}")
    shapes = cpu_peers.convolutions(workload.peer_model, workload.frame, arguments.threads, workload.folder)
    for streams in arguments.streams:
        steps = cudnn_steps(shapes, streams)
        peer = gpu_peers.microseconds(steps)
        print_row(f"{streams}: cuDNN alone", peer, 1.0, note=f"{len(steps)} convolutions")
        for rule in ["", *arguments.rule]:
            options = ["--streams", str(streams), *shlex.split(rule)]
            stats = workload.bench(arguments.clip, arguments.frames or 50, *options)
            ours, note = 1e3 * stats["ms_per_run"], describe_sparse(stats) if rule else slowest_layer(stats)
            if "suppression_ms_per_run" in stats:
                note = f"{1e3 * stats['suppression_ms_per_run']:.0f} more to read back and suppress; {note}"
            print_row(f"{streams}: {rule or 'Convoy dense'}", ours, peer / ours, note=note)


def over_dense(workload: Workload) -> None:
    arguments = workload.arguments

    def cell(clip: Path, rule: str) -> str:
        frames = arguments.frames or OVER_DENSE_FRAMES
        rounds = [workload.bench(clip, frames, *shlex.split(rule)) for _ in range(OVER_DENSE_ROUNDS)]
        sparse = min(stats["ms_per_run"] for stats in rounds)
        dense = min(stats["against_dense"]["ms_per_run"] for stats in rounds)
        return f"{dense / sparse:.2f}; {rounds[0]['work_share']:.0%}"

    for rule in arguments.rule:
        cells = [cell(clip, rule) for clip in arguments.over_dense]
        print(f"| {workload.model.stem}, {workload.size}, `{rule}` | {' | '.join(cells)} |", flush=True)


def main() -> None:
    arguments = parse_arguments()
    measure = over_dense if arguments.over_dense else on_cpu if arguments.backend == "cpu" else on_cuda
    if arguments.over_dense:
        titles = [clip.stem for clip in arguments.over_dense]
        print(f"| Speed over dense; work | {' | '.join(titles)} |\n{'|---' * (len(titles) + 1)}|")
    elif arguments.backend == "cpu":
        versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("onnxruntime", "openvino"))
        print(f"{versions}; threads: {arguments.threads}; {arguments.clip.name}")
        if not importlib.util.find_spec("convoy"):
            print("Python's detect is left out, since the package convoy is not installed.", file=sys.stderr)
        print_row("", "ms", "over ORT", "over OpenVINO")
    else:
        print(f"torch {importlib.metadata.version('torch')}; float16; {arguments.clip.name}")
        print_row("Streams", "us for all", "over cuDNN")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            measure(Workload(model, arguments, Path(folder)))


if __name__ == "__main__":
    main()
