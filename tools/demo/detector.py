"""A Darknet detector for the things in the demo's scene. Its weights are worked out, and not trained.

It marks the pixels of each thing's colour, and measures their area and centre in a window around each cell of a grid.
A cell sees a thing when the area is right and the centre is near.
"""

import struct
from dataclasses import dataclass
from pathlib import Path

from scene import HEIGHT, THINGS, WIDTH

CLASSES = len(THINGS)
BLOCK = 4  # Pixels on each side of a block.
WINDOW = 16  # Blocks on each side of a window.
CELL = 2  # Blocks on each side of a cell.
REACH = 4  # Darknet's scale_x_y: the number of cells that a box's centre can range over.


@dataclass
class Convolution:
    purpose: str
    size: int
    activation: str
    filters: list[tuple[float, list[float]]]  # Each one's bias, and its weights by channel, row and column.
    stride: int = 1
    padding: int = 0
    groups: int = 1

    def section(self) -> str:
        return (
            f"# {self.purpose}\n[convolutional]\nfilters={len(self.filters)}\nsize={self.size}\nstride={self.stride}\n"
            f"padding={self.padding}\ngroups={self.groups}\nactivation={self.activation}\n\n"
        )

    def weights(self) -> bytes:
        values = [bias for bias, _ in self.filters] + [weight for _, weights in self.filters for weight in weights]
        return struct.pack(f"<{len(values)}f", *values)


def colour_masks() -> Convolution:
    # The match is about 1.1 for the right hue, 0.4 for a neighbouring one, and under 0.2 for grey.
    sharpness, least_match = 30, 0.6
    filters = [
        (
            -sharpness * (least_match + sum(thing.hue) / 2),
            [sharpness * sign / 9 for sign in thing.hue for _ in range(9)],
        )
        for thing in THINGS
    ]
    return Convolution("Which pixels have each colour", 3, "logistic", filters, padding=1)


def block_areas() -> Convolution:
    filters = [(0.0, [1.0] * BLOCK**2)] * CLASSES
    return Convolution("How many of them each block holds", BLOCK, "linear", filters, stride=BLOCK, groups=CLASSES)


def moments() -> Convolution:
    offsets = [(block + 0.5 - WINDOW / 2) / CELL for block in range(WINDOW)]
    filters = []
    for thing in THINGS:
        area = thing.area()
        filters += [
            (-1.0, [1 / area] * WINDOW**2),
            (0.0, [x / area for _ in offsets for x in offsets]),
            (0.0, [y / area for y in offsets for _ in offsets]),
        ]
    purpose = "In a window: the excess of area, and the centre's x and y in cells"
    return Convolution(purpose, WINDOW, "linear", filters, CELL, (WINDOW - CELL) // 2, CLASSES)


def signed_parts() -> Convolution:
    filters = [(0.0, [1.0]), (0.0, [-1.0])] * (3 * CLASSES)
    return Convolution("The positive and the negative part of each", 1, "relu", filters, groups=3 * CLASSES)


def head() -> Convolution:
    nothing = [0.0] * 6
    filters = []
    for index in range(CLASSES):
        filters += [
            (0.5, [0, 0, 1 / REACH, -1 / REACH, 0, 0]),
            (0.5, [0, 0, 0, 0, 1 / REACH, -1 / REACH]),
            (0.5, nothing),  # The anchor's own width,
            (0.5, nothing),  # and height.
            (1.0, [-2, -2, -0.4, -0.4, -0.4, -0.4]),
            *((float(other == index), nothing) for other in range(CLASSES)),
        ]
    return Convolution("For each anchor: x, y, width, height, objectness, classes", 1, "relu", filters, groups=CLASSES)


def write_detector(cfg: Path) -> None:
    """Writes the .cfg, and beside it the .weights and the .names."""
    layers = [colour_masks(), block_areas(), moments(), signed_parts(), head()]
    anchors = ", ".join(f"{thing.width},{thing.height}" for thing in THINGS)
    cfg.write_text(
        f"[net]\nwidth={WIDTH}\nheight={HEIGHT}\nchannels=3\n\n"
        + "".join(layer.section() for layer in layers)
        + f"[yolo]\nanchors={anchors}\nnum={CLASSES}\nmask={','.join(map(str, range(CLASSES)))}\n"
        + f"classes={CLASSES}\nnew_coords=1\nscale_x_y={REACH}\n"
    )
    header = struct.pack("<3iq", 0, 2, 0, 0)
    cfg.with_suffix(".weights").write_bytes(header + b"".join(layer.weights() for layer in layers))
    cfg.with_suffix(".names").write_text("".join(f"{thing.name}\n" for thing in THINGS))
