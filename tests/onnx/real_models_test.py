"""The ONNX models under CONVOY_DATA, against ONNX Runtime."""

import os
from pathlib import Path

import numpy as np
import pytest

from harness import check_against_reference

pytestmark = pytest.mark.skipif("CONVOY_DATA" not in os.environ, reason="CONVOY_DATA is not set")


@pytest.mark.parametrize(
    ("name", "shape", "levels", "most_work"),
    [
        ("yolox_nano", (1, 3, 416, 416), (0, 255), 0.7),
        ("ultraface-RFB-320", (1, 3, 240, 320), (-1, 1), 0.5),
        ("dncnn_25", (1, 1, 61, 83), (0, 1), 0.1),
        ("realesr-animevideov3-x4", (1, 3, 47, 65), (0, 1), 0.1),
    ],
)
def test_model(name: str, shape: tuple[int, ...], levels: tuple[int, int], most_work: float) -> None:
    frame = np.random.default_rng(1).uniform(*levels, shape).astype(np.float32)
    model = Path(os.environ["CONVOY_DATA"]) / "models" / f"{name}.onnx"
    run = check_against_reference(model, [frame], (shape[3], shape[2]))
    assert run.work_share <= most_work
    if name == "yolox_nano":
        assert run.ops.count("shuffle2d") == 1 and "binary" not in run.ops
        assert run.ops.count("resample2d") == 2 or ("resample2d" not in run.ops and "upsampled_conv2d" in run.ops)
