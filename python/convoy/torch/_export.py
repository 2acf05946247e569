"""Turns a module into an ONNX file for one size of input."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from ..errors import UnsupportedError
from ._frames import try_on_frames
from .functional import deform_conv2d

_OPSET = 20


class Signature(NamedTuple):
    """What the module returned for the example."""

    structure: pytree.TreeSpec
    leaves: list[Any]
    """The returned values, with each tensor replaced by its dtype."""
    channels_last: bool
    """Whether all the returned images are channels-last."""


def export(module: nn.Module, inputs: Sequence[Tensor], names: Sequence[str], path: Path) -> Signature:
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in module.modules()):
        raise UnsupportedError(
            "accelerate: cannot look inside TorchScript; give the original module, or an ONNX file to convoy.Model"
        )
    with torch.no_grad():
        output, traceable = try_on_frames(module, inputs)
        leaves, structure = pytree.tree_flatten(output)
        if not any(isinstance(leaf, Tensor) for leaf in leaves):
            raise UnsupportedError("accelerate: the module returns no tensor, nor a tuple, list or dict that holds one")
        for leaf in leaves:
            if not isinstance(leaf, Tensor | int | float | str | None):
                raise UnsupportedError(f"accelerate: cannot look for tensors in the returned {type(leaf).__name__}")
        _write(_Flattened(module).eval(), tuple(tensor.clone() for tensor in inputs), names, path, traceable)
    images = [leaf for leaf in leaves if isinstance(leaf, Tensor) and leaf.dim() == 4]
    channels_last = all(image.is_contiguous(memory_format=torch.channels_last) for image in images)
    return Signature(structure, [leaf.dtype if isinstance(leaf, Tensor) else leaf for leaf in leaves], channels_last)


def _write(module: nn.Module, inputs: tuple[Tensor, ...], names: Sequence[str], path: Path, traceable: bool) -> None:
    """Tries the TorchScript exporter, which is many times faster, and then Dynamo's, which knows more operators."""
    failures = []
    for dynamo in (False, True) if traceable else (True,):
        # TorchScript's folding of batch norms would round the weights of a 16-bit module twice.
        options = {} if dynamo else {"do_constant_folding": False}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # They are about sizes that become constants, as they should here.
                torch.onnx.export(
                    module,
                    inputs,
                    path,
                    input_names=names,
                    opset_version=_OPSET,
                    dynamo=dynamo,
                    verbose=False,
                    **options,
                )
            return
        except Exception as failure:
            failures.append(failure)
    raise UnsupportedError(f"accelerate: PyTorch cannot export the module to ONNX: {failures[0]}") from failures[-1]


class _Flattened(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        with _ReplacesTorchvision():
            output = self.module(*inputs)
        return tuple(leaf for leaf in pytree.tree_leaves(output) if isinstance(leaf, Tensor))


class _ReplacesTorchvision(TorchFunctionMode):
    """The exporters do not know torchvision's deformable convolution."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not str(func).startswith("torchvision.deform_conv2d"):
            return func(*args, **(kwargs or {}))
        image, weight, offset, mask, bias = args[:5]
        return deform_conv2d(image, offset, weight, bias, args[5:7], args[7:9], args[9:11], mask if args[13] else None)
