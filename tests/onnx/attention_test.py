"""Attention as exporters write it, and ONNX's own op, against ONNX Runtime."""

import re

import numpy as np
import onnx
import pytest

from harness import Refused, check_against_reference, model_of, relative_error, run_convoy, run_reference

HEADS = {"q": (2, 3, 7, 8), "k": (2, 3, 9, 8), "v": (2, 3, 9, 16)}
TURN = "Transpose <perm = [0, 1, 3, 2]>"
SCORES = f"kt = {TURN} (k) s = MatMul (q, kt)"
END = "p = Softmax (t) y = MatMul (p, v)"


def case(nodes, shapes=HEADS, opset=18, outputs="float[] y", **constants):
    """I(...) is a list of integers, S(...) a float, and W(...) random floats of that shape."""
    random = np.random.default_rng(0)

    def named(match):
        numbers = np.array(match[2].split(","), np.float32 if match[1] == "S" else np.int64)
        name = f"constant{len(constants)}"
        if match[1] == "W":
            constants[name] = random.normal(size=numbers, scale=0.5).astype(np.float32)
        else:
            constants[name] = numbers if match[1] == "I" else numbers.reshape(())
        return name

    nodes = re.sub(r"\b([ISW])\(([^)]*)\)", named, nodes)
    ports = ", ".join(f"float{list(shape)} {name}" for name, shape in shapes.items())
    model = model_of(f"({ports}) => ({outputs}) {{ {nodes} }}", opset)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(values, name) for name, values in constants.items())
    return model, [random.normal(size=shape).astype(np.float32) for shape in shapes.values()]


def layers(*arguments, **options):
    return check_against_reference(*case(*arguments, **options)).ops


def inner_layers(nodes, shapes=HEADS, **options):
    """Without the copies of the inputs and of the output."""
    return layers(nodes, shapes, **options)[len(shapes) : -1]


def mask(*shape):
    """The first key is always allowed."""
    allowed = np.random.default_rng(1).random(shape) < 0.6
    allowed[..., 0] = True
    return allowed


@pytest.mark.parametrize(
    "nodes",
    [
        f"{SCORES} t = Identity (s) {END}",
        f"{SCORES} t = Mul (s, S(0.3)) {END}",
        f"{SCORES} t = Mul (S(-0.3), s) {END}",
        f"{SCORES} t = Div (s, S(3)) {END}",
        f"a = Div (q, S(3)) kt = {TURN} (k) t = MatMul (a, kt) {END}",
        f"a = Mul (k, S(0.3)) kt = {TURN} (a) t = MatMul (q, kt) {END}",
        f"a = Mul (q, S(0.5)) kt = {TURN} (k) b = Mul (kt, S(0.7)) t = MatMul (a, b) {END}",
        f"{SCORES} t = Add (s, W(3,7,9)) {END}",
        f"{SCORES} t = Sub (s, W(9)) {END}",
        f"{SCORES} a = Add (W(2,1,1,9), s) t = Mul (a, S(0.5)) {END}",
        f"{SCORES} a = Add (s, W(7,1)) b = Add (a, W(2,3,7,9)) t = Add (b, W(3,1,9)) {END}",
        f"{SCORES} a = Cast <to = 1> (s) b = Softmax <axis = 3> (a) p = Dropout (b) y = MatMul (p, v)",
        # Transposed scores, before or after the softmax.
        f"{SCORES} p = Softmax (s) pt = {TURN} (p) vt = {TURN} (v) y = MatMul (vt, pt)",
        f"qt = {TURN} (q) s = MatMul (k, qt) t = Add (s, W(9,7)) p = Softmax <axis = 2> (t) vt = {TURN} (v)"
        " y = MatMul (vt, p)",
        's = Einsum <equation = "bhid,bhjd->bhij"> (q, k) p = Softmax (s)'
        ' y = Einsum <equation = "bhij,bhjd->bhid"> (p, v)',
        's = Einsum <equation = "...jd,...id->...ij"> (k, q) p = Softmax (s)'
        ' y = Einsum <equation = "bhjd,bhij->bihd"> (v, p)',
        's = Einsum <equation = "bhid,bhjd->bijh"> (q, k) t = Add (s, W(7,9,3)) p = Softmax <axis = 2> (t)'
        ' y = Einsum <equation = "bijh,bhjd->bdhi"> (p, v)',
        # As dynamo writes scaled_dot_product_attention.
        "a = Reshape (k, I(-1,9,8)) b = Transpose <perm = [0, 2, 1]> (a) c = Reshape (b, I(2,3,8,9))"
        " d = Mul (q, S(0.6)) e = Mul (c, S(0.6)) s = MatMul (d, e) p = Softmax (s) n = IsNaN (p)"
        " w = Where (n, S(0), p) y = MatMul (w, v)",
    ],
)
def test_a_written_out_variant_is_one_op(nodes):
    assert inner_layers(nodes) == ["attention"]


