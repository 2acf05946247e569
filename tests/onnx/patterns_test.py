"""Constructs from real exports, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from harness import Refused, check_against_reference, model_of, run_convoy


def noise(*shapes: tuple[int, ...]) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(np.float32) for shape in shapes]


def einsum_of(equation: str, shapes: list[tuple[int, ...]]) -> onnx.ModelProto:
    names = [f"x{index}" for index in range(len(shapes))]
    ports = ", ".join(f"float{list(shape)} {name}" for shape, name in zip(shapes, names))
    return model_of(f'({ports}) => (float y) {{ y = Einsum <equation = "{equation}"> ({", ".join(names)}) }}')


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("nchw,dc->ndhw", [(2, 3, 4, 5), (6, 3)]),
        ("bmchw,bnmc->bmhwn", [(1, 2, 3, 4, 5), (1, 6, 2, 3)]),
        ("...qd, ...kd -> ...qk", [(2, 3, 4, 5), (3, 6, 5)]),
        ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
        ("bA,c", [(2, 3), (4,)]),
        ("ijk,jl->l", [(2, 3, 4), (3, 5)]),
        ("ij,ij->ji", [(2, 3), (2, 3)]),
    ],
)
def test_einsum(equation: str, shapes: list[tuple[int, ...]]) -> None:
    inputs = noise(*shapes)
    run = run_convoy(einsum_of(equation, shapes), inputs)
    for found in (run.dense[0], run.sparse[0]):
        np.testing.assert_allclose(found, np.einsum(equation, *inputs), atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "equation", ["", "ijk,jk", "ij,jk,kl", "ij", "ij,jk->z", "i1,jk", "ij,jk->ii", "ij,kj", "i......,j"]
)
def test_a_wrong_equation_is_refused(equation: str) -> None:
    with pytest.raises(Refused, match="Einsum"):
        run_convoy(einsum_of(equation, [(2, 3), (3, 4)]), noise((2, 3), (3, 4)))


def test_a_group_norm_stays_an_image() -> None:
    model = model_of("""(float[2,6,5,7] x) => (float y)
        <int64[3] groups = {0, 2, -1}, float[2] scale = {1, 2}, float[2] bias = {0, 3}> {
        lines = Reshape(x, groups)
        normal = InstanceNormalization(lines, scale, bias)
        shape = Shape(x)
        y = Reshape(normal, shape) }""")
    assert check_against_reference(model, noise((2, 6, 5, 7))).ops == ["copy", "group_norm", "copy"]


def test_standardised_weights_are_computed_at_load() -> None:
    model = model_of("""(float[1,2,5,7] x) => (float y)
        <float[1,2,2] raw = {1, 4, -2, 0}, float[2] gain = {1, 2}, float[2] zero = {0, 0},
         int64[4] shape = {2, 2, 1, 1}> {
        standard, mean, variance = BatchNormalization <training_mode = 1> (raw, gain, zero, zero, gain)
        weight = Reshape(standard, shape)
        y = Conv(x, weight) }""")
    assert check_against_reference(model, noise((1, 2, 5, 7))).ops == ["copy", "conv2d", "copy"]


@pytest.mark.parametrize(("op", "function"), [("Sin", np.sin), ("Cos", np.cos)])
def test_sines_over_many_turns(op: str, function: np.ufunc) -> None:
    angles = np.linspace(-1000, 1000, 100_001, dtype=np.float32)
    run = run_convoy(model_of(f"(float[{angles.size}] x) => (float y) {{ y = {op}(x) }}"), [angles])
    np.testing.assert_allclose(run.dense[0], function(angles.astype(np.float64)), rtol=0, atol=5e-7)
