"""A real detector on real pictures, which OpenCV reads from under CONVOY_DATA."""

import json
import os
from pathlib import Path

import convoy
import cv2
import numpy as np
import pytest

pytestmark = pytest.mark.skipif("CONVOY_DATA" not in os.environ, reason="CONVOY_DATA is not set")
DATA = Path(os.environ.get("CONVOY_DATA", ""))
DETECTOR = DATA / "models/yolo-fastest-1.1-xl.cfg"


def overlap(first, second):
    common = np.prod((np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).clip(0))
    return common / (sum(np.prod(np.subtract(box[2:], box[:2])) for box in (first, second)) - common)


def test_finds_darknets_boxes(backend):
    expected = json.loads((DATA / "expected/yolo-fastest-1.1-xl.dog-320.json").read_text())
    picture = cv2.imread(str(DATA / "images/dog-320.png"))[..., ::-1]
    found = convoy.Model(DETECTOR, backend=backend).stream().detect(picture, threshold=expected["threshold"])
    assert [each.class_index for each in found] == [each["class"] for each in expected["detections"]]
    boxes = np.clip([each["box"] for each in expected["detections"]], 0, 320)
    np.testing.assert_allclose([each.box for each in found], boxes, atol=0.1)


def test_a_fixed_camera_leaves_little_work(backend):
    model = convoy.Model(DETECTOR, backend=backend, size=(768, 576))
    video = cv2.VideoCapture(str(DATA / "video/pedestrians.avi"))
    stream = model.stream(convoy.Rule("auto", back_off=False))
    for _ in range(30):
        picture = video.read()[1][..., ::-1]
        found = stream.detect(picture)
    confident = [each for each in model.stream("off").detect(picture) if each.score > 0.5]
    assert confident
    for each in confident:  # What "auto" promises: a box of the same class that overlaps by half.
        assert max(overlap(each.box, other.box) for other in found if other.class_index == each.class_index) >= 0.5
    assert stream.statistics().work_share < 0.5
