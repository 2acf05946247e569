#!/usr/bin/env python3
"""Times `convoy run` with its default threads against one thread, on an idle machine and beside busy processes."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from programs import built

LIMIT = 8  # A run is stopped when it has taken this many times as long as one thread.


@contextlib.contextmanager
def busy_processes(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def seconds(command: list[str], limit: float) -> float:
    """Infinite for a run that was stopped."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    start = time.perf_counter()
    try:
        # With a pipe to wait on, the end is seen at once.
        subprocess.run(command, env=environment, stdout=subprocess.PIPE, timeout=limit, check=True)
    except subprocess.TimeoutExpired:
        return float("inf")
    return time.perf_counter() - start


def median_times(commands: list[list[str]], rounds: int) -> list[float]:
    """The contenders take turns. The first is one thread."""
    times = []
    for _ in range(rounds):
        alone = seconds(commands[0], 600)
        times.append([alone] + [seconds(command, LIMIT * alone) for command in commands[1:]])
    return [statistics.median(column) for column in zip(*times)]


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("clip")
    parser.add_argument("--convoy", default=str(built("convoy")))
    parser.add_argument("--other", help="another build of the command, to run with its default threads")
    parser.add_argument("--size", help="the network's input size")
    parser.add_argument("--delta", nargs="+", default=["off", "auto"])
    parser.add_argument("--frames", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--busy", type=int, nargs="+", default=[0, 1, 3 * cores], help="counts of busy processes")
    options = parser.parse_args()

    print(f"| Busy processes | Rule | One thread | Default |{' Other build |' * bool(options.other)}")
    print("|---" * (5 if options.other else 4) + "|")
    with tempfile.TemporaryDirectory() as folder:
        clip = Path(folder, "clip.y4m")  # Decoded beforehand, so that the decoder is no load.
        decode = ["ffmpeg", "-v", "error", "-i", options.clip, "-frames:v", str(options.frames), "-pix_fmt", "yuv420p"]
        subprocess.run([*decode, str(clip)], check=True)
        for busy in options.busy:
            for delta in options.delta:
                run = ["run", options.model, str(clip), "--backend", "cpu", "--delta", delta, "-q", "--json", "-"]
                run += ["--size", options.size] if options.size else []
                commands = [[options.convoy, *run, "--threads", "1"], [options.convoy, *run]]
                commands += [[options.other, *run]] if options.other else []
                with busy_processes(busy):
                    alone, *others = median_times(commands, options.rounds)
                cells = [f"{t:.2f} s, {t / alone:.2f}x" if t < float("inf") else f"over {LIMIT}x" for t in others]
                print(f"| {busy} | {delta} | {alone:.2f} s | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
