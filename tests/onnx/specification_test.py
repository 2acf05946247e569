"""Corners of the specification that ONNX's node tests leave out. Each runs on an input, and again on a constant."""

import math
from collections.abc import Callable

import numpy as np
import onnx.parser
import pytest
from numpy.typing import ArrayLike

from harness import Refused, run_convoy

IMAGE = np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2)


def check(nodes: str, x: np.ndarray, expected: ArrayLike, constants: str = "", opsets: tuple[int, ...] = (18,)) -> None:
    """The nodes lead from x to y. Whole numbers must be exact."""
    imports = ", ".join(f'"" : {opset}' for opset in opsets)
    model = onnx.parser.parse_model(
        f"<ir_version: 8, opset_import: [{imports}]> test () => (float[] y) <{constants}> {{ {nodes} }}"
    )
    element = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    model.graph.input.append(onnx.helper.make_tensor_value_info("x", element, x.shape))
    runs = [run_convoy(model, [x])]
    model.graph.initializer.append(onnx.numpy_helper.from_array(x, "x"))
    runs.append(run_convoy(model, []))
    wanted = np.asarray(expected)
    rtol = 1e-5 if wanted.dtype.kind == "f" else 0
    for run in runs:
        for found in (run.dense[0], run.sparse[0]):
            np.testing.assert_allclose(found, wanted.astype(np.float32), rtol, strict=True)


@pytest.mark.parametrize("opsets", [(13, 11), (11, 13)])
def test_the_highest_imported_opset_counts(opsets: tuple[int, ...]) -> None:
    check("y = Softmax(x)", np.zeros_like(IMAGE), np.full(IMAGE.shape, 0.5), opsets=opsets)


@pytest.mark.parametrize(
    ("opset", "outputs", "trains"),
    [(7, 'y, "", "", "", ""', False), (9, "y, m, v, sm, sv", True), (15, 'y, "", ""', False)],
)
def test_only_named_outputs_make_an_old_batch_norm_train(opset: int, outputs: str, trains: bool) -> None:
    standard = (IMAGE - IMAGE.mean((2, 3), keepdims=True)) / IMAGE.std((2, 3), keepdims=True)
    check(
        f"{outputs} = BatchNormalization <epsilon = 0.0> (x, one, zero, one, one)",
        IMAGE,
        standard if trains else IMAGE - 1,
        "float[2] one = {1, 1}, float[2] zero = {0, 0}",
        (opset,),
    )


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
def test_valid_padding_has_no_pads(op: str) -> None:
    def nodes(pad: int) -> str:
        inputs = "x, w" if "Conv" in op else "x"
        return f'y = {op} <kernel_shape = [1, 1], auto_pad = "VALID", pads = [0, 0, 0, {pad}]> ({inputs})'

    identity = "float[2,2,1,1] w = {1, 0, 0, 1}"
    check(nodes(0), IMAGE, IMAGE, identity)
    with pytest.raises(Refused, match="it has pads, though its auto_pad is VALID"):
        check(nodes(1), IMAGE, IMAGE, identity)


def test_the_output_shape_of_a_transposed_convolution() -> None:
    def run(output_shape: list[int]) -> None:
        nodes = f"y = ConvTranspose <strides = [2], output_shape = {output_shape}> (x, w)"
        check(nodes, np.float32([[[1, 2]]]), [[[2, 2, 4], [4, 6, 8]]], "float[1,2,2] w = {1, 2, 3, 4}")

    run([3])
    run([1, 2, 3])
    with pytest.raises(Refused, match="its output_shape has 2 numbers, not 1"):
        run([1, 3])


def test_celu_with_a_negative_alpha() -> None:
    check("y = Celu <alpha = -2.0> (x)", np.float32([-2, 0, 3]), [-2 * (math.e - 1), 0, 3])


@pytest.mark.parametrize("opset", [7, 13])
def test_clip_defaults_to_the_finite_numbers(opset: int) -> None:
    most = np.finfo(np.float32).max
    check("y = Clip(x)", np.float32([-np.inf, 1, np.inf]), [-most, 1, most], opsets=(opset,))


