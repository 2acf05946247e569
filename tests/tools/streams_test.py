"""Several inputs at once: files, pipes that stall, and bad ones. Cameras that drop are in ffmpeg_test.py."""

import functools
import json
import os
import random
import resource
import signal
import time
import unittest
from typing import BinaryIO

from harness import BACKEND, CommandTest, grey_clip, grey_header, is_sanitized, json_lines, main, write_npy

HEADER = len(grey_header(16, 8))


def noise_clip(seed: int, frames: int) -> bytes:
    """A still picture of noise, in which a few pixels change from frame to frame."""
    values = random.Random(seed)
    samples = bytearray(values.randbytes(16 * 8))
    clip = grey_header(16, 8)
    for _ in range(frames):
        for _ in range(3):
            samples[values.randrange(len(samples))] = values.randrange(256)
        clip += b"FRAME\n" + samples
    return clip


class Streams(CommandTest):
    def frames_of(self, stream: int) -> list[int]:
        whole_lines = self.read("lines").rpartition(b"\n")[0]
        return [line["frame"] for line in json_lines(whole_lines) if line["stream"] == stream]

    def pipe(self, name: str) -> BinaryIO:
        os.mkfifo(self.folder / name)
        return self.enter(open(self.folder / name, "r+b", buffering=0))

    def setUp(self) -> None:
        super().setUp()
        self.write("lines", b"")

    def test_each_file_gets_what_it_would_get_alone(self) -> None:
        values = random.Random(1)
        layer = "[conv]\nfilters=3\nsize=3\npad=1\nactivation=leaky\n"
        self.write_model("deep", 3 * layer, [values.gauss(0, 0.4) for _ in range(3 * (3 + 81))])
        clips = [self.write(f"{seed}.y4m", noise_clip(seed, frames)) for seed, frames in enumerate([9, 2, 14, 1, 6])]
        for rule in (["--delta", "off"], ["--level", "20", "--layer-threshold", "0.2"]):
            words = ["run", "deep.cfg", "--exact", *rule]
            self.convoy(*words, *clips, "--tensors", "all")
            self.convoy(*words, *clips, "--tensors", "pairs", "--streams", "2", "--stats", "stats")
            self.assertEqual(json.loads(self.read("stats"))["streams"], 2)
            for index, clip in enumerate(clips):
                self.convoy(*words, clip, "--tensors", "alone")
                for folder in ("all", "pairs"):
                    self.assertTrue(self.read(f"{folder}/stream{index}/output0.npy") == self.read("alone/output0.npy"))

    def test_files_advance_in_step_and_take_turns_in_order(self) -> None:
        clips = [self.write(f"{index}.y4m", grey_clip([9] * count)) for index, count in enumerate([3, 1, 2, 1])]
        lines = json_lines(self.convoy("run", "whole.cfg", *clips, "--streams", "2", "--json", "-"))
        order = [(line["stream"], line["frame"]) for line in lines]
        self.assertEqual(order, [(0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (2, 1), (3, 0)])
        self.assertEqual([len(line["detections"]) for line in lines], [1] * 7)

    def test_files_that_wait_are_not_open(self) -> None:
        write_npy(self.folder / "clip.npy", (2, 3, 8, 16), [0.2] * 768)
        self.write("bad.y4m", b"no clip")
        words = ["run", "copy.cfg", *60 * ["clip.y4m", "clip.npy"], "bad.y4m", "--tensors", "out"]
        few = 32 if BACKEND == "cpu" else 110  # A GPU's driver holds dozens.
        for streams, limits in (("2", (few, few)), ("120", (few, 1024))):
            limit = functools.partial(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
            self.refused(1, "stream 120: bad.y4m", *words, "--streams", streams, preexec_fn=limit)
            self.assertEqual([self.levels(f"out/stream{n}") for n in range(120)], 60 * [[51, 102, 204], [51, 51]])

    @unittest.skipUnless(BACKEND == "cpu", "a GPU refuses the memory itself")
    @unittest.skipIf(is_sanitized(), "a sanitizer has memory of its own")
    def test_no_more_run_at_once_than_fit_in_memory(self) -> None:
        limited = {
            "preexec_fn": functools.partial(resource.setrlimit, resource.RLIMIT_DATA, (1 << 30, 1 << 30)),
            "environment": {"OMP_NUM_THREADS": "2"},
        }
        flags = ["--size", "1024x1024", "--delta", "lossless"]
        words = ["run", "mean.cfg", *24 * ["clip.y4m"], *flags, "--stats", "stats"]
        self.convoy(*words, **limited)
        stats = json.loads(self.read("stats"))
        self.assertEqual(stats["frames"], 24 * 3)
        self.assertIn(stats["streams"], range(2, 12))
        self.refused(1, "24 sparse streams would take", *words, "--streams", "24", **limited)
        self.refused(1, "the memory is 1.0 GiB", "bench", "mean.cfg", *flags, "--streams", "24", **limited)

    def test_a_stalled_pipe_holds_up_nobody_and_joins_later(self) -> None:
        late, slow = self.pipe("late.y4m"), self.pipe("slow.y4m")
        slow.write(grey_clip([10, 20])[:-5])
        words = [
            "late.y4m",
            "slow.y4m",
            "clip.y4m",
            "--level",
            "3",
            "--no-back-off",
            "--json",
            "lines",
            "--tensors",
            "out",
        ]
        process = self.start("run", "copy.cfg", *words)
        self.wait_until(lambda: (self.frames_of(1), self.frames_of(2)) == ([0], [0, 1, 2]))
        late.write(grey_clip([70, 72, 90]))
        self.wait_until(lambda: self.frames_of(0) == [0, 1, 2])
        late.close()
        slow.write(bytes([20] * 5))
        slow.close()
        self.assertEqual(process.wait(), 0, process.stderr.read())
        self.assertEqual([self.levels(f"out/stream{n}") for n in range(3)], [[70, 70, 90], [10, 20], [51, 102, 204]])

    def test_bad_inputs_lose_nothing_of_the_others(self) -> None:
        self.write("cut.y4m", grey_clip([5, 6])[:-9])
        write_npy(self.folder / "small.npy", (1, 3, 1, 1), [0] * 3)
        inputs = ["absent.y4m", "cut.y4m", "clip.y4m", "small.npy", "-"]
        result = self.call("run", "copy.cfg", *inputs, "--size", "16x8", "--tensors", "out", "--stats", "stats")
        self.assertEqual(result.returncode, 1)
        causes = [
            "0: cannot open absent",
            "1: cut.y4m: the clip is cut",
            "3: small.npy: its shape",
            "4: standard input",
        ]
        for line, cause in zip(sorted(result.stderr.decode().splitlines()), causes, strict=True):
            self.assertIn("convoy: stream " + cause, line)
        self.assertEqual(sorted(os.listdir(self.folder / "out")), ["stream1", "stream2"])
        self.assertEqual((self.levels("out/stream1"), self.levels("out/stream2")), ([5], [51, 102, 204]))
        self.assertEqual(json.loads(self.read("stats"))["frames"], 4)

    def test_ctrl_c_amid_frames_leaves_each_streams_outputs_whole_and_equally_long(self) -> None:
        self.pipe("silent.y4m")
        self.write("long.y4m", grey_header(16, 8) + grey_clip([8, 9])[HEADER:] * 100_000)
        outputs = ["--json", "lines", "--tensors", "out", "--render", "out.y4m", "--stats", "stats"]
        process = self.start("run", "copy.cfg", "long.y4m", "long.y4m", "silent.y4m", *outputs)
        self.wait_until(lambda: len(self.read("lines")) > 2000)
        os.killpg(process.pid, signal.SIGINT)
        self.assert_failure(process.wait(), process.stderr.read(), 1, "interrupted")
        count = len(self.frames_of(0))
        self.assertEqual(json.loads(self.read("stats"))["frames"], 2 * count)
        for stream in (0, 1):
            self.assertEqual(self.levels(f"out/stream{stream}"), ([8, 9] * count)[:count])
            frames = self.read(f"out-{stream}.y4m").split(b"FRAME\n")[1:]
            self.assertEqual([len(frame) for frame in frames], [384] * count)

    def test_a_failed_output_ends_the_run_though_an_input_is_silent(self) -> None:
        self.pipe("silent.y4m")
        self.refused(1, "No space left", "run", "copy.cfg", "silent.y4m", "clip.y4m", "--json", "/dev/full")

    def test_latest_skips_frames_of_a_live_input_only(self) -> None:
        # Nobody reads the results until the whole clip is sent, so the network falls behind.
        results = self.pipe("results")
        os.set_blocking(results.fileno(), False)
        while results.write(b"\n" * 4096):
            pass
        count = 3000
        words = ["-", "clip.y4m", "--latest", "--json", "results", "--tensors", "out"]
        process = self.start("run", "copy.cfg", *words)
        process.stdin.write(grey_clip([frame % 251 for frame in range(count)]))
        process.stdin.close()
        written = b""
        while process.poll() is None:
            written += results.read(1 << 20) or b""
            time.sleep(0.01)
        self.write("lines", (written + (results.read(1 << 20) or b"")).lstrip())
        self.assertEqual(process.returncode, 0, process.stderr.read())
        frames = self.frames_of(0)
        self.assertLess(len(frames), count / 2)
        self.assertEqual((frames[-1], self.levels("out/stream0")), (count - 1, [frame % 251 for frame in frames]))
        self.assertEqual(self.frames_of(1), [0, 1, 2])


if __name__ == "__main__":
    main()
