#!/usr/bin/env python3
"""Times a Darknet detector on the CPU: ONNX Runtime, and Convoy dense, exact and sparse.

Needs ffmpeg and `pip install numpy onnx onnxruntime`. The model and the clip default to those under CONVOY_DATA.
Times are of the network alone. The contenders take turns, and each one's quickest round counts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import darknet_to_onnx
import numpy as np
import onnxruntime

Detection = dict[str, Any]

PEER = f"ONNX Runtime {onnxruntime.__version__}"
MODES = {"Convoy dense": [], "Convoy exact": ["--exact"], "Convoy sparse": ["--delta", "auto"]}
PEER_FRAMES = 30  # A dense network's time does not depend on the picture.
TOLERANCE = 1e-3


def parse_arguments() -> argparse.Namespace:
    data = Path(os.environ.get("CONVOY_DATA", "."))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--convoy", type=Path, default=Path(__file__).parents[1] / "build/cpu/bin/convoy")
    parser.add_argument("--model", type=Path, default=data / "models/yolo-fastest-1.1-xl.cfg")
    parser.add_argument("--clip", type=Path, default=data / "video/pedestrians.avi")
    parser.add_argument("--size", default="768x576", metavar="WxH")
    parser.add_argument("--frames", type=int, default=200, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: every core")
    arguments = parser.parse_args()
    for path in (arguments.convoy, arguments.model, arguments.model.with_suffix(".weights"), arguments.clip):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    width, _, height = arguments.size.partition("x")
    if not (width.isdecimal() and height.isdecimal()):
        parser.error(f"the size {arguments.size} is not WxH")
    if min(arguments.frames, arguments.rounds, arguments.threads) < 1:
        parser.error("the frames, rounds and threads must be at least 1")
    arguments.width, arguments.height = int(width), int(height)
    return arguments


def first_frame(arguments: argparse.Namespace) -> np.ndarray:
    command = ["ffmpeg", "-v", "error", "-i", f"file:{arguments.clip}", "-frames:v", "1", "-s", arguments.size]
    raw = subprocess.run([*command, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"], check=True, stdout=subprocess.PIPE)
    pixels = np.frombuffer(raw.stdout, np.uint8).reshape(1, arguments.height, arguments.width, 3)
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) / 255, np.float32)


def open_peer(arguments: argparse.Namespace) -> onnxruntime.InferenceSession:
    weights = arguments.model.with_suffix(".weights")
    model = darknet_to_onnx.build(arguments.model, weights, arguments.width, arguments.height)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def time_peer(arguments: argparse.Namespace, frame: np.ndarray) -> float:
    session = open_peer(arguments)  # Closed on return, so that its threads do not spin while Convoy runs.
    for _ in range(3):
        session.run(None, {"image": frame})
    start = time.perf_counter()
    for _ in range(PEER_FRAMES):
        session.run(None, {"image": frame})
    return 1e3 * (time.perf_counter() - start) / PEER_FRAMES


def run_convoy(arguments: argparse.Namespace, source: Path, *options: str | Path) -> None:
    command = [arguments.convoy.resolve(), "run", arguments.model.resolve(), source.resolve(), "--backend", "cpu"]
    environment = {**os.environ, "OMP_NUM_THREADS": str(arguments.threads)}
    done = subprocess.run(
        [*command, "--size", arguments.size, *options], env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(done.stderr.strip() or f"convoy ended with status {done.returncode}")


def largest_difference(arguments: argparse.Namespace, frame: np.ndarray, folder: Path) -> float:
    """Between the two programs' outputs for one frame."""
    np.save(folder / "frame.npy", frame)
    run_convoy(arguments, folder / "frame.npy", "--tensors", folder / "tensors")
    expected = open_peer(arguments).run(None, {"image": frame})
    found = [np.load(folder / f"tensors/output{index}.npy") for index in range(len(expected))]
    return float(np.max([np.abs(ours - theirs).max() for ours, theirs in zip(found, expected, strict=True)]))


def overlap(a: list[float], b: list[float]) -> float:
    """Intersection over union."""
    low, high = np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:])
    common = np.prod(np.maximum(high - low, 0))
    union = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b)) - common
    return float(common / union) if union > 0 else 0.0


def confirmations(claims: list[Detection], witness: list[Detection]) -> list[bool]:
    """For each box that scores over 0.5, whether the other run has one of its class that overlaps it by half."""
    return [
        any(other["class"] == claim["class"] and overlap(claim["box"], other["box"]) >= 0.5 for other in witness)
        for claim in claims
        if claim["score"] > 0.5
    ]


def describe_agreement(dense: Path, sparse: Path) -> str:
    runs = [
        [json.loads(line)["detections"] for line in path.read_text("utf-8").splitlines()] for path in (dense, sparse)
    ]
    confirmed = [found for a, b in zip(*runs, strict=True) for found in confirmations(a, b) + confirmations(b, a)]
    if not confirmed:
        return "no confident boxes"
    return f"agreement {np.mean(confirmed):.3f} over {len(confirmed)} confident boxes"


def main() -> None:
    arguments = parse_arguments()
    frame = first_frame(arguments)
    times: dict[str, list[float]] = {name: [] for name in (PEER, *MODES)}
    statistics: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        difference = largest_difference(arguments, frame, folder)
        if not difference <= TOLERANCE:
            sys.exit(f"{PEER} and Convoy differ by {difference:.1e}, which is more than {TOLERANCE:.0e}")
        for _ in range(arguments.rounds):
            times[PEER].append(time_peer(arguments, frame))
            for mode, options in MODES.items():
                frames = min(arguments.frames, PEER_FRAMES) if "--exact" in options else arguments.frames
                reports = ("--json", folder / f"{mode}.jsonl", "--stats", folder / "stats.json")
                run_convoy(arguments, arguments.clip, "--frames", str(frames), *options, *reports)
                statistics[mode] = json.loads((folder / "stats.json").read_text("utf-8"))
                times[mode].append(statistics[mode]["ms_per_frame"])
        agreement = describe_agreement(folder / "Convoy dense.jsonl", folder / "Convoy sparse.jsonl")

    sparse = statistics["Convoy sparse"]
    print(f"{arguments.model.stem} at {arguments.size} on {sparse['frames']} frames of {arguments.clip.name}")
    print(f"Threads: {arguments.threads}. The outputs differ from those of {PEER} by at most {difference:.1e}.")
    print(f"{'':22}{'ms/frame':>10}{'speed-up over peer':>20}{'over dense':>12}")
    for contender, rounds in times.items():
        over_peer, over_dense = (min(times[other]) / min(rounds) for other in (PEER, "Convoy dense"))
        print(f"{contender:22}{min(rounds):10.1f}{over_peer:20.2f}{over_dense:12.2f}")
    print(f"Sparse: {sparse['work_share']:.1%} of the arithmetic, {agreement}")


if __name__ == "__main__":
    main()
