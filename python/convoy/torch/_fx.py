"""Has torch.fx record each module and each function as one node."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from torch import fx, nn


class Leaf(nn.Module):
    """A module that torch.fx calls and does not look into."""


def record(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The call as a node of the graph that is being traced, or None if no argument is symbolic."""
    first = arguments[0]  # Only this one may be a list of tensors.
    for value in (*first, *arguments) if isinstance(first, (list, tuple)) else arguments:
        if isinstance(value, fx.Proxy):
            return value.tracer.create_proxy("call_function", function, arguments, options)
    return None


def _register_leaves() -> None:
    """torch.fx has no registry of leaf modules, so this extends the default tracer's answer.

    A module could instead write its own node from `forward`. But its hooks would have been traced by then, and so
    would run twice, and every eager call would pay for the check.
    """
    default = fx.Tracer.is_leaf_module

    @wraps(default)
    def is_leaf_module(self: fx.Tracer, m: nn.Module, module_qualified_name: str) -> bool:
        return isinstance(m, Leaf) or default(self, m, module_qualified_name)

    fx.Tracer.is_leaf_module = is_leaf_module


_register_leaves()
