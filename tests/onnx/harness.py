"""Runs ONNX models in Convoy, through the program that CONVOY_RUN_ONNX names, and in ONNX Runtime."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = str(Path(os.environ.get("CONVOY_RUN_ONNX", ROOT / "build/cpu/bin/convoy-run-onnx")).resolve())
COMMAND = str(Path(os.environ.get("CONVOY_PROGRAM", ROOT / "build/cpu/bin/convoy")).resolve())
SKIPPED = 77
SECONDS_BEFORE_A_HANG = 600

Model = Path | onnx.ModelProto


class Refused(Exception):
    pass


@dataclass
class Run:
    dense: list[np.ndarray]
    sparse: list[np.ndarray]  # After a frame that differed in each input's first value.
    work_share: float
    ops: list[str]


def model_of(graph: str, opset: int = 18) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> test {graph}')


def convoy(*words: str | Path, status: int = 0) -> str:
    """The command's output, or its message if it is to fail."""
    result = subprocess.run([COMMAND, *words], capture_output=True, text=True, timeout=SECONDS_BEFORE_A_HANG)
    assert result.returncode == status, result.stderr
    return result.stderr if status else result.stdout


def run_convoy(
    model: Model, inputs: Sequence[np.ndarray], size: tuple[int, int] | None = None, precision: str = "f32"
) -> Run:
    with tempfile.TemporaryDirectory(prefix="convoy-test-") as name:
        folder = Path(name)
        if not isinstance(model, Path):
            onnx.save(model, folder / "model.onnx")
            model = folder / "model.onnx"
        for index, values in enumerate(inputs):
            np.save(folder / f"input{index}.npy", np.asarray(values).astype(np.float32).ravel())
        words = [PROGRAM, str(model), name, *map(str, size or ()), precision]
        result = subprocess.run(words, capture_output=True, text=True, timeout=SECONDS_BEFORE_A_HANG)
        if result.returncode == SKIPPED:
            pytest.skip(result.stderr)
        if result.returncode == 1:
            raise Refused(result.stderr.replace(name, "").strip())
        assert result.returncode == 0, f"status {result.returncode}: {result.stderr}"
        share, ops, *shapes = result.stdout.splitlines()
        dense, sparse = (
            [np.load(folder / f"{kind}{index}.npy").reshape(json.loads(shape)) for index, shape in enumerate(shapes)]
            for kind in ("dense", "sparse")
        )
        return Run(dense, sparse, float(share), ops.split())


def run_reference(model: Model, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model if isinstance(model, Path) else model.SerializeToString(), options)
    return session.run(None, {port.name: values for port, values in zip(session.get_inputs(), inputs, strict=True)})


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference, as a share of the largest expected value."""
    assert actual.shape == expected.shape
    return float(np.abs(actual - expected.astype(np.float64)).max() / max(np.abs(expected).max(), 1e-30))


def check_against_reference(model: Model, inputs: Sequence[np.ndarray], size: tuple[int, int] | None = None) -> Run:
    run = run_convoy(model, inputs, size)
    expected = run_reference(model, inputs)
    errors = [
        relative_error(*pair) for outputs in (run.dense, run.sparse) for pair in zip(outputs, expected, strict=True)
    ]
    print(f"relative error {np.max(errors):.1e}, {len(run.ops)} layers, sparse work {run.work_share:.3f}")
    assert np.max(errors) < 1e-4
    return run
