"""Writes single ONNX nodes, under either of PyTorch's exporters."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._launch import Settings

_OWN_DOMAIN = "ai.convoy::"


def is_exporting() -> bool:
    return (torch.compiler.is_exporting() or torch.jit.is_tracing()) and torch.onnx.is_in_onnx_export()


def node(
    name: str, inputs: list[Tensor | None], kernel: Sequence[int], window: Settings, shape: Sequence[int], **more: Any
) -> Tensor:
    """A node with a convolution's attributes. `window` starts with the stride, the padding and the dilation."""
    stride, padding, dilation = window[:3]
    lists = {"kernel_shape": kernel, "strides": stride, "pads": (*padding, *padding), "dilations": dilation}
    attributes = {key: [int(value) for value in values] for key, values in lists.items()} | more
    while inputs[-1] is None:
        inputs.pop()
    if torch.jit.is_tracing():
        return _TracedNode.apply(name, attributes, [int(size) for size in shape], *inputs)
    assert inputs[0] is not None
    version = 1 if name.startswith(_OWN_DOMAIN) else None
    return torch.onnx.ops.symbolic(name, inputs, attributes, dtype=inputs[0].dtype, shape=shape, version=version)


class _TracedNode(torch.autograd.Function):
    """For the TorchScript exporter, which records the node and has no use for its values."""

    @staticmethod
    def forward(ctx: Any, name: str, attributes: dict[str, Any], shape: list[int], *inputs: Any) -> Tensor:
        return inputs[0].new_zeros(shape)

    @staticmethod
    def symbolic(graph: Any, name: str, attributes: dict[str, Any], shape: list[int], *inputs: Any) -> Any:
        def absent() -> Any:
            value = graph.op("prim::Constant")
            value.setType(torch.OptionalType.ofTensor())
            return value

        typed = {f"{key}_{'f' if isinstance(value, float) else 'i'}": value for key, value in attributes.items()}
        output = graph.op(name, *[absent() if value is None else value for value in inputs], **typed)
        # An output size is dynamic wherever the image's is.
        image = inputs[0].type().varyingSizes() or [None] * len(shape)
        return output.setType(inputs[0].type().with_sizes([known and size for known, size in zip(image, shape)]))
