"""What each command does when all goes well, on every backend."""

import json
import math
import os
import pty
import random
import tty

from harness import BACKEND, CommandTest, grey_clip, json_lines, main, read_npy, write_npy

# isort: split
import demo


class DemoDetector(CommandTest):
    FRAMES = 12

    def setUp(self) -> None:
        super().setUp()
        self.example = demo.make_own_example(self.folder, self.FRAMES)

    def test_finds_the_true_boxes_and_no_others(self) -> None:
        for delta, least_overlap, most_work in [("off", 0.95, 1), ("auto", 0.85, 0.5)]:
            with self.subTest(delta):
                lines = self.convoy(
                    "run", *self.example, "--delta", delta, "--no-back-off", "--json", "-", "--stats", "stats"
                )
                found = [line["detections"] for line in json_lines(lines)]
                result = demo.match(demo.truth(self.FRAMES), found)
                self.assertEqual((result.found, result.extra), (6 * self.FRAMES, 0))
                self.assertGreater(result.mean_overlap, least_overlap)
                self.assertIn("green ball", [box["label"] for box in found[0] if box["class"] == 2])
                self.assertLessEqual(json.loads(self.read("stats"))["work_share"], most_work)

    def test_lossless_has_the_dense_bits(self) -> None:
        for delta in ["off", "lossless"]:
            self.convoy("run", *self.example, "--exact", "--frames", "3", "--delta", delta, "--tensors", delta)
        self.assertEqual(read_npy(self.folder / "off/output0.npy")[0], (3, 66, 44, 80))
        self.assertTrue(self.read("off/output0.npy") == self.read("lossless/output0.npy"))