def test_a_gate_without_a_slope_or_a_top_is_no_hard_swish() -> None:
    check("gate = HardSigmoid <alpha = 0.0, beta = 0.25> (x) y = Mul(x, gate)", IMAGE, IMAGE / 4)
    nodes = "top = Reciprocal(zero) gate = Clip(x, zero, top) square = Mul(x, gate) y = Mul(square, small)"
    check(nodes, IMAGE, IMAGE**2 * 5e-7, "float zero = {0}, float small = {5e-7}")


@pytest.mark.parametrize("divisor", [1, 2, 41, -47, 4099])
def test_integer_division_is_exact_after_a_step_that_could_fuse(divisor: int) -> None:
    multiples = np.arange(-300, 300)[:, None] * divisor + [-1, 0, 1]
    sums = np.concatenate([multiples.ravel(), 2**24 - np.arange(1, 5001)]).reshape(1, 1, 2, -1)
    quotients = np.sign(sums * divisor) * (abs(sums) // abs(divisor))
    check("sum = Add(x, one) y = Div(sum, d)", sums - 1, quotients, f"int64 one = {{1}}, int64 d = {{{divisor}}}")


def test_integer_division_by_a_computed_divisor() -> None:
    check("y = Div(n, x)", np.int64([-12, -11, -3, 2, 11, 12]), [0, 1, 3, -5, -1, 0], "int64 n = {-11}")


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = Erf(x)", [[0, 0, 0]]),
        ("y = ReduceLogSum(x)", [[1]]),
        ("y = ReduceLogSumExp(x)", [[2]]),
        ("y = Gemm <alpha = 0.5, beta = 1.5, transB = 1> (x, x, c)", [[7]]),
    ],
)
def test_integers_are_truncated_once_at_the_end(nodes: str, expected: list[list[int]]) -> None:
    check(nodes, np.int32([[1, 1, 2]]), expected, "int32[1] c = {3}", (11,))


@pytest.mark.parametrize(
    ("mode", "expected"), [("linear", [0, 0, 0, 64, 191, 255, 255, 255]), ("cubic", [0, 0, 0, 58, 197, 255, 255, 255])]
)
def test_resized_integers_are_rounded_and_stay_in_range(mode: str, expected: list[int]) -> None:
    nodes = f'y = Resize <mode = "{mode}"> (x, , scales)'
    check(nodes, np.uint8([[[[0, 0, 255, 255]]]]), [[[expected]]], "float[4] scales = {1, 1, 1, 2}")


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.int64])
def test_the_extremes_of_no_integers_are_the_limits_of_their_type(dtype: type) -> None:
    check("y = ReduceMax(x)", np.zeros((2, 0), dtype), [[np.iinfo(dtype).min]])
    check("y = ReduceMin(x)", np.zeros((2, 0), dtype), [[np.iinfo(dtype).max]])


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("y = Floor(q)", lambda whole: whole),
        ("y = Ceil(q)", lambda whole: whole),
        ("r = Add(q, n) y = Floor(r)", lambda whole: whole + 41),
        ("e = Equal(q, n) y = Cast<to = 1>(e)", lambda whole: whole == 41),
    ],
)
def test_whole_quotients_stay_whole(last: str, expected: Callable[[np.ndarray], np.ndarray]) -> None:
    whole = np.arange(128).reshape(1, 2, 8, 8)
    x = (41 * (whole - 1)).astype(np.float32)
    check(f"s = Add(x, n) q = Div(s, n) {last}", x, expected(whole), "float n = {41}")


@pytest.mark.parametrize("nodes", ["u = Add(half, half)", "u = Cast<to = 13>(huge)"])
def test_computed_integers_past_63_bits_are_refused(nodes: str) -> None:
    constants = f"uint64 half = {{{2**62}}}, float huge = {{1e19}}"
    with pytest.raises(Refused, match="integers of 2.63 or more"):
        check(f"{nodes} f = Cast<to = 1>(u) y = Add(x, f)", IMAGE, IMAGE, constants)