@pytest.mark.parametrize(
    "shapes",
    [
        [(7, 8), (9, 8), (9, 4)],
        [(6, 7, 8), (6, 9, 8), (6, 9, 4)],
        [(2, 3, 7, 8), (2, 1, 9, 8), (2, 1, 9, 4)],
        [(2, 3, 7, 8), (3, 9, 8), (9, 4)],
        [(1, 1, 7, 8), (2, 3, 9, 8), (2, 3, 9, 4)],
        [(2, 2, 3, 7, 8), (2, 2, 1, 9, 8), (1, 2, 1, 9, 4)],
        [(2, 1, 1, 8), (2, 1, 1, 8), (2, 1, 1, 1)],
    ],
)
def test_batches_broadcast(shapes):
    order = list(range(len(shapes[1])))
    nodes = f"kt = Transpose <perm = {order[:-2] + order[:-3:-1]}> (k) t = MatMul (q, kt) {END}"
    ops = layers(nodes, dict(zip("qkv", shapes)))
    assert "attention" in ops and "softmax" not in ops


@pytest.mark.parametrize("images", [1, 2])
def test_shifted_windows(images):
    nodes = f"""x = Reshape (tokens, I(-1,9,3,2,8)) all = Transpose <perm = [2, 0, 3, 1, 4]> (x)
        a, b, c = Split <num_outputs = 3> (all) q = Squeeze (a, I(0)) k = Squeeze (b, I(0)) v = Squeeze (c, I(0))
        {SCORES} near = Add (s, W(1,2,9,9)) windows = Reshape (near, I(-1,4,2,9,9))
        masked = Add (windows, W(1,4,1,9,9)) t = Reshape (masked, I(-1,2,9,9)) p = Softmax (t) o = MatMul (p, v)
        side = Transpose <perm = [0, 2, 1, 3]> (o) y = Reshape (side, I(-1,9,16))"""
    assert inner_layers(nodes, {"tokens": (4 * images, 9, 48)}) == ["attention"]


def test_a_detector_reads_and_writes_its_images_in_place():
    nodes = f"""all = Conv (x, W(64,4,1,1)) heads = Reshape (all, I(1,2,32,30))
        q, k, v = Split <axis = 2> (heads, I(8,8,16)) qt = {TURN} (q) s = MatMul (qt, k) t = Mul (s, S(0.35))
        p = Softmax (t) pt = {TURN} (p) o = MatMul (v, pt) image = Reshape (o, I(1,32,5,6))
        y = Conv (image, W(4,32,1,1))"""
    assert inner_layers(nodes, {"x": (1, 4, 5, 6)}) == ["conv2d", "attention", "conv2d"]


