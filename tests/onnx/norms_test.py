"""Norms and large sums in the 16-bit types, dense and sparse, against ONNX Runtime in float32."""

import numpy as np
import pytest

from harness import ROOT, model_of, relative_error, run_convoy, run_reference

SHAPE = (1, 8, 12, 16)
CONSTANTS = f"""float two = {{2}}, float three = {{3}}, float third = {{0.333333}}, float minus_half = {{-0.5}},
    float eighth = {{0.125}}, float eps = {{1e-5}}, float tiny = {{1e-12}}, float huge = {{1e6}},
    int64[1] channels = {{1}}, int64[2] pixels = {{2, 3}}, int64[1] last = {{-1}}, int64[3] groups = {{1, 2, -1}},
    int64[4] whole = {{1, 8, 12, 16}}, float[8] gains = {{1, 2, 3, 4, 1, 2, 3, 4}},
    float[8,1,1] gain = {{1, 2, 3, 4, 1, 2, 3, 4}}, float[8,8,1,1] mix = {{{", ".join(["0.25"] * 64)}}}"""


def centred(x: str, axes: str, square: str = "Pow(c, two)", result: str = "n") -> str:
    return f"""m = ReduceMean({x}, {axes}) c = Sub({x}, m) s = {square} v = ReduceMean(s, {axes})
        e = Add(v, eps) d = Sqrt(e) {result} = Div(c, d)"""


# Each makes `n` from `x`.
NORMS = {
    "layer": centred("x", "channels"),
    "instance": centred("x", "pixels", "Mul(c, c)"),
    "layer, centred twice": centred("x", "channels", "Sub(x, m) t = Mul(c, s)").replace("Mean(s,", "Mean(t,"),
    "layer, channels last": "l = Transpose <perm = [0, 2, 3, 1]> (x) "
    + centred("l", "last", result="q")
    + " n = Transpose <perm = [0, 3, 1, 2]> (q)",
    "group": "l = Reshape(x, groups) " + centred("l", "last", result="q") + " n = Reshape(q, whole)",
    "RMS": "s = Mul(x, x) v = ReduceMean(s, channels) e = Add(v, eps) r = Pow(e, minus_half) n = Mul(x, r)",
    "reciprocal root": """s = ReduceSumSquare(x, channels) v = Mul(s, eighth) e = Add(v, tiny) d = Sqrt(e)
        r = Reciprocal(d) q = Mul(x, r) n = Mul(q, gain)""",
    "L2": "s = Pow(x, two) t = ReduceSum(s, channels) r = Sqrt(t) d = Add(r, tiny) n = Div(x, d)",
    "normalize": "r = ReduceL2(x, pixels) c = Clip(r, tiny) d = Expand(c, whole) n = Div(x, d)",
    "L1": "t = ReduceL1(x, pixels) d = Max(t, tiny) n = Div(x, d)",
    "maximum": "a = Abs(x) t = ReduceMax(a, channels) d = Add(t, tiny) n = Div(x, d)",
    "LpNormalization 1": "l = Reshape(x, groups) q = LpNormalization <p = 1> (l) n = Reshape(q, whole)",
    "LpNormalization 2": "l = Reshape(x, groups) q = LpNormalization(l) n = Reshape(q, whole)",
    "InstanceNormalization": "n = InstanceNormalization <epsilon = 1e-12> (x, gains, gains)",
    "layer, of squares": "p = Mul(x, x) " + centred("p", "channels"),
    "LRN": "n = LRN <size = 3> (x)",
    "global response": """g = ReduceL2(x, pixels) m = ReduceMean(g, channels) e = Add(m, tiny) q = Div(g, e)
        n = Mul(x, q)""",
    "divisive": "s = Mul(x, x) t = Conv(s, mix) e = Add(t, eps) d = Sqrt(e) n = Div(x, d)",
    "local contrast": """s = Mul(x, x) v = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (s)
        e = Add(v, eps) d = Sqrt(e) n = Div(x, d)""",
    "generalised mean": "c = Clip(x, eps) p = Pow(c, three) m = GlobalAveragePool(p) n = Pow(m, third)",
    "cosine": """r = Relu(x) p = Mul(x, r) t = ReduceSum(p, channels) a = ReduceL2(x, channels)
        b = ReduceL2(r, channels) l = Mul(a, b) d = Max(l, tiny) n = Div(t, d)""",
    "Einsum": """s = Einsum <equation = "nchw,nchw->nhw"> (x, x) e = Add(s, eps) d = Sqrt(e) n = Div(x, d)""",
    "sum": "a = Abs(x) n = ReduceSum(a, pixels)",
    "running sum": "a = Abs(x) r = CumSum(a, last) n = CumSum(r, channels)",
    "sum over a large constant": "a = Abs(x) t = ReduceSum(a, pixels) n = Div(t, huge)",
    "variance": "m = ReduceMean(x, pixels) c = Sub(x, m) s = Mul(c, c) n = ReduceMean(s, pixels)",
}


