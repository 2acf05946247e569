"""Builds a YOLO detector's ONNX model from its Darknet files, so that a peer can run the same network.

It shares no code with Convoy's reader. It knows the layers of the Yolo-Fastest, YOLOv3 and YOLOv4 families.
"""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from darknet_cfg import Section, read_sections
from onnx import TensorProto, helper, numpy_helper


class Value(NamedTuple):
    name: str
    channels: int


class Builder:
    def __init__(self, weights: Path) -> None:
        self.weights = io.BytesIO(weights.read_bytes())
        major, minor, _ = np.frombuffer(self.weights.read(12), "<i4")
        self.weights.read(8 if major * 10 + minor >= 2 else 4)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.layers: list[Value] = []
        self.heads: list[str] = []

    def take(self, count: int) -> np.ndarray:
        values = self.weights.read(4 * count)
        if len(values) != 4 * count:
            raise ValueError(f"the weights end at layer {len(self.layers)}")
        return np.frombuffer(values, "<f4").astype(np.float64)

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def activated(self, name: str, kind: str) -> str:
        match kind:
            case "linear":
                return name
            case "leaky":
                return self.node("LeakyRelu", name, alpha=0.1)
            case "relu":
                return self.node("Relu", name)
            case "logistic":
                return self.node("Sigmoid", name)
            case "swish":
                return self.node("Mul", name, self.node("Sigmoid", name))
            case "mish":
                return self.node("Mish", name)
        raise ValueError(f"layer {len(self.layers)} has the unknown activation {kind}")

    def convolution(self, section: Section, source: Value) -> Value:
        filters, size, stride, groups, dilation = (
            int(section.get(key, 1)) for key in ("filters", "size", "stride", "groups", "dilation")
        )
        padding = dilation * (size // 2 if int(section.get("pad", 0)) else int(section.get("padding", 0)))
        bias, gain = self.take(filters), np.ones(filters)
        if int(section.get("batch_normalize", 0)):
            scale, mean, variance = self.take(3 * filters).reshape(3, filters)
            gain = scale / np.sqrt(variance + 1e-5)
            bias -= gain * mean
        weight = self.take(filters * source.channels // groups * size * size).reshape(filters, -1, size, size)
        name = self.node(
            "Conv",
            source.name,
            self.constant(weight * gain[:, None, None, None]),
            self.constant(bias),
            group=groups,
            strides=[stride] * 2,
            dilations=[dilation] * 2,
            pads=[padding] * 4,
        )
        return Value(self.activated(name, section.get("activation", "logistic")), filters)

    def max_pool(self, section: Section, source: Value) -> Value:
        stride = int(section.get("stride", 1))
        size = int(section.get("size", stride))
        padding = int(section.get("padding", size - 1))
        pads = [padding // 2] * 2 + [padding - padding // 2] * 2
        name = self.node("MaxPool", source.name, kernel_shape=[size] * 2, strides=[stride] * 2, pads=pads)
        return Value(name, source.channels)

    def route(self, section: Section) -> Value:
        parts = [self.layers[int(index)] for index in section["layers"].split(",")]
        groups, chosen = int(section.get("groups", 1)), int(section.get("group_id", 0))
        for index, (name, channels) in enumerate(parts if groups > 1 else []):
            count = channels // groups
            first, end, axis = (self.constant([value], np.int64) for value in (chosen * count, (chosen + 1) * count, 1))
            parts[index] = Value(self.node("Slice", name, first, end, axis), count)
        if len(parts) == 1:
            return parts[0]
        return Value(self.node("Concat", *(part.name for part in parts), axis=1), sum(part.channels for part in parts))

    def layer(self, section: Section, source: Value) -> Value:
        match section["type"]:
            case "convolutional":
                return self.convolution(section, source)
            case "maxpool":
                return self.max_pool(section, source)
            case "route":
                return self.route(section)
            case "shortcut":
                total = self.node("Add", source.name, self.layers[int(section["from"])].name)
                return Value(self.activated(total, section.get("activation", "linear")), source.channels)
            case "upsample":
                stride = int(section.get("stride", 2))
                scales = self.constant([1, 1, stride, stride])
                rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
                return Value(self.node("Resize", source.name, "", scales, **rule), source.channels)
            case "yolo":
                self.heads.append(source.name)
                return source
            case "dropout":
                return source
        raise ValueError(f"layer {len(self.layers)} is a [{section['type']}], which is not supported")


def build(cfg: Path, weights: Path, width: int, height: int) -> onnx.ModelProto:
    """Its input is "image", RGB from 0 to 1, and its outputs are the tensors that enter the heads."""
    builder = Builder(weights)
    value = Value("image", 3)
    for section in read_sections(cfg)[1:]:
        value = builder.layer(section, value)
        builder.layers.append(value)
    graph = helper.make_graph(
        builder.nodes,
        cfg.stem,
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, height, width])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4) for name in builder.heads],
        builder.constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