class Run(CommandTest):
    def stats(self, *words: str) -> dict:
        return json.loads(self.convoy("run", "copy.cfg", *words, "--no-back-off", "--stats", "-"))

    def test_tensors_stack_the_frames(self) -> None:
        self.convoy("run", "copy.cfg", "clip.y4m", "--tensors", "new/folder")
        self.assertEqual(self.levels("new/folder"), [51, 102, 204])
        self.convoy("run", "copy.cfg", "-", "--tensors", "new/folder", "--frames", "2", input=grey_clip([9, 8, 7]))
        self.assertEqual(self.levels("new/folder"), [9, 8])

    def test_npy_is_fed_as_it_is_and_sets_the_size(self) -> None:
        values = [float(value - 50) for value in range(2 * 3 * 5 * 7)]
        self.convoy("run", "copy.cfg", write_npy(self.folder / "in.npy", (2, 3, 5, 7), values), "--tensors", "out")
        self.assertEqual(read_npy(self.folder / "out/output0.npy"), ((2, 3, 5, 7), values))

    def test_boxes_are_in_the_sources_pixels_and_clipped(self) -> None:
        self.write("wide.y4m", grey_clip([0], 101, 33))
        (line,) = json_lines(self.convoy("run", "whole.cfg", "wide.y4m", "--json", "-"))
        self.assertAlmostEqual(line["detections"][0].pop("score"), (1 + math.exp(-9)) ** -2, places=5)
        box = {"class": 0, "label": "0", "box": [0, 0, 101, 33]}
        self.assertEqual(line, {"stream": 0, "frame": 0, "detections": [box]})
        lines = self.convoy("run", "whole.cfg", "wide.y4m", "--json", "-", "--threshold", "1")
        self.assertEqual(json_lines(lines)[0]["detections"], [])
        self.assertIn(b"1.000  0  [0.0, 0.0, 101.0, 33.0]", self.convoy("run", "whole.cfg", "wide.y4m"))

    def test_a_classifier_gives_its_best_classes(self) -> None:
        write_npy(self.folder / "in.npy", (1, 3, 1, 1), [0, 2, 1])
        self.write("names", b"red\ngreen\nblue\n")
        (line,) = json_lines(self.convoy("run", "mean.cfg", "in.npy", "--names", "names", "--top", "2", "--json", "-"))
        self.assertEqual([entry["label"] for entry in line["classes"]], ["green", "blue"])
        self.assertAlmostEqual(line["classes"][0]["score"], math.e**2 / (1 + math.e + math.e**2), places=5)

    def test_labels_stay_text(self) -> None:
        for written, label in [('a "b" \\ café 猫'.encode(), 'a "b" \\ café 猫'), (b"x\x1by", "x\x1by")]:
            self.write("names", written)
            lines = self.convoy("run", "whole.cfg", "clip.y4m", "--names", "names", "--json", "-", "--render", "a.y4m")
            self.assertEqual(json_lines(lines)[0]["detections"][0]["label"], label)
        self.write("names", b"caf\xe9 \xff")
        lines = self.convoy("run", "whole.cfg", "clip.y4m", "--names", "names", "--json", "-")
        self.assertRegex(json_lines(lines)[0]["detections"][0]["label"], r"\Acaf. .\Z")

    def test_each_stream_has_its_own_state(self) -> None:
        # Were any state shared, these would all count as unchanged from 100.
        clips = [self.write(f"{level}.y4m", grey_clip([level] * count)) for level, count in [(100, 2), (104, 3)]]
        stills = [write_npy(self.folder / f"{n}.npy", (1, 3, 8, 16), [n / 255] * 384) for n in (101, 102)]
        lines = self.convoy(
            "run", "copy.cfg", *stills, *clips, "--level", "16", "--no-back-off", "--tensors", "out", "--json", "-"
        )
        self.assertEqual([self.levels(f"out/stream{n}") for n in range(4)], [[101], [102], [100] * 2, [104] * 3])
        order = [(line["stream"], line["frame"]) for line in json_lines(lines)]
        self.assertEqual(order, [(0, 0), (1, 0), (2, 0), (3, 0), (2, 1), (3, 1), (3, 2)])

    def test_stats_count_all_streams(self) -> None:
        self.write("still.y4m", grey_clip([7] * 5))
        stats = self.stats("clip.y4m", "still.y4m", "--delta", "lossless")
        self.assertEqual((stats["backend"].split(":")[0], stats["frames"]), (BACKEND, 8))
        self.assertAlmostEqual(stats["work_share"], 4 / 8)
        self.assertAlmostEqual(max(stats["layers"], key=lambda layer: layer["flops"])["work_share"], 4 / 8)
        self.assertGreater(stats["ms_per_frame"], 0)
        self.assertLess(stats["pipeline_frames_per_second"], 1000 / stats["ms_per_frame"])
        convolution = max(stats["layers"], key=lambda layer: layer["flops"])
        self.assertEqual((stats["streams"], convolution["path"], convolution["ms"] > 0), (2, "sparse", True))
        self.assertIsNone(stats["time_share"])  # No frame but the first was dense.
        self.assertEqual([self.stats("still.y4m")[share] for share in ("work_share", "time_share")], [1, 1])

    def test_flags_override_the_change_rule(self) -> None:
        automatic = self.stats("clip.y4m", "--delta", "auto")["change_rule"]
        self.assertGreater(automatic["level"], 0)
        changed = self.stats("clip.y4m", "--delta", "auto", "--radius", "010")["change_rule"]
        self.assertEqual(changed, automatic | {"radius": 10})
        alone = self.stats("clip.y4m", "--layer-threshold", "0.1")["change_rule"]
        others = {"taper": 1, "refresh_period": 0, "sweep_period": 200}
        self.assertEqual(alone, {"level": 0, "adaptive": False, "radius": 0, "layer_threshold": 0.1, **others})
        given = self.stats("clip.y4m", "--delta", "auto", "--level", "9", "--sweep-period", "50")["change_rule"]
        self.assertEqual((automatic["adaptive"], given["adaptive"], given["sweep_period"]), (True, False, 50))
        self.assertIsNone(self.stats("clip.y4m")["change_rule"])

    def test_rendered_pictures_read_back_as_a_folder(self) -> None:
        (self.folder / "frames").mkdir()
        self.convoy("run", "copy.cfg", "clip.y4m", "--render", "frames/f.png")
        self.assertEqual(sorted(os.listdir(self.folder / "frames")), [f"f-00000{n}.png" for n in range(3)])
        self.convoy("run", "copy.cfg", write_npy(self.folder / "a.npy", (1, 3, 2, 3), [1] * 18), "--render", "a.jpg")
        os.rename(self.folder / "a.jpg", self.folder / "frames/g.jpg")
        self.convoy("run", "copy.cfg", "frames", "--tensors", "out", "--render", "mixed.y4m")
        self.assertEqual(self.levels("out"), [51, 102, 204, 255])
        self.assertEqual(self.read("mixed.y4m").count(b"FRAME\n"), 4)

    def test_show_changes_tints_only_what_changed(self) -> None:
        clip = bytearray(grey_clip([100, 100]))
        clip[-(16 * 8) + 3 * 16 + 5] = 200
        self.write("dot.y4m", clip)
        video = self.convoy(
            "run", "copy.cfg", "dot.y4m", "--radius", "1", "--no-back-off", "--render", "-", "--show-changes"
        )
        tinted = {divmod(index, 16) for index, redness in enumerate(video[-16 * 8 :]) if redness != 128}
        self.assertEqual(tinted, {(y, x) for y in (2, 3, 4) for x in (4, 5, 6)})

    def test_progress_shows_only_on_a_terminal(self) -> None:
        words = ["run", "copy.cfg", "clip.y4m", "--json", "out"]
        self.assertNotIn(b"\r", self.call(*words).stderr)
        self.assertEqual(self.call(*words, "--quiet").stderr, b"")
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        tty.setraw(theirs)
        self.convoy(*words, stderr=theirs)
        self.assertIn(b"] 1/3 frames", os.read(ours, 4096))


