"""Scenes on which a change rule may go blind or save nothing, made from a fixed camera's clip of people."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

Frames: TypeAlias = NDArray[np.float32]
WIDTH, HEIGHT = 640, 480
NIGHT = 0.08


def read_clip(path: Path, count: int, first: int = 0) -> Frames:
    video = cv2.VideoCapture(str(path))
    frames = [cv2.resize(video.read()[1], (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA) for _ in range(first + count)]
    return np.stack(frames[first:]).astype(np.float32)


def write_y4m(path: Path, frames: Frames) -> None:
    with path.open("wb") as out:
        out.write(b"YUV4MPEG2 W%d H%d F10:1 Ip A1:1 C420jpeg\n" % (WIDTH, HEIGHT))
        for frame in frames:
            samples = np.rint(frame).clip(0, 255).astype(np.uint8)
            out.write(b"FRAME\n" + cv2.cvtColor(samples, cv2.COLOR_BGR2YUV_I420).tobytes())


class Scenes:
    """`real` has 200 frames or more."""

    def __init__(self, real: Frames, night: float = NIGHT, seed: int = 0) -> None:
        self.real, self.night, self.seed = real, night, seed
        self.backdrop = np.median(real[::4], axis=0)

    def empty(self, count: int) -> Frames:
        return np.repeat(self.backdrop[None], count, axis=0)

    def entry(self) -> Frames:
        return np.concatenate([self.empty(90), self.real[:30]])

    def noisy(self, frames: Frames, deviation: float) -> Frames:
        return frames + deviation * np.random.default_rng(self.seed).standard_normal(frames.shape, np.float32)

    def fog(self, frames: Frames) -> Frames:
        return 150 + (frames - 128) * self.night * 1.25

    def partly(self, frames: Frames, spoilt: Frames) -> Frames:
        """The left third stays as it is."""
        return np.where((np.arange(WIDTH) < WIDTH // 3)[:, None], frames, spoilt)

    def dark_figure(self) -> Frames:
        """A busy street in daylight, and late in the clip one small figure who walks through a dark corner of it."""
        frames = self.real[:150].copy()
        corner = frames[:, 330:, :260]
        for number, (pixels, inside) in enumerate(self._lone_figure()):
            left, (height, width) = 20 + 4 * number, inside.shape
            place = corner[105 + number, 30 : 30 + height, left : left + width]
            place[inside] = pixels[inside]
        corner *= self.night * 1.5
        return frames

    def near_figure(self) -> Frames:
        """A street of small figures, and late in the clip one who walks in close to the camera."""
        frames = self.real[:120].copy()
        pixels, inside = (part.repeat(4, axis=0).repeat(4, axis=1) for part in self._lone_figure()[0])
        height, width = inside.shape
        for number, frame in enumerate(frames[90:], 1):
            right = 8 * number
            shown = min(right, width)
            place, visible = frame[HEIGHT - height :, right - shown : right], inside[:, width - shown :]
            place[visible] = pixels[:, width - shown :][visible]
        return frames

    def _lone_figure(self) -> list[tuple[Frames, NDArray[np.bool_]]]:
        """45 cut-outs of people who stand clear of all others, each with its outline."""
        found = []
        for frame in self.real:
            mask = np.abs(frame - self.backdrop).max(axis=2) > 40
            closed = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
            _, labels, boxes, _ = cv2.connectedComponentsWithStats(closed)
            upright = [(h, i) for i, (_, _, w, h, _) in enumerate(boxes) if 55 < h < 110 and 0.25 < w / h < 0.6]
            if upright:
                label = max(upright)[1]
                x, y, w, h = boxes[label][:4]
                found.append((frame[y : y + h, x : x + w], labels[y : y + h, x : x + w] == label))
        return found[:45]

    def headlights(self) -> Frames:
        """A beam crosses the street at night."""
        y, x = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
        beams = np.stack([np.exp(-(((x + 300 - 10 * t) / 110) ** 2) - ((y - 260) / 90) ** 2) for t in range(120)])
        return self.noisy(self.real[:120] * (self.night + 1.3 * beams[..., None]), 0.7)

    def flicker(self) -> Frames:
        """Lamps that beat against a rolling shutter, so that bands drift down a dim picture."""
        phase = np.arange(HEIGHT) / 30 + 0.9 * np.arange(120)[:, None]
        return self.noisy(self.real[:120] * (0.3 + 0.015 * np.sin(phase)).astype(np.float32)[..., None, None], 1)

    def dusk(self) -> Frames:
        light = np.geomspace(1, self.night, 200, dtype=np.float32)
        return self.noisy(self.real[:200] * light[:, None, None, None], 0.7)

    def all(self) -> dict[str, Callable[[], Frames]]:
        real, night = self.real, self.night
        return {
            "plain": lambda: real[:120],
            "night-entry": lambda: self.entry() * night,
            "night-entry-noisy": lambda: self.noisy(self.entry() * night, 0.5),
            "night-exit": lambda: np.concatenate([real[:80], self.empty(40)]) * night * 0.75,
            "fog-entry": lambda: self.fog(self.entry()),
            "shade-entry": lambda: self.partly(self.entry(), self.entry() * night * 1.25),
            "noisy-idle": lambda: self.noisy(self.empty(90), 5),
            "noisy-busy": lambda: self.noisy(real[:120], 5),
            "dark-figure": self.dark_figure,
            "near-figure": self.near_figure,
            "fog-bank": lambda: self.partly(self.entry(), self.fog(self.entry())),
            "headlights": self.headlights,
            "flicker": self.flicker,
            "dusk": self.dusk,
        }
