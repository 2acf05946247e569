"""Reads as much of a Darknet .cfg as the peers need."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

Section = dict[str, str]


class Map(NamedTuple):
    channels: int
    height: int
    width: int


def read_sections(cfg: Path) -> list[Section]:
    """Each section's keys, with its type under "type"."""
    sections: list[Section] = []
    for raw in cfg.read_text(encoding="utf-8-sig").splitlines():
        line = "".join(raw.split("#")[0].split(";")[0].split())
        if line.startswith("["):
            sections.append({"type": line.strip("[]")})
        elif line:
            key, _, value = line.partition("=")
            sections[-1].setdefault(key, value)
    return sections


def convolutions(cfg: Path, image: Map) -> Iterator[tuple[Section, Map]]:
    """Each convolution with its input, in a network whose windows are padded to keep the size."""
    maps: list[Map] = []
    for section in read_sections(cfg)[1:]:
        kind, stride = section["type"], int(section.get("stride", 1))
        if kind == "convolutional":
            yield section, image
        if kind in ("convolutional", "maxpool"):
            channels = int(section.get("filters", image.channels))
            image = Map(channels, -(-image.height // stride), -(-image.width // stride))
        elif kind == "upsample":
            image = Map(image.channels, image.height * stride, image.width * stride)
        elif kind == "route":
            parts = [maps[int(index)] for index in section["layers"].split(",")]
            image = parts[0]._replace(channels=sum(part.channels for part in parts) // int(section.get("groups", 1)))
        maps.append(image)
