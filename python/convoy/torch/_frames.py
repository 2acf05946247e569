"""Runs a module to find what an export would silently get wrong.

A module is refused if its Python code reads values that depend on the frame, or keeps them for the next call. A trace
would apply the example's branch, or its state, to every frame.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakIdKeyDictionary

from ..errors import UnsupportedError

_READS_VALUES = {
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "__contains__",
    "is_nonzero",
    "item",
    "tolist",
    "numpy",
    "__array__",
    "equal",
    "allclose",
}


class Trial(NamedTuple):
    output: Any
    traceable: bool
    """Whether the TorchScript exporter would record everything that depends on the frame."""


def try_on_frames(module: nn.Module, inputs: Sequence[Tensor]) -> Trial:
    """Runs the module twice, since state shows only when a call reads what an earlier one left."""
    follower = _FollowsFrames(module)
    follower.run(inputs)
    return Trial(follower.run(inputs), follower.traceable)


class _FollowsFrames(TorchFunctionMode):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._module = module
        # Tracked by storage, so that a write through one view counts for all views.
        self._current: set[StorageWeakRef] = set()
        self._earlier: set[StorageWeakRef] = set()
        self._through_data = WeakIdKeyDictionary()
        self._aliases = _Aliases()
        self.traceable = True

    def run(self, inputs: Sequence[Tensor]) -> Any:
        copies = [tensor.clone() for tensor in inputs]  # A module may write to its inputs.
        self._earlier, self._current = self._current, _memories(copies)
        self._aliases.note(copies)
        with self:
            output = self._module(*copies)
        self._check_reading(output)
        return output

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        sources = _read_for_values(name, args, kwargs)
        result = func(*args, **kwargs)
        targets = _written_in_place(name, args, kwargs, result)
        if not (targets or _tensors(result) or name in _READS_VALUES):
            return result
        self._check_reading(sources)
        read = _memories(sources)
        if read & self._current:
            if name in _READS_VALUES:
                raise UnsupportedError(
                    f"accelerate: the module's Python code reads values that depend on the frame (Tensor.{name}), "
                    "so it is no fixed network; accelerate the part before that"
                )
            self._current |= (_memories(result) - read) | _memories(targets)
            self.traceable &= not _builds_from_a_list(name, args)
            if getattr(getattr(func, "__self__", None), "__name__", "") == "data" and isinstance(result, Tensor):
                self._through_data[result] = None
        self._aliases.note(result, args[0] if name == "__getitem__" else None)
        self._aliases.note_writes(targets)
        return result

    def _check_reading(self, values: Any) -> None:
        self._refuse_state(_memories(values))
        if any(tensor in self._through_data for tensor in _tensors(values)):
            raise UnsupportedError("accelerate: Tensor.data hides the frame from PyTorch's export; use detach()")
        self.traceable &= not self._aliases.missed_a_write(values)

    def _refuse_state(self, read: set[StorageWeakRef]) -> None:
        if not (state := read & self._earlier):
            return
        holders = (
            f"{type(layer).__name__}.{name}"
            for layer in self._module.modules()
            for name, value in (*layer._buffers.items(), *layer._parameters.items(), *vars(layer).items())
            if _memories(value) & state
        )
        raise UnsupportedError(
            f"accelerate: {next(holders, 'the module')} carries values from one frame to the next; "
            "pass them as an input and return them as an output"
        )


class _Aliases:
    """Finds in-place writes that TorchScript misses: it updates only the target and the tensors it was indexed from."""

    def __init__(self) -> None:
        self._writes: dict[StorageWeakRef, int] = {}
        self._writes_seen = WeakIdKeyDictionary()
        self._parents = WeakIdKeyDictionary()

    def note(self, made: Any, parent: Tensor | None = None) -> None:
        for tensor in _tensors(made):
            self._writes_seen.setdefault(tensor, self._writes.get(_memory(tensor), 0))
            if parent is not None and parent is not tensor and _memory(parent) == _memory(tensor):
                self._parents[tensor] = parent

    def note_writes(self, targets: list[Tensor]) -> None:
        for tensor in targets:
            count = self._writes[_memory(tensor)] = self._writes.get(_memory(tensor), 0) + 1
            while tensor is not None:
                self._writes_seen[tensor] = count
                tensor = self._parents.get(tensor)

    def missed_a_write(self, values: Any) -> bool:
        return any(self._writes_seen.get(each, 0) < self._writes.get(_memory(each), 0) for each in _tensors(values))


def _builds_from_a_list(name: str, args: Sequence[Any]) -> bool:
    """Finds calls such as `torch.tensor([x.mean()])`, which a trace wrongly records as constants."""
    has_a_list = any(isinstance(argument, list | tuple) for argument in args)
    return has_a_list and name in ("tensor", "as_tensor", "asarray", "new_tensor")


def _written_in_place(name: str, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> list[Tensor]:
    has_the_name = name.endswith("_") and name not in ("requires_grad_", "detach_")
    if name == "__setitem__" or (args and result is args[0] and (has_the_name or kwargs.get("inplace"))):
        return _tensors(args[0])
    return _tensors(kwargs.get("out"))


def _read_for_values(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Leaves out a tensor that only lends its shape, type or device, as x does in `mean.to(x)` and `zeros_like(x)`."""
    if name in ("to", "type_as", "view_as", "reshape_as", "expand_as"):
        return args[:1]
    if name == "new" or name.startswith("new_") or name.endswith("_like"):
        return args[1:], kwargs
    return args, kwargs


def _tensors(values: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(values) if isinstance(leaf, Tensor) and leaf.layout == torch.strided]


def _memory(tensor: Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())


def _memories(values: Any) -> set[StorageWeakRef]:
    return set(map(_memory, _tensors(values)))
