"""Norms and token layers in the forms that exporters write, against ONNX Runtime, and the layers that they become."""

import numpy as np
import onnx
import pytest

from harness import Refused, check_against_reference, model_of, run_convoy

INTEGERS = {
    "last": [-1], "zero": [0], "one": [1], "two": [2], "three": [3], "end": [99], "pixels": [2, 3], "all": [1, 2, 3],
    "flat": [2, 16, 48], "whole": [2, 16, 6, 8], "nhwc": [2, 6, 8, 16], "groups": [0, 4, -1],
    "parts": [2, 2, 3, 2, 4, 16], "windows": [8, 12, 16], "back": [2, 2, 2, 3, 4, 16], "volume": [2, 16, 2, 3, 8],
    "border": [0, 0, 0, 0, 0, 3, 4, 0], "padded": [2, 3, 3, 3, 4, 16], "more": [18, 12, 16], "doubled": [2, 16, 12, 16],
}  # fmt: skip
REALS = {
    "g": [16], "b": [16], "g4": [4], "b4": [4], "gain": [16, 1, 1], "bias": [16, 1, 1], "plane": [6, 8],
    "w": [16, 16], "filters": [16, 1, 3, 3], "first": [2, 1, 16], "places": [1, 49, 16],
}  # fmt: skip
NUMBERS = "float square = {2}, float eps = {1e-5}, float unit = {1}, float minus_half = {-0.5}, float n16 = {16}"

TOKENS = "f = Reshape(x, flat) t = Transpose <perm = [0, 2, 1]> (f) "
NHWC = "t = Transpose <perm = [0, 2, 3, 1]> (x) "


def model_with(nodes: str, opset: int = 18) -> onnx.ModelProto:
    """From `x` to `y`."""
    model = model_of(f"(float[2,16,6,8] x) => (float y) <{NUMBERS}> {{ {nodes} }}", opset)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    random = np.random.default_rng(1)
    arrays = {name: np.array(values) for name, values in INTEGERS.items()}
    arrays |= {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in REALS.items()}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(values, name) for name, values in arrays.items())
    return model


def layers_of(nodes: str, opset: int = 18) -> tuple[str, float]:
    """Those between the input's and the output's, and the share of the work when one pixel changes."""
    x = np.random.default_rng(0).normal(3, 1, (2, 16, 6, 8)).astype(np.float32)
    run = check_against_reference(model_with(nodes, opset), [x])
    return " ".join(run.ops[1:-1]), run.work_share


def centred(x: str, axes: str) -> str:
    return f"m = ReduceMean({x}, {axes}) c = Sub({x}, m) s = Pow(c, square) v = ReduceMean(s, {axes}) e = Add(v, eps) "


PIXEL_NORMS = {
    "tokens": TOKENS + "y = LayerNormalization(t, g, b)",
    "channels last, no bias": NHWC + "y = LayerNormalization(t, g)",
    "RMS": TOKENS + "y = RMSNormalization(t, g)",
    "written on tokens": TOKENS + centred("t", "last") + "d = Sqrt(e) q = Div(c, d) p = Mul(q, g) y = Add(p, b)",
    "written on NHWC": NHWC + centred("t", "last") + "d = Sqrt(e) q = Div(c, d) p = Mul(g, q) y = Add(p, b)",
    "written on reshaped NHWC": TOKENS + "r = Reshape(t, nhwc) a = Relu(r) " + centred("a", "last")
    + "d = Sqrt(e) y = Div(c, d)",
    "written on channels": centred("x", "one") + "d = Sqrt(e) q = Div(c, d) p = Mul(gain, q) y = Add(p, bias)",
    "centred anew": centred("x", "one") + "d = Sqrt(e) m2 = ReduceMean(x, one) c2 = Sub(x, m2) y = Div(c2, d)",
    "reciprocal root": centred("x", "one") + "d = Sqrt(e) r = Reciprocal(d) y = Mul(r, c)",
    "one over the root": centred("x", "one") + "d = Sqrt(e) r = Div(unit, d) y = Mul(c, r)",
    "power": centred("x", "one") + "r = Pow(e, minus_half) y = Mul(c, r)",
    "written RMS": TOKENS + """s = Mul(t, t) v = ReduceMean(s, last) e = Add(eps, v) d = Sqrt(e) q = Div(t, d)
        y = Mul(q, g)""",
    "sum of squares": "s = ReduceSumSquare(x, one) e = Add(s, unit) d = Sqrt(e) y = Div(x, d)",
    "sum over a count": "s = ReduceSumSquare(x, one) v = Div(s, n16) e = Add(v, eps) d = Sqrt(e) y = Div(x, d)",
}  # fmt: skip


