"""What comes of a detector's or a classifier's output, against ONNX Runtime's tensors decoded in NumPy."""

import json
import os
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

import detectors
from detectors import CELL_SIZES, CELLS, CLASSES, SIDE, Net, mask_logits
from harness import ROOT, convoy, model_of, run_reference

NAMES = str(dict(enumerate("abc")))
PICTURE = np.random.default_rng(1).integers(200, size=(SIDE, SIDE, 3), dtype=np.uint8)
PLANES = PICTURE.transpose(2, 0, 1)[None] / np.float32(255)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("in.png", PICTURE[..., ::-1])


def run(model, *flags, key="detections", picture="in.png"):
    onnx.save(model, "m.onnx")
    return json.loads(convoy("run", "m.onnx", picture, "--json=-", *flags))[key]


def overlap(a, b):
    both = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return both / (np.prod(np.subtract(a[2:], a[:2])) + np.prod(np.subtract(b[2:], b[:2])) - both)


def chosen(fields, threshold=0.25, nms=0.7, most=300, best_only=True, across=False):
    """The class, the cell and the box of each object in [4 + classes, cells]."""
    scores = fields[4 : 4 + CLASSES]
    boxes = np.vstack([fields[:2] - fields[2:4] / 2, fields[:2] + fields[2:4] / 2]).T
    passes = (scores > threshold) & (scores == scores.max(0) if best_only else True)
    kept = []
    for kind, cell in sorted(map(tuple, np.argwhere(passes)), key=lambda place: -scores[place]):
        if not nms or all(overlap(box, boxes[cell]) <= nms for other, _, box in kept if across or other == kind):
            kept.append((kind, cell, boxes[cell]))
    return kept[:most]


def reported(outputs, **choice):
    """The same for a model's outputs, with each object's fields after the classes in place of its cell."""
    fields = outputs[0][0]
    objects = [(kind, fields[4 + CLASSES :, cell], box) for kind, cell, box in chosen(fields, **choice)]
    return [each for each in objects if len(outputs) == 1 or mask_logits(each[1], outputs[1], each[2]).max() > 0]


def check_objects(found, outputs, **choice):
    """Gives each object's fields after the classes."""
    expected = reported(outputs, **choice)
    assert [each["class"] for each in found] == [kind for kind, _, _ in expected] != []
    np.testing.assert_allclose([each["box"] for each in found], [box.clip(0, SIDE) for *_, box in expected], atol=0.01)
    return [extras for _, extras, _ in expected]


def plain(**metadata):
    net = Net()
    return net.model(net.join(net.boxes(CELL_SIZES * [[1], [1], [2.5], [2.5]]), net.scores()), **metadata)


def test_a_yolov8_head_has_ultralytics_defaults_unless_a_flag_says_otherwise():
    fields = run_reference(plain(), [PLANES])[0][0]
    assert len(chosen(fields, nms=0.45)) < len(chosen(fields)) < len(chosen(fields, nms=0))
    check_objects(run(plain()), [[fields]])
    check_objects(run(plain(), "--nms=0.45", "--threshold=0.6"), [[fields]], nms=0.45, threshold=0.6)


def test_at_most_300_boxes_are_given():
    net = Net()
    boxes = np.vstack([np.indices((20, 20)).reshape(2, -1) * 3 + 2, np.full((2, 400), 2)])
    scores = net.op("Sigmoid", net.op("Add", net.op("ReduceMean", "x", keepdims=0), np.ones((1, 1, 400))))
    assert len(run(net.model(net.join(boxes[None], scores)), "--decoder=yolov8")) == 300


def test_classes_are_chosen_by_name_or_number():
    model = plain(names=NAMES)
    expected = [each for each in run(model) if each["label"] in "ac"]
    assert {each["class"] for each in expected} == {0, 2}
    assert run(model, "--classes", "a, 2") == expected
    for wrong in ("d", "3", "-1", "a,,b"):
        assert "has no class" in convoy("run", "m.onnx", "in.png", f"--classes={wrong}", status=2)


