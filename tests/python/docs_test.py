"""Runs each page's Python blocks in order, as one script, and holds the manual to the package's names."""

import inspect
import re
import shutil
from pathlib import Path
from typing import Any

import convoy
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
DETECTOR = ROOT / "tests/data/darknet/yolo-new-coords"
MANUAL = (ROOT / "docs/python.md").read_text(encoding="utf-8")


def assumed_with_torch() -> dict[str, Any]:
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU())
    example = torch.rand(1, 3, 16, 16)
    return {"module": module, "example": example, "frames": [example, example + 0.5]}


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/evaluation.md"])
def test_the_snippets_run(page: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for suffix in ("cfg", "weights"):
        shutil.copy(DETECTOR / f"model.{suffix}", tmp_path / f"yolo-fastest-1.1-xl.{suffix}")
    shutil.copy(ROOT / "tests/data/onnx/transposed-head/model.onnx", tmp_path / "yolo11n.onnx")
    monkeypatch.chdir(tmp_path)
    names: dict[str, Any] = {"pictures": np.random.default_rng(0).integers(256, size=(2, 48, 64, 3), dtype=np.uint8)}

    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    assert blocks
    for block in blocks:
        if "torch" in block[1]:
            names = assumed_with_torch() | names
        lines_before = "\n" * text.count("\n", 0, block.start(1))  # So that a traceback gives the page's line.
        exec(compile(lines_before + block[1], ROOT / page, "exec"), names)


def undocumented(names: list[str]) -> list[str]:
    return [name for name in names if not re.search(rf"`[\w.]*\b{name}\b", MANUAL)]


def test_the_manual_has_each_public_name() -> None:
    assert undocumented(convoy.__all__) == []


def test_the_manual_has_each_operator_with_its_arguments() -> None:
    pytest.importorskip("torch")
    assert undocumented(convoy.torch.__all__) == []
    for name in set(convoy.torch.__all__) - {"Accelerated", "accelerate"}:
        signature = inspect.signature(getattr(convoy.torch, name))
        bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        shown = re.sub(r"\((\d), \1\)", r"\1", str(inspect.Signature(bare)))  # One number stands for a pair.
        assert f"{name}{shown}`" in MANUAL