@pytest.mark.parametrize("name", PIXEL_NORMS)
def test_a_norm_of_each_pixel_is_one_sparse_layer(name: str) -> None:
    layers, work_share = layers_of(PIXEL_NORMS[name], 23)
    assert layers == ("activate layer_norm" if "reshaped" in name else "layer_norm")
    assert work_share < 0.05


GROUP_NORMS = {
    "instance": (18, "n = InstanceNormalization(x, g, b)"),
    "group": (21, "n = GroupNormalization <num_groups = 4> (x, g, b)"),
    "as PyTorch writes it": (18, """l = Reshape(x, groups) i = InstanceNormalization(l, g4, b4) r = Reshape(i, whole)
        p = Mul(r, gain) n = Add(p, bias)"""),
    "after tokens": (18, TOKENS + """u = Transpose <perm = [0, 2, 1]> (t) v = Reshape(u, whole) l = Reshape(v, groups)
        i = InstanceNormalization(l, g4, b4) n = Reshape(i, whole)"""),
    "written instance": (18, centred("x", "pixels") + "d = Sqrt(e) q = Div(c, d) n = Mul(q, gain)"),
    "written, one group": (18, centred("x", "all") + "d = Sqrt(e) n = Div(c, d)"),
    "written group": (18, "l = Reshape(x, groups) " + centred("l", "last") + """d = Sqrt(e) q = Div(c, d)
        r = Reshape(q, whole) n = Add(r, bias)"""),
}  # fmt: skip


@pytest.mark.parametrize("name", GROUP_NORMS)
def test_a_norm_of_groups_and_its_activation_are_one_layer(name: str) -> None:
    opset, nodes = GROUP_NORMS[name]
    assert layers_of(nodes + " gate = Sigmoid(n) y = Mul(n, gate)", opset)[0] == "group_norm"


@pytest.mark.parametrize(
    "nodes",
    [
        "l = Reshape(x, flat) y = InstanceNormalization(l, g, b)",
        "l = Reshape(x, volume) r = Relu(l) y = InstanceNormalization(r, g, b)",
        "y = LayerNormalization <axis = 2> (x, plane, plane)",
        centred("x", "two") + "d = Sqrt(e) y = Div(c, d)",
        centred("x", "zero") + "d = Sqrt(e) y = Div(c, d)",
        centred("x", "last") + "d = Sqrt(e) q = Div(c, d) y = Add(q, m)",
        TOKENS + "n, m, r = LayerNormalization(t, g, b) p = Mul(n, r) y = Add(p, m)",
        TOKENS + """a = ReduceMean <keepdims = 0> (t, one) v = ReduceMax <keepdims = 0> (a, zero)
            y = LayerNormalization(t, v, v)""",
    ],
)  # fmt: skip
def test_other_shapes_of_norm(nodes: str) -> None:
    assert "_norm" in layers_of(nodes)[0]


@pytest.mark.parametrize(
    "nodes",
    [
        centred("x", "one") + "d = Sqrt(e) y = Div(x, d)",
        centred("x", "one") + "d = Sqrt(e) y = Div(d, x)",
        centred("x", "one") + "d = Sqrt(e) m2 = ReduceMean(x, two) c2 = Sub(x, m2) y = Div(c2, d)",
        "s = Mul(x, x) v = ReduceMean(s, one) r = Sqrt(v) d = Add(r, unit) y = Div(x, d)",
        "s = Mul(x, x) v = ReduceMax(s, one) d = Sqrt(v) y = Div(x, d)",
    ],
)
def test_what_only_looks_like_a_norm(nodes: str) -> None:
    assert "_norm" not in layers_of(nodes)[0]


