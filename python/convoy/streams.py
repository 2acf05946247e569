"""Streams, which run a model on the frames of a video and return its outputs or detections."""

import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native
from .errors import InvalidArgumentError
from .fitted import FittedNetworks
from .model_info import Classes, ModelInfo
from .results import Detections
from .rule import Delta, choose

Array = Any
"""A NumPy array, or anything with `__dlpack__`."""

_DLPACK_CUDA_DEVICES = (2, 13)


@dataclass(frozen=True)
class Statistics:
    """Statistics of a stream's frames so far. Later releases may add fields."""

    frames: int
    dense_frames: int
    """The frames that were computed in full: first frames, refreshes and backed-off frames."""
    work_share: float
    """The arithmetic done, as a fraction of a dense run's."""
    audited: float | None
    """The agreement or PSNR that audits found, if there were any."""
    verdict: str | None = None
    """What the audits concluded: "held", "missed", or "unproven" when too little changed to tell."""
    backed_off_frames: int = 0
    back_off_reason: str | None = None
    """The most common reason for backing off: "too_much_changes", "cannot_pay" or "unsteady_picture"."""
    time_share: float | None = None
    """The time taken, as a fraction of a dense run's, for all streams of a group together. It is known only on the CPU,
    from the second audit on or once two frames have run dense."""


