"""Runs a detector on a clip, dense and sparse, prints how the runs compare, and renders the sparse one.

demo.py CONVOY_PROGRAM OUTPUT_FOLDER
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detector import write_detector
from scene import true_boxes, write_clip

FRAMES = 100

# For each frame, its detections as `convoy run --json` has them.
Detections = list[list[dict[str, Any]]]


@dataclass
class Match:
    wanted: int
    found: int
    extra: int
    mean_overlap: float


def overlap(a: Sequence[float], b: Sequence[float]) -> float:
    """Intersection over union."""
    common = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return common and common / (sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b)) - common)


def match(wanted: Detections, given: Detections) -> Match:
    """A box is found when one of its class, not yet taken by another, overlaps it by half."""
    overlaps = []
    for boxes, others in zip(wanted, given, strict=True):
        free = list(others)
        for box in boxes:
            scores = [overlap(box["box"], other["box"]) * (other["class"] == box["class"]) for other in free]
            if max(scores, default=0) >= 0.5:
                overlaps.append(max(scores))
                del free[scores.index(max(scores))]
    found = len(overlaps)
    return Match(sum(map(len, wanted)), found, sum(map(len, given)) - found, sum(overlaps) / max(found, 1))


def truth(frames: int) -> Detections:
    return [[{"class": index, "box": box} for index, box in enumerate(true_boxes(frame))] for frame in range(frames)]


def make_own_example(folder: Path, frames: int) -> list[str | Path]:
    """Writes our detector and clip, and gives the arguments that run them."""
    write_detector(folder / "things.cfg")
    write_clip(folder / "things.y4m", frames)
    return [folder / "things.cfg", folder / "things.y4m", "--names", folder / "things.names"]


def real_example(data: Path) -> list[str | Path]:
    model, clip = data / "models/yolo-fastest-1.1-xl.cfg", data / "video/pedestrians.avi"
    return [model, clip, "--names", data / "models/coco.names", "--size", "768x576", "--frames", str(FRAMES)]


def measure(command: list[str | Path], stem: Path) -> tuple[dict[str, Any], Detections]:
    lines, stats = stem.with_suffix(".jsonl"), stem.with_suffix(".stats.json")
    subprocess.run([*command, "--json", lines, "--stats", stats], check=True)
    frames = [json.loads(line)["detections"] for line in lines.read_bytes().splitlines()]
    return json.loads(stats.read_bytes()), frames


def main(program: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    data = os.environ.get("CONVOY_DATA")
    example = real_example(Path(data)) if data else make_own_example(folder, FRAMES)
    print(f"Running {example[0]} on {example[1]}: dense, sparse, and once more for the video", flush=True)
    command: list[str | Path] = [program, "run", *example]
    runs = {
        "dense": measure(command, folder / "dense"),
        "sparse": measure([*command, "--delta", "auto"], folder / "sparse"),
    }
    # Encoding takes cores from the network, so the timed runs do without.
    video = folder / ("demo.mp4" if shutil.which(os.environ.get("CONVOY_FFMPEG") or "ffmpeg") else "demo.y4m")
    subprocess.run([*command, "--delta", "auto", "--render", video, "--show-changes"], check=True)

    dense_stats, dense_boxes = runs["dense"]
    confident = [[box for box in frame if box["score"] > 0.5] for frame in dense_boxes]
    print(f"\nOn {dense_stats['backend']} ({dense_stats['device']}):")
    for name, (stats, boxes) in runs.items():
        line = f"  {name:6} {stats['ms_per_frame']:8.2f} ms a frame, {stats['work_share']:4.0%} of the work"
        if not data:
            result = match(truth(FRAMES), boxes)
            line += f"; found {result.found} of {result.wanted} true boxes (mean IoU {result.mean_overlap:.2f})"
            line += f" and {result.extra} false ones"
        elif name == "sparse":
            result = match(confident, boxes)
            line += f"; found {result.found} of the dense run's {result.wanted} confident boxes"
        print(line)
    print(f"Sparse runs at {dense_stats['ms_per_frame'] / runs['sparse'][0]['ms_per_frame']:.1f} times dense's speed.")
    print(f"Watch {video}: what is tinted changed, and was recomputed.")


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]))
    except (subprocess.CalledProcessError, KeyboardInterrupt):
        sys.exit(1)  # convoy has said why.
