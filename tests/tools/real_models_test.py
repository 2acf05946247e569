"""The command on the real models and pictures under CONVOY_DATA."""

import json
import os
import shutil
import subprocess
import unittest
from pathlib import Path

from harness import BACKEND, CommandTest, grey_clip, json_lines, main, read_npy

DATA = Path(os.environ.get("CONVOY_DATA", "")).resolve()
HAS_VECTORS = bool({"avx2", "asimd"} & set(Path("/proc/cpuinfo").read_text("utf-8").split()))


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

    def test_eval_gives_the_map_of_pycocotools(self) -> None:
        files = [DATA / "models/yolo11n.onnx", DATA / "coco/images", "--truth", DATA / "coco/instances.json"]
        # Under the sanitizers, each of the 128 pictures takes seconds.
        dense = json.loads(self.convoy("eval", *files, "--json", "-", timeout=1800))["runs"][0]
        # What pycocotools makes of `convoy run --threshold 0.001 --json`.
        wanted = {"ap": 0.4479, "ap50": 0.5989, "ap75": 0.5035, "ap_small": 0.2236, "ap_large": 0.6234, "ar1": 0.3861}
        for key, value in wanted.items():
            self.assertAlmostEqual(dense[key], value, delta=0.001, msg=key)

    def slow_layers(self, model: Path, *flags: str) -> set[str]:
        size = ["--size", "64x64"] if model.stem.startswith(("dncnn", "realesr", "yolo11n-dynamic")) else []
        self.write("still.y4m", grey_clip([7] * 3))
        frames = ["--frames", "3" if flags else "1"]
        stats = self.convoy("run", model, "still.y4m", "--backend", "cpu", "--stats", "-", *size, *frames, *flags)
        layers = json.loads(stats)["layers"]
        return {f"{layer['op']} {layer['name']}" for layer in layers if layer["kernel"] in ("general", "image")}

    @unittest.skipUnless(HAS_VECTORS, "needs AVX2 or NEON")
    def test_no_layer_is_left_on_a_general_cpu_kernel(self) -> None:
        models = [*(DATA / "models").glob("*.cfg"), *(DATA / "models").glob("*.onnx")]
        if zoo := os.environ.get("CONVOY_ZOO"):
            models += Path(zoo).resolve().glob("*.onnx")
        for model in (model for model in models if "qdq" not in model.name):
            with self.subTest(model.name):
                self.assertEqual(self.slow_layers(model), set())
                self.assertEqual(self.slow_layers(model, "--delta", "lossless", "--no-back-off"), set())

    def scene(self, filters: str) -> str:
        """The street's first picture for 20 frames, and then its people walk, through one of FFmpeg's filter graphs."""
        graph = f"scale=384:288,tpad=start=20:start_mode=clone,format=rgb24,{filters},format=yuv420p"
        command = ["ffmpeg", "-v", "error", "-y", "-i", DATA / "video/pedestrians.avi", "-vf", graph, "-frames:v", "50"]
        subprocess.run([*command, self.folder / "scene.y4m"], check=True)
        return "scene.y4m"

    def against_dense(self, clip: str) -> dict:
        flags = ["--size", "384x288", "--delta", "auto", "--no-back-off", "--stats", "-"]
        return json.loads(self.convoy("bench", DATA / "models/yolo-fastest-1.1-xl.cfg", clip, *flags))

    @unittest.skipUnless(shutil.which("ffmpeg"), "needs ffmpeg")
    def test_auto_follows_people_at_night_in_fog_and_in_noise(self) -> None:
        def light(value: str) -> str:
            return f"lutrgb=r={value}:g={value}:b={value}"

        for filters in [light("val*0.08"), light("137+val*0.1"), "format=yuv420p,noise=alls=6:allf=t"]:
            with self.subTest(filters):
                stats = self.against_dense(self.scene(filters))
                self.assertGreater(stats["against_dense"]["count"], 100)
                self.assertGreaterEqual(stats["against_dense"]["value"], 0.97)
                self.assertLess(stats["work_share"], 0.4)

    def test_auto_loses_no_face_of_a_model_that_is_judged_by_features(self) -> None:
        def best_scores(*flags: str) -> list[float]:
            files = [DATA / "models/ultraface-RFB-320.onnx", DATA / "video/room.mp4"]
            result = self.call("run", *files, "--scale", "1/128", "--mean", "0.992", "--tensors", "out", *flags)
            self.assertEqual(result.returncode, 0, result.stderr)
            shape, values = read_npy(self.folder / "out/output0.npy")
            each = len(values) // shape[0]
            return [max(values[first + 1 : first + each : 2]) for first in range(0, len(values), each)]

        frames = zip(best_scores(), best_scores("--delta", "auto", "--no-back-off"), strict=True)
        faces = [sparse for dense, sparse in frames if dense > 0.7]
        self.assertGreater(len(faces), 20)
        self.assertGreater(min(faces), 0.5)


if __name__ == "__main__":
    main(None if os.environ.get("CONVOY_DATA") else "CONVOY_DATA is not set")