class StreamGroup:
    """Videos whose frames run as one batch, from `Model.streams`. Calls from several threads run one at a time."""

    def __init__(
        self,
        model: ModelInfo,
        network: _native.Network,
        count: int,
        delta: Delta,
        queue: int | None = None,
        fitted: FittedNetworks | None = None,
    ) -> None:
        if count < 1:
            raise InvalidArgumentError(f"a group has at least one stream, not {count}")
        self._model = model
        self._count = count
        rule = choose(delta)
        self._make_runner: Callable[[_native.Network], _native.Runner] = lambda chosen: _native.Runner(
            chosen, count, rule, queue
        )
        self._runner = self._make_runner(network)
        self._whole_network = network
        self._fitted = fitted
        self._fitted_shape: tuple[int, ...] | None = None
        self._lock = threading.Lock()
        self._warned: set[int] = set()

    def __len__(self) -> int:
        return self._count

    def __call__(self, frames: Sequence[Array | tuple[Array, ...] | None], *, copy: bool = True) -> list[Any]:
        """Calls each stream as `Stream` does, with one list entry for each. A stream whose frame is None is skipped."""
        with self._lock:
            self._stop_fitting()
            given = self._run(frames)
            return [self._outputs(i, given[i][0], copy) if i in given else None for i in range(self._count)]

    def detect(
        self,
        frames: Sequence[Array | tuple[Array, ...] | None],
        *,
        threshold: float | None = None,
        nms: float | None = None,
        classes: Classes | None = None,
        max_detections: int | None = None,
    ) -> list[Detections | None]:
        """`Stream.detect` for each stream. A stream whose frame is None is skipped."""
        if (batch := self._model.inputs[0][1][:1]) != (1,):
            raise InvalidArgumentError(f"detect needs a model with a batch of 1, not {batch}")
        if max_detections is not None and max_detections < 0:
            raise InvalidArgumentError(f"max_detections cannot be {max_detections}")
        wanted = () if classes is None else self._model.class_indices(classes)
        if classes is not None and not wanted:
            max_detections = 0
        with self._lock:
            self._fit_to(frames)
            streams = list(self._run(frames))
            lists = self._runner.detect(streams, threshold, nms, max_detections, wanted) if streams else []
        found: list[Detections | None] = [None] * self._count
        for stream, (rows, frame_shape) in zip(streams, lists, strict=True):
            found[stream] = Detections._from_rows(rows, frame_shape, self._model.names)
        return found

    def classify(self, frames: Sequence[Array | tuple[Array, ...] | None]) -> list[np.ndarray | None]:
        """`Stream.classify` for each stream. A stream whose frame is None is skipped."""
        with self._lock:
            found = {i: np.array(self._runner.probabilities(i), np.float32) for i in self._run(frames)}
        shape = (-1,) if self._model.outputs[0][1][:1] == (1,) else (-1, self._model.classes)
        return [found[i].reshape(shape) if i in found else None for i in range(self._count)]

    def reset(self, index: int | None = None) -> None:
        """Forgets the earlier frames of one stream, or of all."""
        with self._lock:
            for stream in range(self._count) if index is None else [range(self._count)[index]]:
                self._runner.reset(stream)
                self._warned.discard(stream)

    def statistics(self, index: int) -> Statistics:
        with self._lock:
            return Statistics(*self._runner.statistics(range(self._count)[index]))

    def _fit_to(self, frames: Sequence[Array | tuple[Array, ...] | None]) -> None:
        """Switches to the network for the pictures' size, or for good to the model's own size if the streams differ."""
        if self._fitted is None:
            return
        networks: dict[tuple[int, ...], _native.Network] = {}
        for frame in (each[0] if isinstance(each, tuple) and each else each for each in frames if each is not None):
            shape = tuple(getattr(frame, "shape", ()))
            if len(shape) not in (2, 3) or 0 in shape:
                return self._stop_fitting()
            networks.update([self._fitted.network_for((shape[1], shape[0]))])
        if not networks or networks.keys() == {self._fitted_shape}:
            return
        if len(networks) > 1 or (self._count > 1 and self._fitted_shape is not None):
            return self._stop_fitting()
        shape, network = networks.popitem()
        self._runner, self._fitted_shape = self._make_runner(network), shape

    def _stop_fitting(self) -> None:
        if self._fitted_shape is not None:
            self._runner = self._make_runner(self._whole_network)
        self._fitted = self._fitted_shape = None

    def _run(self, frames: Sequence[Array | tuple[Array, ...] | None]) -> dict[int, tuple[Array, ...]]:
        """Runs the frames and waits, so that the caller may then change them. Returns the inputs of each that ran."""
        if len(frames) != self._count:
            raise InvalidArgumentError(f"there are {self._count} streams and {len(frames)} frames")
        given = {i: each if isinstance(each, tuple) else (each,) for i, each in enumerate(frames) if each is not None}
        feeds = []
        for stream, inputs in given.items():
            if len(inputs) != len(self._model.inputs):
                names = ", ".join(name for name, _ in self._model.inputs)
                raise InvalidArgumentError(f"the model takes {len(self._model.inputs)} ({names}), not {len(inputs)}")
            feeds += [(stream, index, self._readable(array, index)) for index, array in enumerate(inputs)]
        if feeds:
            self._runner.run(feeds)
            self._runner.wait()
        for stream in given:
            self._warn_of_miss(stream)
        return given

    def _warn_of_miss(self, stream: int) -> None:
        if stream not in self._warned and self._runner.misses_keep(stream):
            self._warned.add(stream)
            message = f"an audit of stream {stream} missed the accuracy to keep; its rule tightens until audits hold it"
            warnings.warn(message, RuntimeWarning, stacklevel=4)

    def _readable(self, array: Array, index: int) -> Array:
        if not hasattr(array, "__dlpack__"):
            name = self._model.inputs[index][0]
            raise TypeError(f"the input {name!r} must be a NumPy array or have __dlpack__, not {type(array).__name__}")
        if isinstance(array, np.ndarray):
            return self._readable_on_host(array, index)
        if getattr(array, "requires_grad", False):
            array = array.detach()
        if _is_on_gpu(array):
            with _as_current_gpu(array):
                # Given our CUDA stream, the producer orders its pending work before ours.
                return array.__dlpack__(stream=self._runner.queue or None)
        return self._readable_on_host(np.from_dlpack(array), index) if _is_integer(array) else array

    def _readable_on_host(self, array: np.ndarray, index: int) -> np.ndarray:
        """Returns the array itself if the library can read it in place, and otherwise a copy."""
        name, shape = self._model.inputs[index]
        if array.dtype == np.uint8 and array.shape != shape:
            if (
                array.strides[1:] in ((3, 1), (3, -1))
                and array.shape[2] == 3
                and array.strides[0] >= 3 * array.shape[1]
            ):
                return array  # Also a crop, or a view of OpenCV's blue, green and red such as frame[..., ::-1].
            is_grey = array.ndim == 2 or (array.ndim == 3 and array.shape[2] == 1)
            return np.ascontiguousarray(np.atleast_3d(array).repeat(3, 2) if is_grey else array)
        if array.dtype.kind not in "fiub":
            raise InvalidArgumentError(f"an array must hold real numbers, not {array.dtype}")
        may_be_samples = array.dtype.kind in "iu" and (index == 0 or array.ndim > 2)
        if may_be_samples and self._model.scales_samples:
            picture = ", or a picture as uint8 [height, width, 3]" if index == 0 else ""
            raise InvalidArgumentError(
                f"the input {name!r} is {array.dtype} {list(array.shape)}, which would reach the model unscaled; "
                f"pass floats that are scaled as the model expects{picture}"
            )
        if array.dtype not in (np.float16, np.float32, np.float64):
            return array.astype(np.float32)
        if not array.flags.aligned or any(stride < 0 or stride % array.itemsize for stride in array.strides):
            return array.copy()
        return array

    def _outputs(self, stream: int, first_input: Array, copy: bool) -> Any:
        on_gpu, convert = _is_on_gpu(first_input), _converter_of(first_input)
        outputs = []
        for index, (_, shape) in enumerate(self._model.outputs):
            output: Array
            if on_gpu:
                output = (self._runner.copy_output if copy else self._runner.view_output)(stream, index)
            elif copy or self._model.backend != "cpu":
                output = np.empty(shape, np.float32)
                self._runner.read_output(stream, index, output)
            elif convert:
                output = self._runner.view_output(stream, index)  # NumPy 1 cannot export a read-only view.
            else:
                output = np.from_dlpack(self._runner.view_output(stream, index))
                output.flags.writeable = False
            outputs.append(convert(output) if convert else output)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


