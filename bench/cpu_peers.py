"""ONNX Runtime and OpenVINO in true float32, for cpu_video.py.

Run as `cpu_peers.py PEER MODEL FRAME.npy COUNT THREADS`, it prints the mean milliseconds for a frame.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import openvino as ov

# Runs the model on what the frame's array then holds. The outputs last until the next call.
Inference = Callable[[], list[np.ndarray]]

VERSIONS = f"ONNX Runtime {onnxruntime.__version__}, OpenVINO {ov.__version__.partition('-')[0]}"


def onnx_runtime(model: Path, frame: np.ndarray, threads: int) -> Inference:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs = {session.get_inputs()[0].name: frame}
    return lambda: session.run(None, inputs)


def openvino(model: Path, frame: np.ndarray, threads: int) -> Inference:
    core = ov.Core()
    network = core.read_model(model)
    network.reshape(list(frame.shape))
    # Left to itself it computes in bfloat16 where the processor has that.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(frame, share_inputs=True, share_outputs=True).to_tuple())


PEERS = {"ONNX Runtime": onnx_runtime, "OpenVINO": openvino}


def milliseconds(infer: Inference, count: int) -> float:
    for _ in range(1 + count // 10):
        infer()
    start = time.perf_counter()
    for _ in range(count):
        infer()
    return 1e3 * (time.perf_counter() - start) / count


if __name__ == "__main__":
    peer, model_path, frame_path, frames, thread_count = sys.argv[1:]
    print(milliseconds(PEERS[peer](Path(model_path), np.load(frame_path), int(thread_count)), int(frames)))
