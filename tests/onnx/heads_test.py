"""Which outputs are read as boxes, and how, against ONNX Runtime's tensors decoded in NumPy."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import detectors
from detectors import CELL_SIZES, CENTRES, CLASSES, SIDE, Head, Net
from harness import ROOT, convoy, run_reference

NAMES = str(dict(enumerate("abc")))
PICTURE = np.random.default_rng(1).integers(4, size=(SIDE, SIDE, 3), dtype=np.uint8)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("in.ppm").write_bytes(f"P6 {SIDE} {SIDE} 255\n".encode() + PICTURE.tobytes())


def write(head: Head, is_transposed: bool = False, **metadata: str) -> onnx.ModelProto:
    net = Net()
    first, *rest = [outputs] if isinstance(outputs := head(net), str) else outputs
    model = net.model((net.transposed(first) if is_transposed else first, *rest), **metadata)
    onnx.save(model, "m.onnx")
    return model


def check_boxes(model: onnx.ModelProto, family: str, *flags: str) -> None:
    planes = PICTURE.transpose(2, 0, 1)[None].astype(np.float32)
    (fields,), *maps = run_reference(model, [planes[:, ::-1].copy() if "yolox" in family else planes / 255])
    fields = fields.T if fields.shape[0] > fields.shape[1] else fields
    centre, size = fields[:2], fields[2:4]
    if family == "raw yolox":
        centre, size = (centre + CENTRES - 0.5) * CELL_SIZES, np.exp(size) * CELL_SIZES
    scores = fields[4 : 4 + CLASSES] if family == "yolov8" else fields[4] * fields[5 : 5 + CLASSES]
    scores = scores if "yolox" in family else np.where(scores == scores.max(0), scores, 0)
    corners = np.clip(np.vstack([centre - size / 2, centre + size / 2]), 0, SIDE)
    if maps:
        scores *= [
            detectors.mask_logits(each[-5:], maps[0], box).max() > 0
            for each, box in zip(fields.T, corners.T, strict=True)
        ]
    expected = np.array([[kind, scores[kind, box], *corners[:, box]] for kind, box in np.argwhere(scores > 0.2)])

    listed = json.loads(convoy("run", "m.onnx", "in.ppm", "--threshold=0.2", "--nms=0", "--json=-", *flags))
    found = np.array([[each["class"], each["score"], *each["box"]] for each in listed["detections"]])
    assert len(found) == len(expected) > 10
    misfits = np.abs(found[:, None] - expected) / [1e-3, 1e-3, 0.1, 0.1, 0.1, 0.1]
    assert misfits.max(2).min(0).max() < 1


READ: dict[str, tuple[Head, str]] = {
    "YOLOv8": (detectors.yolov8, "yolov8"),
    "boxes with no grid": (detectors.gridless, "yolov8"),
    "pose": (lambda net: detectors.yolov8(net, net.key_points()), "yolov8"),
    "segment": (lambda net: (detectors.yolov8(net, net.layer(5)), net.image(5, 4)), "yolov8"),
    "segment without prototypes": (lambda net: detectors.yolov8(net, net.layer(5)), "yolov8"),
    "YOLOv6": (detectors.yolov6, "yolov5"),
    "YOLOv5": (detectors.yolov5, "yolov5"),
    "YOLOv5 with masks": (lambda net: (detectors.yolov5(net, 5), net.image(5, 4)), "yolov5"),
    "YOLOX": (detectors.yolox, "raw yolox"),
    "decoded YOLOX": (detectors.decoded_yolox, "yolox"),
    "YOLOX decoded in place": (detectors.yolox_decoded_in_place, "yolox"),
}


@pytest.mark.parametrize("way", ["no flag", "names", "flag"])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("name", READ)
def test_a_head_is_read_from_its_graph(name: str, is_transposed: bool, way: str) -> None:
    head, family = READ[name]
    model = write(head, is_transposed, **({"names": NAMES} if way == "names" else {}))
    check_boxes(model, family, *(["--decoder", family.split()[-1]] if way == "flag" else []))


TENSORS: dict[str, Head] = {
    "features": lambda net: net.layer(9),
    "probabilities": lambda net: net.scores(9),
    "a softmax": lambda net: net.op("Softmax", net.layer(9), axis=1),
    "rotated by a share of a turn": lambda net: detectors.rotated(net, is_in_radians=False),
}


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("name", TENSORS)
def test_other_outputs_of_that_shape_stay_tensors(name: str, is_transposed: bool) -> None:
    write(TENSORS[name], is_transposed)
    assert "detector" not in convoy("info", "m.onnx")


REFUSED: dict[str, tuple[Head, str]] = {
    "logits": (lambda net: net.join(net.boxes(), net.layer(CLASSES)), "from 0 to 1"),
    "corners": (lambda net: net.join(net.op("Mul", net.join(*net.corners()), CELL_SIZES), net.scores()), "corners"),
    "shares": (lambda net: net.join(net.boxes(CELL_SIZES / SIDE), net.scores()), "not in pixels"),
    "raw distances": (lambda net: net.join(net.layer(4), net.scores()), "objectness"),
    "a score apart": (lambda net: net.join(net.boxes(), net.scores(1), net.scores(2)), "objectness"),
    "an angle": (lambda net: detectors.yolov8(net, net.op("Mul", net.scores(1), np.pi)), "angle"),
    "classes or masks": (lambda net: (net.join(net.boxes(), net.scores(8)), net.image(5, 4)), "masks"),
}


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("name", REFUSED)
def test_what_is_unclear_is_refused_with_the_flag(name: str, is_transposed: bool) -> None:
    head, cause = REFUSED[name]
    write(head, is_transposed)
    message = convoy("run", "m.onnx", "in.ppm", status=1)
    assert cause in message and "--decoder" in message
    assert "detector" not in convoy("info", "m.onnx", "--decoder", "none")


def test_metadata_settles_what_the_graph_leaves_open() -> None:
    for name in ("a score apart", "classes or masks"):
        check_boxes(write(REFUSED[name][0], names=NAMES), "yolov8")
    write(REFUSED["an angle"][0], task="obb")
    assert "with rotated boxes" in convoy("info", "m.onnx")
    write(detectors.yolov8, names="{0: 'a', 1: 'b'}")
    assert "shows 3 classes and the metadata names 2" in convoy("info", "m.onnx", status=1)


@pytest.mark.parametrize(("name", "decoder"), [("YOLOv8", "yolov5"), ("YOLOv8", "yolox"), ("YOLOv5", "yolov8")])
def test_a_decoder_that_the_graph_and_the_names_both_contradict_is_refused(name: str, decoder: str) -> None:
    model = write(READ[name][0], names=NAMES)
    assert "both show 3 classes" in convoy("info", "m.onnx", "--decoder", decoder, status=1)
    check_boxes(model, READ[name][1], "--decoder", READ[name][1])


def test_the_size_to_export_at_is_a_multiple_of_the_stride() -> None:
    write(detectors.yolov8, task="detect", imgsz=str([SIDE, SIDE]), stride="32")
    assert "imgsz=(256, 320)" in convoy("info", "m.onnx", "--size", "320x240", status=2)


def test_an_exported_transposed_head() -> None:
    case = ROOT / "tests/data/onnx/transposed-head"
    expected = json.loads((case / "expected.json").read_text())
    assert f"detector of {expected['classes']} classes" in convoy("info", case / "model.onnx")
    frames = convoy("run", case / "model.onnx", case / "input.npy", "--json=-").splitlines()
    found, best = json.loads(frames[0])["detections"][0], expected["best_in_frame_0"]
    assert (found["class"], found["score"]) == (best["class"], pytest.approx(best["score"], abs=1e-4))
    assert found["box"] == pytest.approx(best["unclipped_box"], abs=0.1)


def test_logits_are_not_reported_as_scores() -> None:
    write(REFUSED["logits"][0])
    assert "outside 0 to 1" in convoy("run", "m.onnx", "in.ppm", "--decoder", "yolov8", status=1)


@pytest.mark.skipif("CONVOY_DATA" not in os.environ, reason="CONVOY_DATA is not set")
@pytest.mark.parametrize("name", ["yolov8n", "yolov8n-pose", "yolov8n-seg", "yolo11n", "yolox_nano"])
def test_a_real_detector_needs_no_metadata_and_may_be_transposed(name: str) -> None:
    data = Path(os.environ["CONVOY_DATA"])
    model = onnx.load(path := data / f"models/{name}.onnx")
    del model.metadata_props[:]
    model.graph.node.append(onnx.helper.make_node("Transpose", [model.graph.output[0].name], ["t"], perm=[0, 2, 1]))
    model.graph.output[0].name = "t"
    onnx.save(model, "m.onnx")
    found, expected = (
        json.loads(convoy("run", file, data / "images/dog.jpg", "--threshold=1e-3", "--json=-"))["detections"]
        for file in ("m.onnx", path)
    )
    assert found == [each | {"label": str(each["class"])} for each in expected] and found
