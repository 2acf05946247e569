"""Memory and open files stay flat over a long clip, with every output on. Too slow for ctest: .ci/full runs it."""

import os
import re
from pathlib import Path

from harness import CommandTest, main

# isort: split
import demo

LOOP_FRAMES = 20


class LongClip(CommandTest):
    def test_memory_stays_flat(self) -> None:
        model, clip, *_ = demo.make_own_example(self.folder, LOOP_FRAMES)
        header, frames = Path(clip).read_bytes().split(b"\n", 1)
        (self.folder / "out").mkdir()
        os.symlink("/dev/null", self.folder / "out/output0.npy")
        outputs = ["--json", "lines", "--tensors", "out", "--render", "out.mp4", "--show-changes", "--stats", "stats"]
        process = self.start("run", model, "-", "--delta", "auto", *outputs)
        process.stdin.write(header + b"\n")

        def usage_after(loops: int) -> tuple[int, int]:
            for _ in range(loops):
                process.stdin.write(frames)
            peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
            return int(peak[1]), len(os.listdir(f"/proc/{process.pid}/fd"))

        early_kilobytes, early_files = usage_after(10)
        late_kilobytes, late_files = usage_after(140)
        process.stdin.close()
        self.assertEqual(process.wait(), 0, process.stderr.read())
        print(f"Peak memory: {early_kilobytes} kB after 200 frames, {late_kilobytes} kB after 3000")
        self.assertEqual(self.read("lines").count(b"\n"), 150 * LOOP_FRAMES)
        self.assertLess(late_kilobytes, early_kilobytes + 2048)
        self.assertEqual(late_files, early_files)


if __name__ == "__main__":
    main()
