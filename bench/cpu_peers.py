"""ONNX Runtime and OpenVINO in true float32, for zoo.py."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

# Runs the model on its frame. The outputs last until the next call.
Inference = Callable[[], list[np.ndarray]]


def open_session(model: Path, threads: int, profile: Path | None = None) -> onnxruntime.InferenceSession:
    """With a `profile` to write, it keeps the nodes as the file has them."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, str(profile)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def onnx_runtime(session: onnxruntime.InferenceSession, frame: np.ndarray) -> Inference:
    inputs = {session.get_inputs()[0].name: frame}
    return lambda: session.run(None, inputs)


def openvino(model: Path, frame: np.ndarray, threads: int) -> Inference:
    import openvino as ov

    core = ov.Core()
    network = core.read_model(model)
    network.reshape(list(frame.shape))
    # Left to itself it computes in bfloat16 where the processor has that.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(frame, share_inputs=True, share_outputs=True).to_tuple())


def convolutions(model: Path, frame: np.ndarray, threads: int, folder: Path) -> list[list[list[int]]]:
    """The shapes of the input, the weight and the output of each of the file's convolutions."""
    session = open_session(model, threads, folder / "profile")
    onnx_runtime(session, frame)()
    events: list[dict[str, Any]] = json.loads(Path(session.end_profiling()).read_text("utf-8"))
    nodes = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    operands = [node["input_type_shape"][:2] + node["output_type_shape"] for node in nodes if node["op_name"] == "Conv"]
    return [[shape for operand in three for shape in operand.values()] for three in operands]


def milliseconds(step: Callable[[], object], count: int) -> float:
    """The mean, after one call that is not timed."""
    step()
    start = time.perf_counter()
    for _ in range(count):
        step()
    return 1e3 * (time.perf_counter() - start) / count
