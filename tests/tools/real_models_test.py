"""The command on the real models and pictures under CONVOY_DATA."""

import json
import os
from pathlib import Path

from harness import BACKEND, CommandTest, json_lines, main

DATA = Path(os.environ.get("CONVOY_DATA", "")).resolve()


class RealModels(CommandTest):
    def detections(self, model: str, picture: str) -> list[dict]:
        files = [DATA / f"models/{model}.cfg", DATA / "images" / picture, "--names", DATA / "models/coco.names"]
        return json_lines(self.convoy("run", *files, "--json", "-"))[0]["detections"]

    def test_gives_darknets_own_detections(self) -> None:
        for model in ["yolo-fastest-1.1", "yolo-fastest-1.1-xl"]:
            expected = json.loads((DATA / f"expected/{model}.dog-320.json").read_bytes())["detections"]
            for found, wanted in zip(self.detections(model, "dog-320.png"), expected, strict=True):
                self.assertEqual(found["class"], wanted["class"])
                self.assertAlmostEqual(found["score"], wanted["score"], delta=0.002)
                for edge, wanted_edge in zip(found["box"], wanted["box"], strict=True):
                    self.assertAlmostEqual(edge, min(max(wanted_edge, 0), 320), delta=0.5)

    def test_a_larger_picture_has_its_boxes_in_its_own_pixels(self) -> None:
        small, large = (self.detections("yolo-fastest-1.1-xl", name)[0] for name in ["dog-320.png", "dog.jpg"])
        self.assertEqual((small["label"], large["label"]), ("dog", "dog"))
        for edge, large_edge, side in zip(small["box"], large["box"], [768, 576] * 2, strict=True):
            self.assertAlmostEqual(edge / 320, large_edge / side, delta=0.03)

    def test_exact_layers_have_the_cpus_bits(self) -> None:
        files = [DATA / "models/yolo-fastest-1.1.cfg", DATA / "images/dog-320.png"]
        self.assertIn(b"bit for bit", self.convoy("compare", *files, "--backends", f"cpu,{BACKEND}", "--exact"))


if __name__ == "__main__":
    main(None if os.environ.get("CONVOY_DATA") else "CONVOY_DATA is not set")
