"""`convoy.evaluate`, and its metric against pycocotools."""

import json
from pathlib import Path
from xml.etree import ElementTree

import convoy
import numpy as np
import pytest

DETECTOR = Path(__file__).parents[1] / "data/darknet/yolo-new-coords/model.cfg"
MEASURES = "ap ap50 ap75 ap_small ap_medium ap_large ar1 ar10 ar100 ar_small ar_medium ar_large".split()


@pytest.fixture
def model(backend):
    return convoy.Model(DETECTOR, backend=backend, size=(64, 48), names=["cat", "dog", "owl"])


def noise(random, scale=1):
    return random.integers(256, size=(48, 64, 3), dtype=np.uint8).repeat(scale, 0).repeat(scale, 1)


@pytest.mark.parametrize("seed", range(3))
def test_it_matches_pycocotools(model, seed, tmp_path):
    coco, cocoeval = pytest.importorskip("pycocotools.coco"), pytest.importorskip("pycocotools.cocoeval")
    random = np.random.default_rng(seed)
    ids = {"cat": 90, "dog": 3, "owl": 17}
    pictures = {f"{image}.png": noise(random, random.integers(1, 12)) for image in random.permutation(12)}
    images, annotations, results = [], [], []
    for name, picture in pictures.items():
        image = int(Path(name).stem)
        images.append({"id": image, "file_name": name})
        for each in model.stream("off").detect(picture, threshold=0.001, nms=0):
            left, top, right, bottom = each.box
            box = np.array([left, top, right - left, bottom - top])
            common = {"image_id": image, "category_id": ids[each.label]}
            results.append(common | {"bbox": box.tolist(), "score": each.score})
            if image > 0 and random.random() < 0.2 * each.score:
                is_crowd = int(random.random() < 0.1)
                box += np.tile(box[2:], 2) * (random.uniform(-0.15, 0.15, 4) + is_crowd * np.array([-0.5, -0.5, 1, 1]))
                area = box[2] * box[3] * random.uniform(0.4, 1)
                annotations.append(
                    common | {"id": len(annotations) + 1, "bbox": box.tolist(), "area": area, "iscrowd": is_crowd}
                )
    assert len(results) > 100 * len(ids) * len(images) and any(each["iscrowd"] for each in annotations)
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    path = tmp_path / "truth.json"
    path.write_text(json.dumps({"info": {}, "images": images, "annotations": annotations, "categories": categories}))

    truth = coco.COCO(path)
    peer = cocoeval.COCOeval(truth, truth.loadRes(results), "bbox")
    peer.evaluate()
    peer.accumulate()
    peer.summarize()
    (dense,) = convoy.evaluate(model, pictures, path, nms=0).runs
    assert min(peer.stats) > 0
    assert [getattr(dense, name) for name in MEASURES] == pytest.approx(peer.stats, abs=1e-5)


def test_rules_and_rates_on_a_reader_that_uses_its_array_again(model):
    def frames(reuses):
        random, picture = np.random.default_rng(0), np.zeros((48, 64, 3), np.uint8)
        for _ in range(40):
            picture[:8, :8] = noise(random)[:8, :8]
            yield picture if reuses else picture.copy()

    options = {"delta": convoy.Rule(back_off=False), "fps": [None, 10], "frame_rate": 30}
    found = convoy.evaluate(model, frames(True), **options)
    assert [(run.name, run.fps, run.frames_run) for run in found.runs[1:]] == [
        ("lossless", None, 40),
        ("lossless", 10, 14),
    ]
    assert found.runs[2].total_work_share < found.runs[1].total_work_share < 0.5
    assert [run.ap for run in found.runs] == [run.ap for run in convoy.evaluate(model, frames(False), **options).runs]
    assert ElementTree.fromstring(found.svg).tag.endswith("svg")


def test_a_reference_in_another_precision(model, backend):
    narrow = convoy.Model(DETECTOR, backend=backend, size=(64, 48), precision="bf16")
    found = convoy.evaluate(narrow, [noise(np.random.default_rng(0))[..., 0]], reference=model, classes=1)
    assert [run.name for run in found.runs] == ["dense, f32", "dense, bf16"]
    assert [each["class"] for each in found.runs[1].classes] == [1]


def test_notes_are_warnings_and_wrong_calls_are_refused(model, tmp_path):
    pictures = [noise(np.random.default_rng(0))] * 2
    (tmp_path / "gt.txt").write_text("1,1,0,0,9,9\n")
    with pytest.warns(RuntimeWarning, match="covers 1 of the input's 2 frames"):
        assert convoy.evaluate(model, pictures, tmp_path / "gt.txt", classes="dog").true_boxes == 1
    (tmp_path / "large.txt").write_text("1,1,0,0,9,9\n2,1,5000,0,9,9\n")
    with pytest.warns(RuntimeWarning, match="of frame 2, so the truth may be for another size"):
        convoy.evaluate(model, pictures, tmp_path / "large.txt", classes="dog")
    with pytest.raises(convoy.BadFileError, match="cannot open"):
        convoy.evaluate(model, pictures, tmp_path / "absent.txt")
    for cause, given, options in [
        ("frame_rate", pictures, {"fps": 5}),
        ("fps is from", pictures, {"fps": 0, "frame_rate": 25}),
        ("None for every frame", pictures, {"fps": ["all", 5], "frame_rate": 25}),
        ("is empty", pictures, {"fps": [], "delta": "auto"}),
        ("is empty", pictures, {"delta": []}),
        ("put it in a list", pictures[0], {}),
        ("no pictures", [], {}),
        ("not a path", "clip.mp4", {}),
        ("picture 1 is float64", [pictures[0], pictures[0] / 255], {}),
        ("no class 3", pictures, {"classes": 3}),
    ]:
        with pytest.raises(convoy.InvalidArgumentError, match=cause):
            convoy.evaluate(model, given, **options)
