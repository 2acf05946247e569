#!/usr/bin/env python3
"""ResNet-50's backbone on a clip, with real weights: the speed of sparse runs against the error of their features.

Needs `pip install numpy onnx timm`. The weights come from the Hugging Face hub, and the clip defaults to one under
CONVOY_DATA. Times are of the network alone, audits included and the first frame left out.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from programs import built

WEIGHTS = "resnet50.a1_in1k"
NORMALISATION = ["--mean", "0.485,0.456,0.406", "--deviation", "0.229,0.224,0.225"]
RULES = [
    "--level 2 --radius 2 --layer-threshold 0.02 --no-back-off",
    "--level 4 --radius 3 --layer-threshold 0.05",
    "--level 8 --radius 3 --layer-threshold 0.1",
    "--level 16 --radius 3 --layer-threshold 0.25",
]


def parse_arguments() -> argparse.Namespace:
    root = Path(__file__).parents[1]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--convoy", type=Path, default=built("convoy"))
    parser.add_argument("--model", type=Path, default=root / "build/resnet50-backbone.onnx", help="made if missing")
    parser.add_argument("--clip", type=Path, default=Path(os.environ.get("CONVOY_DATA", "."), "video/pedestrians.avi"))
    parser.add_argument("--size", default="1280x720", metavar="WxH")
    parser.add_argument("--frames", type=int, default=40, help="default: %(default)s")
    parser.add_argument("--precision", default="f32")
    parser.add_argument("--rule", action="append", metavar="FLAGS", help="in place of the usual ones; may be repeated")
    arguments = parser.parse_args()
    for path in (arguments.convoy, arguments.clip):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    if arguments.frames < 2:
        parser.error("the frames must be at least 2")
    return arguments


def export(path: Path) -> None:
    import timm  # These take seconds to load, and are needed once.
    import torch

    backbone = timm.create_model(WEIGHTS, pretrained=True, num_classes=0, global_pool="").eval()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    names = {"input_names": ["image"], "output_names": ["features"], "dynamic_axes": {"image": {2: "h", 3: "w"}}}
    torch.onnx.export(backbone, (torch.zeros(1, 3, 64, 64),), draft, dynamo=False, **names)
    draft.replace(path)


def run(arguments: argparse.Namespace, flags: list[str], folder: Path) -> tuple[dict[str, Any], np.ndarray]:
    """The statistics, and the features of each frame."""
    command = [arguments.convoy, "run", arguments.model, arguments.clip, "--size", arguments.size, *NORMALISATION]
    command += ["--backend", "cpu"]
    command += ["--frames", str(arguments.frames), "--precision", arguments.precision, *flags]
    stats = subprocess.run([*command, "--tensors", folder, "--stats", "-", "-q"], check=True, stdout=subprocess.PIPE)
    return json.loads(stats.stdout), np.load(folder / "output0.npy")


def errors(expected: np.ndarray, found: np.ndarray) -> str:
    """The relative RMS error and the cosine similarity, as two cells."""
    ours, theirs, apart = (np.square(part).sum(dtype=np.float64) for part in (expected, found, found - expected))
    return f"{np.sqrt(apart / ours):.3f} | {(ours + theirs - apart) / 2 / np.sqrt(ours * theirs):.4f}"


def main() -> None:
    arguments = parse_arguments()
    if not arguments.model.exists():
        export(arguments.model)
    with tempfile.TemporaryDirectory() as folder:
        dense, expected = run(arguments, [], Path(folder))
        frames = dense["frames"]
        print(f"{WEIGHTS} at {arguments.size}, {frames} frames, {arguments.precision}, on {dense['device']}\n")
        print("| Rule | Work | ms | Speed-up | Relative error | Cosine similarity |\n|---|---|---|---|---|---|")
        print(f"| Dense | 100% | {dense['ms_per_frame']:.1f} | | | |")
        print(f"| Dense, one frame late | | | | {errors(expected[1:], expected[:-1])} |", flush=True)
        for rule in arguments.rule or RULES:
            stats, found = run(arguments, rule.split(), Path(folder))
            work = (stats["work_share"] * frames - 1) / (frames - 1)
            time = (stats["ms_per_frame"] * frames - dense["ms_per_frame"]) / (frames - 1)
            speed = f"{time:.1f} | {dense['ms_per_frame'] / time:.1f}"
            print(f"| `{rule}` | {work:.0%} | {speed} | {errors(expected[1:], found[1:])} |", flush=True)


if __name__ == "__main__":
    main()
