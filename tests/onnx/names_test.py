"""Class names from a model's metadata and from a data.yaml."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness import convoy, model_of

NAMES = ["person", "traffic light", "driver's seat"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", np.array([3, 2, 1], np.float32).reshape(1, 3, 1, 1))
    write_model()


def write_model(**metadata):
    model = model_of("(float[1,3,1,1] x) => (float[1,3] y) { y = Flatten(x) }")
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, "m.onnx")


def labels(*flags):
    return [each["label"] for each in json.loads(convoy("run", "m.onnx", "in.npy", "--json=-", *flags))["classes"]]


@pytest.mark.parametrize("write", [repr, ascii, json.dumps])
@pytest.mark.parametrize("collect", [list, lambda names: dict(enumerate(names))])
def test_the_metadata_is_a_python_literal(write, collect):
    names = ["it's, 1: 'a'", "a \"b\" 'c' \\ # }\t\x01", "é 猫 🐈"]
    write_model(names=write(collect(names)))
    assert labels() == names


@pytest.mark.parametrize("entry", ["", "any words", "{0: 'a', 1: 'b'}", "{0: 'a', 1: 'b', 3: 'c'}", "['a', 'b', 'c"])
def test_other_metadata_leaves_the_numbers(entry):
    write_model(names=entry)
    assert labels() == ["0", "1", "2"]


SAVED = [
    "names:\n  0: person\n  1: traffic light\n  2: driver's seat\n",
    "# Set\nnames: # all\n\n  2: \"driver's seat\" # rare\n  # 3: x\n  '0': person\n  1 : traffic light  \nval: v",
    "names:\n- person\n- traffic light\n- driver's seat\nnc: 3\nroboflow:\n  names: [other]\n",
    "---\nrun: |\n  names: [x]\n'names':\n    - 'person'\n    - traffic\n      light\n    - 'driver''s seat'\n...\n",
    "train: C:\\data\nnames: ['person', 'traffic light', \"driver's seat\"]  # class names",
    "names: [person, traffic\n    light, # lit\n  driver's seat,\n]\nnc: 3",
    "names:\n  [\n'person',\n'traffic light',\n\"driver\\x27s \\\n  seat\"]\n",
    "names: {0: person, 1: 'traffic light',\n  2: driver's seat}",
    "  nc: 3\n  names:\n  \t0: person\n  \t1: traffic light\n  \t2: driver's seat\n  val: v\n",
]


@pytest.mark.parametrize("content", SAVED)
def test_a_data_yaml_is_read_as_people_save_it(content):
    write_model(names="['a', 'b', 'c']")
    Path("data.yaml").write_text(content)
    Path("data.yaml.txt").write_text(content, "utf-16", newline="\r\n")
    assert labels("--names=data.yaml") == labels("--names=data.yaml.txt") == NAMES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a\nb\nc", "starts with 'names:'"),
        ("names:\nnc: 3", "line 1: there are no names"),
        ("names: coco.names", "a list or a map"),
        ("names: [a, b]", "has 2 names but the model has 3"),
        ("names: [a, b, c\nnc: 3", "expected ']'"),
        ("names: [a, 'b, c]", "never closed"),
        ("names: [a, , c]", "a name is missing"),
        ("names: [a, b, c]\nnames: [d, e, f]", "line 2: 'names' is there twice"),
        ("names:\n  1: a\n  2: b\n  3: c", "class 0 has no name"),
        ("names:\n  0: a\n  1: b\n  1: c", "line 4: class 1 is named twice"),
        ("names:\n  0: a\n  1:\n  2: c", "line 3: a name is missing"),
        ("names:\n  a: 0\n  b: 1\n  c: 2", "the number of a class"),
        ("names:\n  - a\n    - b\n  - c", "line 3"),
        ("names:\n  - 0: a\n  - 1: b\n  - 2: c", "line 2"),
        ("all: &all [a, b, c]\nnames: *all", "anchors and aliases"),
        ("names: !!seq [a, b, c]", "tags"),
        ("names:\n  - [a, b]\n  - b\n  - c", "nested"),
        ("names:\n  - |\n    a\n  - b\n  - c", "block scalars"),
    ],
)
def test_any_other_yaml_is_refused_with_its_cause(content, cause):
    Path("data.yml").write_text(content)
    message = convoy("run", "m.onnx", "in.npy", "--names=data.yml", status=1)
    assert "data.yml" in message and cause in message
