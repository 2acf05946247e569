#!/usr/bin/env python3
"""Times a detector and a denoiser on the CPU: ONNX Runtime and OpenVINO in float32, and Convoy dense and sparse.

Needs ffmpeg and `pip install numpy onnx onnxruntime openvino`, and the models and clips under CONVOY_DATA.
Times are of the network alone. A sparse time is the mean over the whole clip, with its first frame and its audits.
The contenders take turns, and each one's quickest round counts.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cpu_peers
import darknet_to_onnx
import numpy as np
import onnx

TOLERANCE = 1e-3
DENSE = "Convoy dense"


@dataclass(frozen=True)
class Workload:
    model: str
    clip: str
    width: int
    height: int
    dense_frames: int  # A dense network's time does not depend on the picture, so a few will do.
    rules: tuple[str, ...]

    @property
    def detects(self) -> bool:
        return self.model.endswith(".cfg")


DETECTOR = "yolo-fastest-1.1-xl.cfg"
WORKLOADS = {
    "pedestrians": Workload(
        DETECTOR, "pedestrians.avi", 768, 576, 50, ("--delta auto", "--level 16 --radius 3 --layer-threshold 0.6")
    ),
    "traffic": Workload(
        DETECTOR, "traffic.mp4", 640, 352, 50, ("--delta auto", "--level 16 --radius 3 --layer-threshold 0.4")
    ),
    "denoiser": Workload(
        "dncnn_25.onnx",
        "pedestrians.avi",
        768,
        576,
        2,
        ("--delta auto --keep 38dB", "--level 14 --radius 1 --layer-threshold 0.4 --refresh-period 60"),
    ),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)}; default: all")
    parser.add_argument("--convoy", type=Path, default=Path(__file__).parents[1] / "build/cpu/bin/convoy")
    parser.add_argument("--frames", type=int, help="default: the whole clip")
    parser.add_argument("--rounds", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: every core")
    parser.add_argument(
        "--check-every", type=int, default=10, metavar="N", help="the denoiser's PSNR is over every Nth frame (10)"
    )
    parser.add_argument("--launcher", type=shlex.split, default=[], help="what starts each timing, such as 'chrt 1'")
    arguments = parser.parse_args()
    arguments.workloads = arguments.workloads or list(WORKLOADS)
    arguments.data = Path(os.environ.get("CONVOY_DATA", ".")).resolve()
    paths = [arguments.convoy]
    for name in arguments.workloads:
        if name not in WORKLOADS:
            parser.error(f"there is no workload {name}; choose from {', '.join(WORKLOADS)}")
        paths += [arguments.data / "models" / WORKLOADS[name].model, arguments.data / "video" / WORKLOADS[name].clip]
    for path in paths:
        if not path.is_file():
            parser.error(f"{path} is not a file")
    counts = (arguments.frames, arguments.rounds, arguments.threads, arguments.check_every)
    if any(count is not None and count < 1 for count in counts):
        parser.error("the frames, rounds, threads and --check-every must be at least 1")
    return arguments


class Contest:
    """One workload, with its files in a folder."""

    def __init__(self, workload: Workload, arguments: argparse.Namespace, folder: Path) -> None:
        self.workload, self.arguments, self.folder = workload, arguments, folder
        self.model = arguments.data / "models" / workload.model
        self.clip = arguments.data / "video" / workload.clip
        self.size = f"{workload.width}x{workload.height}"
        self.peer_model = self.model
        if workload.detects:
            self.peer_model = folder / "model.onnx"
            weights = self.model.with_suffix(".weights")
            onnx.save(darknet_to_onnx.build(self.model, weights, workload.width, workload.height), self.peer_model)
        self.frames = self.decode(1 if workload.detects else arguments.frames)
        np.save(folder / "frame.npy", self.frames[:1])
        np.save(folder / "frames.npy", self.frames)
        self.times: dict[str, list[float]] = defaultdict(list)
        self.notes: dict[str, str] = {}

    def decode(self, count: int | None) -> np.ndarray:
        command = ["ffmpeg", "-v", "error", "-i", f"file:{self.clip}", "-s", self.size, "-f", "rawvideo", "-pix_fmt"]
        command += ["rgb24", *(["-frames:v", str(count)] if count else []), "-"]
        raw = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        colours = np.frombuffer(raw, np.uint8).reshape(-1, self.workload.height, self.workload.width, 3)
        luma = np.array([0.299, 0.587, 0.114], np.float32)
        planes = colours.transpose(0, 3, 1, 2) if self.workload.detects else [[np.rint(c @ luma)] for c in colours]
        return np.ascontiguousarray(planes, np.float32) / 255

    def launch(self, *command: str | Path) -> str:
        environment = {**os.environ, "CONVOY_THREADS": str(self.arguments.threads)}
        done = subprocess.run(
            [*self.arguments.launcher, *command], env=environment, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            sys.exit(done.stderr.strip() or f"{command[0]} ended with status {done.returncode}")
        return done.stdout

    def convoy(self, verb: str, source: Path, *options: str | Path) -> dict[str, Any]:
        """Returns its statistics."""
        shared = ("--backend", "cpu", "--size", self.size, "--quiet", "--stats", self.folder / "stats.json")
        self.launch(self.arguments.convoy.resolve(), verb, self.model, source, *shared, *options)
        return json.loads((self.folder / "stats.json").read_text("utf-8"))

    def largest_difference(self) -> float:
        """Between Convoy's outputs and either peer's, for the first frame."""
        self.convoy("run", self.folder / "frame.npy", "--tensors", self.folder / "first")
        differences = []
        for peer in cpu_peers.PEERS.values():
            for index, theirs in enumerate(peer(self.peer_model, self.frames[:1], self.arguments.threads)()):
                differences.append(np.abs(np.load(self.folder / f"first/output{index}.npy") - theirs).max())
        return float(np.max(differences))

    def time_dense(self) -> None:
        frame, count = self.folder / "frame.npy", str(self.workload.dense_frames)
        for name in cpu_peers.PEERS:
            # In a process of its own, so that its idle threads do not spin beside the next contender.
            command = (cpu_peers.__file__, name, self.peer_model, frame, count, str(self.arguments.threads))
            self.times[name].append(float(self.launch(sys.executable, *command)))
        self.times[DENSE].append(self.convoy("bench", frame, "--frames", count, "--network-only")["ms_per_frame"])

    def time_sparse(self, rule: str) -> None:
        if self.workload.detects:
            limit = ("--frames", str(self.arguments.frames)) if self.arguments.frames else ()
            statistics = self.convoy("bench", self.clip, "--network-only", *rule.split(), *limit)
            found = statistics["against_dense"]
            quality = "no confident boxes"
            if found["count"] > 0:
                quality = f"agreement {found['value']:.3f} over {found['count']:.0f} confident boxes"
        else:
            statistics = self.convoy("run", self.folder / "frames.npy", *rule.split(), "--tensors", self.folder / rule)
            quality = ""
        self.times[rule].append(statistics["ms_per_frame"])
        self.notes[rule] = f"{statistics['frames']} frames, {statistics['work_share']:.1%} of the work, {quality}"

    def add_psnr(self) -> None:
        """Against a peer's output, with a peak of 1. The first frame, which is computed in full, is left out."""
        frame = self.frames[:1].copy()
        denoise = cpu_peers.openvino(self.peer_model, frame, self.arguments.threads)
        step = min(self.arguments.check_every, len(self.frames))
        checked = range(step - 1, len(self.frames), step)[1 if step == 1 and len(self.frames) > 1 else 0 :]
        outputs = {rule: np.load(self.folder / rule / "output0.npy", mmap_mode="r") for rule in self.workload.rules}
        errors = defaultdict(list)
        for index in checked:
            frame[0] = self.frames[index]
            wanted = denoise()[0]
            for rule, found in outputs.items():
                errors[rule].append(np.mean(np.square(found[index] - wanted), dtype=np.float64))
        for rule, squares in errors.items():
            self.notes[rule] += f"{-10 * np.log10(np.mean(squares) + 1e-12):.1f} dB over {len(checked)} of them"

    def run(self) -> None:
        difference = self.largest_difference()
        if not difference <= TOLERANCE:
            sys.exit(f"Convoy and a peer differ by {difference:.1e}, which is more than {TOLERANCE:.0e}")
        for _ in range(self.arguments.rounds):
            self.time_dense()
            for rule in self.workload.rules:
                self.time_sparse(rule)
        if not self.workload.detects:
            self.add_psnr()

        print(f"{self.model.stem} at {self.size} on {self.clip.name}")
        print(f"Threads: {self.arguments.threads}. The dense outputs differ by at most {difference:.1e}.")
        print(f"{'':64}{'ms/frame':>9}{'over peer':>11}{'over dense':>12}")
        best = {name: min(rounds) for name, rounds in self.times.items()}
        peer = min(best[name] for name in cpu_peers.PEERS)
        for name, time in best.items():
            row = f"{name:64}{time:9.2f}{peer / time:11.2f}{best[DENSE] / time:12.2f}  {self.notes.get(name, '')}"
            print(row.rstrip())
        print(flush=True)


def main() -> None:
    arguments = parse_arguments()
    print(cpu_peers.VERSIONS, end="\n\n")
    for name in arguments.workloads:
        with tempfile.TemporaryDirectory() as folder:
            Contest(WORKLOADS[name], arguments, Path(folder)).run()


if __name__ == "__main__":
    main()
