"""Which heads are decoded straight from their last convolutions, and that they then give the file's own boxes."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import detectors
from detectors import CELL_SIZES, CELLS, CENTRES, CLASSES, SIDE, STRIDES, Net
from harness import convoy

PICTURE = np.random.default_rng(1).integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8)
NAMES = str(dict(enumerate("abc")))


def boxes_from(net, sides, centres=CENTRES):
    first, last = net.op("Sub", centres, net.part(sides, 0, 2)), net.op("Add", centres, net.part(sides, 2, 4))
    centre = net.op("Mul", net.op("Add", first, last), 0.5)
    return net.op("Mul", net.join(centre, net.op("Sub", last, first)), CELL_SIZES)


def shares_of(net, bins):
    """[1, 4, bins, cells]"""
    return net.op("Softmax", net.op("Reshape", bins, [1, 4, -1, CELLS]), axis=2)


def by_a_product(net):
    shares = net.op("Transpose", shares_of(net, net.layer(32)), perm=[0, 1, 3, 2])
    return net.join(boxes_from(net, net.op("MatMul", shares, np.arange(8.0))), net.scores())


def by_a_sum(net, weights=(0, 1, 2, 3, 4)):
    weighted = net.op("Mul", shares_of(net, net.layer(20)), np.reshape(weights, (5, 1)))
    return net.join(boxes_from(net, net.op("ReduceSum", weighted, [2], keepdims=0)), net.scores())


def joined_before_the_reshape(net):
    """As Ultralytics wrote it up to version 8.3."""
    levels = [net.op("Reshape", net.join(net.image(4, s), net.image(CLASSES, s)), [1, 7, -1]) for s in STRIDES]
    fields = net.join(*levels, axis=2)
    return net.join(boxes_from(net, net.part(fields, 0, 4)), net.op("Sigmoid", net.part(fields, 4, 7)))


def with_a_sigmoid_on_each_level(net):
    levels = [net.op("Reshape", net.op("Sigmoid", net.image(CLASSES, s)), [1, CLASSES, -1]) for s in STRIDES]
    return net.join(net.boxes(), net.join(*levels, axis=2))


def key_points(net):
    fields = net.op("Reshape", net.layer(6), [1, 2, 3, -1])
    places = net.op("Add", net.op("Mul", net.part(fields, 0, 2, axis=2), 2), CENTRES - 0.5)
    points = net.join(net.op("Mul", places, CELL_SIZES), net.op("Sigmoid", net.part(fields, 2, 3, axis=2)), axis=2)
    return detectors.yolov8(net, net.op("Reshape", points, [1, 6, -1]))


def with_a_blind_spot(net):
    return net.join(net.boxes(), net.op("Mul", net.scores(), np.arange(CELLS) != 13))


def with_one_centre_moved(net):
    return net.join(boxes_from(net, net.layer(4), CENTRES + 3 * (np.arange(CELLS) == 21)), net.scores())


POSE = {"task": "pose", "kpt_shape": "[2, 3]"}
FUSED = {
    "YOLOv8": (detectors.yolov8, {}),
    "transposed": (lambda net: net.transposed(detectors.yolov8(net)), {}),
    "a product over the bins": (by_a_product, {}),
    "a sum over the bins": (by_a_sum, {}),
    "one bin, joined early": (joined_before_the_reshape, {}),
    "a sigmoid on each level": (with_a_sigmoid_on_each_level, {}),
    "key points": (key_points, POSE),
    "masks": (lambda net: (detectors.yolov8(net, net.layer(5)), net.image(5, 4)), {"task": "segment"}),
    "rotated": (detectors.rotated, {"task": "obb"}),
}
NOT_FUSED = {
    "uneven bins": (lambda net: by_a_sum(net, (0, 1, 2, 4, 8)), {}),
    "the input as an output": (lambda net: (detectors.yolov8(net), net.op("Identity", "x")), {}),
    "a blind spot": (with_a_blind_spot, {}),
    "one centre moved": (with_one_centre_moved, {}),
    "key points from several layers": (lambda net: detectors.yolov8(net, net.key_points()), POSE),
    "clipped distances": (lambda net: net.join(boxes_from(net, net.op("Relu", net.layer(4))), net.scores()), {}),
}


def is_fused(model):
    return "decoded from its last convolutions" in convoy("info", model)


@pytest.mark.parametrize("name", FUSED | NOT_FUSED)
def test_a_head_is_fused_only_where_that_gives_its_boxes(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.ppm").write_bytes(f"P6 {SIDE} {SIDE} 255\n".encode() + PICTURE.tobytes())
    head, metadata = (FUSED | NOT_FUSED)[name]
    net = Net()
    onnx.save(net.model(head(net), **{"task": "detect", "names": NAMES} | metadata), "m.onnx")
    assert is_fused("m.onnx") == (name in FUSED)

    found = json.loads(convoy("run", "m.onnx", "in.ppm", "--threshold=0.5", "--nms=0", "--json=-"))["detections"]
    convoy("run", "m.onnx", "in.ppm", "--tensors", "tensors")
    [fields] = [array for array in map(np.load, Path("tensors").iterdir()) if array.shape[-1] in (CELLS, 4 + CLASSES)]
    fields = fields[0].squeeze() if fields.shape[-1] == CELLS else fields[0].squeeze().T
    scores = fields[4 : 4 + CLASSES].max(0)
    expected = fields[:, [cell for cell in np.argsort(-scores, kind="stable") if scores[cell] > 0.5]].T
    if name == "masks":
        maps = np.load("tensors/output1.npy")
        boxes = np.hstack([expected[:, :2] - expected[:, 2:4] / 2, expected[:, :2] + expected[:, 2:4] / 2])
        logits = [
            detectors.mask_logits(row[4 + CLASSES :], maps, box) for row, box in zip(expected, boxes, strict=True)
        ]
        expected = expected[np.max(logits, (1, 2)) > 0]
    assert len(found) == len(expected) > 10
    for each, row in zip(found, expected, strict=True):
        assert each["class"] == row[4 : 4 + CLASSES].argmax()
        if name == "rotated":
            assert np.mean(each["corners"], 0) == pytest.approx(row[:2], abs=0.1)
        else:
            box = np.clip([*(row[:2] - row[2:4] / 2), *(row[:2] + row[2:4] / 2)], 0, SIDE)
            assert each["box"] == pytest.approx(box, abs=0.1)
        if metadata is POSE:
            points = row[4 + CLASSES :].reshape(2, 3)
            assert np.clip(each["keypoints"], 0, SIDE) == pytest.approx(np.clip(points, 0, SIDE), abs=0.1)


@pytest.mark.parametrize("name", ["yolo11n", "yolo11n-dynamic", "yolov8n", "yolo26n", "yolov8n-pose", "yolov8n-seg"])
def test_real_heads_are_fused(name):
    if "CONVOY_DATA" not in os.environ:
        pytest.skip("CONVOY_DATA is not set")
    assert is_fused(Path(os.environ["CONVOY_DATA"], "models", f"{name}.onnx"))