class Stream:
    """One video, from `Model.stream`. Calls release the GIL, and those from several threads run one at a time."""

    def __init__(self, group: StreamGroup) -> None:
        self._group = group

    def __call__(self, *inputs: Array, copy: bool = True) -> Any:
        """Runs a frame, and gives the model's output in float32, or a tuple if it has several.

        An input is an array of floats with the model's shape, in any layout, on the host or on the model's device. The
        first may instead be a picture of any size: uint8 [height, width, 3] in RGB order, or grey [height, width].
        Outputs are on the first input's device. With `copy=False` they may be the stream's own memory: only read them,
        and only until the next frame.
        """
        return self._group([inputs], copy=copy)[0]

    def detect(
        self,
        *inputs: Array,
        threshold: float | None = None,
        nms: float | None = None,
        classes: Classes | None = None,
        max_detections: int | None = None,
    ) -> Detections:
        """Runs a frame through a detector, and gives its objects, best first. None selects the model's default."""
        found = self._group.detect(
            [inputs], threshold=threshold, nms=nms, classes=classes, max_detections=max_detections
        )
        return found[0] or Detections()

    def classify(self, *inputs: Array) -> np.ndarray:
        """Runs a frame through a classifier, and gives the probability of each class."""
        return np.asarray(self._group.classify([inputs])[0])

    def reset(self) -> None:
        """Forgets the earlier frames."""
        self._group.reset()

    def statistics(self) -> Statistics:
        return self._group.statistics(0)


def _is_on_gpu(array: Array) -> bool:
    return not isinstance(array, np.ndarray) and array.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES


def _is_integer(array: Array) -> bool:
    """Goes by the type's name, since DLPack reveals the type only when the array is exported."""
    return "int" in str(getattr(array, "dtype", ""))


def _as_current_gpu(array: Array) -> AbstractContextManager[Any]:
    """PyTorch exports a tensor only while its GPU is the current one."""
    torch = sys.modules.get("torch")
    return torch.cuda.device(array.device) if torch and isinstance(array, torch.Tensor) else nullcontext()


def _converter_of(example: Array) -> Callable[[Array], Array] | None:
    """The `from_dlpack` of the example's library. None for NumPy and for libraries that have none."""
    if isinstance(example, np.ndarray):
        return None
    for base in type(example).__mro__:
        if convert := getattr(sys.modules.get(base.__module__.partition(".")[0]), "from_dlpack", None):
            return convert
    return example.__array_namespace__().from_dlpack if hasattr(example, "__array_namespace__") else None
