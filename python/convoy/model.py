"""A model on a device."""

import enum
import math
import operator
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar

import numpy as np

from . import _native
from .errors import InvalidArgumentError
from .fitted import FittedNetworks
from .model_info import ModelInfo
from .rule import Delta, encode_path
from .streams import Stream, StreamGroup

_Choice = TypeVar("_Choice", bound=enum.Enum)


class Model:
    """A Darknet .cfg or an .onnx file, ready for one device. Any number of threads can use it.

    The options are those of the `convoy` command. `size` is (width, height), or such as "768x576". Those from
    `channel_order` on say how a picture becomes the input: `(sample * scale - mean) / deviation`, for samples from 0
    to 255.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        backend: str | None = None,
        threads: int | None = None,
        size: tuple[int, int] | str | None = None,
        precision: Literal["f32", "tf32", "f16", "bf16"] = "f32",
        exact: bool = False,
        weights: str | os.PathLike[str] | None = None,
        names: str | os.PathLike[str] | Sequence[str] | None = None,
        input_shapes: Mapping[str, Sequence[int]] | None = None,
        end_at: Sequence[str] = (),
        decoder: Literal["auto", "none", "yolov5", "yolov8", "yolox"] = "auto",
        channel_order: Literal["rgb", "bgr"] | None = None,
        scale: float | None = None,
        mean: float | Sequence[float] | None = None,
        deviation: float | Sequence[float] | None = None,
        fit: Literal["stretch", "letterbox", "letterbox-top-left", "crop"] | None = None,
        crop_fraction: float | None = None,
        resize: Literal["darknet", "opencv", "pillow-bilinear", "pillow-bicubic"] | None = None,
        fill: float | None = None,
    ) -> None:
        device, fallback_reason = _native.choose_device(backend or "")
        self._set_threads(device, threads)
        model_path = encode_path(path)

        def load(picture: tuple[int, int]) -> _native.Model:
            model = _native.load_model(
                model_path,
                encode_path(weights or ""),
                (0, 0) if size is None else _width_and_height(size),
                picture,
                dict(input_shapes or {}),
                [end_at] if isinstance(end_at, str) else end_at,
                _choose("decoder", decoder, _native.Decoder),
            )
            if channel_order is not None:
                model.input.channel_order = _choose("channel_order", channel_order, _native.ChannelOrder)
            if fit is not None:
                model.input.fit = _choose("fit", fit, _native.Fit)
            if crop_fraction is not None:
                if not 0 < crop_fraction <= 1:
                    raise InvalidArgumentError(f"crop_fraction is above 0 and at most 1, not {crop_fraction}")
                model.input.crop_fraction = crop_fraction
            if resize is not None:
                model.input.resizing = _choose("resize", resize, _native.Resizing)
            if fill is not None:
                if not 0 <= fill <= 255:
                    raise InvalidArgumentError(f"fill is from 0 to 255, not {fill}")
                model.input.fill = fill
            if scale is not None:
                model.input.scale = _checked("scale", scale, positive=True)
            if mean is not None:
                model.input.mean = _for_each_channel("mean", mean, positive=False)
            if deviation is not None:
                model.input.deviation = _for_each_channel("deviation", deviation, positive=True)
            return model

        model = load((0, 0))
        self.names: list[str] = _class_names(model, names)
        """The name of each class, or its number if it has no name."""
        self._network = self._make_network(device, model, precision, exact)
        self._fitted: FittedNetworks | None = None
        if model.input.fit_width > 0:
            model_path = os.path.abspath(model_path)
            self._fitted = FittedNetworks(load, lambda fitted: self._make_network(device, fitted, precision, exact))
        self._scales_samples = (model.input.scale, model.input.mean, model.input.deviation) != (1, [0] * 3, [1] * 3)

        self.backend: str = device.name
        """Where it runs, such as "cpu" or "cuda:0"."""
        self.fallback_reason: str | None = fallback_reason or None
        """Why the default backend is not a GPU, if the machine has one that could not be used."""
        self.inputs: list[tuple[str, tuple[int, ...]]] = [(name, tuple(shape)) for name, shape in model.inputs]
        """The name and the shape of each input."""
        self.outputs: list[tuple[str, tuple[int, ...]]] = [(name, tuple(shape)) for name, shape in model.outputs]
        self.classes: int = model.classes
        """The number of classes of a detector or a classifier. Zero for other models."""

    def stream(self, delta: Delta = "lossless") -> Stream:
        """The state of one video. `delta` is "off", "lossless", "auto", a profile's path or a `Rule`."""
        return Stream(self.streams(1, delta))

    def streams(self, count: int, delta: Delta = "lossless") -> StreamGroup:
        """The states of several videos, whose frames run as one batch."""
        return StreamGroup(self._info(), self._network, count, delta, fitted=self._fitted)

    def _info(self) -> ModelInfo:
        return ModelInfo(self.backend, self.inputs, self.outputs, self.classes, self.names, self._scales_samples)

    def _set_threads(self, device: _native.Device, threads: int | None) -> None:
        if threads is not None:
            if not isinstance(threads, int | np.integer) or not 1 <= threads <= _native.most_threads:
                raise InvalidArgumentError(
                    f"threads is a whole number from 1 to {_native.most_threads}, not {threads!r}"
                )
            device.set_threads(int(threads))
        if "torch" in sys.modules:
            device.prefer_openmp_threads()  # Share PyTorch's threads, which spin after each of its operators.

    def _make_network(
        self, device: _native.Device, model: _native.Model, precision: str, exact: bool
    ) -> _native.Network:
        return _native.make_network(device, model, precision, exact, False, False, False)


def _class_names(model: _native.Model, names: str | os.PathLike[str] | Sequence[str] | None) -> list[str]:
    if names is None or isinstance(names, str | os.PathLike):
        found = [name.decode(errors="replace") for name in _native.class_names(model, encode_path(names or ""))]
        return found or [str(index) for index in range(model.classes)]
    if len(names) != model.classes:
        raise InvalidArgumentError(f"there are {len(names)} names but the model has {model.classes} classes")
    try:
        return [str(names[index]) for index in range(model.classes)]  # A dict keyed by number works too.
    except KeyError as missing:
        raise InvalidArgumentError(f"class {missing} has no name; classes are numbered from 0") from None


def _width_and_height(size: tuple[int, int] | str) -> list[int]:
    try:
        sides = list(map(int, size.split("x"))) if isinstance(size, str) else list(map(operator.index, size))
    except (TypeError, ValueError):
        sides = []
    if len(sides) != 2 or not all(0 < side < 2**63 for side in sides):
        raise InvalidArgumentError(f"size is (width, height), each a whole number above 0, not {size!r}")
    return sides


def _choose(option: str, name: str, choices: type[_Choice]) -> _Choice:
    by_name = {choice.name.replace("_", "-"): choice for choice in choices}
    if name not in by_name:
        raise InvalidArgumentError(f"{option} is one of {', '.join(by_name)}, not {name!r}")
    return by_name[name]


def _checked(option: str, value: float, positive: bool) -> float:
    if not (0 if positive else -math.inf) < value < math.inf:
        raise InvalidArgumentError(f"{option} must be finite{' and above 0' if positive else ''}, not {value}")
    return float(value)


def _for_each_channel(option: str, values: float | Sequence[float], positive: bool) -> list[float]:
    numbers = [_checked(option, value, positive) for value in np.ravel(values)]
    if len(numbers) not in (1, 3):
        raise InvalidArgumentError(f"{option} takes one number or three, not {len(numbers)}")
    return numbers * (3 // len(numbers))
