#!/usr/bin/env python3
"""Times a float32 deformable convolution of 1x64x128x128 on the CPU: Convoy, torchvision and ONNX Runtime.

Needs `pip install torch torchvision onnx onnxruntime`. The contenders take turns, and each one's quickest round counts.
convoy-bench checks Convoy's results, and the two peers are checked against each other.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cpu_arguments
import onnx
import onnxruntime
import torch
from torchvision.ops import deform_conv2d

CHANNELS, SIZE = 64, 128
SHAPE = f"1x{CHANNELS}x{SIZE}"
PAUSE = 0.3  # Seconds for one contender's threads to stop spinning before the next starts.

Operands = dict[str, torch.Tensor]


def make_operands() -> Operands:
    torch.manual_seed(0)
    return {
        "image": torch.randn(1, CHANNELS, SIZE, SIZE),
        "weight": torch.randn(CHANNELS, CHANNELS, 3, 3) / 24,
        "offset": 2 * torch.randn(1, 18, SIZE, SIZE),
        "mask": torch.rand(1, 9, SIZE, SIZE),
    }


def run_torchvision(operands: Operands) -> torch.Tensor:
    return deform_conv2d(operands["image"], operands["offset"], operands["weight"], padding=1, mask=operands["mask"])


def train_torchvision(operands: Operands) -> None:
    leaves = {name: tensor.detach().requires_grad_() for name, tensor in operands.items()}
    run_torchvision(leaves).backward(operands["image"])


def onnx_runner(operands: Operands, threads: int) -> Callable[[], torch.Tensor]:
    feeds = {name: tensor.numpy() for name, tensor in operands.items() if name != "weight"}
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("DeformConv", ["image", "weight", "offset", "", "mask"], ["output"], pads=[1] * 4)],
        "deform",
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, fed.shape) for name, fed in feeds.items()],
        [onnx.helper.make_tensor_value_info("output", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(operands["weight"].numpy(), "weight")],
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda: torch.from_numpy(session.run(None, feeds)[0])


def milliseconds(step: Callable[[], object], repeats: int) -> float:
    time.sleep(PAUSE)
    samples = []
    for _ in range(repeats):
        start = time.perf_counter()
        step()
        samples.append(1e3 * (time.perf_counter() - start))
    return statistics.median(samples)


def time_convoy(program: Path, threads: int, direction: str) -> dict[str, float]:
    """Milliseconds in each layout."""
    time.sleep(PAUSE)
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "rows.json"
        options = ["--backend", "cpu", "--ms", "200", "--json", str(report), f"deform/f32/{direction}/{SHAPE}/"]
        environment = {**os.environ, "CONVOY_THREADS": str(threads)}
        done = subprocess.run(
            [program.resolve(), *options], env=environment, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            sys.exit(done.stdout + done.stderr)
        rows = json.loads(report.read_text("utf-8"))["rows"]
    return {f"Convoy {row['name'].rpartition('/')[2].upper()}": row["microseconds"] / 1e3 for row in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backward", action="store_true", help="time the forward and backward passes together")
    arguments = cpu_arguments.parse(parser)

    torch.set_num_threads(arguments.threads)
    operands = make_operands()
    peers: dict[str, tuple[Callable[[], object], int]] = {"torchvision": (lambda: train_torchvision(operands), 3)}
    if not arguments.backward:
        run_onnx = onnx_runner(operands, arguments.threads)
        torch.testing.assert_close(run_onnx(), run_torchvision(operands), atol=1e-3, rtol=0)
        image, weight = (operands[name].contiguous(memory_format=torch.channels_last) for name in ("image", "weight"))
        peers = {
            "torchvision": (lambda: run_torchvision(operands), 3),
            f"ONNX Runtime {onnxruntime.__version__}": (run_onnx, 9),
            "plain oneDNN convolution": (lambda: torch.mkldnn_convolution(image, weight, None, [1], [1], [1], 1), 21),
        }

    best: dict[str, float] = {}
    for _ in range(arguments.rounds):
        times = {name: milliseconds(*peer) for name, peer in peers.items()}
        times |= time_convoy(arguments.bench, arguments.threads, "both" if arguments.backward else "forward")
        best = {name: min(taken, best.get(name, taken)) for name, taken in times.items()}
    print(f"PyTorch {torch.__version__}, threads: {arguments.threads}")
    print(f"{'':28}{'ms':>8}{'speed-up over torchvision':>28}")
    for name, taken in best.items():
        print(f"{name:28}{taken:8.1f}{best['torchvision'] / taken:28.1f}")


if __name__ == "__main__":
    main()
