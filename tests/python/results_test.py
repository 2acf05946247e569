"""Names, classes, key points, masks, corners and probabilities, on models whose outputs are constants."""

import os
import pickle

import convoy
import numpy as np
import pytest

PICTURE = np.zeros((32, 128, 3), np.uint8)  # It lies in rows 8 to 24 of the input, at half its size.
# A centre, a size, and two classes. The last overlaps the first by 0.6.
BOXES = [[16, 16, 16, 8, 0.9, 0.8], [48, 16, 8, 8, 0.1, 0.7], [20, 16, 16, 8, 0.6, 0]]


def field(number, value):
    """Of Protocol Buffers."""

    def varint(rest):
        return bytes([rest]) if rest < 128 else bytes([rest & 127 | 128]) + varint(rest >> 7)

    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    content = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(content)) + content


@pytest.fixture
def load(tmp_path, backend):
    def load_model(outputs, metadata, **options):
        sizes = b"".join(field(1, field(1, size)) for size in (1, 3, 32, 64))
        graph = field(11, field(1, "x") + field(2, field(1, field(1, 1) + field(2, sizes))))
        for index, output in enumerate(np.array([each], np.float32) for each in outputs):
            shape = b"".join(field(1, size) for size in output.shape)
            graph += field(5, shape + field(2, 1) + field(8, f"y{index}") + field(9, output.tobytes()))
            graph += field(12, field(1, f"y{index}"))
        entries = {"names": "{0: 'cat', 1: 'dog'}"} | metadata
        properties = b"".join(field(14, field(1, key) + field(2, value)) for key, value in entries.items())
        (tmp_path / "m.onnx").write_bytes(field(1, 8) + field(7, graph) + field(8, field(2, 18)) + properties)
        return convoy.Model(tmp_path / "m.onnx", backend=backend, **options)

    return load_model


@pytest.fixture
def detector(load):
    def load_detector(extras=(), *more, metadata=None, **options):
        fields = np.zeros((6 + len(extras), 42))
        fields[:, :3] = np.transpose([[*box, *extras] for box in BOXES])
        return load([fields, *more], metadata or {}, decoder="yolov8", **options)

    return load_detector


def test_a_detection_is_a_tuple_of_three_with_a_label(detector):
    found = detector().stream().detect(PICTURE)
    assert isinstance(found, list) and len(found) == 3
    class_index, score, box = found[1]
    assert (class_index, score, box) == (1, pytest.approx(0.7), (88, 8, 104, 24))
    assert found[1] == convoy.Detection(class_index, score, box)
    assert [each.label for each in found] == ["cat", "dog", "cat"]
    assert found[0].keypoints is found[0].mask is found[0].corners is found.masks is None


def test_options_override_the_models_own(detector):
    stream = detector().stream()
    for options, scores in [
        ({"nms": 0.45}, [0.9, 0.7]),
        ({"threshold": 0.8}, [0.9]),
        ({"max_detections": 2}, [0.9, 0.7]),
        ({"classes": "dog"}, [0.7]),
        ({"classes": np.array([0])}, [0.9, 0.6]),
        ({"classes": ["cat", 1]}, [0.9, 0.7, 0.6]),
        ({"classes": []}, []),
        ({}, [0.9, 0.7, 0.6]),
    ]:
        assert stream.detect(PICTURE, **options).scores.tolist() == pytest.approx(scores)
    for options in ({"classes": "cow"}, {"classes": [2]}, {"nms": -1}, {"max_detections": -1}):
        with pytest.raises(convoy.InvalidArgumentError):
            stream.detect(PICTURE, **options)


def test_names_may_be_given(detector, tmp_path):
    (tmp_path / "data.yaml").write_text("names: [a, b]")
    for names in (tmp_path / "data.yaml", ["a", "b"], {1: "b", 0: "a"}):
        assert detector(names=names).stream().detect(PICTURE, classes="b").labels.tolist() == ["b"]
    assert detector(metadata={"names": ""}).names == ["0", "1"]
    with pytest.raises(convoy.InvalidArgumentError, match="3 names"):
        detector(names=["a", "b", "c"])


@pytest.mark.parametrize(("extras", "expected"), [([10, 12, 0.5], [20, 8, 0.5]), ([10, 30], [20, 32, 1])])
def test_key_points(detector, extras, expected):
    found = detector(extras, metadata={"kpt_shape": f"[1, {len(extras)}]"}).stream().detect(PICTURE)
    assert found.keypoints.tolist() == [[expected]] * 3


def test_corners(detector):
    found = detector([np.pi / 2], metadata={"task": "obb"}).stream().detect(PICTURE)
    np.testing.assert_allclose(found.corners[0], [[24, 32], [40, 32], [40, 0], [24, 0]], atol=1e-4)


@pytest.fixture
def segmented(detector):
    left_of_16 = np.tile(3.5 - np.arange(16), (8, 1))
    return detector([1, 0], [left_of_16, -left_of_16]).stream().detect(PICTURE)


def test_masks(segmented):
    expected = np.zeros((2, 32, 128), bool)  # The dog's mask is empty, so it is dropped.
    expected[0, 8:24, 16:32] = expected[1, 8:24, 24:32] = True
    copy = pickle.loads(pickle.dumps(segmented))
    assert np.array_equal(copy.masks, expected) and np.array_equal(copy[1].mask, expected[1])
    del copy[0]
    assert copy.labels.tolist() == ["cat"] and np.array_equal(copy.masks, expected[1:])


def test_supervision_takes_the_arrays(segmented):
    supervision = pytest.importorskip("supervision")
    taken = supervision.Detections(**segmented.arrays())
    assert taken.area.tolist() == [256, 128] and taken["class_name"].tolist() == ["cat", "cat"]
    assert len(supervision.Detections(**convoy.Detections().arrays())) == 0


def test_a_classifier_gives_probabilities(load):
    model = load([[0, np.log(3)]], {})
    assert model.names == ["cat", "dog"]
    assert model.stream().classify(PICTURE).tolist() == pytest.approx([0.25, 0.75])
    assert model.streams(2).classify([None, PICTURE])[0] is None


def test_a_selection_of_detections_keeps_its_arrays(detector):
    found = detector().stream().detect(PICTURE)
    assert found[:2].labels.tolist() == found.copy().labels.tolist()[:2] == ["cat", "dog"]
    assert found[found.scores < 0.8].labels.tolist() == ["dog", "cat"]
    assert found[[2, 0]].scores.tolist() == pytest.approx([0.6, 0.9])
    assert found[np.int64(1)] == found[1]


@pytest.mark.skipif("CONVOY_DATA" not in os.environ, reason="CONVOY_DATA is not set")
def test_an_export_of_open_size_follows_each_picture():
    path = f"{os.environ['CONVOY_DATA']}/models/yolo11n-dynamic.onnx"
    random = np.random.default_rng(0)
    wide, tall = (random.integers(256, size=(*sides, 3), dtype=np.uint8) for sides in ((20, 200), (150, 20)))

    def at(size, picture):
        return convoy.Model(path, size=size).stream().detect(picture, threshold=0, max_detections=5)

    model = convoy.Model(path)
    stream = model.stream()
    assert stream.detect(wide, threshold=0, max_detections=5) == at((640, 64), wide)
    assert stream.detect(tall, threshold=0, max_detections=5) == at((96, 640), tall)
    assert stream(wide).shape == model.outputs[0][1]
    [_, found] = model.streams(2).detect([wide, tall], threshold=0, max_detections=5)
    assert found.scores == pytest.approx(at((640, 640), tall).scores, rel=0.05)
