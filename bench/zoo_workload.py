"""One model of zoo.py: its files, the command's runs of it, and the check of their results."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import cpu_peers
import numpy as np

# For models whose files do not say how to normalise a picture.
FLAGS = {"ultraface-RFB-320": ["--scale", "1/128", "--mean", "0.992"]}
# The error allowed in an output, over its largest value; in a score; and in a box's edge, in pixels.
TOLERANCES = {"f32": (1e-3, 1e-3, 0.1), "f16": (0.03, 0.03, 4.0)}


def launch(*command: str | Path) -> bytes:
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr.decode(errors="replace").strip() or f"{command[0]} ended with status {done.returncode}")
    return done.stdout


def read_pictures(clip: Path, count: int) -> np.ndarray:
    """The first frames, as RGB [frames, height, width, 3]."""
    command = ["ffmpeg", "-v", "error", "-i", f"file:{clip}", "-frames:v", str(count), "-f", "image2pipe"]
    raw = launch(*command, "-c:v", "ppm", "-")
    width, height = map(int, raw.split(b"\n", 2)[1].split())
    header, size = len(f"P6\n{width} {height}\n255\n"), 3 * width * height
    return np.frombuffer(raw, np.uint8).reshape(-1, header + size)[:, header:].reshape(-1, height, width, 3).copy()


def first_picture(clip: Path) -> np.ndarray:
    """Of a Y4M clip it gives the grey levels, which need no FFmpeg."""
    if clip.suffix != ".y4m":
        return read_pictures(clip, 1)[0]
    with clip.open("rb") as file:
        sizes = {word[:1]: word[1:] for word in file.readline().split()}
        width, height = int(sizes[b"W"]), int(sizes[b"H"])
        file.readline()
        return np.frombuffer(file.read(width * height), np.uint8).reshape(height, width, 1).repeat(3, axis=2)


def candidates(output: np.ndarray, class_index: int) -> tuple[np.ndarray, np.ndarray]:
    """The boxes of an Ultralytics export, and their scores for one class."""
    if is_end_to_end(output):
        return output[0, :, :4], output[0, :, 4] * (output[0, :, 5] == class_index)
    centres, sides = output[0, :2].T, output[0, 2:4].T
    return np.hstack([centres - sides / 2, centres + sides / 2]), output[0, 4 + class_index]


def is_end_to_end(output: np.ndarray) -> bool:
    return output.shape[1] > output.shape[2]


class Workload:
    def __init__(self, model: Path, arguments: argparse.Namespace, folder: Path) -> None:
        self.model, self.arguments, self.folder = model, arguments, folder
        self.precision = "f32" if arguments.backend == "cpu" else "f16"
        self.peer_model = model
        if model.suffix == ".cfg":
            import darknet_to_onnx
            import onnx

            self.peer_model = folder / "model.onnx"
            onnx.save(darknet_to_onnx.build(model, model.with_suffix(".weights"), *arguments.size), self.peer_model)
        self.session = cpu_peers.open_session(self.peer_model, arguments.threads)
        _, channels, *sides = self.session.get_inputs()[0].shape
        self.width, self.height = sides[::-1] if all(isinstance(side, int) for side in sides) else arguments.size
        self.size = f"{self.width}x{self.height}"

        picture = first_picture(arguments.clip)
        rows = np.arange(self.height) * picture.shape[0] // self.height
        columns = np.arange(self.width) * picture.shape[1] // self.width
        planes = picture[rows][:, columns, :channels].transpose(2, 0, 1)
        self.frame = np.ascontiguousarray(planes[None], np.float32) / 255
        np.save(folder / "frame.npy", self.frame)
        # A picture that `convoy bench` plays over and over.
        (folder / "still.ppm").write_bytes(b"P6\n%d %d\n255\n" % picture.shape[1::-1] + picture.tobytes())

    def convoy(self, verb: str, source: Path, *options: str | Path) -> bytes:
        shared = ["--backend", self.arguments.backend, "--precision", self.precision, "--size", self.size, "--quiet"]
        shared += ["--threads", str(self.arguments.threads), *FLAGS.get(self.model.stem, [])]
        return launch(self.arguments.convoy.resolve(), verb, self.model, source, *shared, *options)

    def bench(self, source: Path, frames: int, *options: str) -> dict[str, Any]:
        return json.loads(
            self.convoy("bench", source, "--frames", str(frames), "--network-only", "--stats", "-", *options)
        )

    def check(self, expected: list[np.ndarray]) -> str:
        """Exits unless Convoy gives a peer's results for the frame. Says how close they are."""
        metadata = self.session.get_modelmeta().custom_metadata_map
        has_boxes = metadata.get("task") in ("detect", "segment", "pose")
        notes = [self.check_boxes(expected[0])] if has_boxes else []
        if not (has_boxes and is_end_to_end(expected[0])):  # Its rows are sorted by scores that all but tie.
            self.convoy("run", self.folder / "frame.npy", "--tensors", self.folder / "outputs")
            found = [np.load(self.folder / f"outputs/output{index}.npy") for index in range(len(expected))]
            pairs = zip(found, expected, strict=True)
            error = np.max([np.abs(ours - theirs).max() / np.abs(theirs).max() for ours, theirs in pairs])
            self.require(error <= TOLERANCES[self.precision][0], f"the outputs differ by {error:.1e} of their range")
            notes.append(f"outputs within {error:.0e}")
        return ", ".join(notes)

    def check_boxes(self, output: np.ndarray) -> str:
        """Each of Convoy's boxes is one of the peer's, and none that the peer is sure of was left out."""
        _, score_error, edge_error = TOLERANCES[self.precision]
        found = json.loads(self.convoy("run", self.folder / "frame.npy", "--json", "-"))["detections"]
        corner = [self.width, self.height] * 2
        for detection in found:
            boxes, scores = candidates(output, detection["class"])
            is_near = np.abs(boxes.clip(0, corner) - detection["box"]).max(axis=1) <= edge_error
            matches = is_near & (np.abs(scores - detection["score"]) <= score_error)
            self.require(matches.any(), f"the peer has no {detection}")
        ours = np.array([detection["box"] for detection in found]).reshape(-1, 1, 4)
        for class_index in {0, *(detection["class"] for detection in found)}:
            boxes, scores = candidates(output, class_index)
            sure = boxes[scores > 0.5].clip(0, corner)
            overlaps = (np.minimum(ours[..., 2:], sure[:, 2:]) > np.maximum(ours[..., :2], sure[:, :2])).all(axis=2)
            self.require(overlaps.any(axis=0).all(), f"a box of class {class_index} is missing")
        return f"the same {len(found)} boxes"

    def require(self, holds: bool | np.bool_, failure: str) -> None:
        if not holds:
            sys.exit(f"{self.model.name}: Convoy and ONNX Runtime disagree: {failure}")
