"""Lets TorchScript call the functions, whose Python it cannot compile."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

_Function = TypeVar("_Function", bound=Callable[..., torch.Tensor])


def scriptable(arguments: str) -> Callable[[_Function], _Function]:
    """Defines `torch.ops.convoy.scripted_NAME`, which takes `arguments` and runs the decorated function.

    TorchScript compiles the function of the same name in `_script_stubs`, which calls that op. So a script gets the
    eager checks, casts and gradients, and an eager call meets no wrapper. Saved scripts hold the op's name and
    arguments.
    """

    def register(function: _Function) -> _Function:
        def stub() -> Any:
            from . import _script_stubs  # Only a PyTorch that has TorchScript can import it.

            return getattr(_script_stubs, function.__name__)

        qualified = f"convoy::scripted_{function.__name__}"
        torch.library.define(qualified, f"({arguments}) -> Tensor")
        torch.library.impl(qualified, "CompositeImplicitAutograd", function)
        vars(function)["__prepare_scriptable__"] = stub
        return function

    return register