class OtherCommands(CommandTest):
    def test_info_lists_backends_and_layers_even_without_weights(self) -> None:
        self.assertRegex(self.convoy("info").decode(), rf"(?m)^{BACKEND}.*\(chosen\)$")
        os.remove(self.folder / "copy.weights")
        report = self.convoy("info", "copy.cfg", "--size", "1000x500").decode()
        self.assertRegex(report, r"conv2d +\[1, 3, 500, 1000\] +9\.00")
        self.assertIn("no weights found", report)
        self.assertRegex(report, r"sparse stream .* of state, 1\.[01]\d times the .* MiB of activations")

    def test_compare_agrees_or_names_the_first_layer_that_differs(self) -> None:
        values = random.Random(1)
        layers = "[conv]\nfilters=8\nsize=3\npad=1\nactivation=leaky\n[maxpool]\nstride=2\n"
        self.write_model("deep", layers, [values.gauss(0, 1) for _ in range(8 + 8 * 27)])
        write_npy(self.folder / "in.npy", (2, 3, 8, 16), [values.random() for _ in range(2 * 384)])
        words = ["compare", "deep.cfg", "in.npy", "--backends", f"cpu,{BACKEND}"]
        self.assertRegex(self.convoy(*words).decode(), "agree .*of 2 frames")
        self.assertIn(b"agree bit for bit", self.convoy(*words, "--exact", "--delta", "auto"))
        halved = [*words, "--reference-precision", "f32", "--precision", "f16"]
        self.assertIn(b"the largest difference is", self.convoy(*halved))
        for strictness in (["--exact"], ["--tolerance", "1e-6"]):
            report = self.refused(1, "differ", *halved, *strictness).stdout.decode()
            self.assertRegex(report, r"first differ in layer .* of frame 0: \d+ of \d+ values, by up to 0\.00")
            self.assertNotIn("pool", report)

    def test_bench_needs_neither_weights_nor_input(self) -> None:
        os.remove(self.folder / "copy.weights")
        words = ["bench", "copy.cfg", "--frames", "4", "--delta", "lossless", "--no-back-off", "--stats", "stats"]
        report = self.convoy(*words, "--changed", "0.25", "--layers").decode()
        self.assertRegex(report, r"(?s)random weights.*\ndense .* 100\.0%.*\nsparse .* 25\.0%")
        stats = json.loads(self.read("stats"))
        self.assertEqual((stats["frames"], stats["work_share"]), (4, 0.25))
        self.assertGreater(sum(layer["ms"] for layer in stats["layers"]), 0)
        self.assertRegex(self.convoy(*words, "clip.y4m").decode(), r"\nsparse .* 100\.0%")

    def test_bench_plays_streams_from_different_frames_and_checks_them(self) -> None:
        self.write("steps.y4m", grey_clip([100, 100, 100, 100, 110, 110]))
        words = ["bench", "copy.cfg", "steps.y4m", "--level", "20", "--no-back-off", "--stats", "-"]
        whole = json.loads(self.convoy(*words, "--streams", "3"))
        self.assertEqual((whole["streams"], whole["frames"], whole["dense_frames"]), (3, 18, 3))
        self.assertAlmostEqual(whole["ms_per_run"], 3 * whole["ms_per_frame"])
        self.assertGreater(whole["pipeline_frames_per_second"], 0)
        # Only the stream that starts at frame 3 misses a step, in one of the four frames played.
        short = json.loads(self.convoy(*words, "--streams", "2", "--frames", "2", "--network-only"))
        self.assertEqual(short["against_dense"]["measure"], "features")
        self.assertAlmostEqual(short["against_dense"]["value"], 1 - 10 / 110 / math.sqrt(4), places=3)
        self.assertIsNone(short["pipeline_frames_per_second"])

    def test_bench_deals_its_inputs_to_the_streams_in_turn(self) -> None:
        self.write("still.y4m", grey_clip([100]))
        self.write("flicker.y4m", grey_clip([10, 200, 10, 200]))
        words = ["bench", "copy.cfg", *["still.y4m"] * 3, "flicker.y4m", "--delta", "lossless", "--no-back-off"]
        report = self.convoy(*words, "--streams", "8").decode()
        self.assertRegex(report, r"6 streams, each 4 frames of still.y4m.*\n2 streams, each 4 frames of flicker.y4m")
        self.assertIn("The whole pipeline", report)
        stats = json.loads(self.convoy(*words, "--stats", "-"))
        # Each stream's first frame, and the three others of the one that flickers.
        self.assertEqual((stats["streams"], stats["frames"], stats["work_share"]), (4, 16, 7 / 16))
        self.refused(2, "--streams 3 leaves no stream for some of the 4 INPUTs", *words, "--streams", "3")

    def test_float32_on_tensor_cores_points_to_float16(self) -> None:
        def suggests(*flags: str) -> bool:
            return b"--precision f16" in self.call("run", "copy.cfg", "clip.y4m", *flags).stderr

        if BACKEND != "vulkan":  # There it depends on the card.
            self.assertEqual(suggests(), BACKEND == "cuda")
        self.assertFalse(suggests("--precision", "f16"))
        self.assertFalse(suggests("--exact"))

    def test_bench_counts_the_boxes_that_agree(self) -> None:
        words = ["bench", "whole.cfg", "-", "--delta", "lossless", "--streams", "2", "--frames", "5"]
        report = self.convoy(*words, input=self.read("clip.y4m")).decode()
        self.assertRegex(report, r"2 streams, each 5 frames(?s:.*)agreement 1\.000 over 20 confident boxes")
        self.assertNotIn("pipeline", report)

    def test_help_and_version(self) -> None:
        self.assertIn(b"compare", self.convoy("--help"))
        self.assertIn(b"--layer-threshold", self.convoy("run", "--help"))
        self.assertRegex(self.convoy("--version"), rb"convoy \d+\.\d+\.\d+")


if __name__ == "__main__":
    main()