def test_a_negative_epsilon_is_refused() -> None:
    with pytest.raises(Refused, match="epsilon is -1"):
        run_convoy(model_with("y = InstanceNormalization <epsilon = -1.0> (x, g, b)"), [np.zeros((2, 16, 6, 8))])


def linear(x: str, y: str) -> str:
    return f"{y}_0 = MatMul({x}, w) {y} = Add(b, {y}_0) "


def image(x: str, y: str) -> str:
    return f"{y}_0 = Transpose <perm = [0, 2, 1]> ({x}) {y} = Reshape({y}_0, whole) "


def mlp(x: str, y: str) -> str:
    inner = f"n = LayerNormalization({x}, g, b) {linear('n', 'h')} a = Gelu(h) {linear('a', 'o')}"
    return f"{inner} scaled = Mul(o, g) {y} = Add({x}, scaled) "


def partition(x: str, parts: str, windows: str) -> str:
    return f"p = Reshape({x}, {parts}) q = Transpose <perm = [0, 1, 3, 2, 4, 5]> (p) k = Reshape(q, {windows}) "


GRID = TOKENS + "r = Reshape(t, nhwc) u = LayerNormalization(r, g, b) "
BLOCKS = {
    "MLP": (TOKENS + mlp("t", "y"), "layer_norm conv2d conv2d"),
    "MLP on NHWC": (NHWC + mlp("t", "y"), "layer_norm conv2d conv2d"),
    "a window between linear layers": (
        TOKENS + linear("t", "h") + image("h", "i") + """c = Conv <group = 16, pads = [1, 1, 1, 1]> (i, filters)
            l = Reshape(c, flat) u = Transpose <perm = [0, 2, 1]> (l) a = Gelu(u) o = Add(a, t) y = Mul(o, h)""",
        "conv2d conv2d binary",
    ),
    "resized": (
        TOKENS + linear("t", "h") + image("h", "i") + 'y = Resize <mode = "linear"> (i, "", "", doubled)',
        "conv2d resample2d",
    ),
    "class token": (
        TOKENS + "j = Concat <axis = 1> (first, t) s = Add(j, places) " + mlp("s", "y"),
        "copy copy binary layer_norm conv2d conv2d",
    ),
    "shifted windows": (
        GRID + """a = Slice(u, one, end, one) a2 = Slice(u, zero, one, one) rows = Concat <axis = 1> (a, a2)
            c = Slice(rows, three, end, two) c2 = Slice(rows, zero, three, two) both = Concat <axis = 2> (c, c2) """
        + partition("both", "parts", "windows") + linear("k", "y"),
        "layer_norm resample2d conv2d",
    ),
    "windows put back": (
        NHWC + partition("t", "parts", "windows") + "s = Softmax <axis = 1> (k) " + linear("s", "o") + """
            a = Reshape(o, back) c = Transpose <perm = [0, 1, 3, 2, 4, 5]> (a) r = Reshape(c, nhwc)
            d = Slice(r, one, end, two) d2 = Slice(r, zero, one, two) both = Concat <axis = 2> (d, d2)
            y = Add(t, both)""",
        "copy softmax resample2d conv2d",
    ),
    "padded windows": (
        GRID + "v = Pad(u, border) " + partition("v", "padded", "more") + linear("k", "y"),
        "layer_norm resample2d conv2d",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", BLOCKS)
def test_tokens_run_sparse_and_fused(name: str) -> None:
    nodes, expected = BLOCKS[name]
    layers, work_share = layers_of(nodes, 20)
    assert layers == expected
    assert work_share < (0.5 if "softmax" in layers else 0.1)
