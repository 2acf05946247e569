"""The input that the convoy command makes of a picture, against OpenCV's and Pillow's own."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from harness import convoy, model_of

cv2 = pytest.importorskip("cv2")
Image = pytest.importorskip("PIL.Image")

ULTRALYTICS = {"task": "detect", "imgsz": "[96, 96]", "stride": "32"}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_model(sides="h,w", body="y = Identity(x)", channels=3, **metadata):
    model = model_of(f"(float[1,{channels},{sides}] x) => (float y) {{ {body} }}")
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, "m.onnx")


def write_picture(width, height, name="in.bmp"):
    pixels = np.random.default_rng(width).integers(256, size=(height, width, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(name)
    return pixels


def network_input(*flags, inputs=("in.bmp",)):
    convoy("run", "m.onnx", *inputs, "--scale", "1", "--tensors", "out", *flags)
    return np.load(sorted(Path("out").rglob("output0*.npy"))[0])[0]


def planes(pixels):
    return np.atleast_3d(pixels).transpose(2, 0, 1)


def with_bars(pixels, width, height, centred=True):
    rows, columns = height - pixels.shape[0], width - pixels.shape[1]
    top, left = (rows // 2, columns // 2) if centred else (0, 0)
    return np.pad(pixels, [(top, rows - top), (left, columns - left), (0, 0)], constant_values=114)


SIZES = [((131, 77), (64, 50)), ((20, 9), (77, 40)), ((80, 60), (40, 30)), ((33, 1), (5, 4)), ((50, 40), (50, 17))]


@pytest.mark.parametrize(("source", "target"), SIZES)
def test_an_onnx_model_is_resized_as_opencv_does(source, target):
    write_model()
    expected = cv2.resize(write_picture(*source), target)
    np.testing.assert_array_equal(network_input("--size", "{}x{}".format(*target)), planes(expected))


@pytest.mark.parametrize("kind", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("source", "target"), SIZES)
def test_antialiasing_is_pillows(source, target, kind):
    write_model()
    expected = Image.fromarray(write_picture(*source)).resize(target, Image.Resampling[kind.upper()])
    found = network_input("--size", "{}x{}".format(*target), "--resize", f"pillow-{kind}")
    np.testing.assert_array_equal(found, planes(expected))


def test_grey_is_pillows():
    write_model(channels=1)
    expected = Image.fromarray(write_picture(37, 20)).convert("L")
    np.testing.assert_array_equal(network_input(), planes(expected))


@pytest.mark.parametrize(
    ("sides", "source", "scaled", "size"),
    [
        ("64,96", (200, 97), (96, 47), (96, 64)),  # 46.56 rounds up, and the odd row goes below.
        ("64,96", (30, 50), (38, 64), (96, 64)),
        ("h,w", (400, 100), (96, 24), (96, 32)),
        ("h,w", (20, 30), (64, 96), (64, 96)),
        ("h,w", (960, 644), (96, 64), (96, 64)),  # Fitting it to 96x64 would give 95 columns.
    ],
)
def test_an_ultralytics_export_gets_its_letterbox(sides, source, scaled, size):
    write_model(sides, **ULTRALYTICS)
    expected = with_bars(cv2.resize(write_picture(*source), scaled), *size)
    np.testing.assert_array_equal(network_input(), planes(expected))


def test_a_dynamic_export_has_room_for_every_picture():
    write_model(**ULTRALYTICS)
    Path("folder").mkdir()
    write_picture(400, 100, "folder/1.bmp")
    write_picture(200, 50, "folder/2.bmp")
    assert network_input(inputs=["folder"]).shape == (3, 32, 96)
    write_picture(100, 400, "folder/3.bmp")
    assert network_input(inputs=["folder"]).shape == (3, 96, 96)
    assert "96" in convoy("info", "m.onnx")


def test_a_dynamic_export_names_a_size_that_it_takes():
    write_model(**ULTRALYTICS)
    assert "multiple of its stride, 32, as in 128x96" in convoy("info", "m.onnx", "--size", "128x72", status=2)


def test_yolox_cuts_the_scaled_size_short():
    write_model("64,96")
    expected = with_bars(cv2.resize(write_picture(200, 97), (96, 46)), 96, 64, centred=False)
    np.testing.assert_array_equal(network_input("--fit", "letterbox-top-left", "--fill", "114"), planes(expected))


@pytest.mark.parametrize("size", ["64x96", "128x128"])
def test_a_fixed_export_says_to_export_again(size):
    write_model("64,96", **ULTRALYTICS)
    write_picture(8, 8)
    assert "Export it again" in convoy("run", "m.onnx", "in.bmp", "--size", size, status=2)


@pytest.mark.parametrize(
    ("side", "metadata", "source", "scaled", "corner"),
    [
        (32, {"task": "classify", "imgsz": "[32, 32]"}, (100, 65), (49, 32), (8, 0)),  # 8.5 rounds to even.
        (32, {}, (40, 64), (32, 51), (0, 10)),
        (224, {}, (500, 375), (341, 256), (58, 16)),
    ],
)
def test_a_classifier_gets_a_central_crop(side, metadata, source, scaled, corner):
    write_model(f"{side},{side}", "y = Flatten(x)", **metadata)
    resized = Image.fromarray(write_picture(*source)).resize(scaled, Image.Resampling.BILINEAR)
    expected = resized.crop((*corner, corner[0] + side, corner[1] + side))
    np.testing.assert_array_equal(network_input(), planes(expected).ravel())


def test_a_cropped_frame_renders():
    write_model("16,16")
    pixels = write_picture(40, 16)
    convoy("run", "m.onnx", "in.bmp", "--fit", "crop", "--render", "out.bmp")
    np.testing.assert_array_equal(Image.open("out.bmp"), pixels[:, 12:28])
    write_model("16,16", "y = Concat <axis = 1> (x, x)")
    convoy("run", "m.onnx", "in.bmp", "--fit", "crop", "--render", "out.bmp")
    np.testing.assert_array_equal(np.asarray(Image.open("out.bmp"))[:, :12], pixels[:, :12])
