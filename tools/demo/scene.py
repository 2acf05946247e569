"""The demo's clip: coloured balls and boxes that move over a noisy grey floor. Their true boxes are known."""

import math
import random
from dataclasses import dataclass
from pathlib import Path

WIDTH, HEIGHT = 640, 352
FRAME_RATE = 25
# A red wall and red specks have a thing's colour, and only their size says that they are none.
WALL_LEFT = 568
SPECKS = [(60, 4), (250, 340), (420, 4)]

Colour = tuple[int, int, int]
Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Thing:
    name: str
    hue: tuple[int, int, int]  # 1 for each of red, green and blue that is bright, and -1 for each that is dark.
    width: int
    height: int
    is_round: bool
    speed: float  # In pixels for each frame.

    @property
    def colour(self) -> Colour:
        red, green, blue = (135 + 95 * sign for sign in self.hue)
        return red, green, blue

    def margins(self) -> list[int]:
        """For each row of its box, how many pixels on either side are not its own."""
        if not self.is_round:
            return [0] * self.height
        heights = ((2 * row + 1) / self.height - 1 for row in range(self.height))
        return [round(self.width / 2 * (1 - math.sqrt(1 - height**2))) for height in heights]

    def area(self) -> int:
        return sum(self.width - 2 * margin for margin in self.margins())


THINGS = [
    Thing("red ball", (1, -1, -1), 40, 40, True, 3.1),
    Thing("yellow box", (1, 1, -1), 44, 28, False, 2.3),
    Thing("green ball", (-1, 1, -1), 32, 32, True, 5.2),
    Thing("cyan box", (-1, 1, 1), 28, 40, False, 0.0),
    Thing("blue ball", (-1, -1, 1), 36, 36, True, 1.4),
    Thing("magenta box", (1, -1, 1), 36, 36, False, 4.3),
]


def true_boxes(frame: int) -> list[Box]:
    """Left, top, right and bottom of each thing. Each goes to and fro in a lane of its own."""
    boxes = []
    course = WALL_LEFT - 120
    for lane, thing in enumerate(THINGS):
        left = 12 + round(abs((157 * lane + thing.speed * frame) % (2 * course) - course))
        top = 50 + 52 * lane - thing.height // 2 + round(4 * math.sin(thing.speed * frame / 12))
        boxes.append((left, top, left + thing.width, top + thing.height))
    return boxes


def to_ycbcr(colour: Colour) -> Colour:
    """BT.601 in full range."""
    red, green, blue = colour
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    return round(luma), round(128 + (blue - luma) / 1.772), round(128 + (red - luma) / 1.402)


def paint(planes: bytearray, left: int, top: int, width: int, margins: list[int], colour: Colour) -> None:
    for plane, sample in enumerate(to_ycbcr(colour)):
        for row, margin in enumerate(margins):
            start = (plane * HEIGHT + top + row) * WIDTH + left + margin
            planes[start : start + width - 2 * margin] = bytes([sample]) * (width - 2 * margin)


def background(seed: int) -> bytearray:
    """Tiles under uneven light, with a sensor's noise, so that no two frames in a row are equal anywhere."""
    noise = random.Random(seed).randbytes(WIDTH * HEIGHT)
    planes = bytearray(
        96 + 14 * ((x // 32 + y // 32) % 2) + (x + y) // 24 + noise[y * WIDTH + x] % 7
        for y in range(HEIGHT)
        for x in range(WIDTH)
    )
    planes += bytes([128]) * (2 * WIDTH * HEIGHT)
    red = THINGS[0].colour
    paint(planes, WALL_LEFT, 0, WIDTH - WALL_LEFT, [0] * HEIGHT, red)
    for left, top in SPECKS:
        paint(planes, left, top, 6, [0] * 6, red)
    return planes


def write_clip(path: Path, frames: int) -> None:
    backgrounds = [background(seed) for seed in range(3)]
    with path.open("wb") as clip:
        clip.write(f"YUV4MPEG2 W{WIDTH} H{HEIGHT} F{FRAME_RATE}:1 Ip A1:1 C444 XCOLORRANGE=FULL\n".encode())
        for frame in range(frames):
            planes = backgrounds[frame % len(backgrounds)].copy()
            for thing, (left, top, _, _) in zip(THINGS, true_boxes(frame)):
                paint(planes, left, top, thing.width, thing.margins(), thing.colour)
            clip.write(b"FRAME\n" + planes)
