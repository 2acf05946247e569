#!/usr/bin/env python3
"""Runs detectors dense and with `--delta auto` on dark, foggy and noisy scenes, and prints their agreement on people.

The delay is the most frames from the dense run's first confident box of a person to the sparse run's first box.
It needs numpy and opencv-python-headless. The clip is a fixed camera's, with people, and has 200 frames or more.
"""

import argparse
import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from scenes import NIGHT, Scenes, read_clip, write_y4m

Run = list[list[dict[str, Any]]]
PERSON = 0
# The least IoU of a person's boxes in two frames in a row.
NEAR = 0.2


def overlap(a: list[float], b: list[float]) -> float:
    both = max(0.0, min(a[2], b[2]) - max(a[0], b[0])) * max(0.0, min(a[3], b[3]) - max(a[1], b[1]))
    either = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - both
    return both / either if either > 0 else 0.0


def is_confident(box: dict[str, Any]) -> bool:
    return bool(box["score"] > 0.5 and box["class"] == PERSON)


def has_person_at(boxes: list[dict[str, Any]], box: dict[str, Any], least_overlap: float = 0.5) -> bool:
    return any(other["class"] == PERSON and overlap(box["box"], other["box"]) >= least_overlap for other in boxes)


def agreed(first: Run, second: Run) -> list[bool]:
    """For each person who scores over 0.5 in either run, whether the other run has one there."""
    return [
        has_person_at(theirs, box)
        for runs in ((first, second), (second, first))
        for ours, theirs in zip(*runs, strict=True)
        for box in ours
        if is_confident(box)
    ]


def delays(dense: Run, sparse: Run) -> list[int]:
    """For each person whom the dense run newly finds, the frames until the sparse run has one there."""
    return [
        next((late for late, boxes in enumerate(sparse[frame:]) if has_person_at(boxes, box, NEAR)), len(dense) - frame)
        for frame in range(1, len(dense))
        for box in dense[frame]
        if is_confident(box) and not has_person_at(list(filter(is_confident, dense[frame - 1])), box, NEAR)
    ]


def run(command: list[str], environment: dict[str, str] | None = None) -> tuple[Run, dict[str, Any]]:
    """Each frame's detections, and the statistics."""
    with tempfile.NamedTemporaryFile() as stats:
        done = subprocess.run(
            [*command, "--json", "-", "--stats", stats.name, "--quiet"], capture_output=True, env=environment
        )
        if done.returncode != 0:
            raise SystemExit(done.stderr.decode(errors="replace"))
        frames = [json.loads(line)["detections"] for line in done.stdout.splitlines()]
        return frames, json.loads(Path(stats.name).read_bytes())


def cell(dense: Run, sparse: Run, stats: dict[str, Any]) -> str:
    people = agreed(dense, sparse)
    share = f"{sum(people) / len(people):.3f} of {len(people)}" if people else "no people"
    return f"{share}; {stats['work_share']:.1%}; {max(delays(dense, sparse), default=0)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--program", action="append", help="the command; several are compared (default: convoy)")
    parser.add_argument("--scenes", help="names, between commas (default: all)")
    parser.add_argument("--flags", default="", help="for both runs, split at spaces, such as '--backend cpu'")
    parser.add_argument("--first", type=int, default=0, help="the clip's first frame to use")
    parser.add_argument("--night", type=float, default=NIGHT, help="the light at night, as a share of the day's")
    parser.add_argument("--jobs", type=int, default=1, help="scenes at once")
    options = parser.parse_args()
    programs = options.program or ["convoy"]
    scenes = Scenes(read_clip(options.clip, 200, options.first), options.night, options.first).all()

    def row(name: str) -> str:
        cells = [name]
        with tempfile.TemporaryDirectory() as folder:
            clip = Path(folder, f"{name}.y4m")
            write_y4m(clip, scenes[name]())
            for model in options.models:
                arguments = ["run", model, str(clip), "--size", "640x480", *options.flags.split()]
                dense, _ = run([programs[0], *arguments])
                cells += [cell(dense, *run([program, *arguments, "--delta", "auto"])) for program in programs]
        return f"| {' | '.join(cells)} |"

    titles = [Path(model).stem for model in options.models for _ in programs]
    print(f"| Agreement on people; work; delay | {' | '.join(titles)} |\n{'|---' * (len(titles) + 1)}|")
    with ThreadPoolExecutor(options.jobs) as pool:
        for line in pool.map(row, options.scenes.split(",") if options.scenes else scenes):
            print(line, flush=True)


if __name__ == "__main__":
    main()
