"""What the tests of the command share. CONVOY_PROGRAM names the program, and CONVOY_BACKEND the backend."""

import ast
import json
import os
import resource
import struct
import subprocess
import sys
import tempfile
import time
import unittest
from array import array
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tools" / "demo"))

PROGRAM = str(Path(os.environ.get("CONVOY_PROGRAM", "build/cpu/bin/convoy")).resolve())
BACKEND = os.environ.get("CONVOY_BACKEND", "cpu")
SKIPPED = 77
SECONDS_BEFORE_A_HANG = 300

Word = str | Path
Result = subprocess.CompletedProcess[bytes]


def is_sanitized() -> bool:
    return b"__asan_init" in Path(PROGRAM).read_bytes()


def write_npy(path: Path, shape: tuple[int, ...], values: Sequence[float]) -> Path:
    header = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).ljust(117) + "\n"
    path.write_bytes(b"\x93NUMPY\x01\x00" + struct.pack("<H", 118) + header.encode() + array("f", values).tobytes())
    return path


def read_npy(path: Path) -> tuple[tuple[int, ...], list[float]]:
    content = path.read_bytes()
    start = 10 + struct.unpack_from("<H", content, 8)[0]
    return ast.literal_eval(content[10:start].decode())["shape"], array("f", content[start:]).tolist()


def grey_header(width: int, height: int) -> bytes:
    return f"YUV4MPEG2 W{width} H{height} F10:1 Cmono\n".encode()


def grey_clip(levels: Sequence[int], width: int = 16, height: int = 8) -> bytes:
    """Y4M whose frames are each of one level."""
    return grey_header(width, height) + b"".join(b"FRAME\n" + bytes([level]) * (width * height) for level in levels)


def json_lines(content: bytes) -> list[dict[str, Any]]:
    return [json.loads(line.decode("utf-8")) for line in content.splitlines()]


def files_up_to(limit: int) -> Callable[[], None]:
    """As a `preexec_fn`, it makes a write past that size fail as on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))


class CommandTest(unittest.TestCase):
    """Each test runs in a folder of its own, which holds three small models and a clip.

    copy.cfg gives its 16x8 input back. whole.cfg always finds one box, twice as large as the frame. mean.cfg is a
    classifier whose classes are red, green and blue.
    """

    def setUp(self) -> None:
        temporary = tempfile.TemporaryDirectory(prefix="convoy-test-")
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name)
        identity = [0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1]
        self.write_model("copy", "[conv]\nfilters=3\nactivation=linear\n", identity)
        self.write_model("mean", "[conv]\nfilters=3\nactivation=linear\n[avgpool]\n[softmax]\n", identity)
        head = "[avgpool]\n[conv]\nfilters=6\nactivation=linear\n[yolo]\nanchors=32,16\nnum=1\nmask=0\nclasses=1\n"
        self.write_model("whole", head, [0, 0, 0, 0, 9, 9] + [0] * 18)
        self.write("clip.y4m", grey_clip([51, 102, 204]))

    def write(self, name: str, content: bytes) -> Path:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        return path

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def write_model(self, name: str, layers: str, weights: Sequence[float]) -> None:
        self.write(f"{name}.cfg", f"[net]\nwidth=16\nheight=8\nchannels=3\n{layers}".encode())
        self.write(f"{name}.weights", struct.pack("<3iq", 0, 2, 0, 0) + array("f", weights).tobytes())

    def call(self, *words: Word, environment: dict[str, str] | None = None, **options: Any) -> Result:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "input": b""}
        options = streams | {"timeout": SECONDS_BEFORE_A_HANG} | options
        env = os.environ | (environment or {})
        return subprocess.run([PROGRAM, *words], cwd=self.folder, env=env, **options)

    def convoy(self, *words: Word, **options: Any) -> bytes:
        """Its standard output, after a success."""
        result = self.call(*words, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def refused(self, status: int, cause: str, *words: Word, **options: Any) -> Result:
        result = self.call(*words, **options)
        self.assert_failure(result.returncode, result.stderr, status, cause)
        return result

    def assert_failure(self, returncode: int, stderr: bytes, status: int, cause: str) -> None:
        message = stderr.decode(errors="replace")
        self.assertRegex(message, r"\Aconvoy: [^\n]+\n\Z")
        self.assertIn(cause, message)
        self.assertEqual(returncode, status, message)

    def start(self, *words: Word, **options: Any) -> subprocess.Popen[bytes]:
        """In a process group of its own, as a shell starts it."""
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        process = self.enter(subprocess.Popen([PROGRAM, *words], cwd=self.folder, start_new_session=True, **pipes))
        self.addCleanup(process.kill)
        return process

    def enter(self, context: Any) -> Any:
        self.addCleanup(context.__exit__, None, None, None)
        return context.__enter__()

    def stand_in_ffmpeg(self, script: str) -> dict[str, str]:
        """The environment in which this shell script is ffmpeg."""
        path = self.write("ffmpeg", f"#!/bin/sh\n{script}\n".encode())
        path.chmod(0o755)
        return {"CONVOY_FFMPEG": str(path)}

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + SECONDS_BEFORE_A_HANG
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def levels(self, tensors: str) -> list[int]:
        """The first sample of each frame that copy.cfg wrote to that folder."""
        (frames, *_), values = read_npy(self.folder / tensors / "output0.npy")
        self.assertEqual(len(values), frames * 3 * 8 * 16)
        return [round(255 * value) for value in values[:: 3 * 8 * 16]]


def main(lacking: str | None = None) -> None:
    """Runs the tests, or reports them skipped when something is lacking."""
    probe = subprocess.run([PROGRAM, "info"], capture_output=True, text=True, check=False)
    if BACKEND != "cpu" and probe.returncode == 1:
        lacking = probe.stderr
    if lacking:
        print("Skipped:", lacking)
        sys.exit(SKIPPED)
    result = unittest.main(exit=False).result
    if not result.wasSuccessful() or not (result.testsRun or result.skipped):
        sys.exit(1)
    sys.exit(SKIPPED if len(result.skipped) >= result.testsRun else 0)
