"""Memory grows no faster than the work, and what is too large is refused under a cap on memory."""

import os
import resource
import sys
import unittest

from harness import CommandTest, grey_clip, is_sanitized, json_lines, main

LAYERS = "[conv]\nfilters=8\nsize=3\npad=1\nactivation=relu\n" * 3 + "[avgpool]\n[softmax]\n"
WEIGHTS = [0.01] * (3 * 8 + 8 * 9 * (3 + 8 + 8))


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


@unittest.skipIf(is_sanitized(), "a sanitizer has memory of its own")
class Scale(CommandTest):
    def setUp(self):
        super().setUp()
        self.write_model("small", LAYERS, WEIGHTS)

    def peak_kilobytes(self, width, height, streams):
        self.write("large.y4m", grey_clip([10, 10, 90], width, height))
        flags = ["--size", f"{width}x{height}", "--delta", "lossless", "--streams", str(streams), "--json", "lines"]
        process = self.start("run", "small.cfg", *["large.y4m"] * streams, *flags)
        _, status, usage = os.wait4(process.pid, 0)
        self.assertEqual(status, 0, process.stderr.read())
        self.assertEqual(len(json_lines(self.read("lines"))), 3 * streams)
        print(f"{streams} of {width}x{height}: {usage.ru_maxrss} kB", file=sys.stderr)
        return usage.ru_maxrss

    def test_a_4k_frame(self):
        self.assertLess(self.peak_kilobytes(3840, 2160, 1), 4 * self.peak_kilobytes(1920, 1080, 1))

    def test_64_streams(self):
        self.assertLess(self.peak_kilobytes(320, 240, 64), 4 * self.peak_kilobytes(320, 240, 16))

    def test_past_the_limits(self):
        capped = {"preexec_fn": cap_memory, "environment": {"OMP_NUM_THREADS": "2"}}
        run = ["run", "small.cfg", "clip.y4m"]
        self.refused(2, "--size", *run, "--size", "32769x8", **capped)
        self.refused(1, "2147483648 values", *run, "--size", "32768x32768", **capped)
        self.refused(1, "allocate", *run, "--size", "8192x8192", **capped)
        self.write("vast.y4m", b"YUV4MPEG2 W2000000000 H2000000000 F10:1 Cmono\nFRAME\n")
        self.refused(1, "vast.y4m", "run", "small.cfg", "vast.y4m", **capped)


if __name__ == "__main__":
    main()
