"""Plans Convoy's ops for PyTorch's tensors, and runs them in its memory and on its current stream.

A plan depends on shapes, strides and types alone. Weights are read on every run, so none can be stale.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from .. import _native
from ..errors import InvalidArgumentError, UnsupportedError

Settings = tuple[Any, ...]
"""The stride, the padding, the dilation, and what else an op's maker in `_native` takes."""

_MOST_SETTINGS = 1024
_DTYPES = {getattr(torch, name): dtype for name, dtype in _native.DType.__members__.items()}
# These private functions are faster than the public ones, but a PyTorch built without CUDA lacks them.
_current_stream: Callable[[int], int] = getattr(
    torch._C, "_cuda_getCurrentRawStream", lambda index: torch.cuda.current_stream(index).cuda_stream
)
_current_gpu: Callable[[], int] = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)
_is_capturing: Callable[[], bool] = getattr(
    torch._C, "_cuda_isCurrentStreamCapturing", torch.cuda.is_current_stream_capturing
)
# torch.compile's allocation takes a third of the time of torch.empty_strided. It allocates on the current GPU only.
_QUICK_EMPTY = {
    kind: getattr(getattr(getattr(torch._C, "_dynamo", None), "guards", None), f"_empty_strided_{kind}", None)
    for kind in ("cpu", "cuda")
}
_EXCHANGE_API = getattr(Tensor, "__dlpack_c_exchange_api__", None)  # PyTorch 2.9 lacks it.
_exact = False


def use_exact_mode(enabled: bool = True) -> None:
    """Has the operators give the same bits on the CPU and on CUDA, at some cost in speed. It holds for all threads."""
    global _exact
    _exact = enabled


class Launcher:
    """One op, forward and backward.

    `new_output(operands, settings)` allocates the forward's result. With `nhwc`, tensors are indexed [N, H, W, C].
    """

    def __init__(self, name: str, new_output: Callable[[Sequence[Tensor], Settings], Tensor], nhwc: bool) -> None:
        self._name = name
        self._new_output = new_output
        self._nhwc = nhwc
        self._plans: dict[tuple[Any, ...], _native.Plans] = {}

    def new_outputs(self, operands: Sequence[Tensor], settings: Settings, wanted: Sequence[bool]) -> list[Tensor]:
        if not wanted:
            return [self._new_output(operands, settings)]
        return [torch.empty_like(operand) for operand, flag in zip(operands[1:], wanted) if flag]

    def run(
        self, operands: Sequence[Tensor], settings: Settings, wanted: tuple[bool, ...] = (), eager: bool = False
    ) -> list[Tensor]:
        """Runs the forward, or the backward if `wanted` is given. Its first operand is the output's gradient.

        Only an `eager` call may keep its scratch: the compiler's CUDA graphs allow no memory to outlive a call.
        """
        first = operands[0]
        stream, tf32, is_current, captured = 0, False, True, False
        if first.is_cuda:
            gpu = first.get_device()
            stream, is_current = _current_stream(gpu), gpu == _current_gpu()
            captured = stream != 0 and _is_capturing()  # The default stream cannot be captured.
            tf32 = first.dtype is torch.float32 and not _exact and torch.backends.cuda.matmul.fp32_precision == "tf32"
        key = (settings, wanted, _exact, tf32, is_current)
        plans = self._plans.get(key)
        outputs = None if plans is None else plans.run(operands, stream, captured, eager)
        while outputs is None:
            if len(self._plans) > _MOST_SETTINGS and not captured:
                self._plans.clear()
            outputs = self._plan(operands, *key).run(operands, stream, captured, eager)
        return outputs

    def _plan(
        self,
        operands: Sequence[Tensor],
        settings: Settings,
        wanted: tuple[bool, ...],
        exact: bool,
        tf32: bool,
        is_current: bool,
    ) -> _native.Plans:
        device = operands[0].device
        for operand in operands:
            if operand.device != device:
                raise InvalidArgumentError(f"{self._name}: one tensor is on {device} and another on {operand.device}")
        if device.type not in ("cpu", "cuda"):
            raise UnsupportedError(f"{self._name}: runs on cpu and cuda, not on {device}")
        op = getattr(_native, self._name)(wanted, *settings)
        inputs = [self._describe(operand) for operand in operands]
        op.check(inputs)
        outputs = self.new_outputs(operands, settings, wanted)
        key = (settings, wanted, exact, tf32, is_current)
        plans = self._plans.setdefault(key, _native.Plans(op, exact, tf32, _EXCHANGE_API))
        empty = (is_current and _QUICK_EMPTY[device.type]) or partial(_public_empty, device)
        plans.add(
            operands,
            _open_device(str(device)),
            inputs,
            [self._describe(t) for t in outputs],
            [partial(empty, tuple(t.shape), t.stride(), t.dtype) for t in outputs],
            lambda size: partial(empty, (size,), (1,), torch.uint8),
        )
        return plans

    def _describe(self, tensor: Tensor) -> _native.TensorDesc:
        if tensor.dtype not in _DTYPES:
            raise InvalidArgumentError(f"{self._name}: takes floats of 16, 32 or 64 bits, not {tensor.dtype}")
        if self._nhwc and tensor.dim() == 4:
            tensor = tensor.permute(0, 3, 1, 2)
        return _native.TensorDesc(_DTYPES[tensor.dtype], tensor.shape, tensor.stride())


def _public_empty(device: torch.device, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)


@cache
def _open_device(name: str) -> _native.Device:
    device = _native.open_device(name)
    device.use_openmp_threads()  # Share PyTorch's threads, which spin between its operators.
    return device
