"""What a detector finds: object by object, or as arrays."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native

_Sides = tuple[float, float, float, float]


class _Fields(NamedTuple):
    class_index: int
    score: float
    box: _Sides
    """Left, top, right and bottom, in the pixels of the frame that was given."""


class Detection(_Fields):
    """One detected object. As a tuple it will always have three fields, so it is safe to unpack."""

    label: str = ""
    """The class's name, or else its number."""
    _keypoints: bytes | None = None
    _corners: bytes | None = None
    _grid: tuple[_Sides, int, bytes] | None = None
    _frame_shape: tuple[int, int] = (0, 0)

    @property
    def keypoints(self) -> np.ndarray | None:
        """float32 [points, 3]: x, y and score."""
        return None if self._keypoints is None else _rows_in(self._keypoints, 3).copy()

    @property
    def corners(self) -> np.ndarray | None:
        """float32 [4, 2], of a rotated box."""
        return None if self._corners is None else _rows_in(self._corners, 2).copy()

    @property
    def mask(self) -> np.ndarray | None:
        """bool [height, width], as large as the frame. It is computed again on each access."""
        return None if self._grid is None else self._draw_mask(np.zeros(self._frame_shape, bool))

    def _draw_mask(self, canvas: np.ndarray) -> np.ndarray:
        if self._grid is not None:
            extent, columns, logits = self._grid
            _native.draw_mask(self.box, extent, _rows_in(logits, columns), canvas)
        return canvas


class Detections(list[Detection]):
    """A frame's objects, best first. Each property is a new array with a row per object, or None if they lack it."""

    @classmethod
    def _from_rows(
        cls,
        rows: Iterable[tuple[int, float, _Sides, Mapping[str, Any] | None]],
        frame_shape: tuple[int, int],
        names: Sequence[str],
    ) -> "Detections":
        found = cls()
        for class_index, score, box, shapes in rows:
            each = tuple.__new__(Detection, (class_index, score, box))
            each.label = names[class_index]
            if shapes:
                each.__dict__.update(shapes, _frame_shape=frame_shape)
            found.append(each)
        return found

    def __getitem__(self, key: Any) -> Any:
        """A slice, or an array of booleans or of indices, gives `Detections` again."""
        if isinstance(key, slice):
            return Detections(super().__getitem__(key))
        if np.ndim(key) == 0:
            return super().__getitem__(key)
        return Detections(self[index] for index in np.arange(len(self))[key])

    def copy(self) -> "Detections":
        return Detections(self)

    @property
    def class_indices(self) -> np.ndarray:
        return np.array([each.class_index for each in self], np.int64)

    @property
    def labels(self) -> np.ndarray:
        return np.array([each.label for each in self], str)

    @property
    def scores(self) -> np.ndarray:
        return np.array([each.score for each in self], np.float32)

    @property
    def boxes(self) -> np.ndarray:
        return np.array([each.box for each in self], np.float32).reshape(-1, 4)

    @property
    def keypoints(self) -> np.ndarray | None:
        return np.array([each.keypoints for each in self]) if self and self[0]._keypoints else None

    @property
    def corners(self) -> np.ndarray | None:
        return np.array([each.corners for each in self]) if self and self[0]._corners else None

    @property
    def masks(self) -> np.ndarray | None:
        if not self or self[0]._grid is None:
            return None
        masks = np.zeros((len(self), *self[0]._frame_shape), bool)
        for each, canvas in zip(self, masks, strict=True):
            each._draw_mask(canvas)
        return masks

    def arrays(self) -> dict[str, Any]:
        """The keyword arguments of `supervision.Detections`."""
        data = {"class_name": self.labels, "xyxyxyxy": self.corners, "keypoints": self.keypoints}
        return {
            "xyxy": self.boxes,
            "confidence": self.scores,
            "class_id": self.class_indices,
            "mask": self.masks,
            "data": {name: array for name, array in data.items() if array is not None},
        }


def _rows_in(floats: bytes, columns: int) -> np.ndarray:
    return np.frombuffer(floats, np.float32).reshape(-1, columns)
