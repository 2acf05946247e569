"""Seeded random graphs, against ONNX Runtime. The reader rewrites chains of ops, which node tests never reach."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper

from harness import check_against_reference


class Chain:
    """Each step applies a few nodes to the current tensor, and tracks its shape."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.input_shape = [self.pick(1, 1, 2), self.pick(1, 4, 8, 12), self.pick(1, 4, 6, 8), self.pick(2, 4, 6, 12)]
        self.name, self.shape = "x", list(self.input_shape)

    def pick(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def axis(self) -> int:
        return int(self.random.integers(len(self.shape)))

    def reals(self, *shape: int) -> np.ndarray:
        return self.random.uniform(-1, 1, shape).astype(np.float32)

    def node(self, op: str, *inputs: Any, **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        self.nodes.append(helper.make_node(op, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def apply(self, op: str, *inputs: Any, **attributes: Any) -> None:
        self.name = self.node(op, self.name, *inputs, **attributes)
        self.shape = [size.dim_value for size in self.model().graph.output[0].type.tensor_type.shape.dim]

    def model(self) -> onnx.ModelProto:
        source = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.input_shape)
        result = helper.make_tensor_value_info(self.name, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "chain", [source], [result], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
        return onnx.shape_inference.infer_shapes(model, strict_mode=True)

    def split_axis(self) -> None:
        axis = self.axis()
        factor = self.pick(*[factor for factor in range(1, 5) if self.shape[axis] % factor == 0])
        if len(self.shape) < 6:
            self.apply("Reshape", [*self.shape[:axis], *self.pick((factor, -1), (-1, factor)), *self.shape[axis + 1 :]])

    def merge_axes(self) -> None:
        axis = self.axis()
        self.apply("Reshape", [*self.shape[:axis], -1, *self.shape[axis + 2 :]])

    def make_image(self) -> None:
        while len(self.shape) != 4:
            (self.split_axis if len(self.shape) < 4 else self.merge_axes)()

    def transpose(self) -> None:
        self.apply("Transpose", perm=self.random.permutation(len(self.shape)).tolist())

    def swap_neighbours(self) -> None:
        order, axis = list(range(len(self.shape))), self.axis()
        order[axis : axis + 2] = reversed(order[axis : axis + 2])
        self.apply("Transpose", perm=order)

    def slice(self) -> None:
        axis, step = self.axis(), self.pick(1, 1, 2, 3, -1, -2)
        first, last = sorted(self.random.integers(self.shape[axis], size=2).tolist())
        first, last = self.pick((first, last), (min(first, 1), self.shape[axis] - 1))
        bounds = (first, last + 1) if step > 0 else (last, first - 1 - self.shape[axis])
        self.apply("Slice", [bounds[0]], [bounds[1]], [axis], [step])

    def gather(self) -> None:
        axis = self.axis()
        self.apply("Gather", self.random.integers(-self.shape[axis], self.shape[axis], self.pick(1, 3, 4)), axis=axis)

    def pad(self) -> None:
        mode = self.pick("constant", "edge", "reflect", "wrap")
        pads = [self.pick(0, 0, 1) if size > 1 else 0 for size in self.shape * 2]
        self.apply("Pad", pads, np.float32(self.pick(0, 0.5)), mode=mode)

    def arithmetic(self) -> None:
        other = self.reals(*[self.pick(1, size) for size in self.shape[self.axis() :]])
        self.apply(self.pick("Add", "Mul", "Sub", "Max"), self.pick(other, self.node("Tanh", self.name)))

    def concat(self) -> None:
        self.apply(
            "Concat", self.pick(self.name, self.node("Neg", self.name), self.reals(*self.shape)), axis=self.axis()
        )

    def reduce(self) -> None:
        axes = sorted({self.axis(), self.axis()})
        self.apply("Add", self.node(self.pick("ReduceMean", "ReduceMax", "ReduceSum", "ReduceL2"), self.name, axes))

    def matmul(self) -> None:
        batch = [self.pick(1, size) for size in self.shape[:-2]] if self.pick(False, True) else []
        self.apply("MatMul", self.reals(*batch, self.shape[-1], self.pick(1, 4, 6)))

    def normalise(self) -> None:
        axes = sorted({self.axis(), self.pick(self.axis(), len(self.shape) - 1)})[: self.pick(1, 1, 2)]
        centred = self.pick(self.name, self.node("Sub", self.name, self.node("ReduceMean", self.name, axes)))
        variance = self.node("ReduceMean", self.node("Mul", centred, centred), axes)
        self.name = centred
        self.apply("Div", self.node("Sqrt", self.node("Add", variance, np.float32(0.25))))

    def roll(self) -> None:
        axis = self.axis()
        cut = [self.shape[axis] // 2]
        start = self.node("Slice", self.name, [0], cut, [axis])
        self.apply("Slice", cut, [self.shape[axis]], [axis])
        self.apply("Concat", start, axis=axis)

    def to_tokens(self) -> None:
        self.make_image()
        self.apply("Transpose", perm=[0, 2, 3, 1])
        self.apply("Reshape", self.pick(self.shape, [self.shape[0], -1, self.shape[3]], [-1, *self.shape[2:]]))

    def residual(self) -> None:
        """Around a linear layer whose tokens are reordered before it or after it."""
        skip, shape = self.name, self.shape
        reorder = self.pick(self.roll, self.swap_neighbours)
        steps = [reorder, lambda: self.apply("MatMul", self.reals(self.shape[-1], self.shape[-1]))]
        for step in self.pick(steps, steps[::-1], steps[1:]):
            step()
        self.apply("Reshape", shape)
        self.apply("Add", skip)

    def resize(self) -> None:
        self.make_image()
        scales = np.float32([1, 1, self.pick(1, 2, 2.5), self.pick(2, 3, 2.25)])
        coordinates = self.pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
        mode = self.pick("nearest", "linear", "cubic")
        self.apply("Resize", "", scales, mode=mode, coordinate_transformation_mode=coordinates)

    def convolve(self) -> None:
        self.make_image()
        groups = self.pick(1, math.gcd(self.shape[1], 2))
        kernel, strides = [self.pick(1, 2, 3, 4) for _ in "hw"], self.pick([1, 1], [2, 2], [2, 2], [3, 3], [1, 2])
        window = {"group": groups, "strides": strides, "dilations": [self.pick(1, 1, 2) for _ in "hw"]}
        if self.pick(False, True):
            pads = [(size - 1) * dilation for size, dilation in zip(kernel, window["dilations"])] + [0, 1]
            self.apply("Conv", self.reals(4, self.shape[1] // groups, *kernel), self.reals(4), pads=pads, **window)
            return
        window["pads"] = [self.pick(0, (size - 1) // 2) for size in kernel * 2]
        window["output_padding"] = [self.pick(0, stride - 1) for stride in strides]
        self.apply("ConvTranspose", self.reals(self.shape[1], 4 // groups, *kernel), self.reals(4), **window)


VIEWS = [Chain.split_axis, Chain.merge_axes, Chain.make_image, Chain.transpose, Chain.swap_neighbours, Chain.slice]
OTHERS = [Chain.gather, Chain.pad, Chain.arithmetic, Chain.concat, Chain.reduce, Chain.matmul, Chain.resize]
TOKENS = [Chain.to_tokens, Chain.normalise, Chain.roll, Chain.residual, Chain.arithmetic, Chain.matmul]


@pytest.mark.parametrize(
    "steps",
    [VIEWS, VIEWS + OTHERS + [Chain.convolve] * 2, VIEWS + TOKENS * 3 + [Chain.pad, Chain.convolve]],
    ids=["views", "all", "tokens"],
)
def test_chains(steps: list[Callable[[Chain], None]]) -> None:
    for seed in range(150):
        chain = Chain(seed)
        for _ in range(chain.pick(2, 4, 6)):
            if math.prod(chain.shape) < 5000:
                chain.pick(*steps)(chain)
        chain.make_image()
        chain.apply("Identity")
        print(f"seed {seed}:", *(node.op_type for node in chain.nodes))
        check_against_reference(chain.model(), [chain.reals(*chain.input_shape)])


@pytest.mark.parametrize("height", [1, 2])
def test_a_branch_on_a_size_reads_the_graph_around_it(height: int) -> None:
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 18]>
        test (float[1,3,h,4] x) => (float[] y) <int64[1] one = {1}, int64[1] two = {2}> {
            size = Shape <start = 2, end = 3> (x)
            is_single = Equal(size, one)
            outer = Relu(x)
            y = If(is_single) <
                then_branch = a () => (float[] squeezed) { squeezed = Squeeze(outer, two) },
                else_branch = b () => (float[] kept) { kept = Neg(outer) }> }""")
    check_against_reference(model, [Chain(0).reals(1, 3, height, 4)], (4, height))