def decoded_mask(mask):
    runs, value, shift = [], 0, 0
    for bits in (ord(letter) - 48 for letter in mask["counts"]):
        value |= (bits & 31) << shift
        shift += 5
        if not bits & 32:
            value -= (bits >> 4 & 1) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return np.repeat(np.arange(len(runs)) % 2, runs).reshape(mask["size"][::-1]).T


def check_keypoints(found, extras, _outputs):
    expected = np.reshape(extras, (len(found), 2, 3)).clip(0, SIDE)
    np.testing.assert_allclose([each["keypoints"] for each in found], expected, atol=0.01)


def check_masks(found, extras, outputs, zoom=1, rows=slice(None)):
    for each, weights in zip(found, extras, strict=True):
        logits = mask_logits(weights, outputs[1], each["box"], zoom, rows)
        assert np.all(np.abs(logits[decoded_mask(each["mask"]) != (logits > 0)]) < 1e-3)


EXTRAS = {
    "detect": (lambda net: ([], []), lambda *_: None),
    "pose": (lambda net: ([net.key_points()], []), check_keypoints),
    "segment": (lambda net: ([net.layer(5)], [net.image(5, 4)]), check_masks),
}


def with_extras(task, choose=None, has_metadata=True):
    """The model, and one that gives the list from which it chooses."""
    net = Net()
    extras, maps = EXTRAS[task][0](net)
    metadata = {"task": task, "names": NAMES, "kpt_shape": "[2, 3]"} if has_metadata else {}
    fields = detectors.yolov8(net, *extras)
    whole = net.model((fields, *maps), **metadata)
    return net.model((choose(net, fields), *maps), **metadata) if choose else whole, whole


@pytest.mark.parametrize("has_metadata", [True, False])
@pytest.mark.parametrize("task", ["pose", "segment"])
def test_key_points_and_masks_come_with_their_boxes(task, has_metadata):
    model, _ = with_extras(task, has_metadata=has_metadata)
    outputs, found = run_reference(model, [PLANES]), run(model)
    EXTRAS[task][1](found, check_objects(found, outputs), outputs)


def test_masks_are_in_the_pixels_of_a_letterboxed_source():
    model, _ = with_extras("segment")
    cv2.imwrite("wide.png", PICTURE[16:48, :, ::-1].repeat(3, 0).repeat(3, 1))
    planes = np.full_like(PLANES, 114 / 255)
    planes[:, :, 16:48] = PLANES[:, :, 16:48]
    outputs = run_reference(model, [planes])
    extras = [weights for _, weights, _ in reported(outputs, threshold=0.6)]
    check_masks(run(model, "--threshold=0.6", picture="wide.png"), extras, outputs, zoom=3, rows=slice(4, 12))


def test_key_points_that_contradict_the_metadata_are_refused():
    net = Net()
    onnx.save(net.model(detectors.yolov8(net, net.key_points()), names=NAMES, kpt_shape="[5, 3]"), "m.onnx")
    assert "kpt_shape" in convoy("info", "m.onnx", status=1)


def top_boxes(net, fields):
    return net.op("TopK", net.op("Flatten", net.part(fields, 4, 4 + CLASSES)), [7])


def suppression(net, fields, across=False):
    """As Ultralytics writes it, but for the gathering of the results."""
    scores = net.part(fields, 4, 4 + CLASSES)
    best, kind = net.op("ReduceMax", scores, axes=[1]), net.op("Cast", net.op("ArgMax", scores, axis=1), to=1)
    best = net.op("Mul", best, net.op("Cast", net.op("Greater", best, 0.55), to=1))
    boxes = net.part(fields, 0, 4) if across else net.op("Add", net.part(fields, 0, 4), net.op("Mul", kind, 999))
    kept = net.op("NonMaxSuppression", net.transposed(boxes), best, [CELLS], 0.3, center_point_box=1)
    return net.op("Gather", kind, net.part(kept, 0, 12, axis=0), axis=2)


CHOICES = {
    "end to end": (top_boxes, {"nms": 0, "most": 7, "best_only": False}),
    "suppression": (suppression, {"threshold": 0.55, "nms": 0.3, "most": 12}),
    "suppression across classes": (
        lambda net, fields: suppression(net, fields, across=True),
        {"threshold": 0.55, "nms": 0.3, "most": 12, "across": True},
    ),
}


