"""convoy tune, profiles and --keep, on the demo's detector and clip."""

import json
import re
import shutil

from harness import BACKEND, CommandTest, grey_clip, main

# isort: split
import demo


class Tuning(CommandTest):
    FRAMES = 24

    def setUp(self) -> None:
        super().setUp()
        self.example = demo.make_own_example(self.folder, self.FRAMES)[:2]
        self.tune = ["tune", *self.example, "--effort", "0.02"]

    def test_a_profile_serves_run_bench_and_compare_of_its_own_model(self) -> None:
        report = self.convoy(*self.tune, "--keep", "0.98", "-o", "profile.json").decode()
        self.assertRegex(report, r"held out +8 +[\d.]+% +[\d.]+% +agreement 1.000 over \d+ confident boxes")
        profile = json.loads(self.read("profile.json"))
        self.assertEqual((profile["version"], profile["keep"]), (2, "0.98"))
        self.assertEqual(json.loads(self.convoy(*self.tune, "--keep", "98%", "-o", "-")), profile)

        flags = ["--delta", "profile.json", "--no-back-off"]
        stats = json.loads(self.convoy("bench", *self.example, *flags, "--stats", "-"))
        self.assertEqual(stats["change_rule"]["level"], profile["level"])
        self.assertLess(stats["work_share"], 0.5)
        self.assertAlmostEqual(stats["time_share"], stats["ms_per_frame"] / stats["against_dense"]["ms_per_frame"])
        self.assertGreater(min(stats["loading_ms_per_run"], stats["against_dense"]["loading_ms_per_run"]), 0)
        self.assertGreaterEqual(stats["against_dense"]["value"], 0.98)
        self.assertLessEqual(set(profile["layers"]), {layer["name"] for layer in stats["layers"]})
        self.assertEqual(stats["audits"]["keep"], 0.98)
        run = ["run", *self.example, *flags, "--stats", "-"]
        self.assertEqual(json.loads(self.convoy(*run, "--keep", "0.9"))["audits"]["keep"], 0.9)
        self.assertNotIn("audits", json.loads(self.convoy(*run, "--no-audits")))
        compare = ["compare", *self.example, "--backends", f"cpu,{BACKEND}", "--exact", "--frames", "3", *flags]
        self.assertIn(b"bit for bit", self.convoy(*compare))

        self.refused(1, "another model", "run", "copy.cfg", "clip.y4m", *flags)
        self.refused(2, "which is the profile", "run", *self.example, *flags, "--json", "profile.json")
        self.refused(1, "missing.json: cannot open", "run", *self.example, "--delta", "missing.json")

    def test_nothing_is_written_over_an_input_or_after_a_failure(self) -> None:
        (self.folder / "link").symlink_to(self.example[1])
        self.refused(2, "which is an input", *self.tune, "-o", "link")
        self.refused(2, "which is the model", *self.tune, "-o", self.example[0])
        self.refused(1, "No such file", *self.tune, "-o", "missing/profile.json")
        self.refused(1, "is a folder", *self.tune, "-o", ".")
        self.refused(2, "-o is required", *self.tune)

        self.write("old.json", b"old")
        self.write("still.y4m", grey_clip([9] * 12))
        shutil.copy(self.example[0], self.folder / "bare.cfg")
        before = set(self.folder.iterdir())
        self.refused(1, "clip.y4m: gives 3 frames", "tune", "copy.cfg", "clip.y4m", "-o", "new.json")
        self.refused(1, "nothing moves", "tune", "copy.cfg", "still.y4m", "-o", "old.json")
        self.refused(1, "no confident box", "tune", self.example[0], "still.y4m", "-o", "new.json")
        self.refused(1, "bare.weights", "tune", "bare.cfg", "still.y4m", "-o", "new.json")
        self.assertEqual((set(self.folder.iterdir()), self.read("old.json")), (before, b"old"))

    def test_a_refresh_period_computes_frames_in_full(self) -> None:
        run = ["run", *self.example, "--refresh-period", "10"]
        stats = json.loads(self.convoy(*run, "--level", "16", "--no-back-off", "--stats", "-"))
        self.assertEqual((stats["change_rule"]["refresh_period"], stats["dense_frames"]), (10, 3))
        self.refused(2, "contradict", *run, "--delta", "off")

    def test_auto_reports_what_it_measured(self) -> None:
        run = ["run", *self.example, "--no-back-off", "--stats", "-"]
        result = self.call(*run, "--delta", "auto")
        audits = json.loads(result.stdout)["audits"]
        self.assertEqual((audits["keep"], audits["measure"], audits["value"]), (0.97, "boxes", 1))
        self.assertIn(audits["count"], range(16, 12 * audits["frames"] + 1))  # Of six boxes, those that moved, twice.
        summary = f"{audits['frames']} audits found agreement 1.000 over {audits['count']} confident boxes"
        self.assertRegex(result.stderr.decode(), re.escape(summary))
        audits = json.loads(self.convoy(*run, "--keep", "50dB"))["audits"]
        self.assertEqual((audits["keep"], audits["measure"]), (50, "psnr"))

    def test_a_run_says_when_audits_saw_too_little_or_missed_and_why_it_backed_off(self) -> None:
        self.write("still.y4m", grey_clip([9] * 24))
        result = self.call("run", "whole.cfg", "still.y4m", "--delta", "auto", "--no-back-off", "--stats", "-")
        self.assertEqual(json.loads(result.stdout)["audits"]["verdict"], "unproven")
        self.assertIn(b"no confident boxes that changed: too little evidence", result.stderr)
        self.assertNotIn(b"agreement", result.stderr)

        self.write("faint.y4m", grey_clip([100]) + (b"FRAME\n" + bytes([105] * 32 + [100] * 96)) * 23)
        loose = ["--level", "20", "--keep", "60dB", "--no-back-off", "--quiet", "--stats", "-"]
        result = self.call("run", "copy.cfg", "faint.y4m", *loose)
        self.assertEqual((result.returncode, json.loads(result.stdout)["audits"]["verdict"]), (0, "missed"))
        self.assertRegex(result.stderr.decode(), r"warning: stream 0, frame \d+: an audit missed")
        self.assertIn(b"warning: sparse frames were less accurate than asked", result.stderr)

        self.refused(2, "--no-audits contradicts", "run", "copy.cfg", "faint.y4m", "--delta", "auto", "--no-audits")

        self.write("flashing.y4m", grey_clip([20, 200] * 12))
        result = self.call("run", "whole.cfg", "flashing.y4m", "--delta", "lossless", "--stats", "-")
        self.assertIn(json.loads(result.stdout)["back_off_reason"], ["too_much_changes", "cannot_pay"])
        self.assertRegex(result.stderr.decode(), r"backed off to dense for \d+ of 24 frames, because \w")


if __name__ == "__main__":
    main()
