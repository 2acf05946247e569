"""A model's CPU threads: how many there are, and that they survive a fork."""

import importlib.util
import os
import subprocess
import sys

import convoy
import numpy as np
import pytest

START = """
import multiprocessing, os, sys
from pathlib import Path
import numpy as np
import convoy

def sleeping_helpers():
    return [int(task.name) for task in Path("/proc/self/task").iterdir() if "(convoy) S" in (task / "stat").read_text()]

def new_threads(action):
    before = len(os.listdir("/proc/self/task"))
    action()
    return len(os.listdir("/proc/self/task")) - before

def load(**options):
    return convoy.Model("model.cfg", backend="cpu", **options)

def infer(model):
    return model.stream("off")(np.random.default_rng(0).random((1, 3, 96, 128), np.float32))

def in_forked_workers(function):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map_async(function, range(4)).get(100)
"""
needs_torch = pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="PyTorch is not installed")


@pytest.fixture
def run(tmp_path):
    """Runs a program in a new process, and gives what it prints."""
    layers = "[conv]\nfilters=16\nsize=3\npad=1\nactivation=leaky\n" * 2
    (tmp_path / "model.cfg").write_text(f"[net]\nwidth=128\nheight=96\nchannels=3\n{layers}")
    weights = np.random.default_rng(0).normal(0, 0.1, 2 * 16 + 16 * 9 * (3 + 16)).astype(np.float32)
    (tmp_path / "model.weights").write_bytes(np.array([0, 2, 0, 0, 0], np.int32).tobytes() + weights.tobytes())
    usual = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "CONVOY_THREADS"))}

    def run_program(program, first="", **environment):
        command = [sys.executable, "-B", "-c", first + START + program]
        result = subprocess.run(command, cwd=tmp_path, env=usual | environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run_program


def test_a_model_takes_the_threads_that_it_is_given(run):
    program = "for count in 1, 3: print(new_threads(lambda: infer(load(threads=count))))"
    assert run(program, CONVOY_THREADS="6").split() == ["0", "2"]
    assert run("print(new_threads(lambda: infer(load())))", CONVOY_THREADS="6") == "5"


@pytest.mark.parametrize("threads", [0, -1, 1025, 2**70, 1.5, "2"])
def test_a_wrong_count_is_refused(threads):
    with pytest.raises(convoy.InvalidArgumentError, match="threads is a whole number from 1 to 1024"):
        convoy.Model("model.cfg", backend="cpu", threads=threads)


@pytest.mark.parametrize(
    "other_library",
    [
        "import os; os.environ['OMP_NUM_THREADS'] = '1'",
        "import ctypes; ctypes.CDLL('libgomp.so.1').omp_set_num_threads(1)",
        "import os; os.environ['OMP_PROC_BIND'] = 'true'",
        pytest.param("import torch; torch.set_num_threads(1)", marks=needs_torch),
    ],
)
def test_another_library_leaves_the_threads_alone(run, other_library):
    program = """
import time
started = new_threads(lambda: infer(load()))
while len(sleeping_helpers()) < started:
    time.sleep(0.01)
print([sorted(os.sched_getaffinity(helper)) for helper in sleeping_helpers()])
"""
    usual = run(program)
    if usual == "[]":
        pytest.skip("there is one CPU")
    assert run(program, other_library) == usual


def test_forked_workers_run_models_from_before_and_after_the_fork(run):
    run("""
model = load(threads=2)
expected = infer(model)
def work(index):
    return infer(model if index % 2 else load(threads=2))
assert all(np.array_equal(found, expected) for found in in_forked_workers(work))
assert np.array_equal(infer(model), expected)
""")


def test_a_forked_child_exits(run):
    run("""
import signal
model = load(threads=2)
infer(model)
if (child := os.fork()) == 0:
    signal.alarm(100)
    infer(model)
    sys.exit(0)
assert os.waitpid(child, 0)[1] == 0
""")


@needs_torch
def test_operators_share_the_threads_of_pytorch_until_a_fork(run):
    run("""
import torch, convoy.torch
image, kernel = torch.ones(1, 8, 50, 50), torch.ones(1, 9, 48, 48)
torch.set_num_threads(2)
torch.ones(1 << 20).sin()
def work(_):
    return convoy.torch.involution2d(image, kernel, kernel_size=3).numpy()
assert new_threads(lambda: work(0)) == 0
assert all((found == 9).all() for found in in_forked_workers(work))
""")


@needs_torch
def test_a_model_beside_pytorch_keeps_its_threads_and_survives_a_fork(run):
    run("""
import torch
model = load(threads=2)
torch.set_num_threads(1)
assert new_threads(lambda: infer(model)) == 1
torch.set_num_threads(2)
expected = infer(model)
def work(_):
    return infer(model)
assert all(np.array_equal(found, expected) for found in in_forked_workers(work))
""")
