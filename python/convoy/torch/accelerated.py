"""An unchanged module as a sparse video model."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Literal, NoReturn

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils.dlpack import to_dlpack

from .. import _native
from ..errors import InvalidArgumentError, UnsupportedError
from ..model import Model
from ..rule import Delta
from ..streams import Statistics, StreamGroup
from ._export import export
from ._fx import Leaf
from ._launch import Launcher
from ._watch import Watch, tensor_attributes

Precision = Literal["f32", "tf32", "f16", "bf16"]

_PRECISIONS: dict[torch.dtype, Precision] = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}


def accelerate(
    module: nn.Module,
    example: Tensor | Sequence[Tensor],
    delta: Delta = "lossless",
    *,
    precision: Precision | None = None,
    exact: bool = False,
    input_range: float = 1.0,
    copy: bool = True,
    threads: int | None = None,
) -> "Accelerated":
    """Gives a module that is called like this one, on a video's frames in order, and recomputes only what changed.

    `example` is the module's arguments, and fixes their shapes and their device. `delta` is as for `Model.stream`, and
    its level counts 255ths of `input_range`. `precision` defaults to the example's type. With `copy=False` the outputs
    are the stream's own memory, in its precision: only read them, and only until the next frame.
    """
    if not isinstance(module, nn.Module):
        raise InvalidArgumentError(f"accelerate: takes a torch.nn.Module, not a {type(module).__name__}")
    inputs = (example,) if isinstance(example, Tensor) else tuple(example)
    if not inputs or not all(isinstance(tensor, Tensor) and tensor.dtype in _PRECISIONS for tensor in inputs):
        raise InvalidArgumentError("accelerate: the example is one tensor or more, of float32, float16 or bfloat16")
    if not 0 < input_range < float("inf"):
        raise InvalidArgumentError(f"accelerate: input_range must be above 0, not {input_range}")
    options = {"precision": precision or _PRECISIONS[inputs[0].dtype], "exact": exact, "scale": input_range / 255}
    return Accelerated(module, inputs, delta, options | {"threads": threads}, copy)


class Accelerated(Leaf):
    """The module that `accelerate` returns. It has no gradients. Use it from one thread at a time.

    When the module's weights change, the next call converts it again and starts afresh.
    """

    def __init__(
        self, module: nn.Module, inputs: Sequence[Tensor], delta: Delta, options: dict[str, Any], copy: bool
    ) -> None:
        super().__init__()
        self.module = module
        self.training = module.training
        self._delta, self._options, self._copies = delta, options, copy
        self._forms = [(tensor.shape, tensor.dtype) for tensor in inputs]
        self._convert(inputs)

    def forward(self, *inputs: Tensor) -> Any:
        if len(inputs) != len(self._forms):
            raise InvalidArgumentError(f"accelerate: the example had {len(self._forms)} tensors, not {len(inputs)}")
        for tensor in inputs:
            if not isinstance(tensor, Tensor):
                raise InvalidArgumentError(f"accelerate: a frame is a torch.Tensor, not {type(tensor).__name__}")
            if tensor.device != self._device:
                raise InvalidArgumentError(f"accelerate: a frame is on {tensor.device}, the example on {self._device}")
            if not tensor.is_floating_point():
                raise InvalidArgumentError(f"accelerate: a frame holds floats, not {tensor.dtype}")
        if self._watch.has_changed():
            self._convert(self._like_example(inputs))
        feeds = [(0, index, to_dlpack(tensor.detach())) for index, tensor in enumerate(inputs)]
        self._watch.samples.fetch()
        with self._in_order:
            self._runner.run(feeds)
        if self._watch.samples.have_changed():  # The GPU works on the frame meanwhile.
            self._convert(self._like_example(inputs))
            return self.forward(*inputs)
        self._group._warn_of_miss(0)
        outputs = iter(self._outputs)
        leaves = [next(outputs)() if isinstance(leaf, torch.dtype) else leaf for leaf in self._leaves]
        return pytree.tree_unflatten(leaves, self._structure)

    def reset(self) -> None:
        """Forgets the earlier frames."""
        self._group.reset()

    def statistics(self) -> Statistics:
        return self._group.statistics(0)

    def __prepare_scriptable__(self) -> NoReturn:
        raise UnsupportedError("accelerate: TorchScript cannot hold a stream's state; script the original module")

    def _like_example(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        for tensor, (shape, _) in zip(inputs, self._forms):
            if tensor.shape != shape:
                raise InvalidArgumentError(f"accelerate: a frame is {list(tensor.shape)}, the example {list(shape)}")
        return [tensor.to(dtype) for tensor, (_, dtype) in zip(inputs, self._forms)]

    def _convert(self, inputs: Sequence[Tensor]) -> None:
        for name, layer in self.module.named_modules():
            if layer.training:
                raise InvalidArgumentError(
                    f"accelerate: {f'the layer {name!r}' if name else 'the module'} is in training mode. A sparse "
                    "model keeps results from earlier frames, so it has no gradients, dropout or batch statistics; "
                    "call eval() first, and train the module itself"
                )
        names = [f"input{index}" for index in range(len(inputs))]
        attributes = tensor_attributes(self.module)
        # On a GPU, the copy of an output can change its layout at no extra cost.
        in_place = self._copies and inputs[0].is_cuda
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{type(self.module).__name__}.onnx")
            structure, leaves, channels_last = export(self.module, inputs, names, path)
            backend = str(inputs[0].device)
            model = _TorchModel(channels_last, in_place, path, backend=backend, decoder="none", **self._options)
        if unused := set(names) - {name for name, _ in model.inputs}:
            raise InvalidArgumentError(f"accelerate: no output depends on {', '.join(sorted(unused))}")
        queue = torch.cuda.current_stream(inputs[0].device) if inputs[0].is_cuda else None
        native_stream = None if queue is None else queue.cuda_stream
        self._group = StreamGroup(model._info(), model._network, 1, self._delta, native_stream)
        self._runner = self._group._runner
        self._structure, self._leaves = structure, leaves
        self._device = inputs[0].device
        views = [torch.from_dlpack(self._runner.view_output(0, index)) for index in range(len(model.outputs))]
        dtypes = [leaf for leaf in leaves if isinstance(leaf, torch.dtype)]
        self._outputs = [
            _copier(view, dtype, channels_last) if self._copies else partial(_same, view)
            for view, dtype in zip(views, dtypes)
        ]
        self._in_order = nullcontext() if queue is None else _InStreamOrder(queue)
        # An attribute that the call replaced is a result and not a weight, so it is not watched.
        self._watch = Watch(self.module, [(table, name) for table, name, old in attributes if table.get(name) is old])


def _same(view: Tensor) -> Tensor:
    return view


def _copier(view: Tensor, dtype: torch.dtype, channels_last: bool) -> Callable[[], Tensor]:
    """Returns a function that copies the view to new memory, in the module's type and layout."""
    layout = torch.channels_last if channels_last and view.dim() == 4 else torch.contiguous_format
    if view.is_contiguous(memory_format=layout) or dtype not in _PRECISIONS:
        return partial(view.to, dtype, copy=True, memory_format=layout)
    launcher = Launcher("copy", lambda *_: torch.empty_like(view, dtype=dtype, memory_format=layout), nhwc=False)
    return lambda: launcher.run((view,), ())[0]


class _TorchModel(Model):
    """A model whose outputs have the module's layout or, with `in_place`, the layout that their layers wrote."""

    def __init__(self, channels_last: bool, in_place: bool, *arguments: Any, **options: Any) -> None:
        self._output_form = channels_last, in_place
        super().__init__(*arguments, **options)

    def _make_network(
        self, device: _native.Device, model: _native.Model, precision: str, exact: bool
    ) -> _native.Network:
        return _native.make_network(device, model, precision, exact, True, *self._output_form)


class _InStreamOrder:
    """Puts the work on a runner's queue in order with PyTorch's current stream, without waiting on the host."""

    def __init__(self, queue: torch.cuda.Stream) -> None:
        self._queue = self._caller = queue

    def __enter__(self) -> None:
        if torch.cuda.is_current_stream_capturing():
            raise UnsupportedError("accelerate: a sparse model replays CUDA graphs of its own, and cannot be captured")
        last, self._caller = self._caller, torch.cuda.current_stream(self._queue.device)
        for stream in {last, self._caller} - {self._queue}:  # The previous caller may still be reading the outputs.
            self._queue.wait_stream(stream)

    def __exit__(self, *_: object) -> None:
        if self._caller != self._queue:
            self._caller.wait_stream(self._queue)
