"""Notices when a module is no longer the one that was converted."""

import threading
import weakref
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

_TABLES = ("_parameters", "_buffers", "_modules", "_forward_pre_hooks", "_forward_hooks")
_VERSION, _TRAINING = attrgetter("_version"), attrgetter("training")
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_is_marked = torch._C._is_cow_tensor


def tensor_attributes(module: nn.Module) -> list[tuple[dict[str, Any], str, Tensor]]:
    """Lists (owner's __dict__, name, tensor) for the tensors that are neither parameters nor buffers."""
    tables = [layer.__dict__ for layer in module.modules()]
    return [(table, name, value) for table in tables for name, value in table.items() if isinstance(value, Tensor)]


class Watch:
    """Notices when a module's weights, layers, hooks or modes change."""

    def __init__(self, module: nn.Module, attributes: list[tuple[dict[str, Any], str]]) -> None:
        self._layers = list(module.modules())
        self._attributes = [table for table, _ in attributes], [name for _, name in attributes]
        tables = [getattr(layer, name) for layer in self._layers for name in _TABLES]
        self._empty_tables = [table for table in tables if not table]
        self._entries = [table.values() for table in tables if table]
        # Holding these objects keeps Python from reusing their ids.
        self._held = [*chain.from_iterable(self._entries), *(table[name] for table, name in attributes)]
        self._tensors = {id(value): value for value in self._held if isinstance(value, Tensor)}
        self._versioned = [tensor for tensor in self._tensors.values() if not tensor.is_inference()]
        plain = list(filter(_is_plain, self._tensors.values()))
        self.samples = GpuSamples(tensor for tensor in plain if tensor.is_cuda)
        self._values = _ValueWatch(plain)
        self._state = self._read()
        self._is_stale = False
        # An optimiser may write through addresses that it took earlier.
        watch = weakref.proxy(self)
        hook = register_optimizer_step_post_hook(lambda optimizer, *_: watch._note_step(optimizer))
        weakref.finalize(self, hook.remove)

    def has_changed(self) -> bool:
        """Whether the module has changed. Once true, it stays true."""
        self._is_stale = (
            self._is_stale or any(self._empty_tables) or self._read() != self._state or self._values.have_changed()
        )
        return self._is_stale

    def _read(self) -> list[Any]:
        """A snapshot of the module's state. It runs on every frame, so it uses `map` instead of Python loops."""
        return [
            *map(id, chain.from_iterable(self._entries)),
            *map(id, map(dict.get, *self._attributes)),
            *map(_VERSION, self._versioned),
            *map(_TRAINING, self._layers),
        ]

    def _note_step(self, optimizer: torch.optim.Optimizer) -> None:
        stepped = (tensor for group in optimizer.param_groups for tensor in group["params"])
        self._is_stale |= any(id(tensor) in self._tensors and tensor.grad is not None for tensor in stepped)


class _ValueWatch:
    """Notices writes that leave a tensor's version as it was, such as those through `.data`.

    It marks each storage as copy-on-write. PyTorch clears the mark when any alias asks for the address to write to,
    and copies nothing, since no other storage shares the data. So each frame only has to check the marks, on the host.
    A tensor that has lost its mark, or cannot have one, is compared with a copy.
    """

    _all: "weakref.WeakSet[_ValueWatch]" = weakref.WeakSet()
    _lock = threading.Lock()

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        self._tensors = list(tensors)
        self._views = [tensor.detach() for tensor in self._tensors]
        self._copies = [_bits(view).clone() for view in self._views]
        self._storages = [view.untyped_storage()._cdata for view in self._views]
        self._on_storage: dict[int, list[int]] = defaultdict(list)
        for index, storage in enumerate(self._storages):
            self._on_storage[storage].append(index)
        self._unmarkable: set[int] = set()
        self._suspects: set[int] = set()
        """The storages that were marked again since their values were last compared."""
        with self._lock:
            self._all.add(self)
        self._take_suspects()

    def have_changed(self) -> bool:
        if not all(map(Tensor.is_set_to, self._tensors, self._views)):
            return True
        if all(map(_is_marked, self._views)) and not self._suspects:
            return False
        indices = chain.from_iterable(self._on_storage[storage] for storage in self._take_suspects())
        return not all(torch.equal(_bits(self._views[index]), self._copies[index]) for index in indices)

    def _take_suspects(self) -> set[int]:
        """Gives the storages that may have been written to, and marks them again."""
        with self._lock:
            unmarked = {storage for storage, view in zip(self._storages, self._views) if not _is_marked(view)}
            to_mark = unmarked - self._unmarkable
            for watch in self._all:  # Marking it again would hide the write from the other watches.
                watch._suspects |= to_mark & watch._on_storage.keys()
            for storage in to_mark:
                self._mark(storage)
            suspects, self._suspects = self._suspects | unmarked, set()
        return suspects

    def _mark(self, storage: int) -> None:
        view = self._views[self._on_storage[storage][0]]
        # NumPy writes without clearing the mark. A storage that was exported to NumPy is no longer resizable.
        if not view.untyped_storage().resizable() and self._has_unknown_views(view.untyped_storage()):
            return
        try:
            torch._lazy_clone(view)
        except RuntimeError:  # The memory is another library's or a file's, or other processes share it.
            self._unmarkable.add(storage)

    def _has_unknown_views(self, memory: torch.UntypedStorage) -> bool:
        storage = memory._cdata
        known = {
            id(tensor)
            for watch in self._all
            for index in watch._on_storage.get(storage, ())
            for tensor in (watch._tensors[index], watch._views[index])
            if tensor.untyped_storage()._cdata == storage
        }
        return torch._C._storage_Use_Count(storage) > len(known) + 1  # The 1 is for `memory` itself.


class GpuSamples:
    """Notices the writes of CUDA's kernels for lists of tensors, such as `_foreach_lerp_`, which leave marks in place.

    They write whole tensors, so comparing each one's first bytes is enough. One kernel gathers those before a frame.
    """

    _BYTES = 256

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        by_device = defaultdict(list)
        for tensor in tensors:
            size, first = tensor.element_size(), tensor.storage_offset()
            count = min(tensor.numel(), self._BYTES // size, tensor.untyped_storage().nbytes() // size - first)
            if count > 0:
                by_device[tensor.device].append(tensor.detach().as_strided((count,), (1,)).view(torch.uint8))
        self._groups = [(parts, torch.cat(parts).cpu(), torch.cuda.Event()) for parts in by_device.values()]
        self._fetched: list[Tensor] = []

    def fetch(self) -> None:
        """Starts copying the samples to the host, without waiting."""
        self._fetched = []
        for parts, _, arrived in self._groups:
            self._fetched.append(torch.cat(parts).to("cpu", non_blocking=True))
            arrived.record(torch.cuda.current_stream(parts[0].device))

    def have_changed(self) -> bool:
        """Waits for what was enqueued before `fetch`, and for nothing after it."""
        for (_, expected, arrived), found in zip(self._groups, self._fetched):
            arrived.synchronize()
            if not found.equal(expected):
                return True
        return False


def _is_plain(tensor: Tensor) -> bool:
    """Whether its values lie in a storage of its own, on the CPU or on CUDA."""
    is_wrapper = type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
    is_special = is_wrapper or tensor.is_quantized or tensor.layout != torch.strided
    return not is_special and (tensor.is_cpu or tensor.is_cuda)


def _bits(tensor: Tensor) -> Tensor:
    """Views the tensor as integers, so that a NaN compares equal to itself."""
    return tensor if tensor.is_complex() else tensor.view(_INTEGERS[tensor.element_size()])
