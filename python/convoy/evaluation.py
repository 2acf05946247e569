"""A detector's accuracy beside its work, as `convoy eval` gives it."""

import itertools
import json
import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _native
from .errors import InvalidArgumentError
from .model import Model
from .model_info import Classes
from .rule import Delta, choose, encode_path

_Path = str | os.PathLike[str]
_Pictures = Iterable[np.ndarray | tuple[_Path, np.ndarray]] | Mapping[Any, np.ndarray]

_FRAMES_HELD = 32  # Each run takes so many in a row, since a change of runs empties the caches.


@dataclass(frozen=True)
class EvaluatedRun:
    """One way to run the model. The fields are the keys of `convoy eval --json`, and later releases may add some."""

    name: str
    fps: float | None
    frames_run: int
    total_work_share: float
    """The arithmetic done, audits included, as a fraction of the dense run's."""
    ms_per_frame: float
    time_share: float | None
    ap: float
    ap50: float
    ap75: float
    ap_small: float | None
    ap_medium: float | None
    ap_large: float | None
    ar1: float
    ar10: float
    ar100: float
    ar_small: float | None
    ar_medium: float | None
    ar_large: float | None
    skipping_ap: float | None
    """The AP of frame skipping at the same work."""
    classes: list[dict[str, Any]] = field(repr=False)
    """The "class", "label" and "ap" of each class that has true boxes."""


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found."""

    truth: str | None
    frames: int
    judged_frames: int
    true_boxes: int
    notes: list[str]
    """What was left out or assumed."""
    runs: list[EvaluatedRun]
    """The dense run, and then the others."""
    skipping: list[EvaluatedRun]
    """The dense run on every Nth frame, for growing N."""
    svg: str = field(repr=False)
    """A plot of AP against work."""


def evaluate(
    model: Model,
    pictures: _Pictures,
    truth: _Path | None = None,
    *,
    delta: Delta | Sequence[Delta] = "off",
    fps: float | None | Sequence[float | None] = None,
    frame_rate: float | None = None,
    reference: Model | None = None,
    threshold: float | None = None,
    nms: float | None = None,
    classes: Classes | None = None,
) -> Evaluation:
    """Runs a detector dense, and with each `delta` at each `fps`, and gives COCO's mAP and the work of each run.

    `pictures` are uint8 [height, width, 3] in RGB order, or grey. For a `truth` in COCO JSON each comes with its file's
    name, as a pair or in a mapping. Without `truth`, the dense run's confident boxes are true. `fps` needs the
    pictures' `frame_rate`. The dense run is that of `reference`, such as the same file in float32, or else of `model`.
    """
    rates = list(fps) if isinstance(fps, Iterable) else [fps]
    if any(isinstance(rate, str) for rate in rates):
        raise InvalidArgumentError(f"fps takes numbers, and None for every frame, not {fps!r}")
    if (frame_rate is not None or any(rate is not None for rate in rates)) and not 0 < (frame_rate or 0) < math.inf:
        raise InvalidArgumentError(f"fps needs the pictures' frame_rate, a number above 0, not {frame_rate}")
    if len(model.inputs) != 1:
        raise InvalidArgumentError(f"evaluate feeds one input, and the model has {len(model.inputs)}")
    wanted = [] if classes is None else model._info().class_indices(classes)
    if classes is not None and not wanted:
        raise InvalidArgumentError("classes is empty, which leaves nothing to judge")
    rules = [choose(each) for each in (delta if isinstance(delta, list | tuple) else [delta])]  # type: ignore[arg-type]

    frames = _frames_of(pictures, frame_rate or 1)
    held = list(itertools.islice(frames, 1))
    if not held:
        raise InvalidArgumentError("there are no pictures to evaluate")
    is_numbered = model.names == [str(index) for index in range(model.classes)]
    evaluation = _native.make_evaluation(
        _network_for(model, *held[0]),
        _network_for(reference or model, *held[0]),
        encode_path(truth or ""),
        rules,
        rates,
        threshold,
        nms,
        wanted,
        [] if is_numbered else model.names,
    )
    while held:
        evaluation.add(held)
        held = list(itertools.islice(frames, _FRAMES_HELD))

    report, svg = evaluation.report()
    fields = json.loads(report)
    for note in fields["notes"]:
        warnings.warn(note, RuntimeWarning, stacklevel=2)
    for key in ("runs", "skipping"):
        fields[key] = [EvaluatedRun(**run) for run in fields[key]]
    return Evaluation(**fields, svg=svg)


def _frames_of(pictures: _Pictures, frame_rate: float) -> Iterator[tuple[np.ndarray, float, bytes]]:
    """Copies of the pictures, since a reader may use its array again, with their times and names."""
    if isinstance(pictures, str | os.PathLike):
        raise InvalidArgumentError("pictures are arrays, not a path; the command `convoy eval` reads files")
    if isinstance(pictures, np.ndarray) and (pictures.ndim < 3 or pictures.shape[2:] in ((1,), (3,))):
        raise InvalidArgumentError(f"pictures is one picture, {list(pictures.shape)}; put it in a list")
    for number, each in enumerate(pictures.items() if isinstance(pictures, Mapping) else pictures):
        name, given = each if isinstance(each, tuple) else ("", each)
        picture = np.asarray(given)
        has_shape = picture.ndim >= 2 and picture.shape[2:] in ((), (1,), (3,)) and picture.size > 0
        if picture.dtype != np.uint8 or not has_shape:
            raise InvalidArgumentError(
                f"picture {number} is {picture.dtype} {list(picture.shape)}, not uint8 [height, width, 3]"
            )
        rgb = np.broadcast_to(np.atleast_3d(picture), (*picture.shape[:2], 3))
        yield np.array(rgb, order="C"), number / frame_rate, encode_path(name)


def _network_for(model: Model, first: np.ndarray, _time: float, name: bytes) -> _native.Network:
    """An export of open size is fitted to a clip's frames. Pictures with names may differ in size."""
    if model._fitted is None or name:
        return model._network
    return model._fitted.network_for((first.shape[1], first.shape[0]))[1]