def frame(spread: float, centre: float = 0) -> np.ndarray:
    """Both 16-bit types hold its values exactly. One pixel and one channel are all at the centre."""
    values = np.random.default_rng(0).integers(-16, 17, SHAPE) / 16 * spread
    values[:, :, 3, 4] = values[:, 5] = 0
    return (values + centre).astype(np.float32)


def check(nodes: str, x: np.ndarray, precision: str) -> list[str]:
    model = model_of(f"(float{list(SHAPE)} x) => (float n) <{CONSTANTS}> {{ {nodes} }}")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    run, (expected,) = run_convoy(model, [x], precision=precision), run_reference(model, [x])
    rounding = {"f16": 2**-11, "bf16": 2**-8}[precision]
    for found in (run.dense[0], run.sparse[0]):
        assert relative_error(found, expected) < 4 * rounding
    return run.ops


@pytest.mark.parametrize(("precision", "spread"), [("f16", 2**14), ("f16", 2**9), ("f16", 2**-13), ("bf16", 2**9)])
@pytest.mark.parametrize("name", NORMS)
def test_norm(name: str, precision: str, spread: float) -> None:
    check(NORMS[name], frame(spread), precision)


@pytest.mark.parametrize("precision", ["f16", "bf16"])
@pytest.mark.parametrize("axes", ["channels", "pixels"])
def test_a_variance_from_two_means_does_not_cancel(axes: str, precision: str) -> None:
    nodes = f"m = ReduceMean(x, {axes}) s = Mul(x, x) q = ReduceMean(s, {axes}) p = Mul(m, m) n = Sub(q, p)"
    check(nodes, frame(16, centre=200), precision)


@pytest.mark.parametrize("name", ["half-l2-norm", "half-layer-norm"])
def test_an_exported_norm(name: str) -> None:
    case = ROOT / "tests/data/onnx" / name
    run = run_convoy(case / "model.onnx", [np.load(case / "input.npy")[:1]], precision="f16")
    for found in (run.dense[0], run.sparse[0]):
        assert relative_error(found, np.load(case / "output0.npy")[:1]) < 4 * 2**-11


def test_a_softmax_that_is_written_out() -> None:
    check("e = Exp(x) t = ReduceSum(e, channels) n = Div(e, t)", frame(32), "f16")


def test_a_norm_with_no_op_of_its_own_is_converted_once_each_way() -> None:
    nodes = """l = Conv(x, mix) a = Add(l, x) s = Pow(a, two) t = ReduceSum(s, channels) r = Sqrt(t) d = Add(r, tiny)
        q = Div(a, d) p = Relu(q) n = Conv(p, mix)"""
    assert check(nodes, frame(2**9), "f16").count("copy") == 4  # With the input's and the output's.


@pytest.mark.parametrize(
    "nodes",
    [
        "g = Sigmoid(x) p = Mul(x, g) m = ReduceMean(p, pixels) h = Sigmoid(m) q = Mul(p, h) n = ReduceMean(q, pixels)",
        "r = Relu(x) s = Mul(r, r) n = Conv(s, mix)",
        "n = InstanceNormalization(x, gains, gains)",
        f"l = Conv(x, mix) a = Add(l, x) {centred('a', 'channels', result='q')} r = Relu(q) n = Conv(r, mix)",
    ],
)
def test_what_stays_in_range_is_not_converted(nodes: str) -> None:
    assert check(nodes, frame(4), "f16").count("copy") == 2