@pytest.mark.parametrize("task", EXTRAS)
@pytest.mark.parametrize("name", CHOICES)
def test_a_graph_that_chooses_its_boxes_is_followed(name, task):
    choose, choice = CHOICES[name]
    model, whole = with_extras(task, choose)
    outputs, found = run_reference(whole, [PLANES]), run(model, "--tensors=out")
    EXTRAS[task][1](found, check_objects(found, outputs, **choice), outputs)
    for index, output in enumerate(outputs):
        np.testing.assert_allclose(np.load(f"out/output{index}.npy"), output, atol=1e-3)
    check_objects(run(model, "--nms=0.1", "--threshold=0.3"), outputs, **choice | {"nms": 0.1, "threshold": 0.3})


def test_a_plain_suppression_gives_the_files_own_boxes():
    case = ROOT / "tests/data/onnx/nms-inside"
    found = json.loads(convoy("run", case / "model.onnx", case / "input.npy", "--threshold=0", "--json=-"))
    boxes, scores = ([each[key] for each in found["detections"]] for key in ("box", "score"))
    np.testing.assert_allclose(boxes, np.load(case / "output0.npy")[0].clip(0, 32), atol=1e-3)
    np.testing.assert_allclose(scores, np.load(case / "output1.npy")[0], atol=1e-5)


def test_a_plain_suppression_of_boxes_in_shares_is_refused():
    net = Net()
    boxes = net.transposed(net.op("Mul", net.join(*net.corners()), CELL_SIZES / SIDE))
    kept = net.op("NonMaxSuppression", boxes, net.scores(1), [9], 0.5)
    onnx.save(net.model(net.op("Gather", boxes, kept, axis=1)), "m.onnx")
    assert "not in pixels" in convoy("info", "m.onnx", status=1)


def gaussian_overlap(a, b):
    (first, own), (second, other) = a, b
    mean, step = (own + other) / 2, first - second
    scale = np.linalg.det(mean) / np.sqrt(np.linalg.det(own) * np.linalg.det(other))
    return 1 - np.sqrt(1 - np.exp(-step @ np.linalg.solve(mean, step) / 8 - np.log(scale) / 2))


@pytest.mark.parametrize("way", ["no metadata", "metadata", "end to end"])
def test_rotated_boxes_have_corners_and_overlap_as_gaussians(way):
    net = Net()
    output = detectors.rotated(net)
    fields = run_reference(net.model(output), [PLANES])[0][0].astype(np.float64)
    choice = CHOICES[way][1] if way in CHOICES else {"nms": 0}
    metadata = {} if way == "no metadata" else {"task": "obb", "names": NAMES}
    found = run(net.model(top_boxes(net, output) if way in CHOICES else output, **metadata))

    better, expected = [], []
    for kind, cell, _ in chosen(fields, **choice):
        centre, size, angle = fields[:2, cell], fields[2:4, cell], fields[-1, cell]
        sides = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) * size[:, None]
        gaussian = centre, sides.T @ sides / 12
        if way in CHOICES or all(gaussian_overlap(gaussian, each) <= 0.7 for other, each in better if other == kind):
            expected.append(centre + np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]) @ sides / 2)
        better.append((kind, gaussian))
    assert way in CHOICES or len(expected) < len(better)
    np.testing.assert_allclose([each["corners"] for each in found], expected, atol=0.01)
    hulls = np.hstack([np.min(expected, 1), np.max(expected, 1)]).clip(0, SIDE)
    np.testing.assert_allclose([each["box"] for each in found], hulls, atol=0.01)


@pytest.mark.parametrize("task", ["pose", "segment"])
def test_the_render_shows_more_than_the_boxes(task):
    cv2.imwrite("large.png", PICTURE[..., ::-1].repeat(5, 0).repeat(5, 1))
    for name in (task, "detect"):
        net = Net()
        parts = [net.boxes(), net.scores()]
        extras, maps = EXTRAS[name][0](net)
        model = net.model((net.join(*parts, *extras), *maps))
        run(model, "--threshold=0.7", f"--render={name}.png", picture="large.png")
    assert np.any(cv2.imread(f"{task}.png") != cv2.imread("detect.png"), axis=2).sum() > 20


