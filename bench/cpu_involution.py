#!/usr/bin/env python3
"""Times RedNet-101's involutions on the CPU, in float32 at batch 8: Convoy, unfold and torch.compile.

Needs PyTorch, and a C++ compiler for torch.compile. The contenders take turns, and each one's quickest round counts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cpu_arguments
import involution_peers
import torch

BATCH = 8
Involution = Callable[[torch.Tensor, torch.Tensor, int], torch.Tensor]


def time_convoy(program: Path, threads: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "rows.json")
        command = [str(program.resolve()), "--backend", "cpu", "--json", str(report), "rednet/f32/forward"]
        environment = {**os.environ, "CONVOY_THREADS": str(threads)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stderr.strip() or f"convoy-bench ended with status {done.returncode}")
        rows = json.loads(report.read_text("utf-8"))["rows"]
    return {f"Convoy {row['name'].rpartition('/')[2].upper()}": row["microseconds"] / 1e3 for row in rows}


def time_peer(involution: Involution) -> float:
    total = 0.0
    for layer in involution_peers.REDNET101:
        image, kernel = map(torch.randn, layer.shapes(BATCH))
        expected = involution_peers.by_shifts(image[:1], kernel[:1], layer.stride)
        torch.testing.assert_close(involution(image, kernel, layer.stride)[:1], expected, rtol=1e-4, atol=1e-4)
        samples = []
        for _ in range(3):
            start = time.perf_counter()
            involution(image, kernel, layer.stride)
            samples.append(time.perf_counter() - start)
        total += 1e3 * layer.repeats * min(samples)
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    arguments = cpu_arguments.parse(parser)

    torch.set_num_threads(arguments.threads)
    peers: dict[str, Involution] = {
        "unfold": involution_peers.by_unfolding,
        "torch.compile": torch.compile(involution_peers.by_shifts, dynamic=False),
    }
    rounds = [
        {name: time_peer(peer) for name, peer in peers.items()} | time_convoy(arguments.bench, arguments.threads)
        for _ in range(arguments.rounds)
    ]
    times = {name: min(one[name] for one in rounds) for name in rounds[0]}
    print(f"RedNet-101's 33 involutions, batch {BATCH}, {arguments.threads} threads, PyTorch {torch.__version__}")
    print(f"{'':16}{'ms':>10}{'speed-up over the faster peer':>32}")
    for name, milliseconds in times.items():
        print(f"{name:16}{milliseconds:10.1f}{min(times[peer] for peer in peers) / milliseconds:32.2f}")


if __name__ == "__main__":
    main()
