"""convoy eval, on the demo's detector and its clip, whose true boxes are known."""

import json
import shutil
from typing import Any
from xml.etree import ElementTree

from harness import CommandTest, Word, main

# isort: split
import demo
import scene


class Clip(CommandTest):
    FRAMES = 20

    def setUp(self) -> None:
        super().setUp()
        self.example = demo.make_own_example(self.folder, self.FRAMES)
        lines = [
            f"{frame + 1},{index},{left},{top},{right - left},{bottom - top},1,{index + 1},1\n"
            for frame in range(self.FRAMES)
            for index, (left, top, right, bottom) in enumerate(scene.true_boxes(frame))
        ]
        self.write("truth.txt", "".join(lines).encode())
        self.truth = ["--truth", "truth.txt", "--classes", ",".join(thing.name for thing in scene.THINGS)]

    def report(self, *flags: Word) -> dict[str, Any]:
        return json.loads(self.convoy("eval", *self.example, *flags, "--json", "-"))

    def test_each_rule_runs_at_each_rate_beside_dense(self) -> None:
        report = self.report(*self.truth, "--delta", "off", "--delta", "auto", "--fps", "all,5", "--no-back-off")
        self.assertEqual((report["judged_frames"], report["true_boxes"], report["notes"]), (20, 120, []))
        runs = [(run["name"], run["fps"], run["frames_run"]) for run in report["runs"]]
        self.assertEqual(runs, [("dense", None, 20), ("dense", 5, 4), ("auto", None, 20), ("auto", 5, 4)])
        dense, fewer, auto, _ = report["runs"]
        self.assertGreater(dense["ap50"], 0.99)
        self.assertEqual([each["label"] for each in dense["classes"]], [thing.name for thing in scene.THINGS])

        fifth = next(run for run in report["skipping"] if run["name"] == "1 frame in 5")
        self.assertEqual((fewer["total_work_share"], fewer["ap"], fewer["skipping_ap"]), (0.2, *[fifth["ap"]] * 2))
        self.assertLess(fewer["ap"], dense["ap"])

        stats = json.loads(self.convoy("run", *self.example, "--delta", "auto", "--no-back-off", "--stats", "-"))
        self.assertAlmostEqual(auto["total_work_share"], stats["work_share"] + stats["audits"]["work_share"], places=5)

    def test_without_a_truth_the_dense_run_is_true(self) -> None:
        report = self.report("--delta", "lossless", "--exact", "--frames", "3")
        self.assertEqual([(run["name"], run["ap"]) for run in report["runs"]], [("dense", 1), ("lossless", 1)])
        self.assertEqual((report["truth"], report["true_boxes"]), (None, 18))
        blind = self.report("--level", "255", "--sweep-period", "0", "--no-back-off")["runs"][1]
        self.assertLess(blind["ap"], 0.6)

    def test_a_narrower_precision_stands_beside_float32(self) -> None:
        report = self.report("--precision", "bf16", "--frames", "2")
        self.assertEqual([run["name"] for run in report["runs"]], ["dense, f32", "dense, bf16"])
        self.assertEqual(report["skipping"], [])


class Files(CommandTest):
    """whole.cfg finds the whole of each 16x8 frame."""

    def write_coco(self, *pictures: tuple[str, int]) -> None:
        """Each picture has one box, of that width."""
        truth = {
            "images": [
                {"id": at, "file_name": name, "width": 16, "height": 8} for at, (name, _) in enumerate(pictures)
            ],
            "annotations": [
                {"image_id": at, "category_id": 5, "bbox": [0, 0, width, 8]} for at, (_, width) in enumerate(pictures)
            ],
            "categories": [{"id": 5, "name": "thing"}],
        }
        self.write("truth.json", json.dumps(truth).encode())

    def test_pictures_are_found_by_name(self) -> None:
        (self.folder / "pictures").mkdir()
        self.convoy("run", "copy.cfg", "clip.y4m", "--render", "pictures/p.png")
        self.write_coco(("val/p-000002.png", 16), ("absent.png", 16), ("p-000001.png", 1))
        result = self.call("eval", "whole.cfg", "pictures", "--truth", "truth.json", "--json", "-")
        report = json.loads(result.stdout)
        self.assertEqual((report["frames"], report["judged_frames"], report["runs"][0]["ar100"]), (3, 2, 0.5))
        self.assertIn(b"covers 2 of the input's 3 frames", result.stderr)
        self.assertIn(b"lacks 1 of the truth's 3 frames", result.stderr)

        self.refused(2, "use MOT text for a clip", "eval", "whole.cfg", "clip.y4m", "--truth", "truth.json")
        self.write_coco(("other.png", 16))
        self.refused(1, "none of the input's pictures", "eval", "whole.cfg", "pictures", "--truth", "truth.json")

    def test_the_users_text_stays_text(self) -> None:
        name, label = "<b>&'\"\x01\ufffe.txt", 'a "b" \\ <c>'
        self.write(name, b"1,1,0,0,16,8\n3,1,0,0,16,8\n")
        self.write("names", label.encode())
        flags = ["--truth", name, "--names", "names", "--fps", "5", "--json", "out.json", "--plot", "out.svg"]
        self.assertRegex(self.convoy("eval", "whole.cfg", "clip.y4m", *flags), rb"dense, 5 fps +2 +66.7%")
        report = json.loads(self.read("out.json"))
        self.assertEqual((report["truth"], report["runs"][0]["classes"][0]["label"]), (name, label))
        plot = ElementTree.fromstring(self.read("out.svg"))
        self.assertLessEqual({"AP against <b>&'\"?\ufffd.txt", "5 fps"}, set(plot.itertext()))

    def test_wrong_calls_and_bad_files(self) -> None:
        call = ["eval", "whole.cfg", "clip.y4m"]
        self.write("late.txt", b"9,1,0,0,16,8\n")
        self.write("bad.txt", b"1,1,0,0,16,8\n2,1,0,0,wide,8\n")
        shutil.copy(self.folder / "late.txt", self.folder / "late.svg")
        self.refused(2, "only a detector", "eval", "mean.cfg", "clip.y4m")
        self.refused(2, "one INPUT", *call, "clip.y4m")
        self.refused(2, "--fps takes all or numbers", *call, "--fps", "5,0")
        self.refused(2, "must end in .svg", *call, "--plot", "out.png")
        self.refused(2, "which is the truth", *call, "--truth", "late.svg", "--plot", "late.svg")
        self.refused(1, "absent.txt: cannot open", *call, "--truth", "absent.txt")
        self.refused(1, "bad.txt: line 2: the width", *call, "--truth", "bad.txt", "--json", "out.json")
        self.refused(1, "nothing to judge by", *call, "--truth", "late.txt")
        self.assertFalse((self.folder / "out.json").exists())


if __name__ == "__main__":
    main()