LOGITS = np.array([0.25, 0.75, -1])
SOFTMAX = np.exp(LOGITS) / np.exp(LOGITS).sum()


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("y = Identity(z)", SOFTMAX),
        ("y = Softmax(z)", SOFTMAX),
        ("y = LogSoftmax(z)", SOFTMAX),
        ("p = Softmax(z) y = Flatten(p)", SOFTMAX),
        ("e = Exp(z) s = ReduceSum(e) y = Div(e, s)", SOFTMAX),
        ("p = Softmax(z) least = Constant<value_float = 1e-7>() y = Clip(p, least)", SOFTMAX),
        ("p = Softmax(z) q = Softmax(z) y = Mean(p, q)", SOFTMAX),
        ("g = Sigmoid(z) one = Div(g, g) y = Mul(z, one)", SOFTMAX),
        ("y = Sigmoid(z)", 1 / (1 + np.exp(-LOGITS))),
    ],
)
def test_a_classifier_gives_probabilities(ending, expected):
    model = model_of(f"""(float[1,3,8,8] x) => (float[1,3] y)
        <float[3,3] zeros = {{0, 0, 0, 0, 0, 0, 0, 0, 0}}, float[3] logits = {{0.25, 0.75, -1}}> {{
        pooled = GlobalAveragePool(x) flat = Flatten(pooled) z = Gemm(flat, zeros, logits) {ending} }}""")
    found = run(model, key="classes")
    assert [each["class"] for each in found] == [1, 0, 2]
    assert [each["score"] for each in found] == pytest.approx(expected[[1, 0, 2]], abs=1e-5)
    assert run(model, "--classes=0,2", "--top=1", key="classes") == found[1:2]


def partners(found, expected):
    """For each expected object the one that was found, or None unless they all agree."""
    left, pairs = list(found), []
    for wanted in expected:
        alike = [each for each in left if each["label"] == wanted["label"]]
        alike = [each for each in alike if abs(each["score"] - wanted["score"]) <= 0.03]
        best = max(alike, key=lambda each, box=wanted["box"]: overlap(each["box"], box), default=None)
        if best is None or overlap(best["box"], wanted["box"]) < 0.9:
            return None
        left.remove(best)
        pairs.append((best, wanted))
    return None if left else pairs


@pytest.mark.skipif("CONVOY_DATA" not in os.environ, reason="CONVOY_DATA is not set")
@pytest.mark.parametrize("name", ["yolo11n", "yolo26n", "yolov8n-pose", "yolov8n-seg"])
def test_an_ultralytics_export_gives_ultralytics_results(name):
    data = Path(os.environ["CONVOY_DATA"])
    lines = convoy("run", data / f"models/{name}.onnx", data / "coco/images", "--json=-").splitlines()
    expected = (data / f"expected/ultralytics/{name}.jsonl").read_text().splitlines()
    pictures = [
        partners(*(json.loads(line)["detections"] for line in both)) for both in zip(lines, expected, strict=True)
    ]
    agreeing = [pairs for pairs in pictures if pairs is not None]
    print(f"{name}: {len(agreeing)} of {len(pictures)} pictures agree")
    assert len(agreeing) >= 115

    pairs = [pair for pairs in agreeing for pair in pairs]
    if "pose" in name:
        steps = np.vstack([np.subtract(ours["keypoints"], theirs["keypoints"]) for ours, theirs in pairs])
        print(f"key points are {(distance := np.median(np.hypot(*steps.T[:2]))):.3f} pixels apart at the median")
        assert distance < 1 and np.median(np.abs(steps[:, 2])) < 0.03
    if "seg" in name:
        shares = [decoded_mask(ours["mask"]).sum() / max(theirs["mask_area"], 1) for ours, theirs in pairs]
        print(f"areas differ by {(difference := np.median(np.abs(np.subtract(shares, 1)))):.2%} at the median")
        assert difference < 0.02
