"""Makes a Convoy op known to PyTorch's dispatcher, autograd and compiler."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from ..errors import UnsupportedError
from ._launch import Launcher, Settings

_PLAIN_TYPES = frozenset((Tensor, torch.nn.Parameter))
# These are private. If a later PyTorch drops one, calls go through the dispatcher, which is slower but correct.
_dispatch_modes: Callable[[], int] = getattr(torch._C, "_len_torch_dispatch_stack", lambda: 1)
_function_modes: Callable[[], bool] = getattr(torch._C, "_is_torch_function_mode_enabled", lambda: True)
_is_tracing: Callable[[], bool] = getattr(torch._C, "_is_tracing", torch.jit.is_tracing)
_is_transforming: Callable[[], bool] = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)


def is_eager() -> bool:
    """Whether PyTorch runs eagerly, with no compiler, tracer, transform or mode active."""
    return not (is_compiling() or _dispatch_modes() or _function_modes() or _is_transforming() or _is_tracing())


def _are_plain(operands: Sequence[Tensor]) -> bool:
    """Whether these are ordinary tensors whose memory holds their values."""
    for operand in operands:
        if type(operand) not in _PLAIN_TYPES or operand.is_neg():
            return False
    return not operands[0].is_meta


class Operator:
    """Defines `torch.ops.convoy.NAME` and `NAME_backward`. Both take a list of tensors, and then the settings.

    `schema` declares the settings after the dilation. `keeps_output(settings)` says whether the backward reads the
    forward's output. If it is None, the op has no backward.
    """

    def __init__(
        self,
        name: str,
        schema: str,
        new_output: Callable[[Sequence[Tensor], Settings], Tensor],
        keeps_output: Callable[[Settings], bool] | None = lambda _: False,
        nhwc: bool = False,
    ) -> None:
        self._name = name
        self._launcher = launcher = Launcher(name, new_output, nhwc)
        self._keeps_output = keeps_output
        self._record = _recorder(self)
        arguments = f"Tensor[] operands, int[] stride, int[] padding, int[] dilation, {schema}"
        self._forward_op = _define(
            name,
            f"({arguments}) -> Tensor",
            lambda operands, *settings: launcher.run(operands, _frozen(settings))[0],
            lambda operands, *settings: new_output(operands, settings),
        )
        if keeps_output is None:
            torch.library.register_autograd(self._forward_op, self._refuse_gradient)
            return
        self._backward_op = _define(
            f"{name}_backward",
            f"({arguments}, bool[] wanted) -> Tensor[]",
            lambda operands, *rest: launcher.run(operands, _frozen(rest[:-1]), tuple(rest[-1])),
            lambda operands, *rest: launcher.new_outputs(operands, rest[:-1], rest[-1]),
        )
        torch.library.register_autograd(self._forward_op, self._registered_backward, setup_context=self._setup_context)
        torch.library.register_autograd(self._backward_op, self._refuse_gradient)

    def run(self, operands: list[Tensor], settings: Settings, eager: bool) -> Tensor:
        """`eager` is the result of `is_eager()`. An eager call on plain tensors skips the dispatcher."""
        if not (eager and _are_plain(operands)):
            return self._forward_op(operands, *settings)
        if is_grad_enabled():
            for operand in operands:
                if operand.requires_grad:
                    return self._record(settings, *operands)
        if forward_ad._current_level >= 0:
            return self._record(settings, *operands)  # Raises for a forward-mode tangent instead of dropping it.
        return self._launcher.run(operands, settings, (), True)[0]

    def _save(self, ctx: Any, operands: Sequence[Tensor], settings: Settings, output: Tensor) -> None:
        ctx.settings = settings
        if self._keeps_output and self._keeps_output(settings):
            ctx.save_for_backward(*operands, output)
        else:
            ctx.save_for_backward(*operands)

    def _gradients(self, ctx: Any, gradient: Tensor, wanted: tuple[bool, ...]) -> list[Tensor | None]:
        operands = [gradient, *ctx.saved_tensors]
        # Autograd may hand over zeros that have no memory.
        if is_eager() and _are_plain(operands) and not is_grad_enabled() and not gradient._is_zerotensor():
            found = iter(self._launcher.run(operands, ctx.settings, wanted, True))
        else:
            found = iter(self._backward_op(operands, *ctx.settings, wanted))
        return [next(found) if flag else None for flag in wanted]

    def _setup_context(self, ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        self._save(ctx, inputs[0], _frozen(inputs[1:]), output)

    def _registered_backward(self, ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        return self._gradients(ctx, gradient, tuple(ctx.needs_input_grad[0])), *[None] * len(ctx.settings)

    def _refuse_gradient(self, *_: Any) -> None:
        raise UnsupportedError(f"{self._name}: has no {'second ' if self._keeps_output else ''}derivative")


def _recorder(operator: Operator) -> Callable[..., Tensor]:
    """Returns a function of (settings, *operands) that runs an eager call and records it for autograd."""
    launch, save = operator._launcher.run, operator._save

    class Recorded(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, settings: Settings, *operands: Tensor) -> Tensor:
            output = launch(operands, settings, (), True)[0]
            save(ctx, operands, settings, output)
            return output

        @staticmethod
        def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
            return None, *operator._gradients(ctx, gradient, ctx.needs_input_grad[1:])

    # `Function.apply` only adds support for transforms, which a plain call is not under.
    return super(torch.autograd.Function, Recorded).apply


def _define(name: str, schema: str, real: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    qualified = f"convoy::{name}"
    torch.library.define(qualified, schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides))
    torch.library.impl(qualified, "default", real)
    torch.library.register_fake(qualified, fake)
    return getattr(torch.ops.convoy, name).default


def _frozen(settings: Sequence[Any]) -> Settings:
    return tuple(tuple(value) if isinstance(value, list) else value for value in settings)
