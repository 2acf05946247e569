"""What a stream needs to know about its model."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass

from . import _native

Classes = Iterable[str | int] | str | int
"""Class names or class numbers."""


@dataclass(frozen=True)
class ModelInfo:
    """The fields are those of `Model`."""

    backend: str
    inputs: list[tuple[str, tuple[int, ...]]]
    outputs: list[tuple[str, tuple[int, ...]]]
    classes: int
    names: list[str]
    scales_samples: bool
    """Whether a picture's samples are scaled or shifted on their way to the input."""

    def class_indices(self, classes: Classes) -> list[int]:
        indices = []
        for each in [classes] if isinstance(classes, str) or not isinstance(classes, Iterable) else classes:
            if isinstance(each, str):
                indices += _native.find_classes([each], self.names, self.classes)
            else:
                indices.append(operator.index(each))
        return indices