@pytest.mark.parametrize(
    ("bands", "gathered", "outputs", "is_in_place"),
    [
        (1, "v", "float[] y", True),
        (2, "v", "float[] y", True),
        (1, "k", "float[] y", False),
        (1, "v", "float[] y, float[] all", False),
        (1, "v", "float[] y, float[] q", False),
    ],
)
def test_a_convolution_of_the_values_reads_them_in_place(bands, gathered, outputs, is_in_place):
    def image(name):
        return f"""{name}1 = Transpose <perm = [0, 2, 1, 3]> ({name}) {name}2 = Reshape ({name}1, I(1,4,6,16))
            {name}3 = Transpose <perm = [0, 3, 1, 2]> ({name}2)"""

    nodes = f"""all = Conv (x, W(48,4,1,1), W(48)) pixels = Transpose <perm = [0, 2, 3, 1]> (all)
        tokens = Reshape (pixels, I({bands},-1,2,24)) heads = Transpose <perm = [0, 2, 1, 3]> (tokens)
        q, k, v = Split <axis = 3, num_outputs = 3> (heads) {SCORES} p = Softmax (s) o = MatMul (p, v)
        {image("o")} {image(gathered)} near = Conv <group = 16, pads = [1, 1, 1, 1]> ({gathered}3, W(16,1,3,3))
        y = Add (o3, near)"""
    ops = layers(nodes, {"x": (1, 4, 4, 6)}, outputs=outputs)
    assert "attention" in ops and (ops[1:-1] == ["conv2d", "attention", "conv2d"]) == is_in_place


def test_a_bias_that_is_computed_at_run_time():
    assert inner_layers(f"{SCORES} t = Add (bias, s) {END}", HEADS | {"bias": (2, 3, 7, 9)}) == ["attention"]


@pytest.mark.parametrize("where", ["Where (allowed, s, S(-inf))", "Where (hidden, S(-3e38), s)"])
def test_a_masked_fill_is_a_bias(where):
    allowed = mask(2, 1, 7, 9)
    assert inner_layers(f"{SCORES} t = {where} {END}", allowed=allowed, hidden=~allowed) == ["attention"]


def test_a_causal_mask_is_made_at_load():
    nodes = f"{SCORES} low = Trilu <upper = 0> (ones) bias = Where (low, S(0), S(-inf)) t = Add (s, bias) {END}"
    assert inner_layers(nodes, ones=np.ones((7, 9), bool)) == ["attention"]


@pytest.mark.parametrize("guard", ["n = IsNaN (p) w = Where (n, S(0), p)", "w = Identity (p)"])
def test_only_a_guard_turns_a_masked_row_into_zeros(guard):
    bias = np.where(mask(7, 9), 0, -np.inf).astype(np.float32)
    bias[2] = -np.inf
    model, inputs = case(f"{SCORES} t = Add (s, bias) p = Softmax (t) {guard} y = MatMul (w, v)", bias=bias)
    run = run_convoy(model, inputs)
    assert "attention" in run.ops
    np.testing.assert_array_equal(run.dense[0][:, :, 2], 0 if "IsNaN" in guard else np.nan)
    np.testing.assert_allclose(run.dense[0], run_reference(model, inputs)[0], atol=1e-5)


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_scores_and_masks_beyond_16_bits(precision):
    bias = np.where(mask(7, 9), 0, -1e30).astype(np.float32)
    bias[2] = -1e30
    model, inputs = case(f"{SCORES} a = Mul (s, S(1e-5)) t = Add (a, bias) {END}", bias=bias)
    inputs = [np.round(4 * values) * size for values, size in zip(inputs, (64, 64, 1))]
    found = run_convoy(model, inputs, precision=precision).dense[0]
    assert relative_error(found, run_reference(model, inputs)[0]) < (2**-9 if precision == "f16" else 2**-6)


def test_weights_that_are_also_an_output_are_still_made():
    ops = layers(f"{SCORES} t = Identity (s) {END}", outputs="float[] y, float[] p")
    assert "attention" in ops and "softmax" in ops


