"""Small detectors with seeded weights, whose heads are written as each family's exports write them."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np
import onnx
from onnx import helper, numpy_helper

SIDE = 64
STRIDES = (8, 16, 32)
CLASSES = 3
CELLS = sum((SIDE // stride) ** 2 for stride in STRIDES)
CENTRES = np.hstack([np.indices((SIDE // stride,) * 2)[::-1].reshape(2, -1) for stride in STRIDES]) + 0.5
CELL_SIZES = np.concatenate([np.full((SIDE // stride) ** 2, stride) for stride in STRIDES])


class Net:
    """Its tensors are [1, fields, cells] unless a method says otherwise."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def op(self, op: str, *inputs: object, **attributes: object) -> str:
        """A list is a constant of integers, and any other number or array one of floats."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.asarray(value, np.int64 if isinstance(value, list) else np.float32)
                value = f"c{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(array, value))
            names.append(value)
        self.nodes.append(helper.make_node(op, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def image(self, channels: int, stride: int) -> str:
        weight = self.random.normal(size=(channels, 3, stride, stride)) / stride
        return self.op("Conv", "x", weight, strides=[stride, stride])

    def layer(self, channels: int, anchors: int = 1) -> str:
        images = [self.image(channels * anchors, stride) for stride in STRIDES]
        return self.join(*(self.op("Reshape", image, [1, channels, -1]) for image in images), axis=2)

    def scores(self, count: int = CLASSES) -> str:
        return self.op("Sigmoid", self.layer(count))

    def join(self, *parts: object, axis: int = 1) -> str:
        return self.op("Concat", *parts, axis=axis)

    def part(self, x: str, first: int, end: int, axis: int = 1) -> str:
        return self.op("Slice", x, [first], [end], [axis])

    def transposed(self, x: str) -> str:
        return self.op("Transpose", x, perm=[0, 2, 1])

    def distances(self) -> tuple[str, str]:
        bins = self.op("Transpose", self.op("Reshape", self.layer(16), [1, 4, 4, -1]), perm=[0, 2, 1, 3])
        sides = self.op("Conv", self.op("Softmax", bins, axis=1), np.arange(4.0).reshape(1, 4, 1, 1))
        sides = self.op("Reshape", sides, [1, 4, -1])
        return self.part(sides, 0, 2), self.part(sides, 2, 4)

    def corners(self) -> tuple[str, str]:
        before, after = self.distances()
        return self.op("Sub", CENTRES, before), self.op("Add", CENTRES, after)

    def boxes(self, unit: np.ndarray = CELL_SIZES) -> str:
        first, last = self.corners()
        return self.op(
            "Mul", self.join(self.op("Div", self.op("Add", first, last), 2), self.op("Sub", last, first)), unit
        )

    def key_points(self) -> str:
        places = self.op("Mul", self.op("Add", self.layer(2), CENTRES), CELL_SIZES)
        return self.join(places, self.scores(1), places, self.scores(1))

    def model(self, outputs: str | tuple[str, ...], **metadata: str) -> onnx.ModelProto:
        names = [outputs] if isinstance(outputs, str) else outputs
        ports = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names]
        frame = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, SIDE, SIDE])
        graph = helper.make_graph(self.nodes, "detector", [frame], ports, self.constants)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        helper.set_model_props(model, metadata)
        return model


Head = Callable[[Net], str | tuple[str, ...]]


def yolov8(net: Net, *more: str) -> str:
    return net.join(net.boxes(), net.scores(), *more)


def yolov6(net: Net) -> str:
    return net.join(net.boxes(), np.ones((1, 1, CELLS)), net.scores())


def gridless(net: Net) -> str:
    fields = net.layer(4 + CLASSES)
    return net.join(
        net.op("Mul", net.op("Sigmoid", net.part(fields, 0, 4)), SIDE), net.op("Sigmoid", net.part(fields, 4, 99))
    )


def yolov5(net: Net, mask_weights: int = 0) -> str:
    fields = net.layer(5 + CLASSES + mask_weights, anchors=3)
    squashed = net.op("Sigmoid", net.part(fields, 0, 5 + CLASSES))
    centre = net.op("Add", net.op("Mul", net.part(squashed, 0, 2), 2), np.repeat(CENTRES - 1, 3, 1))
    size = net.op("Mul", net.op("Pow", net.op("Mul", net.part(squashed, 2, 4), 2), 2), np.tile([9, 14, 20], CELLS))
    box = net.join(net.op("Mul", centre, np.repeat(CELL_SIZES, 3)), size)
    return net.join(box, net.part(squashed, 4, 99), net.part(fields, 5 + CLASSES, 99))


def yolox(net: Net) -> str:
    return net.join(net.layer(4), net.scores(1), net.scores())


def decoded_yolox(net: Net) -> str:
    raw = yolox(net)
    box = net.join(net.op("Add", net.part(raw, 0, 2), CENTRES - 0.5), net.op("Exp", net.part(raw, 2, 4)))
    return net.join(net.op("Mul", box, CELL_SIZES), net.part(raw, 4, 99))


def yolox_decoded_in_place(net: Net) -> str:
    """As PyTorch exports `fields[..., :2] = ...`. It is [1, cells, fields]."""
    fields = net.transposed(yolox(net))
    centre = net.op("Add", net.part(fields, 0, 2, axis=2), CENTRES.T - 0.5)
    size = net.op("Exp", net.part(fields, 2, 4, axis=2))
    for first, values in ((0, centre), (2, size)):
        places = [[[[0, cell, first + field] for field in range(2)] for cell in range(CELLS)]]
        fields = net.op("ScatterND", fields, places, net.op("Mul", values, CELL_SIZES[:, None]))
    return fields


def rotated(net: Net, is_in_radians: bool = True) -> str:
    share = net.scores(1)
    angle = net.op("Mul", net.op("Sub", share, 0.25), np.pi)
    before, after = net.distances()
    offset = net.op("Div", net.op("Sub", after, before), 2)
    turned = net.op("Mul", net.join(net.part(offset, 1, 2), net.part(offset, 0, 1)), np.array([[-1], [1]]))
    offset = net.op("Add", net.op("Mul", offset, net.op("Cos", angle)), net.op("Mul", turned, net.op("Sin", angle)))
    box = net.join(net.op("Add", offset, CENTRES), net.op("Add", before, after))
    return net.join(net.op("Mul", box, CELL_SIZES), net.scores(), angle if is_in_radians else share)


def mask_logits(
    weights: np.ndarray, prototypes: np.ndarray, box: Iterable[float], zoom: int = 1, rows: slice = slice(None)
) -> np.ndarray:
    """They are -1 outside the box. An object with none above zero is not reported. `rows` are the picture's cells."""
    cells = np.tensordot(weights, prototypes[0], 1)[rows]
    logits = cv2.resize(cells, (zoom * SIDE, zoom * SIDE * len(cells) // cells.shape[1]))
    left, top, right, bottom = (max(int(np.ceil(side)), 0) for side in box)
    inside = np.zeros(logits.shape, bool)
    inside[top:bottom, left:right] = True
    return np.where(inside, logits, -1)
