"""The convoy command on ONNX models: preprocessing, sizes, several inputs, decoders and rendering."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness import convoy, model_of

DATA = Path(os.environ.get("CONVOY_DATA", "")).resolve()
COPY = "(float[n,3,h,w] x) => (float y) { y = Identity(x) }"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def write_model(graph: str, **options: object) -> None:
    onnx.save(model_of(graph), "m.onnx", **options)


def write_bmp(name: str, pixels: np.ndarray) -> None:
    """The width must be a multiple of 4."""
    height, width, _ = pixels.shape
    header = np.array([54 + pixels.size, 0, 54, 40, width, height, 24 << 16 | 1, 0, 0, 0, 0, 0, 0], "<u4")
    Path(name).write_bytes(b"BM" + header.tobytes() + pixels[::-1, :, ::-1].astype(np.uint8).tobytes())


def read_bmp(name: str) -> np.ndarray:
    content = Path(name).read_bytes()
    start, _, width, height = np.frombuffer(content, "<u4", 4, 10)
    return np.frombuffer(content, np.uint8, offset=start).reshape(height, width, 3)[::-1, :, ::-1]


@pytest.fixture
def picture() -> np.ndarray:
    pixels = np.random.default_rng(0).integers(256, size=(6, 8, 3))
    write_bmp("in.bmp", pixels)
    return pixels


def first_output(*words: str) -> np.ndarray:
    convoy("run", "m.onnx", *words, "--tensors", "out")
    return np.load("out/output0.npy")


def test_preprocessing(picture: np.ndarray) -> None:
    write_model(COPY)
    planes = picture.transpose(2, 0, 1)[None]
    np.testing.assert_allclose(first_output("in.bmp"), planes / 255, atol=1e-6)
    flags = "--scale 1/2 --mean 1,2,-3 --deviation 4 --channel-order bgr".split()
    expected = (planes[:, ::-1] / 2 - np.reshape([1, 2, -3], (3, 1, 1))) / 4
    np.testing.assert_allclose(first_output("in.bmp", *flags), expected, atol=1e-5)
    for fit, top in (("letterbox", 2), ("letterbox-top-left", 0)):
        boxed = first_output("in.bmp", *f"--scale 1 --size 8x10 --fit {fit} --fill 9".split())
        np.testing.assert_array_equal(
            boxed, np.pad(planes, [(0, 0), (0, 0), (top, 4 - top), (0, 0)], constant_values=9)
        )


@pytest.mark.parametrize(
    "flag", "--scale=0 --mean=1,2 --deviation=1,0,1 --deviation=-1 --fit=x --fill=256 --input=x --radius=4097".split()
)
def test_a_wrong_flag_is_named(flag: str) -> None:
    assert flag.split("=")[0] + " takes" in convoy("run", "m.onnx", "in.bmp", flag, status=2)


@pytest.mark.usefixtures("picture")
def test_a_size_that_the_model_cannot_take_is_rounded_up() -> None:
    write_model("""(float[1,3,h,w] x) => (float y) <float[4] four = {1, 1, 4, 4}> {
        small = MaxPool <kernel_shape = [4, 4], strides = [4, 4]> (x)
        large = Resize(small, , four)
        y = Add(x, large) }""")
    assert first_output("in.bmp").shape == (1, 3, 32, 32)
    assert "m.onnx at 8x6: node 'y' (Add)" in convoy("run", "m.onnx", "in.bmp", "--size", "8x6", status=1)
    assert "open sizes" in convoy("info", "m.onnx", status=1)
    assert "image to image" in convoy("info", "m.onnx", "--size", "8x8")


@pytest.mark.usefixtures("picture")
def test_a_fixed_batch_is_named() -> None:
    write_model(COPY.replace("[n,", "[4,"))
    np.save("in.npy", np.zeros((4, 3, 6, 8), np.float32))
    for command in (["run"], ["bench"], ["compare", "--backends", "cpu,cpu"], ["tune", "-o", "profile.json"]):
        for source in ("in.bmp", "in.npy"):
            assert "m.onnx: its batch is fixed at 4" in convoy(*command, "m.onnx", source, status=1)
    assert "[4, 3, 6, 8]" in convoy("info", "m.onnx", "--size", "8x6")
    for shape in ("[2, 3, 6, 8]", "[1, 2, 6, 8]"):
        write_model(f"(float[1,1,6,8] x, float{shape} back) => (float y) {{ y = Add(x, back) }}")
        assert f"in.bmp cannot feed a tensor of shape {shape}" in convoy(
            "run", "m.onnx", "in.bmp", "--input", "back=in.bmp", status=2
        )


def test_several_inputs_and_outputs(picture: np.ndarray) -> None:
    write_model("""(float[1,3,h,w] x, float[1,3,h,w] back, float[n] gain) => (float y, float total) {
        change = Sub(x, back)
        y = Mul(change, gain)
        total = ReduceSum <keepdims = 0> (gain) }""")
    np.save("frames.npy", frames := np.random.default_rng(1).random((2, 3, 6, 8), np.float32))
    np.save("gains.npy", np.float32([2, 3]))
    named = ["--input", "back=in.bmp", "--input", "gain=gains.npy"]
    expected = (frames - picture.transpose(2, 0, 1) / 255) * np.reshape([2, 3], (2, 1, 1, 1))
    np.testing.assert_allclose(first_output("frames.npy", *named, "--delta", "lossless"), expected, atol=1e-5)
    assert np.load("out/output1.npy").tolist() == [2, 3]
    assert "total  [], from 3 to 3" in convoy("run", "m.onnx", "frames.npy", *named)
    assert "bit for bit" in convoy("compare", "m.onnx", "frames.npy", *named, "--backends", "cpu,cpu", "--exact")
    assert "dense" in convoy("bench", "m.onnx", "--size", "8x6", "--frames", "2")

    assert "--input 'gain=FILE'" in convoy("run", "m.onnx", "frames.npy", *named[:2], status=2)
    assert "no input 'z'" in convoy("run", "m.onnx", "frames.npy", *named, "--input", "z=in.bmp", status=2)
    assert "overwrite gains.npy" in convoy("run", "m.onnx", "frames.npy", *named, "--json", "gains.npy", status=2)
    np.save("frames.npy", np.concatenate([frames, frames]))
    assert "gains.npy: has fewer frames" in convoy("run", "m.onnx", "frames.npy", *named, status=1)


@pytest.mark.usefixtures("picture")
def test_external_data_is_not_overwritten() -> None:
    model = model_of(COPY.replace("Identity(x", "Mul(x, k"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([2]), "k"))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="k.bin", size_threshold=0)
    assert "the model's weights" in convoy("run", "m.onnx", "in.bmp", "--json", "k.bin", status=2)


def test_pictures_mattes_and_classes_are_rendered(picture: np.ndarray) -> None:
    def rendered(nodes: str, *flags: str) -> np.ndarray:
        write_model(
            f"(float[1,3,h,w] x) => (float y) <float[4] two = {{1, 1, 2, 2}}, int64[1] one = {{1}}> {{ {nodes} }}"
        )
        convoy("run", "m.onnx", "in.bmp", "--render", "out.bmp", *flags)
        return read_bmp("out.bmp")

    flags = "--mean 0.5 --deviation 0.25,0.5,1 --channel-order bgr --size 8x10 --fit letterbox".split()
    np.testing.assert_array_equal(rendered("y = Resize(x, , two)", *flags), picture.repeat(2, 0).repeat(2, 1))
    np.testing.assert_array_equal(rendered("y = ReduceMax(x, one)")[..., 1], picture.max(2))
    nhwc = "large = Resize(x, , two) y = Transpose <perm = [0, 2, 3, 1]> (large)"
    np.testing.assert_array_equal(rendered(nhwc, *flags), picture.repeat(2, 0).repeat(2, 1))
    for classes in (
        "both = Concat <axis = 1> (x, x) y = Transpose <perm = [0, 2, 3, 1]> (both)",
        "y = ArgMax <axis = 1, keepdims = 0> (x)",
        "y = Concat <axis = 1> (x, x)",
    ):
        np.testing.assert_array_equal((rendered(classes) != picture).any(2), picture.argmax(2) > 0)


def test_a_model_can_end_at_any_tensor(picture: np.ndarray) -> None:
    write_model("(float[1,3,h,w] x) => (int64 y) { minus = Neg(x) twice = Add(x, x) y = NonZero(minus) }")
    assert "NonZero" in convoy("run", "m.onnx", "in.bmp", status=1)
    found = first_output("in.bmp", "--scale", "1", "--end-at", "twice", "--end-at", "minus")
    np.testing.assert_array_equal(found[0], 2 * picture.transpose(2, 0, 1))
    np.testing.assert_array_equal(np.load("out/output1.npy"), found / -2)
    assert "no tensor 'z'" in convoy("run", "m.onnx", "in.bmp", "--end-at", "z", status=1)


@pytest.mark.parametrize(
    "sides",
    [
        "sides = Concat <axis = 1> (first, last)",
        "sum = Add(first, last) mid = Div(sum, two) size = Sub(last, first) sides = Concat <axis = 1> (mid, size)",
    ],
)
@pytest.mark.usefixtures("picture")
def test_an_end_to_end_detector_is_cut_before_it_chooses(sides: str) -> None:
    write_model(f"""(float[1,3,6,8] x) => (float y, int64 indices)
        <float[1,2,3] centres = {{2, 2, 2, 1.5, 1.5, 1.5}}, float[1,2,3] reach = {{2, 1, 2, 1, 0.5, 1}},
         float two = {{2}}, float[1,2,3] logits = {{-9, -9, -9, -9, 0, -9}}, int64[1] one = {{1}}> {{
        first = Sub(centres, reach)
        last = Add(centres, reach)
        {sides}
        boxes = Mul(sides, two)
        scores = Sigmoid(logits)
        candidates = Concat <axis = 1> (boxes, scores)
        y, indices = TopK(candidates, one) }}""")
    found = json.loads(convoy("run", "m.onnx", "in.bmp", "--json", "-"))["detections"]
    assert found == [{"class": 1, "label": "1", "score": 0.5, "box": [2, 2, 6, 4]}]
    assert "TopK" in convoy("run", "m.onnx", "in.bmp", "--decoder", "none", status=1)


@pytest.mark.skipif("CONVOY_DATA" not in os.environ, reason="CONVOY_DATA is not set")
def test_yolox_finds_the_dog_without_flags() -> None:
    files = [DATA / "models/yolox_nano.onnx", DATA / "images/dog.jpg", "--names", DATA / "models/coco.names"]
    found = json.loads(convoy("run", *files, "--threshold", "0.5", "--json", "-"))["detections"]
    boxes = {detection["label"]: detection["box"] for detection in found}
    assert {"dog", "bicycle"} <= set(boxes) <= {"dog", "bicycle", "car", "truck"}
    np.testing.assert_allclose(boxes["dog"], [130, 215, 320, 540], atol=20)