@pytest.mark.parametrize(
    "nodes",
    [
        f"{SCORES} p = Softmax <axis = 2> (s) y = MatMul (p, v)",
        f"{SCORES} p = Softmax <axis = 1> (s) y = MatMul (p, v)",
        f"{SCORES} t = Tanh (s) {END}",
        f"{SCORES} t = Mul (s, W(7,9)) {END}",
        f"{SCORES} t = Div (S(1), s) {END}",
        f"{SCORES} t = Sub (W(7,9), s) {END}",
        f"{SCORES} t = Where (allowed, s, S(-2)) {END}",
        f"{SCORES} a = Reshape (s, I(2,3,9,7)) t = {TURN} (a) {END}",
        f"{SCORES} a = Transpose <perm = [1, 0, 2, 3]> (s) t = Reshape (a, I(2,3,7,9)) {END}",
        f"{SCORES} a = Cast <to = 6> (s) t = Cast <to = 1> (a) {END}",
        f"{SCORES} a = Softmax (s) p = Add (a, W(7,9)) y = MatMul (p, v)",
        f"{SCORES} a = Softmax (s) n = IsNaN (a) p = Where (n, a, S(0.5)) y = MatMul (p, v)",
        f"{SCORES} p = Softmax (s) y = MatMul (p, W(9,4))",
    ],
)
def test_what_only_looks_like_attention_runs_as_written(nodes):
    assert "attention" not in layers(nodes, allowed=mask(7, 9))


def test_an_old_softmax_over_two_axes_runs_as_written():
    assert "attention" not in layers(f"{SCORES} p = Softmax <axis = 2> (s) y = MatMul (p, v)", opset=11)
    assert "attention" in layers(f"{SCORES} p = Softmax <axis = 3> (s) y = MatMul (p, v)", opset=11)


@pytest.mark.parametrize(
    ("node", "shapes"),
    [
        ("Attention (q, k, v)", HEADS),
        ("Attention <scale = 0.1, is_causal = 1> (q, k, v, W(7,9))", HEADS),
        ("Attention (q, k, v, allowed)", HEADS | {"q": (2, 6, 7, 8)}),
        ("Attention <q_num_heads = 4, kv_num_heads = 2> (q, k, v)", {"q": (2, 7, 32), "k": (2, 9, 16), "v": (2, 9, 8)}),
    ],
)
def test_the_onnx_op(node, shapes):
    assert inner_layers(f"y = {node}", shapes, opset=23, allowed=mask(2, 1, 7, 9)) == ["attention"]


@pytest.mark.parametrize(
    ("nodes", "shapes", "words"),
    [
        ("y = Attention <softcap = 2.0> (q, k, v)", HEADS, "Attention .*: softcap"),
        ("y = Attention (q, k, v, , , , I(9,9))", HEADS, "Attention .*: nonpad_kv_seqlen"),
        ("a, b, c, y = Attention (q, k, v)", HEADS, "Attention .*: output 3"),
        ("y = Attention (q, k, v, , k)", HEADS, "only one of past_key and past_value"),
        ("y = Attention (q, k, v, W(5,9))", HEADS, "does not broadcast to the scores"),
        ("y = Attention (q, k, v)", HEADS | {"q": (2, 4, 7, 8)}, "do not divide those of the query"),
        ("y = Attention (q, k, v)", HEADS | {"q": (2, 3, 7, 4)}, "differ in their channels"),
        ("y = Attention (q, k, v)", HEADS | {"v": (2, 3, 8, 4)}, "differ in their tokens"),
        ("y = Attention (q, k, v)", HEADS | {"v": (2, 9, 48)}, "three axes or all four"),
        ("y = Attention (q, q, q)", {"q": (2, 7, 8)}, "q_num_heads is missing"),
        ("y = Attention <q_num_heads = 0, kv_num_heads = 2> (q, q, q)", {"q": (2, 7, 8)}, "does not divide"),
    ],
)
def test_the_onnx_op_is_refused_with_the_reason(nodes, shapes, words):
    with pytest.raises(Refused, match=words):
        run_convoy(*case(nodes, shapes, opset=24))
