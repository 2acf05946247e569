"""--fps: which frames are taken, and what the commands make of them."""

import json
import os
import shutil
import subprocess
import unittest
from typing import Any

from harness import CommandTest, Word, grey_clip, json_lines, main, write_npy

FFMPEG = shutil.which(os.environ.get("CONVOY_FFMPEG") or "ffmpeg")


class Fps(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("ten.y4m", grey_clip(range(0, 200, 10)))  # Two seconds.

    def numbers(self, *words: Word, stream: int = 0, **options: Any) -> list[int]:
        lines = json_lines(self.convoy("run", "whole.cfg", *words, "--json", "-", **options))
        return [line["frame"] for line in lines if line["stream"] == stream]

    def test_frames_keep_their_numbers_and_their_content(self) -> None:
        self.assertEqual(self.numbers("ten.y4m", "--fps", "2"), [0, 5, 10, 15])
        self.assertEqual(self.numbers("-", "--fps", "2", input=self.read("ten.y4m")), [0, 5, 10, 15])
        self.assertEqual(self.numbers("ten.y4m", "--fps", "10"), list(range(20)))
        self.assertEqual(self.numbers("ten.y4m", "--fps", "5", "--frames", "3"), [0, 2, 4])
        for rule in ["off", "lossless"]:
            self.convoy("run", "copy.cfg", "ten.y4m", "--fps", "2", "--delta", rule, "--tensors", rule)
            self.assertEqual(self.levels(rule), [0, 50, 100, 150])

    def test_each_input_goes_by_its_own_rate(self) -> None:
        self.write("twenty.y4m", self.read("ten.y4m").replace(b"F10:1", b"F20:1"))
        self.assertEqual(self.numbers("ten.y4m", "twenty.y4m", "--fps", "2"), [0, 5, 10, 15])
        self.assertEqual(self.numbers("ten.y4m", "twenty.y4m", "--fps", "2", stream=1), [0, 10])

    def test_an_input_without_timestamps_says_what_it_counts_as(self) -> None:
        write_npy(self.folder / "frames.npy", (11, 3, 8, 16), [0] * 11 * 384)
        result = self.call("run", "whole.cfg", "frames.npy", "--fps", "5", "--json", "-")
        self.assertEqual([line["frame"] for line in json_lines(result.stdout)], [0, 5, 10])
        self.assertIn(b"counts it as 25 frames a second", result.stderr)

    def test_a_render_lasts_as_long_as_its_source(self) -> None:
        self.convoy("run", "copy.cfg", "ten.y4m", "--fps", "2", "--render", "out.y4m")
        self.assertIn(b" F2000:1000 ", self.read("out.y4m"))
        self.assertEqual(self.read("out.y4m").count(b"FRAME\n"), 4)

    def test_bench_and_tune_see_only_the_frames_taken(self) -> None:
        bench = ["bench", "copy.cfg", "ten.y4m", "--stats", "-"]
        self.assertEqual(json.loads(self.convoy(*bench, "--fps", "2"))["frames"], 4)
        self.assertEqual(json.loads(self.convoy(*bench, "--fps", "0.1", "--frames", "3"))["frames"], 3)
        self.refused(1, "gives 4 frames", "tune", "copy.cfg", "ten.y4m", "--fps", "2", "-o", "profile.json")

    def test_wrong_calls(self) -> None:
        for rate in ["0", "-1", "nan", "2,5", "1001"]:
            self.refused(2, "--fps takes a number", "run", "copy.cfg", "ten.y4m", "--fps", rate)
        self.refused(2, "--fps needs an INPUT", "bench", "copy.cfg", "--fps", "5")

    @unittest.skipUnless(FFMPEG, "needs ffmpeg")
    def test_a_variable_rate_goes_by_the_timestamps(self) -> None:
        # Ten frames a second, and after ten hours' pause four a second.
        times = "settb=1/1000,setpts='if(lt(N,10),N*100,36000000+(N-10)*250)'"
        encode = ["-vf", times, "-enc_time_base", "1/1000", "-c:v", "ffv1", "varying.mkv"]
        subprocess.run([FFMPEG, "-v", "error", "-nostdin", "-i", "ten.y4m", *encode], cwd=self.folder, check=True)
        wanted = [0, 5, 10, 12, 14, 16, 18]
        self.assertEqual(self.numbers("varying.mkv", "--fps", "2"), wanted)
        self.convoy("run", "copy.cfg", "varying.mkv", "--tensors", "all")
        self.convoy("run", "copy.cfg", "varying.mkv", "--fps", "2", "--tensors", "some")
        self.assertEqual(self.levels("some"), [self.levels("all")[frame] for frame in wanted])

    def test_timestamps_that_stall_or_go_back_give_way_to_the_stated_rate(self) -> None:
        origin = "[Parsed_showinfo_0 @ 0x1] [info]"
        mock = self.stand_in_ffmpeg(
            f"""echo '[info]   Stream #0:0: Video: h264, 1x1, 10 fps' >&2
            echo '{origin} config in time_base: 1/10, frame_rate: 10/1' >&2
            for pts in 50 51 51 51 0 1 NOPTS NOPTS 4 9; do
                echo "{origin} n:   0 pts: $pts pts_time:0" >&2
                printf 'P6\\n1 1\\n255\\nrgb'
            done"""
        )
        self.write("input.any", b"x")
        self.assertEqual(self.numbers("input.any", "--fps", "5", environment=mock), [0, 2, 4, 6, 8, 9])


if __name__ == "__main__":
    main()
